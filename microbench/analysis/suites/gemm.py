"""Findings of the gemm suite: peaks, sustained rates, and a roofline for each dtype."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from microbench.analysis import limits
from microbench.analysis.gemm_model import WIDTHS, Gemm
from microbench.analysis.readings import Reading, highest, readings
from microbench.results.folder import Run
from microbench.results.records import Limit
from microbench.results.source import OWN_HARNESS, Curve, Finding, Point
from microbench.units import number

HONEST = {"fill": "normal", "accumulate": "full"}
# Key, title, metric, axes, and whether it is a headline.
BESTS = (
    ("peak", "GEMM, burst", "throughput", HONEST | {"mode": "burst"}, True),
    ("sustained", "GEMM, sustained", "throughput", HONEST | {"mode": "sustained"}, True),
    ("efficiency", "GEMM, work per joule", "efficiency", HONEST, False),
    (
        "peak_fast",
        "GEMM, burst, fast accumulation",
        "throughput",
        {"mode": "burst", "fill": "normal", "accumulate": "fast"},
        False,
    ),
    (
        "peak_zeros",
        "GEMM, burst, on zeros",
        "throughput",
        {"mode": "burst", "fill": "zeros", "accumulate": "full"},
        False,
    ),
)


@dataclass(frozen=True)
class Roofline:
    """The burst rates of one dtype, under the DRAM read rate of the same run."""

    run: Run
    dtype: str
    rates: list[Reading]
    dram: Reading | None

    def tensor_limit(self, rate: Reading) -> Limit | None:
        dtype = "bf16" if rate.case.emulated else self.dtype
        return limits.compute(self.run.info.device, dtype, rate.metric.sm_clock_mhz)

    def share_of_roof(self, rate: Reading) -> float | None:
        """At the clock of this very case. Hot operands that fit in the L2 are not held to DRAM."""
        gemm, tensor = Gemm.of(rate.axes), self.tensor_limit(rate)
        if not tensor or not self.dram:
            return None
        cached = rate.axes["cache"] == "hot" and gemm.least_bytes <= self.run.info.device.l2_bytes
        fed = self.dram.value * gemm.intensity / 1e3
        return rate.value / (tensor.value if cached else min(tensor.value, fed))

    def point(self, rate: Reading) -> Point:
        conditions = dict(rate.axes)
        if rate.case.label:
            conditions["label"] = rate.case.label
        if (share := self.share_of_roof(rate)) is not None:
            conditions["share_of_roof"] = round(share, 4)
        return Point(Gemm.of(rate.axes).intensity, rate.value, conditions)

    def curves(self) -> Iterator[Curve]:
        """Each backend's rates, then ours over the library's at the shapes that both ran."""
        by_backend: dict[str, dict[tuple[Gemm, str], Reading]] = defaultdict(dict)
        for rate in self.rates:
            shape = Gemm.of(rate.axes), str(rate.axes["cache"])
            by_backend[str(rate.axes["backend"])][shape] = rate
        for backend, rates in by_backend.items():
            first = next(iter(rates.values()))
            yield Curve(
                key=f"gemm.{self.dtype}.roofline",
                title=f"{self.dtype} GEMM",
                unit=first.metric.unit,
                provenance="measured",
                source=self.run.name,
                harness=OWN_HARNESS,
                emulated=first.case.emulated,
                conditions={"backend": backend},
                x_name="intensity",
                x_unit="FLOP/byte",
                points=sorted(map(self.point, rates.values()), key=lambda point: point.x),
            )
        ours, library = by_backend["cute"], by_backend["cublaslt"]
        if both := sorted(ours.keys() & library.keys(), key=lambda shape: shape[0].intensity):
            yield Curve(
                key=f"gemm.{self.dtype}.against_library",
                title=f"{self.dtype} GEMM, our kernels against cuBLASLt",
                unit="×",
                provenance="derived",
                source=self.run.name,
                harness=OWN_HARNESS,
                method="the burst rate of backend cute ÷ that of cublaslt",
                emulated=ours[both[0]].case.emulated,
                x_name="intensity",
                x_unit="FLOP/byte",
                points=[
                    Point(
                        gemm.intensity,
                        ours[gemm, cache].value / library[gemm, cache].value,
                        gemm._asdict() | {"cache": cache},
                    )
                    for gemm, cache in both
                ],
            )

    def ridge(self) -> Finding | None:
        """Where the DRAM roof meets the tensor limit, at the clock of the fastest case."""
        peak = highest(self.rates)
        if not peak or not self.dram or not (tensor := self.tensor_limit(peak)):
            return None
        return Finding(
            key=f"gemm.{self.dtype}.ridge",
            title=f"{self.dtype} ridge",
            value=tensor.value * 1e3 / self.dram.value,
            unit="FLOP/byte",
            provenance="derived",
            source=self.run.name,
            harness=OWN_HARNESS,
            method=f"{tensor.basis} ÷ {number(self.dram.value)} GB/s read from DRAM",
            emulated=peak.case.emulated,
            conditions={"tensor_limit": round(tensor.value, 1), "dram_read": self.dram.value},
            sm_clock_mhz=peak.metric.sm_clock_mhz,
            cases=[peak.case.id, self.dram.case.id],
        )


def _rooflines(run: Run) -> Iterator[Roofline]:
    dram = highest(readings(run, "bandwidth.dram", "bandwidth", op="read"))
    for dtype in WIDTHS:
        if rates := readings(run, "gemm", "throughput", dtype=dtype, mode="burst", **HONEST):
            yield Roofline(run, dtype, rates, dram)


def findings(run: Run) -> list[Finding]:
    found = [
        best.finding(f"gemm.{dtype}.{key}", f"{dtype} {title}", headline)
        for key, title, metric, axes, headline in BESTS
        for dtype in WIDTHS
        if (best := highest(readings(run, "gemm", metric, dtype=dtype, **axes)))
    ]
    for error in readings(run, "gemm.quantise", "quantisation_error"):
        name = error.axes["format"]
        found.append(error.finding(f"gemm.{name}.quantisation_error", f"{name} quantisation error"))
    return found + [ridge for roofline in _rooflines(run) if (ridge := roofline.ridge())]


def curves(run: Run) -> list[Curve]:
    return [curve for roofline in _rooflines(run) for curve in roofline.curves()]
