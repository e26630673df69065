"""The small table that opens a comparison. Suites declare its rows: see core/overview.py."""

from collections.abc import Iterator, Sequence

from microbench.comparison import kinds, pairing
from microbench.comparison.model import Cell
from microbench.comparison.overview import lead, offers, serving
from microbench.comparison.overview.model import Figure, Kind, Line
from microbench.comparison.overview.offers import Offer
from microbench.core import ratings, registry, units
from microbench.core.overview import OverviewRow, Pick
from microbench.results.source import Finding, Source

FROM_CACHE = "Faster than the card's memory allows, so a cache held some of the data."
DERIVED_RATING = "Worked out from the vendor's figures, and not on a datasheet."
FROM_DRIVER = "As the driver reports it, in GiB, which is how ratings count."


def build(sources: Sequence[Source], as_given: Sequence[Source]) -> list[Line]:
    """A prediction is of the sources `as_given`, so that `predict` gives the same."""
    suites = (registry.described(ratings.SUITE), *registry.suites().values())
    lines = [_line(suite.name, row, sources) for suite in suites for row in suite.overview]
    return [*lines, serving.line(as_given)]


def _line(suite: str, row: OverviewRow, sources: Sequence[Source]) -> Line:
    title, offered = offers.best_filling(row, sources)
    figures: list[Figure | None] = [None] * len(sources)
    if any(offered):
        kept = offers.narrowed(offered)
        cells = pairing.choose([[offer.finding for offer in own] for own in kept])
        figures = [
            _figure(row, cell, own, source) if cell else None
            for cell, own, source in zip(cells, offered, sources, strict=True)
        ]
    keys = list(dict.fromkeys(pick.key for form in row.forms for pick in form.picks))
    if ratings.MEMORY in keys:
        figures = [each or _memory(source) for each, source in zip(figures, sources, strict=True)]
    line = Line(
        title=title,
        topic=row.topic,
        member=row.member,
        suite=suite,
        unit=row.unit,
        better="lower" if row.time_of else "higher",
        limited_by=row.limited_by,
        keys=keys,
        figures=figures,
    )
    findings = [figure.finding for figure in figures if figure and figure.finding]
    spreads = (1 + each.meaning.spread.card for each in findings if kinds.is_ours(each))
    lead.decide(line, max([pairing.LEVEL, *spreads]))
    _gather_notes(line, findings)
    return line


def _figure(row: OverviewRow, cell: Cell, offered: Sequence[Offer], source: Source) -> Figure:
    finding = cell.finding
    pick = next(offer.pick for offer in offered if offer.finding is finding)
    in_unit = row.time_of or float
    value = in_unit(finding.value or 0)
    flattered = _outruns_memory(row, value, source)
    notes = [pick.note, *([FROM_CACHE] if flattered else _warnings(finding))]
    if finding.measured_on:
        notes.append(f"Measured on {finding.measured_on}.")
    if kind_of(finding) == "rated" and finding.provenance == "derived":
        notes.append(DERIVED_RATING)
    ours = next((offer.finding for offer in offered if kinds.is_ours(offer.finding)), None)
    if ours and ours.emulated == finding.emulated and not kinds.is_ours(finding):
        shown = units.quantity(in_unit(ours.value or 0), row.unit)
        notes.append(f"From the tool that measured the other cards. microbench measured {shown}.")
    if better := _better_elsewhere(finding, pick, offered):
        notes.append(f"Another author published {units.quantity(in_unit(better), row.unit)}.")
    ends = sorted(map(in_unit, cell.range or ()))
    return Figure(
        value=value,
        kind=kind_of(finding),
        emulated=finding.emulated,
        approximate=finding.approximate,
        notes=[note for note in notes if note],
        understated=pick.understates,
        flattered=flattered,
        range=(ends[0], ends[1]) if ends else None,
        finding=finding,
    )


def _better_elsewhere(shown: Finding, pick: Pick, offered: Sequence[Offer]) -> float | None:
    """The figure that pairs best may be well short of what others got from the same card."""

    def traits(finding: Finding, its: Pick) -> tuple[object, ...]:
        return kind_of(finding), finding.emulated, finding.measured_on, its.understates

    if kind_of(shown) != "published":
        return None
    alike = (o.finding for o in offered if traits(o.finding, o.pick) == traits(shown, pick))
    best = max((each.value or 0 for each in alike if each.source != shown.source), default=0)
    return best if best > pairing.LEVEL * (shown.value or 0) else None


def kind_of(finding: Finding) -> Kind:
    """A rate that is derived from someone's published time is still theirs."""
    if ratings.is_rating(finding.key) or finding.provenance == "spec":
        return "rated"
    is_measured = kinds.is_ours(finding) and finding.provenance != "published"
    return "measured" if is_measured else "published"


def _warnings(finding: Finding) -> Iterator[str]:
    for warning in finding.warnings:
        yield f"{warning[:1].upper()}{warning[1:]}."


def _outruns_memory(row: OverviewRow, microseconds: float, source: Source) -> bool:
    rating = source.finding(ratings.DRAM)
    if not (row.least_bytes and rating and rating.value):
        return False
    return row.least_bytes / microseconds * 1e6 > rating.value * units.PER_SECOND[rating.unit]


def _memory(source: Source) -> Figure | None:
    """For a card that the catalogue does not rate, or a slice of one."""
    if source.run is None:
        return None
    held = source.run.info.device.memory_bytes / units.GIB
    return Figure(value=held, kind="measured", notes=[FROM_DRIVER])


def _gather_notes(line: Line, findings: Sequence[Finding]) -> None:
    """What all of its figures share is said once, of the line."""
    figures = [figure for figure in line.figures if figure]
    if len(figures) < 2:
        return
    line.notes = [note for note in figures[0].notes if all(note in f.notes for f in figures)]
    for figure in figures:
        figure.notes = [note for note in figure.notes if note not in line.notes]
    cited = [each for each in findings if not ratings.is_rating(each.key)]
    if not all(kinds.same_harness(cited[0], each) for each in cited[1:]):
        line.notes.append("The figures are from different tools.")
