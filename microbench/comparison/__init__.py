"""Sets any mix of runs, imports and catalogue devices side by side: see docs/compare.md."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from microbench.comparison import (
    cases,
    change,
    differences,
    gaps,
    hardware,
    kinds,
    overlays,
    overview,
    rows,
    run_verdict,
    verdict,
)
from microbench.comparison.model import Comparison
from microbench.comparison.overview.model import Line
from microbench.core.errors import UsageError
from microbench.core.ratings import is_rating
from microbench.core.registry import suite_of
from microbench.results import catalogue
from microbench.results.source import Cited, Source

__all__ = ["Comparison", "compare", "of_suites", "with_distinct_names"]


def compare(given: Sequence[Source]) -> Comparison:
    """Every later source is set against the first."""
    if len(given) < 2:
        raise UsageError("Name at least two sources, as in `microbench compare B200 vs H100`.")
    one_device = all(s.run and kinds.same_model(s, given[0]) for s in given)
    sources = [
        _only_ours(source) if one_device else _with_ratings(_without_shared_loans(source, given))
        for source in with_distinct_names(given)
    ]
    devices = [hardware.of(source) for source in sources]
    table = rows.build(sources, devices)
    losses = [
        loss
        for index, source in enumerate(sources[1:], start=1)
        for loss in change.losses(sources[0], source, index)
    ]
    runs = [source.run for source in sources if source.run and one_device]
    slowdowns = [
        slowdown
        for index, run in enumerate(runs[1:], start=1)
        for slowdown in cases.slowdowns(runs[0], run, index)
        if not slowdown.doubt
    ]
    opening = _opening(sources, given, one_device)
    return Comparison(
        sources=sources,
        hardware=devices,
        one_device=one_device,
        overview=opening,
        verdict=(
            run_verdict.of_runs(sources, table, losses, slowdowns)
            if one_device
            else verdict.of_devices(sources, devices, opening, table)
        ),
        rows=table,
        overlays=overlays.build(sources),
        programming=hardware.programming(devices),
        porting=hardware.porting([source.name for source in sources], devices),
        missing=gaps.find(table, devices, one_device),
        differences=differences.between(sources),
        losses=losses,
        slowdowns=slowdowns,
    )


def _opening(sources: list[Source], given: Sequence[Source], one_device: bool) -> list[Line]:
    """Lines that nobody has stay, unless they would be most of the table or the card is one."""
    lines = overview.build([*map(_with_ratings, sources)], given)
    if one_device and not any(line.is_benchmark and line.values for line in lines):
        return []  # Runs that timed only a user's own code open with its figures.
    filled = [line for line in lines if any(line.figures)]
    return filled if one_device or 2 * len(filled) < len(lines) else lines


def of_suites(comparison: Comparison, suites: Collection[str]) -> Comparison:
    """Only what these suites measure, without the sentences and tables that are of the whole."""

    def wanted(name: str) -> bool:
        return suite_of(name.partition("/")[0]) in suites  # A key, or a case.

    return replace(
        comparison,
        overview=[line for line in comparison.overview if line.suite in suites],
        verdict=[],
        rows=[row for row in comparison.rows if row.suite in suites],
        overlays=[each for each in comparison.overlays if wanted(each.key)],
        programming=[],
        porting=[],
        missing=[gap for gap in comparison.missing if gap.suite in suites],
        losses=[loss for loss in comparison.losses if wanted(loss.name)],
        slowdowns=[each for each in comparison.slowdowns if wanted(each.case)],
    )


def with_distinct_names(sources: Sequence[Source]) -> list[Source]:
    counts = Counter(source.name for source in sources)
    return [
        replace(source, name=f"{source.name} ({number})") if counts[source.name] > 1 else source
        for number, source in enumerate(sources, start=1)
    ]


def _only_ours(source: Source) -> Source:
    """Between runs of one device, what is cited about it would only be set against itself."""
    findings = [finding for finding in source.findings if kinds.is_ours(finding) or not finding.url]
    curves = [curve for curve in source.curves if kinds.is_ours(curve) or not curve.url]
    return replace(source, findings=findings, curves=curves)


def _with_ratings(source: Source) -> Source:
    entry = catalogue.find(source.device)
    rated = any(is_rating(finding.key) for finding in source.findings)
    if entry is None or rated or not hardware.is_the_catalogues(source):
        return source
    return replace(source, findings=source.findings + catalogue.ratings(entry))


def _without_shared_loans(source: Source, sources: Sequence[Source]) -> Source:
    """Between editions, a borrowed figure would stand on both sides and call them level."""
    taken = set()
    for other in sources:
        if not catalogue.same_device(other.device, source.device):
            entry = catalogue.find(other.device)
            taken.add(entry.name if entry else other.device)
            taken.update(figure.measured_on for figure in (*other.findings, *other.curves))

    def kept(figure: Cited) -> bool:
        return not figure.measured_on or figure.measured_on not in taken

    return replace(
        source, findings=[*filter(kept, source.findings)], curves=[*filter(kept, source.curves)]
    )
