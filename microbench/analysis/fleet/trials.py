"""Which cases of two runs measured the same thing by the same method.

A peak is the best of the cases that ran, so only what both runs tried can be compared.
"""

from dataclasses import replace

from microbench.analysis import sources
from microbench.analysis.compare import kinds
from microbench.analysis.readings import UNSETTLED
from microbench.results.folder import Run
from microbench.results.records import Case
from microbench.results.source import Finding

# Axes that set how finely a probe looks, and not what at. `quick` and `full` differ in them.
DETAIL = {
    "latency.chase": ("reach", "density"),
    "bandwidth.working_set": ("density",),
    "bandwidth.scaling": ("steps",),
    "topology.map": ("addresses",),
    "topology.flag": ("trips",),
}


def subject(case: Case) -> str:
    """The case's id, without its detail."""
    detail = DETAIL.get(case.probe, ())
    return Case(probe=case.probe, axes={a: v for a, v in case.axes.items() if a not in detail}).id


def of_run(run: Run) -> dict[str, str]:
    """The trial of each case that gave a number, by the case's id."""
    return {
        name: f"{subject(case) if case.probe in DETAIL else name}@{run.info.probes.get(case.probe)}"
        for name, case in run.finished.items()
        if case.status == "ok"
    }


def is_rated(finding: Finding) -> bool:
    """Whether a card can be better or worse at it."""
    return finding.provenance == "measured" and bool(finding.value and kinds.better(finding.unit))


def is_noisy(finding: Finding) -> bool:
    """A headline is steady enough even when its samples missed the run's tight tolerance."""
    return UNSETTLED in finding.warnings and not finding.headline


def rated_within(run: Run, names: list[str]) -> dict[str, Finding]:
    """What the run would have found with only these cases."""
    part = replace(run, cases=[run.finished[name] for name in names])
    return {finding.key: finding for finding in sources.findings_of(part) if is_rated(finding)}
