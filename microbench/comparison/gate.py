"""What `--fail-on-regression` decides."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from microbench.comparison import cases, change
from microbench.comparison.model import Comparison, Slowdown
from microbench.comparison.wording import percent_change, some
from microbench.core.errors import UsageError
from microbench.results.folder import Run

MOST_NAMED = 4


class Failure(NamedTuple):
    source: int
    message: str
    ratio: float | None = None  # None where the number is lost.


class Gate(NamedTuple):
    percent: float
    found: list[Failure]
    doubts: list[str]  # What the test could not decide. These do not fail it.

    @property
    def failures(self) -> list[str]:
        return [failure.message for failure in self.found]


def check(comparison: Comparison, percent: float) -> Gate:
    """Holds every later run to the first."""
    if not math.isfinite(percent) or percent < 0:
        raise UsageError(f"A regression threshold is a percentage of zero or more, not {percent}.")
    runs = []
    for source in comparison.sources:
        if source.run is None:
            raise UsageError(
                f"A regression test needs the samples of runs, and {source.name} is not a run."
            )
        runs.append(source.run)
    gate = Gate(percent, [], [])
    named = zip(comparison.names, runs, strict=True)
    if others := [name for name, run in named if not change.same_card(runs[0], run)]:
        first = comparison.names[0]
        which = f"{some(others, MOST_NAMED)} are of other cards than {first}"
        if len(others) == 1:
            which = f"{first} and {others[0]} are different cards"
        gate.doubts.append(f"{which}, so only a change beyond the spread between cards counts.")
    for index, run in enumerate(runs[1:], start=1):
        _check_run(comparison, index, runs[0], run, percent, gate)
    return gate


def _past(ratio: float, percent: float) -> bool:
    return round(100 * abs(ratio - 1), 6) >= percent


def _check_run(
    comparison: Comparison, index: int, base: Run, run: Run, percent: float, gate: Gate
) -> None:
    baseline, name = comparison.names[0], comparison.names[index]
    lost = {loss.name: loss.reason for loss in comparison.losses if loss.source == index}
    tested = [(row, p) for row in comparison.rows if (p := row.pairing(index)) and p.outcome]
    if not (lost or any(row.better for row, _ in tested) or any(cases.in_common(base, run))):
        remedy = " Declare which way is better for each metric." if tested else ""
        raise UsageError(f"{baseline} and {name} have no finding in common to test.{remedy}")

    failed: set[str] = set()  # Cases that a message about a finding already speaks for.
    doubted: set[str] = set()
    for row, pairing in tested:
        before, after = row.cells[0], row.cells[index]
        if not (pairing.ratio and row.better and before and after):
            continue
        if not change.is_worse(before.finding.meaning, pairing.ratio - 1):
            continue
        text = f"{name}: {row.key} changed by {percent_change(pairing.ratio)} from {baseline}"
        if _past(pairing.ratio, percent) and pairing.outcome == "slower":
            gate.found.append(Failure(index, f"{text}.", pairing.ratio))
            failed.update(set(before.finding.cases) & set(after.finding.cases))
        elif _past(pairing.ratio, percent) and pairing.outcome == "unclear":
            gate.doubts.append(f"{text}, but {pairing.reason}.")
            doubted.update(before.finding.cases)

    slowdowns = [each for each in cases.slowdowns(base, run, index) if _past(each.ratio, percent)]
    undecided = defaultdict(list)
    for each in sorted(slowdowns, key=lambda each: bool(each.doubt)):
        if each.case in failed or (each.doubt and each.case in doubted):
            continue
        (doubted if each.doubt else failed).add(each.case)
        if each.doubt:
            undecided[each.doubt].append(each)
        else:
            gate.found.append(
                Failure(index, f"{name}: {_changed(each)} from {baseline}.", each.ratio)
            )
    for doubt, (worst, *others) in undecided.items():
        more = f" The same goes for {len(others)} more cases." if others else ""
        gate.doubts.append(f"{name}: {_changed(worst)} from {baseline}, but {doubt}.{more}")

    gate.found.extend(
        Failure(index, f"{name}: no number for {what} ({why}).") for what, why in lost.items()
    )
    expected = {row.key for row in comparison.rows if row.cells[0]} - lost.keys()
    for gap in comparison.missing:
        if gap.source == index and (untested := [key for key in gap.keys if key in expected]):
            gate.doubts.append(f"{name} did not measure {', '.join(untested)}.")
    gate.doubts.extend(
        f"{what} is not tested, since its probe does not declare which way is better."
        for what in dict.fromkeys(_undeclared(base))
    )


def _changed(slowdown: Slowdown) -> str:
    return f"{slowdown.case}, {slowdown.metric}, changed by {percent_change(slowdown.ratio)}"


def _undeclared(run: Run) -> Iterator[str]:
    for case in run.with_status("ok"):
        declared = {metric.key for metric in run.declared(case.probe).metrics}
        for each in case.metrics:
            if each.name not in declared and not run.meaning(case, each).better:
                yield f"{each.name} of {case.probe}"
