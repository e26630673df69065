"""What a comparison says, in order, whichever format it is printed in."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from microbench.comparison import gaps
from microbench.comparison.model import Aspect, Comparison, CurvePairing, Overlay, Row, SharedPoint
from microbench.comparison.wording import listed, times
from microbench.core.errors import first_few
from microbench.core.units import number, quantity
from microbench.report.comparison import cells, layers
from microbench.report.comparison.cells import Citations, Lines, tag
from microbench.report.findings import conditions_text
from microbench.report.layers import of_source

COMMAND = re.compile(r"`microbench run( --suite \w+)+`")


@dataclass(frozen=True)
class Part:
    """A heading, an optional table, and paragraphs beneath it."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Lines]] = ()
    paragraphs: Sequence[str] = field(default_factory=list)


def parts(comparison: Comparison, citations: Citations, abbreviated: bool = True) -> list[Part]:
    rows = comparison.rows
    paired = [row for row in rows if row.pairings and not row.rated]
    alone = [row for row in rows if not row.pairings and not row.rated]
    legend = _legend(comparison)[0 if abbreviated else 1 :]
    made = [
        Part(" vs ".join(comparison.names), paragraphs=comparison.verdict + _notes(comparison)),
        *_layers(comparison),
        _figures("Measurements", paired, comparison, citations, legend),
        _factors(comparison),
        _shares(comparison),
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
        Part("Missing", paragraphs=list(_missing(comparison))),
        Part("Caveats", paragraphs=list(_caveats(comparison))),
    ]
    return [part for part in made if part.rows or part.paragraphs]


def _headers(comparison: Comparison) -> list[str]:
    return [f"{tag(index)}: {name}" for index, name in enumerate(comparison.names)]


def _notes(comparison: Comparison) -> list[str]:
    about = defaultdict(list)
    for source in comparison.sources:
        for note in source.notes:
            about[note].append(source.name)
    return [
        note if names == comparison.names else f"{listed(names)}: {note}"
        for note, names in about.items()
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
        results = [
            (cells.change(p, several) if comparison.one_device else cells.lead(row, p, several))
            + cells.letters(p.marks)
            for p in row.pairings
        ]
        body.append([[row.title.removeprefix("Rated ")], *figures, *[results] * compared])
    last = ["change" if comparison.one_device else "lead"] if compared else []
    return Part(title, ["", *_headers(comparison), *last], body, paragraphs)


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
    # The runs of a model may differ in their dtypes and their share of it.
    ran = [
        f"{tag(index)} ran {table.title}."
        for index, source in enumerate(comparison.sources)
        for table in of_source(source)
        if table.model_run
    ]
    for title, body in bodies.items():
        columns = ["batch", "layer", *_headers(comparison), *ratios]
        yield Part(
            "Layer by layer" if ran else title, columns, body, [" ".join(ran)] if ran else []
        )


def _legend(comparison: Comparison) -> list[str]:
    marks = {mark for row in comparison.rows for p in row.pairings for mark in p.marks}
    marks |= {mark for overlay in comparison.overlays for p in overlay.pairings for mark in p.marks}
    kinds = {cell.finding.provenance for row in comparison.rows for cell in row.cells if cell}
    meanings = {
        "measured": "measured by microbench",
        "published": "published by others",
        "spec": "rated",
        "derived": "derived by arithmetic",
    }
    entries = [
        f"{cells.PROVENANCE[kind]}: {text}" for kind, text in meanings.items() if kind in kinds
    ]
    flaws = cells.meanings(marks)
    return [f"{'; '.join(group)}." for group in (entries, flaws) if group]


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
    return Part("Where the compute ratios come from", headers, body, [note] if rated else [])


def _shares(comparison: Comparison) -> Part:
    body, rated = [], False
    for row in comparison.rows:
        if comparison.one_device or not row.pairings or (row.rated and not row.headline):
            continue
        found = [
            [*filter(None, (cells.share(cell.finding), cells.per_watt(cell)))] if cell else []
            for cell in row.cells
        ]
        if any(found):
            rated |= any(c and c.per_watt and c.per_watt.power_is_rated for c in row.cells)
            columns = [lines or [cells.ABSENT] for lines in found]
            body.append([[row.title], *columns])
    note = "* Divided by the card's rated power or its limit. The real draw was not recorded."
    title = "Share of each side's own limit, and work per watt"
    return Part(title, ["", *_headers(comparison)], body, [note] if rated else [])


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
                    [f"{tag(high)}/{tag(low)}{cells.letters(pairing.marks)}"],
                    [f"{len(ordered)} {cited}".rstrip()],
                    *([_point(overlay, end, high == pairing.other)] for end in ends),
                ]
            )
    return Part("Curves, at the points they share", ("", "ratio", "points", "least", "most"), body)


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


def _caveats(comparison: Comparison) -> Iterator[str]:
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in comparison.rows:
        for name, cell in zip(comparison.names, row.cells, strict=True):
            for warning in cell.finding.warnings if cell else ():
                titles[f"{(cell and cell.finding.measured_on) or name}: {warning}"][row.title] = (
                    None
                )
        for pairing in row.pairings:
            if pairing.reason:
                titles[f"{comparison.names[pairing.other]}: {pairing.reason}"][row.title] = None
    for overlay in comparison.overlays:
        for warning in (warning for pairing in overlay.pairings for warning in pairing.warnings):
            titles[warning][f"the curve of {overlay.title}"] = None
    for warning, where in titles.items():
        yield f"{warning} ({listed([*where])})."
