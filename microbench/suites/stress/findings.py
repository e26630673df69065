"""Findings and curves of the stress suite, and what a run leaves untested."""

import math
from collections.abc import Iterator

import numpy as np

from microbench.core.records import CaseResult
from microbench.core.units import size
from microbench.results.folder import Run
from microbench.results.readings import highest, readings
from microbench.results.source import OWN_HARNESS, Curve, Finding, Point
from microbench.suites.stress import metrics, timeline

MEMORY, SOAK = "stress.memory", "stress.soak"
MOST_POINTS = 90
# A card is not yet near its final temperature after less than this.
LEAST_SOAK_S = 120
LEAST_MEMORY_SHARE = 0.8


def findings(run: Run) -> Iterator[Finding]:
    """Of several soaks, the longest speaks."""
    soaks = [case for case in run.with_status("ok") if case.probe == SOAK]
    longest = max((int(case.axes["seconds"]) for case in soaks), default=0)
    for metric in metrics.METRICS:
        probe, _, name = metric.key.rpartition(".")
        axes = {"seconds": longest} if probe == SOAK else {}
        if reading := highest(readings(run, probe, name, **axes)):
            yield reading.finding(metric.key)


def charted_soak(run: Run) -> CaseResult | None:
    """The longest that left a timeline. One that failed comes first, as it has most to show."""
    soaks = (case for case in run.cases if case.probe == SOAK and timeline.ARRAY in case.arrays)
    return max(soaks, key=lambda c: (c.status == "failed", c.axes["seconds"]), default=None)


def curves(run: Run) -> Iterator[Curve]:
    if not (case := charted_soak(run)):
        return
    laps, seconds = run.array(case, timeline.ARRAY), int(case.axes["seconds"])
    edges = np.linspace(0, seconds, min(seconds, MOST_POINTS) + 1)
    for field, metric in metrics.CURVES.items():
        means = zip(edges[1:].tolist(), timeline.means(laps, field, edges).tolist(), strict=True)
        if points := [Point(end, mean) for end, mean in means if not math.isnan(mean)]:
            yield Curve(
                key=metric.key,
                title=metric.title,
                unit=metric.unit,
                provenance="measured",
                source=run.name,
                harness=OWN_HARNESS,
                conditions=case.axes,
                warnings=[case.reason] if case.reason else [],
                doubtful=case.status == "failed",
                x_name="time",
                x_unit="s",
                points=points,
            )


def untested(run: Run) -> Iterator[str]:
    """A case that failed has tested the card too."""
    for probe, what in ((MEMORY, "the memory, by a pattern test"), (SOAK, "a soak under load")):
        statuses = {case.status for case in run.cases if case.probe == probe}
        if statuses <= {"skipped"}:
            yield f"{what}, {'which was skipped' if statuses else 'as in --config accept'}"
    whole = run.info.device.memory_bytes
    tested = highest(readings(run, MEMORY, metrics.TESTED.key))
    if tested and tested.value < LEAST_MEMORY_SHARE * whole:
        yield f"the memory beyond the {size(tested.value)} that was free to test, of {size(whole)}"
    soaked = [int(each.axes["seconds"]) for each in readings(run, SOAK, metrics.RATE.key)]
    if soaked and max(soaked) < LEAST_SOAK_S:
        yield f"minutes of load: the soak lasted only {max(soaked)} s"
