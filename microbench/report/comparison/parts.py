"""What a comparison says, in order, whichever format it is printed in."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from microbench.comparison import gaps
from microbench.comparison.model import (
    Aspect,
    Cell,
    Comparison,
    CurvePairing,
    Overlay,
    Row,
    SharedPoint,
)
from microbench.comparison.wording import listed, percent_change, some, times
from microbench.core.errors import first_few
from microbench.core.units import number, quantity
from microbench.report.comparison import cells, layers, opening
from microbench.report.comparison.cells import Citations, Lines, tag
from microbench.report.findings import conditions_text
from microbench.report.layers import of_source

COMMAND = re.compile(r"`microbench run( --suite \w+)+`")
CAVEAT_WIDTH = 32


@dataclass(frozen=True)
class Part:
    """A heading, an optional table, and paragraphs beneath it."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Lines]] = ()
    paragraphs: Sequence[str] = field(default_factory=list)


def summary(comparison: Comparison, citations: Citations) -> Part:
    table = opening.table(comparison, comparison.names, citations)
    last = [table.result_title] if table.result_title else []
    rows = [
        [[row.heading], *([entry.text] for entry in row.entries), *([row.result] for _ in last)]
        for row in table.rows
    ]
    paragraphs = [*table.footnotes, *comparison.verdict, *notes(comparison)]
    return Part(" vs ".join(comparison.names), ["", *comparison.names, *last], rows, paragraphs)


def details(comparison: Comparison, citations: Citations) -> list[Part]:
    """All that follows the summary."""
    rows = comparison.rows
    paired = [row for row in rows if row.pairings and not row.rated]
    alone = [row for row in rows if not row.pairings and not row.rated]
    made = [
        *_layers(comparison),
        _figures("Measurements", paired, comparison, citations, _legend(comparison)),
        _factors(comparison),
        *_efficiencies(comparison),
        _curves(comparison, citations),
        _figures("Ratings", [row for row in rows if row.rated], comparison, citations),
        _aspects("What differed between the runs", comparison.differences, comparison),
        _aspects(
            "Programming models",
            [] if comparison.one_device else comparison.programming,
            comparison,
            comparison.porting,
        ),
        _figures("Only one source has", alone, comparison, citations),
        _slowdowns(comparison),
        Part("Missing", paragraphs=list(_missing(comparison))),
        Part("Caveats", paragraphs=list(caveats(comparison, rows, comparison.overlays))),
    ]
    return [part for part in made if part.rows or part.paragraphs]


def _headers(comparison: Comparison) -> list[str]:
    return [f"{tag(index)}: {name}" for index, name in enumerate(comparison.names)]


def _key(comparison: Comparison, body: Sequence[object]) -> list[str]:
    """Under a table whose headers do not say which source each letter is."""
    return [f"{'; '.join(_headers(comparison))}."] if body else []


def notes(comparison: Comparison) -> list[str]:
    about = defaultdict(list)
    for source in comparison.sources:
        for note in source.notes:
            about[note].append(source.name)
    return [
        note if names == comparison.names else f"{listed(names)}: {note}"
        for note, names in sorted(about.items(), key=lambda each: len(each[1]))
    ]


def _figures(
    title: str,
    rows: list[Row],
    comparison: Comparison,
    citations: Citations,
    paragraphs: Sequence[str] = (),
) -> Part:
    several, body = len(comparison.sources) > 2, []
    compared = any(row.pairings for row in rows)
    for row in rows:
        figures = [
            cells.figure(cell, source.device, citations)
            for cell, source in zip(row.cells, comparison.sources, strict=True)
        ]
        results = []
        for p in row.pairings:
            said = (
                cells.change(p, several) if comparison.one_device else cells.lead(row, p, several)
            )
            results += [said, *textwrap.wrap(cells.caveats(p.marks).strip(), CAVEAT_WIDTH)]
        body.append(
            [[row.title.removeprefix("Rated ")], *figures, *([results] if compared else [])]
        )
    last = ["change" if comparison.one_device else "lead"] if compared else []
    return Part(title, ["", *_headers(comparison), *last], body, paragraphs)


def models_run(comparison: Comparison, names: Sequence[str]) -> list[str]:
    """The runs of a model may differ in their dtypes and their share of it."""
    return [
        f"{name} ran {table.title}."
        for name, source in zip(names, comparison.sources, strict=True)
        for table in of_source(source)
        if table.model_run
    ]


def _layers(comparison: Comparison) -> Iterator[Part]:
    bodies = defaultdict(list)
    for row in layers.paired(comparison.sources):
        sides = (
            [f"{number(time)} µs{f' ({note})' if note else ''}" if time else cells.ABSENT]
            for time, note in zip(row.microseconds, row.notes, strict=True)
        )
        speeds = ([f"{each:.2f}×" if each else cells.ABSENT] for each in row.speed_ups)
        bodies[row.table].append([[row.batch], [row.layer], *sides, *speeds])
    ratios = [f"speed of {tag(i)} over {tag(0)}" for i in range(1, len(comparison.sources))]
    ran = models_run(comparison, [tag(index) for index in range(len(comparison.sources))])
    for title, body in bodies.items():
        columns = ["batch", "layer", *_headers(comparison), *ratios]
        yield Part(
            "Layer by layer" if ran else title, columns, body, [" ".join(ran)] if ran else []
        )


def _legend(comparison: Comparison) -> list[str]:
    marks = {mark for row in comparison.rows for p in row.pairings for mark in p.marks}
    marks |= {mark for overlay in comparison.overlays for p in overlay.pairings for mark in p.marks}
    return [" ".join(cells.meanings(marks))] if marks else []


def _factors(comparison: Comparison) -> Part:
    body, rated = [], False
    for row in comparison.rows:
        for pairing in row.pairings:
            if pairing.factors is None or pairing.leader is None:
                continue
            order = (pairing.leader, pairing.base + pairing.other - pairing.leader)
            works = [cell.work for index in order if (cell := row.cells[index]) and cell.work]
            rated |= any(work.clock_is_rated for work in works)
            terms = (
                [str(work.sm_count) for work in works],
                [f"{work.clock_mhz:.0f}{'*' if work.clock_is_rated else ''}" for work in works],
                [f"{work.per_clock:.0f}" for work in works],
            )
            columns = [
                [f"{times(factor).rstrip('×')} ({'/'.join(term)})"]
                for factor, term in zip(pairing.factors, terms, strict=True)
            ]
            body.append([[row.title], [cells.lead(row, pairing, len(row.cells) > 2)], *columns])
    note = "* The rated clock. The real one was not recorded, and may have been lower or higher."
    headers = ("", "lead", "= SMs", "× clock, MHz", "× op/clk/SM")
    return Part(
        "Where the compute ratios come from",
        headers,
        body,
        [*_key(comparison, body), *([note] if rated else [])],
    )


def _efficiencies(comparison: Comparison) -> Iterator[Part]:
    """Measured work per joule and a rate over rated power are not alike, so they share no table."""
    rows = [row for row in comparison.rows if row.pairings and (row.headline or not row.rated)]

    def part(title: str, text: Callable[[Cell | None], str], note: str = "") -> Part:
        found = ((row, [text(cell) for cell in row.cells]) for row in rows)
        body = [
            [[row.title], *([each or cells.ABSENT] for each in texts)]
            for row, texts in found
            if any(texts)
        ]
        return Part(title, ["", *_headers(comparison)], body, [note] if body and note else [])

    if not comparison.one_device:
        yield part("Share of each side's own limit", cells.share)
        yield part("Work per joule, from the measured draw", cells.per_joule)
        yield part(
            "Rate divided by rated power",
            cells.per_rated_watt,
            "The real draw was not recorded. These are not work per joule, and cannot be set "
            "against it: a peak may not last, and a card may draw less than its rating.",
        )


def _slowdowns(comparison: Comparison) -> Part:
    body = [
        [[each.case], [each.metric], [tag(each.source)], [percent_change(each.ratio)]]
        for each in comparison.slowdowns
    ]
    return Part(
        "Cases that got slower", ("case", "value", "run", "change"), body, _key(comparison, body)
    )


def _curves(comparison: Comparison, citations: Citations) -> Part:
    body = []
    for overlay in comparison.overlays:
        for pairing in overlay.pairings:
            ordered = sorted(pairing.points, key=lambda point: point.ratio)
            high, low = _orientation(pairing, comparison)
            ends = (ordered[0], ordered[-1]) if high == pairing.other else (ordered[-1], ordered[0])
            sides = zip((pairing.base, pairing.other), pairing.chosen, strict=True)
            one, two = (overlay.curves[side][chosen] for side, chosen in sides)
            cited, title = citations.of([one, two]), [f"{overlay.title} ({overlay.unit})"]
            # Where a source has several such curves, it matters which was taken.
            siblings = overlay.curves[pairing.base]
            varied = {
                name: value
                for name, value in one.conditions.items()
                if any(each.conditions.get(name) != value for each in siblings)
            }
            if varied:
                title.append(conditions_text(varied))
            body.append(
                [
                    title,
                    [f"{tag(high)}/{tag(low)}{cells.caveats(pairing.marks)}"],
                    [f"{len(ordered)} {cited}".rstrip()],
                    *([_point(overlay, end, high == pairing.other)] for end in ends),
                ]
            )
    headers = ("", "ratio", "points", "least", "most")
    return Part("Curves, at the points they share", headers, body, _key(comparison, body))


def _orientation(pairing: CurvePairing, comparison: Comparison) -> tuple[int, int]:
    """A later run over its baseline; between devices, whichever way reads mostly above one."""
    rising = 2 * sum(point.ratio > 1 for point in pairing.points) > len(pairing.points)
    pair = (pairing.other, pairing.base)
    return pair if rising or comparison.one_device else (pair[1], pair[0])


def _point(overlay: Overlay, point: SharedPoint, other_on_top: bool) -> str:
    across = quantity(point.x, overlay.x_unit)
    across = across if overlay.x_unit else f"{overlay.x_name} {across}"
    place = conditions_text(point.shape) or across
    return f"{times(point.ratio if other_on_top else 1 / point.ratio)} at {place}"


def _aspects(
    title: str, aspects: list[Aspect], comparison: Comparison, paragraphs: Sequence[str] = ()
) -> Part:
    body = [[[aspect.name], *([value] for value in aspect.values)] for aspect in aspects]
    return Part(title, ["", *_headers(comparison)], body, paragraphs)


def _missing(comparison: Comparison) -> Iterator[str]:
    for loss in comparison.losses:
        yield f"{comparison.names[loss.source]} has no number for {loss.name} ({loss.reason})."
    for index, name in enumerate(comparison.names):
        if found := [gap for gap in comparison.missing if gap.source == index]:
            lacking = "; ".join(first_few(gap.keys, 4) or f"the {gap.suite} suite" for gap in found)
            yield f"{name} has no figure of its own for {lacking}. On that card, run:"
            yield f"`{gaps.command([gap.suite for gap in found])}`"


def caveats(
    comparison: Comparison, rows: Sequence[Row], overlays: Sequence[Overlay] = (), most: int = 0
) -> Iterator[str]:
    """Each warning with the figures that it is on: all of them, or `most` and a count."""
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for name, cell in zip(comparison.names, row.cells, strict=True):
            for warning in cell.finding.warnings if cell else ():
                titles[f"{(cell and cell.finding.measured_on) or name}: {warning}"][row.title] = (
                    None
                )
        for pairing in row.pairings:
            if pairing.reason:
                titles[f"{comparison.names[pairing.other]}: {pairing.reason}"][row.title] = None
    for overlay in overlays:
        for warning in (warning for pairing in overlay.pairings for warning in pairing.warnings):
            titles[warning][f"the curve of {overlay.title}"] = None
    for warning, where in titles.items():
        yield f"{warning} ({some([*where], most or len(where))})."
