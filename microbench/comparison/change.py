"""Between two runs: faster, slower, same or unclear, and what was lost."""

import math

from microbench.comparison import kinds
from microbench.comparison.model import Loss, Outcome
from microbench.core import registry
from microbench.core.declarations import Metric
from microbench.core.records import CaseResult
from microbench.results.folder import Run
from microbench.results.source import Finding, Source

# Algorithms that tie in one round of tuning can differ by this much in the next, or under load.
RETUNING = 0.08
# No spread or scatter excuses a change by this factor, so a halved rate is always a slowdown.
GROSS = 1.7


def same_card(one: Run, two: Run) -> bool:
    return one.info.device.card_id == two.info.device.card_id


def by_subject(run: Run) -> dict[str, CaseResult]:
    return {run.subject(case): case for case in run.cases}


def factor(ratio: float) -> float:
    """The larger of two values over the smaller."""
    return max(ratio, 1 / ratio) if ratio > 0 else math.inf


def is_worse(metric: Metric, change: float) -> bool:
    return change < 0 if metric.better == "higher" else change > 0


def judge(base: Finding, other: Finding, spread: float) -> tuple[Outcome, str]:
    """The outcome for `other`, with the reason when it is unclear."""
    if not base.value or other.value is None:
        return ("same", "") if base.value == other.value else ("unclear", "no value to compare")
    change, metric = other.value / base.value - 1, base.meaning
    if metric.better is None:
        return ("same" if abs(change) <= spread else "differs"), ""
    changed: Outcome = "slower" if is_worse(metric, change) else "faster"
    if factor(1 + change) >= GROSS:
        return changed, ""
    one, two = _uncertainty(base, change > 0), _uncertainty(other, change < 0)
    if one is None or two is None:
        return ("same", "") if abs(change) <= spread else ("unclear", "too few samples to test")
    noise = math.hypot(one, two)
    if abs(change) > math.hypot(spread, noise):
        return changed, ""
    if max(abs(change), noise) <= spread:
        return "same", ""
    return "unclear", "the samples are too scattered to tell"


def _uncertainty(finding: Finding, upward: bool) -> float | None:
    """One side of the median's interval as a share of it, or with few samples half their range.

    Samples that fall on two levels give a lopsided interval, which half its width would understate.
    """
    if finding.ci_low is not None and finding.ci_high is not None and finding.value:
        return abs((finding.ci_high if upward else finding.ci_low) / finding.value - 1)
    samples = finding.samples
    if len(samples) < 3 or min(samples) <= 0:
        return None
    return (max(samples) - min(samples)) / (max(samples) + min(samples))


def other_method(base: Finding, other: Finding, one: Run, two: Run) -> str:
    """Why a change in this finding need not be a change in the card, if there is a reason."""
    for probe in sorted({case.partition("/")[0] for case in base.cases}):
        if two.info.probes.get(probe, one.info.probes.get(probe)) != one.info.probes.get(probe):
            return f"the probe {probe} changed its method"
    if not (_has_cases(two, base, one) and _has_cases(one, other, two)):
        return "the runs measured different cases"
    small = abs((other.value or 0) / (base.value or 1) - 1) < RETUNING
    retuned = _tuned(base, one) != _tuned(other, two)
    if small and retuned and one.info.software == two.info.software:
        return "tuning chose another algorithm"
    return ""


def _has_cases(run: Run, finding: Finding, its_run: Run) -> bool:
    absent = [its_run.finished[case] for case in finding.cases if case not in run.finished]
    probes = {case.probe for case in absent}
    subjects = {run.subject(case) for case in run.cases if case.probe in probes}
    return all(its_run.subject(case) in subjects for case in absent)


def _tuned(finding: Finding, run: Run) -> list[object]:
    """What tuning chose in the cases behind a finding."""
    cases = (run.finished[case] for case in finding.cases)
    return [case.details.get(n) for case in cases for n in registry.described(case.suite).tuned]


def losses(base: Source, other: Source, index: int) -> list[Loss]:
    """What `other` tried and has no number for. What it never planned is a gap instead."""
    if base.run is None or other.run is None:
        return []
    fates = _fates(base.run, other.run)
    found, explained = [], set()
    for key in dict.fromkeys(f.key for f in base.findings if kinds.is_ours(f)):
        had, has = base.finding(key), other.finding(key)
        if had is None or had.value is None or not all(case in fates for case in had.cases):
            continue
        if has is None or not kinds.is_ours(has):
            reasons = (fates[case] for case in had.cases if fates[case])
            reason = next(reasons, "its cases ran and gave no value that can be trusted")
        elif has.emulated and not had.emulated:
            reason = "it is now emulated"
        elif has.value is None and had.meaning.better:
            reason = "it is now undetermined"
        else:
            continue
        found.append(Loss(source=index, name=key, reason=reason))
        explained.update(had.cases)
    # A peak survives the loss of one case by falling back on the next best, which would hide it.
    return found + [
        Loss(source=index, name=case, reason=fate)
        for case, fate in fates.items()
        if fate and case not in explained
    ]


def _fates(base: Run, other: Run) -> dict[str, str]:
    """For each good case of `base` that `other` planned: how it was lost, or nothing."""
    results = by_subject(other)
    planned = {other.subject(case) for case in other.info.config.cases} | results.keys()
    return {
        case.id: _fate(base, case, other.finished.get(case.id) or results.get(name))
        for case in base.with_status("ok")
        if (name := base.subject(case)) in planned
    }


def _fate(base: Run, before: CaseResult, after: CaseResult | None) -> str:
    if after is None:
        return "the run ended before it"
    if after.status != "ok":
        return f"{after.status}: {after.reason}"
    if after.emulated and not before.emulated:
        return "it is now emulated"
    recorded = {(each.name, each.unit) for each in after.metrics}
    for each in before.metrics:
        if (each.name, each.unit) not in recorded and base.meaning(before, each).better:
            return f"it no longer records {each.name} in {each.unit}"
    return ""
