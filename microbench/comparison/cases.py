"""Between two runs: every recorded value that has a direction, case by case and point by point."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

from microbench.comparison import change
from microbench.comparison.model import Slowdown
from microbench.core.declarations import Metric
from microbench.core.records import CaseResult, Measurement
from microbench.results.folder import Run
from microbench.results.readings import Reading

# There are thousands of values, and none has the steadiness of a best of many.
RUN_SPREADS, CARD_SPREADS = 2, 1.5

Pair = tuple[Measurement, Measurement]


def in_common(base: Run, other: Run) -> Iterator[tuple[CaseResult, CaseResult]]:
    """The cases that gave numbers in both runs, one of which has a direction."""
    theirs = change.by_subject(other)
    for case in base.with_status("ok"):
        later = other.finished.get(case.id) or theirs.get(base.subject(case))
        directed = any(base.meaning(case, each).better for each in case.metrics)
        if not (directed and later and later.status == "ok"):
            continue
        # Over another number of cards, a case measures something else.
        if later.emulated == case.emulated and len(later.cards) == len(case.cards):
            yield case, later


def slowdowns(base: Run, other: Run, index: int) -> list[Slowdown]:
    """For each case and metric that got worse, its worst point. The worst come first."""
    found = [
        slowdown
        for case, later in in_common(base, other)
        for slowdown in _of_case(base, case, other, later, index)
    ]
    return sorted(found, key=lambda each: -change.factor(each.ratio))


def _by_name(case: CaseResult) -> dict[tuple[str, str], list[Measurement]]:
    named = defaultdict(list)
    for each in case.metrics:
        named[each.name, each.unit].append(each)
    return named


def _of_case(
    base: Run, case: CaseResult, other: Run, later: CaseResult, index: int
) -> Iterator[Slowdown]:
    has = _by_name(later)
    for name, had in _by_name(case).items():
        metric = base.meaning(case, had[0])
        if not metric.better or name not in has:
            continue
        same_card = change.same_card(base, other)
        spread = RUN_SPREADS * metric.spread.run if same_card else CARD_SPREADS * metric.spread.card
        worse = []
        for before, after in _pairs(metric, had, has[name]):
            if before.value <= 0 or not change.is_worse(metric, after.value / before.value - 1):
                continue
            one = Reading(base, case, before).finding(metric)
            two = Reading(other, later, after).finding(metric)
            outcome, doubt = change.judge(one, two, spread)
            if outcome == "slower":
                doubt = change.other_method(one, two, base, other)
                # A curve can dip between two points, as one of shared reads does by a fifth.
                resampled = metric.steps_along and case.id != later.id
                between = resampled and all(each.at != after.at for each in had)
                if between and change.factor(after.value / before.value) < change.GROSS:
                    doubt = doubt or "the baseline has no such point"
            if outcome != "same":
                place = ",".join(f"{axis}={value}" for axis, value in after.at.items())
                worse.append(
                    Slowdown(
                        source=index,
                        case=case.id,
                        metric=f"{metric.key} at {place}" if len(had) > 1 else metric.key,
                        ratio=after.value / before.value,
                        doubt=doubt,
                    )
                )
        if worse:
            yield max(worse, key=lambda each: (not each.doubt, change.factor(each.ratio)))


def _pairs(metric: Metric, had: list[Measurement], has: list[Measurement]) -> Iterator[Pair]:
    """Each later value, with the earlier one that it is held to."""
    if metric.steps_along and len(had) > 1:
        yield from _across_steps(metric, metric.steps_along, had, has)
        return
    # What all points of a case share, such as a footprint that suits the free memory, is no place.
    varying = [axis for axis in had[0].at if len({each.at.get(axis) for each in had}) > 1]
    earlier = defaultdict(list)
    for each in had:
        earlier[tuple(map(each.at.get, varying))].append(each)
    for after in has:
        if same_place := earlier.get(tuple(map(after.at.get, varying))):
            yield same_place.pop(0), after


def _across_steps(
    metric: Metric, axis: str, had: list[Measurement], has: list[Measurement]
) -> Iterator[Pair]:
    """A step can move by a point between runs, so each point is held to the worst around it."""
    had = sorted(had, key=lambda each: float(each.at[axis]))
    places = [float(each.at[axis]) for each in had]
    worst = min if metric.better == "higher" else max
    for after in has:
        if not places[0] <= (place := float(after.at[axis])) <= places[-1]:
            continue
        first, last = bisect_left(places, place), bisect_right(places, place)
        exact = had[first] if first < last and had[first].value > 0 else None
        if exact and change.factor(after.value / exact.value) >= change.GROSS:
            yield exact, after
        else:
            yield worst(had[max(first - 1, 0) : last + 1], key=lambda each: each.value), after
