"""The rated figures that the catalogue cites. They never share a key with a measurement."""

from microbench.core.declarations import Metric
from microbench.core.overview import Form, OverviewRow, Pick

SUITE = "spec"
SM_COUNT, CLOCK, POWER, DIES = "spec.sm_count", "spec.clock", "spec.power", "spec.dies"
DRAM, MEMORY = "spec.dram_bandwidth", "spec.memory"
LEADING_DTYPES = ("bf16", "fp8", "nvfp4")  # Those by which cards are first compared.


def _rate(key: str, title: str, unit: str, headline: bool = False) -> Metric:
    return Metric(key, title, unit, "higher", (), headline=headline, runnable=False)


METRICS = (
    *(
        Metric(key, title, unit, comparable_on=(), runnable=False)
        for key, title, unit in (
            (SM_COUNT, "SMs", "count"),
            (DIES, "Dies", "count"),
            (CLOCK, "Boost clock", "MHz"),
            (POWER, "Board power", "W"),
            (MEMORY, "Memory", "GB"),
            ("spec.l2", "L2 size", "bytes"),
            ("spec.shared_per_sm", "Shared memory per SM", "bytes"),
        )
    ),
    _rate(DRAM, "Rated DRAM bandwidth", "GB/s", headline=True),
    _rate("spec.fp64", "Rated fp64 FMA", "TFLOP/s", headline=True),
    _rate("spec.fp32", "Rated fp32 FMA", "TFLOP/s"),
    _rate("spec.int8", "Rated dense int8", "TOP/s"),
    *(_rate(f"spec.{each}", f"Rated dense {each}", "TFLOP/s") for each in ("tf32", "fp16")),
    *(
        _rate(f"spec.{each}", f"Rated dense {each}", "TFLOP/s", headline=True)
        for each in LEADING_DTYPES
    ),
    *(
        _rate(f"spec.{each}_fp16_acc", f"Rated dense {each}, fp16 sums", "TFLOP/s")
        for each in ("fp16", "fp8")
    ),
)

OVERVIEW = (
    OverviewRow("memory size", "GB", [Form("Memory size", [Pick(MEMORY)])]),
    OverviewRow("rated memory bandwidth", "GB/s", [Form("Memory bandwidth, rated", [Pick(DRAM)])]),
)


def is_rating(key: str) -> bool:
    return key.startswith(f"{SUITE}.")


def of_dtype(dtype: str) -> tuple[str, ...]:
    """The ratings that bound a dense rate, the most fitting first."""
    special = {
        "fp64": (),  # The rating is that of the FMA units, and tensor cores can beat it.
        "mxfp8": ("spec.fp8_fp16_acc", "spec.fp8"),  # GeForce does not halve the scaled form.
        "mxfp4": ("spec.nvfp4",),
    }
    return special.get(dtype, (f"spec.{dtype}",))
