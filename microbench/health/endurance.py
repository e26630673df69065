"""Judges the values of which a healthy card has little or none, such as time spent throttled."""

from collections.abc import Iterator
from typing import NamedTuple

from microbench.core import registry
from microbench.core.health_rules import CARDS_AT_ONCE
from microbench.core.units import quantity
from microbench.health.verdict import Verdict, graded
from microbench.results.folder import Run


class Endurance(NamedTuple):
    verdicts: list[Verdict]
    untested: list[str]  # What the suites say that the run leaves open.
    skipped: list[str]  # The probes of this kind that were planned, and never ran.
    cards_at_once: int  # The most cards that ran one case together, or 0 if it has no such case.


def of_run(run: Run) -> Endurance:
    untested = [suite.untested for suite in registry.suites().values() if suite.untested]
    together = (case.details.get(CARDS_AT_ONCE) for case in run.cases if case.status != "skipped")
    skipped = list(_skipped(run))
    return Endurance(
        [*_verdicts(run), *skipped],
        [text for said in untested for text in said(run)],
        [each.key for each in skipped],
        max((count for count in together if isinstance(count, int)), default=0),
    )


def _skipped(run: Run) -> Iterator[Verdict]:
    """A card that was meant to be tested so, and was not, must not simply pass."""
    passed_over = {case.probe: case.reason for case in run.with_status("skipped")}
    ran = {case.probe for case in run.cases if case.status != "skipped"}
    for name, reason in passed_over.items():
        probe = registry.all_probes().get(name)
        # A case that spans the cards is skipped in the runs of all but one.
        if name in ran or not probe or probe.spans_cards:
            continue
        if any(metric.health.tolerated for metric in probe.metrics):
            yield Verdict(name, "warn", against=f"{name} was skipped: {reason}", kind="card")


def _verdicts(run: Run) -> Iterator[Verdict]:
    for (probe, name), entries in run.trusted.items():
        for metric in run.declared(probe).metrics:
            if metric.key == name and (tolerated := metric.health.tolerated):
                most = max(each.value for _, each, _ in entries)
                outcome = graded(most, tolerated.warn, tolerated.fail)
                found = f"{metric.title}: {quantity(most, metric.unit)}"
                if outcome != "pass":
                    bound = quantity(getattr(tolerated, outcome), metric.unit)
                    found += f", where over {bound} {outcome}s"
                key = f"{probe}.{name}"
                yield Verdict(key, outcome, most, None, metric.unit, found, kind="card")
