"""Findings of the gemm suite: peaks, sustained rates, and a roofline for each dtype."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from microbench.core.records import Limit, Scalar
from microbench.core.units import number
from microbench.results.folder import Run
from microbench.results.readings import Reading, curve, finding, highest, readings
from microbench.results.source import Curve, Finding, Point
from microbench.suites.gemm.backend import limit, tensor_limit
from microbench.suites.gemm.model import WEIGHTS_ONLY, WIDTHS, Gemm

HONEST = {"fill": "normal", "accumulate": "full"}
# Only these probes compute the dense product that the findings are of.
BACKENDS = ("gemm.cublaslt", "gemm.cute")
# Key, metric and axes.
BESTS = (
    ("peak", "throughput", HONEST | {"mode": "burst"}),
    ("sustained", "throughput", HONEST | {"mode": "sustained"}),
    ("efficiency", "efficiency", HONEST),
    ("peak_fast", "throughput", {"mode": "burst", "fill": "normal", "accumulate": "fast"}),
    ("peak_zeros", "throughput", {"mode": "burst", "fill": "zeros", "accumulate": "full"}),
)


def _products(run: Run, metric: str, **axes: Scalar) -> list[Reading]:
    found = (reading for probe in BACKENDS for reading in readings(run, probe, metric, **axes))
    return [_with_unhalved_limit(reading) for reading in found]


def _with_unhalved_limit(rate: Reading) -> Reading:
    """Runs of format 1 hold fp8 on GeForce to half of what the library's instruction can do."""
    if rate.run.info.format > 1 or rate.case.emulated or not rate.metric.above_limit:
        return rate
    gemm, cold = Gemm.of(rate.axes), rate.axes["cache"] == "cold"
    right = limit(gemm, rate.run.info.device, rate.metric.sm_clock_mhz, cold)
    return Reading(rate.run, rate.case, replace(rate.metric, limit=right))


@dataclass(frozen=True)
class Roofline:
    """The burst rates of one dtype, under the DRAM read rate of the same run."""

    run: Run
    dtype: str
    rates: list[Reading]
    dram: Reading | None

    def tensor_limit(self, rate: Reading) -> Limit | None:
        dtype = "bf16" if rate.case.emulated else self.dtype
        return tensor_limit(dtype, self.run.info.device, rate.metric.sm_clock_mhz)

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
            key = f"gemm.{self.dtype}.roofline"
            yield curve(key, list(rates.values()), {"backend": backend}, self.point)
        ours, library = by_backend["cute"], by_backend["cublaslt"]

        def ratio(rate: Reading) -> Point:
            gemm, cache = Gemm.of(rate.axes), str(rate.axes["cache"])
            conditions = gemm._asdict() | {"cache": cache}
            return Point(gemm.intensity, rate.value / library[gemm, cache].value, conditions)

        if both := [rate for shape, rate in ours.items() if shape in library]:
            yield replace(
                curve(f"gemm.{self.dtype}.against_library", both, place=ratio),
                provenance="derived",
                method="the burst rate of backend cute ÷ that of cublaslt",
            )

    def ridge(self) -> Finding | None:
        """Where the DRAM roof meets the tensor limit, at the clock of the fastest case."""
        peak = highest(self.rates)
        if not peak or not self.dram or not (tensor := self.tensor_limit(peak)):
            return None
        return finding(
            self.run,
            f"gemm.{self.dtype}.ridge",
            tensor.value * 1e3 / self.dram.value,
            provenance="derived",
            method=f"{tensor.basis} ÷ {number(self.dram.value)} GB/s read from DRAM",
            emulated=peak.case.emulated,
            conditions={"tensor_limit": round(tensor.value, 1), "dram_read": self.dram.value},
            sm_clock_mhz=peak.metric.sm_clock_mhz,
            cases=[peak.case.id, self.dram.case.id],
        )


def _rooflines(run: Run) -> Iterator[Roofline]:
    dram = highest(readings(run, "bandwidth.dram", "bandwidth", op="read"))
    for dtype in WIDTHS:
        if rates := _products(run, "throughput", dtype=dtype, mode="burst", **HONEST):
            yield Roofline(run, dtype, rates, dram)


def _finding(best: Reading, key: str) -> Finding:
    """Nobody serves by expanding both operands, so with no FP4 units NVFP4 weights lead instead."""
    found = best.finding(key)
    leads = not found.emulated or best.axes["dtype"] == WEIGHTS_ONLY
    return replace(found, headline=found.headline and leads)


def findings(run: Run) -> list[Finding]:
    found = [
        _finding(best, f"gemm.{dtype}.{key}")
        for key, metric, axes in BESTS
        for dtype in WIDTHS
        if (best := highest(_products(run, metric, dtype=dtype, **axes)))
    ]
    for error in readings(run, "gemm.quantise", "quantisation_error"):
        name = error.axes["format"]
        found.append(error.finding(f"gemm.{name}.quantisation_error"))
    return found + [ridge for roofline in _rooflines(run) if (ridge := roofline.ridge())]


def shares_of_roof(run: Run) -> dict[str, float]:
    shares = ((r.case.id, each.share_of_roof(r)) for each in _rooflines(run) for r in each.rates)
    return {case: round(share, 4) for case, share in shares if share is not None}


def curves(run: Run) -> list[Curve]:
    return [curve for roofline in _rooflines(run) for curve in roofline.curves()]
