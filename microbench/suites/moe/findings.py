"""Findings of the moe suite: the best rate of each phase, and each shape's time by tokens."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from microbench.core.records import Axes, Scalar
from microbench.results.folder import Run
from microbench.results.readings import Reading, curve, highest, readings
from microbench.results.source import Curve, Finding, Point
from microbench.suites.moe.metrics import BATCHED, NEEDS, SHAPE
from microbench.suites.moe.model import Grouped

PROBES = ("moe.grouped", "moe.library")
RATES = {"decode": "bandwidth", "prefill": "throughput"}


def _recorded(run: Run, metric: str, dtype: str) -> list[Reading]:
    return [each for probe in PROBES for each in readings(run, probe, metric, dtype=dtype)]


def _shape(rate: Reading) -> list[Scalar]:
    return [rate.axes[name] for name in SHAPE]


def findings(run: Run) -> Iterator[Finding]:
    for phase, metric in RATES.items():
        for dtype in NEEDS:
            rates = [r for r in _recorded(run, metric, dtype) if Grouped.of(r.axes).phase == phase]
            batched = [rate for rate in rates if rate.axes["backend"] == BATCHED]
            if peak := highest(rate for rate in rates if rate.axes["backend"] != BATCHED):
                yield peak.finding(f"moe.{phase}.{dtype}.peak")
                # It is there to be read beside the peak, so it takes the peak's shape if it can.
                batched = [rate for rate in batched if _shape(rate) == _shape(peak)] or batched
            if best := highest(batched):
                yield best.finding(f"moe.{phase}.{dtype}.batched")


def share_of_roof(time: Reading, dram: Reading | None) -> float | None:
    """The least time as a share of the time taken. The least is the longer of moving the bytes at
    this run's DRAM read rate, and of the arithmetic at the limit for this case's own clock."""
    grouped, tensor = Grouped.of(time.axes), time.beside("throughput").metric.share_of_limit
    if not dram or not tensor:
        return None
    return max(tensor, grouped.least_bytes / (dram.value * 1e3) / time.value)


def shares_of_roof(run: Run) -> dict[str, float]:
    dram = highest(readings(run, "bandwidth.dram", "bandwidth", op="read"))
    times = (time for dtype in NEEDS for time in _recorded(run, "time", dtype))
    return {t.case.id: round(share, 4) for t in times if (share := share_of_roof(t, dram))}


def _point(dram: Reading | None, time: Reading) -> Point:
    conditions = time.axes | {"rows_per_expert": round(Grouped.of(time.axes).mean_rows, 2)}
    if (share := share_of_roof(time, dram)) is not None:
        conditions["share_of_roof"] = round(share, 4)
    return Point(float(time.axes["tokens"]), time.value, conditions)


def curves(run: Run) -> Iterator[Curve]:
    dram = highest(readings(run, "bandwidth.dram", "bandwidth", op="read"))
    fixed = [name for name in (*SHAPE, "backend") if name != "tokens"]
    for dtype in NEEDS:
        lines: dict[tuple[Scalar, ...], list[Reading]] = defaultdict(list)
        for time in _recorded(run, "time", dtype):
            lines[tuple(time.axes[name] for name in fixed)].append(time)
        for values, times in lines.items():
            conditions: Axes = dict(zip(fixed, values, strict=True))
            # Two models can have one shape, and a label can speak of one count of tokens.
            if len(labels := {time.case.label for time in times} - {""}) == 1:
                conditions["label"] = labels.pop()
            yield curve(f"moe.{dtype}.time", times, conditions, partial(_point, dram))
