"""What the gemm suite's numbers mean."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from microbench.core import ratings
from microbench.core.arch import Feature
from microbench.core.declarations import Metric, Spread
from microbench.core.dtypes import rate_unit
from microbench.core.health_rules import Health, HeldTo, Workload
from microbench.suites.gemm.model import WEIGHTS_ONLY, WIDTHS
from microbench.suites.quantities import (
    COMPUTE,
    COMPUTE_HEALTH,
    ENERGY,
    RANDOM_FILL,
    compute_rate,
    undirected,
)

DTYPES = (*WIDTHS, "fp6", "fp4")
ONLY_PUBLISHED = ("fp32", "fp6", "fp4")
INTENSITY = ("intensity", "FLOP/byte")
# A ridge is at the fastest case's clock, and builds that tie can differ in clock by 4%.
RIDGE = Spread(run=0.05, card=0.10)
# Others say what they accumulate in, where we say that nothing is skipped.
USUAL = RANDOM_FILL | {"accumulate": ("full", "fp32", "int32"), "sparsity": ("dense",)}
TENSOR_SCALED: dict[str, tuple[str, ...]] = {"scaling": ("tensor", "per-tensor", "none")}

QUANTISATION_ERROR = undirected("quantisation_error", "Quantisation error", "%")
RECORDED = (
    *(compute_rate("throughput", "Throughput", unit) for unit in ("TFLOP/s", "TOP/s")),
    *(
        compute_rate("efficiency", "Work per joule", unit, spread=ENERGY)
        for unit in ("TFLOP/J", "TOP/J")
    ),
    Metric("time", "Time", "µs", "lower", spread=COMPUTE, health=COMPUTE_HEALTH),
    QUANTISATION_ERROR,
)


# The share of the tensor cores' rate that a large GEMM reaches on any healthy card. The libraries'
# kernels for the other dtypes vary too much between architectures to name one.
HEALTHY_SHARES = {"bf16": 0.75, "fp16": 0.75, "tf32": 0.6, "fp8": 0.6}
# A side that is not aligned, or a kernel that the user chose, is slower on a healthy card too.
_REGULAR = partial(Workload, multiple_of=16, one_of={"backend": ("cublaslt", "cute")})


def _products(outputs: tuple[tuple[int, int], ...], k: int, **rest: Any) -> Iterator[Workload]:
    """Those with at least one of these m × n, either way round."""
    for sides in outputs:
        for m, n in dict.fromkeys((sides, sides[::-1])):
            yield _REGULAR({"m": m, "n": n, "k": k}, **rest)


# The first fill every SM many times over. The last only just fill them, and with tcgen05 they
# are over so soon that starting and ending take half of the time.
_SMALLEST = partial(_products, ((512, 4096), (2048, 2048)), 1024, least_product=2**33)
WORKLOADS = (
    *_products(((1024, 4096),), 2048, least_product=2**37),
    *_products(((512, 8192), (1024, 4096), (2048, 2048)), 2048, least_product=2**35, reaches=0.95),
    *_SMALLEST(reaches=0.85, not_with=(Feature.TCGEN05,)),
    *_SMALLEST(reaches=0.6),
)


def _health(dtype: str) -> Health:
    if not (share := HEALTHY_SHARES.get(dtype)):
        return COMPUTE_HEALTH
    rates = tuple(f"mma.{each}.{dtype}.per_clock" for each in ("mma_sync", "wgmma", "tcgen05"))
    return replace(
        COMPUTE_HEALTH,
        share_of_limit=share,
        limited_by="tensor cores",
        held_to=HeldTo(rates, share),
        workloads=WORKLOADS,
    )


def _of_dtype(dtype: str) -> Iterator[Metric]:
    scaled = dtype in ("mxfp8", "mxfp4", "nvfp4", "fp6", "fp4")
    needs = Feature.BLOCK_SCALED if scaled else Feature.FP8 if dtype == "fp8" else None
    key, unit = f"gemm.{dtype}", rate_unit(dtype)
    title = "NVFP4 weights × bf16" if dtype == WEIGHTS_ONLY else f"{dtype} GEMM"
    usual = USUAL | TENSOR_SCALED if dtype == "fp8" else USUAL
    ours = partial(
        compute_rate, unit=unit, needs=needs, assumes=usual, runnable=dtype not in ONLY_PUBLISHED
    )
    # An fp8 product can run on the block-scaled instruction, which GeForce does not halve.
    rated_as = {"fp8": "mxfp8", WEIGHTS_ONLY: "bf16"}.get(dtype, dtype)
    rated = partial(ours, ratings=ratings.of_dtype(rated_as))
    theirs = partial(rated, runnable=False)
    layer = f"{dtype} layer" if dtype == "bf16" else f"{dtype} layer + quantising"
    health = _health(dtype)

    yield rated(f"{key}.peak", f"{title}, burst", headline=True, health=health)
    yield rated(f"{key}.sustained", f"{title}, sustained", headline=True, health=health)
    per_joule = unit.replace("/s", "/J")
    yield ours(f"{key}.efficiency", f"{title}, work per joule", unit=per_joule, spread=ENERGY)
    fast, zeros = usual | {"accumulate": ("fast",)}, usual | {"fill": ("zeros",)}
    yield rated(f"{key}.peak_fast", f"{title}, burst, fast accumulation", assumes=fast)
    yield rated(f"{key}.peak_zeros", f"{title}, burst, on zeros", assumes=zeros)
    yield undirected(f"{key}.ridge", f"{dtype} ridge", "FLOP/byte", spread=RIDGE)
    yield undirected(f"{key}.quantisation_error", f"{dtype} quantisation error", "%")
    yield ours(f"{key}.roofline", title, x=INTENSITY)
    against = f"{title}, our kernels against cuBLASLt"
    yield Metric(f"{key}.against_library", against, "×", x=INTENSITY, across_devices=False)
    yield theirs(f"{key}.capped", f"{title}, power lowered")
    yield theirs(f"{key}.fp4_output", f"{title}, 4-bit output")
    yield theirs(f"{key}.layer", layer)
    if dtype == "fp8":
        yield theirs(f"{key}.row_scaled", f"{title}, row-wise scaled", assumes=USUAL, headline=True)
    yield ours(f"{key}.fp4_output_roofline", f"{title}, 4-bit output", x=INTENSITY)
    yield ours(f"{key}.layer_roofline", layer, x=INTENSITY)


METRICS = tuple(metric for dtype in DTYPES for metric in _of_dtype(dtype))
