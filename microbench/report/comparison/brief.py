"""A comparison on one screen, however many sources it has. What is left out is counted."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from microbench.comparison import change, gaps
from microbench.comparison.gate import Failure, Gate
from microbench.comparison.model import Comparison
from microbench.comparison.wording import listed, some
from microbench.report.comparison import brief_tables, layers, layout, parts
from microbench.report.comparison.layout import Lines
from microbench.report.screen import COLUMNS

MOST_LINES, LEAST_COLUMNS = 50, 80
GATE_LINES, WARNING_LINES, LINES_A_MESSAGE = 12, 4, 3
LEAST_FOR_WORDS = 15  # Lines that the opening table leaves for footnotes and sentences.
FOOTNOTE_LINES, NOTE_LINES, CAVEAT_LINES = 9, 4, 3
MOST_NAMED, LONGEST_IN_SENTENCES = 4, 40
HINT = "--all prints every figure with its source, --suite NAME one suite, and --html FILE a page."


def show(comparison: Comparison, gate: Gate | None, console: Console, spare: int = 0) -> list[str]:
    """Prints it, and returns the gate's lines for stderr. Together they leave `spare` lines."""
    comparison, gate = _with_short_names(comparison, gate)
    width = max(LEAST_COLUMNS, min(console.width, COLUMNS))
    messages = _gate_messages(gate, width) if gate else []
    top = [Text(layout.shortened(_title(comparison), width), style="bold"), Text()]
    end = [Text(), *layout.wrapped(HINT, width)]
    if gate:
        end += _paragraph(_gate_outcome(comparison, gate), width)
    room = MOST_LINES - spare - len(messages) - len(top) - len(end)
    for line in (*top, *_body(comparison, width, room), *end):
        console.print(line, soft_wrap=True)
    return [line.plain for line in messages]


def _with_short_names(comparison: Comparison, gate: Gate | None) -> tuple[Comparison, Gate | None]:
    """A very long name would crowd out what is said of it."""
    if max(map(cell_len, comparison.names)) <= LONGEST_IN_SENTENCES:
        return comparison, gate
    short = dict(zip(comparison.names, brief_tables.short_names(comparison), strict=True))
    long = sorted((n for n in short if cell_len(n) > LONGEST_IN_SENTENCES), key=len, reverse=True)
    rename = partial(re.compile("|".join(map(re.escape, long))).sub, lambda name: short[name[0]])
    sources = [replace(source, name=rename(source.name)) for source in comparison.sources]
    if gate:
        found = [each._replace(message=rename(each.message)) for each in gate.found]
        gate = gate._replace(found=found, doubts=[*map(rename, gate.doubts)])
    return replace(comparison, sources=sources, verdict=[*map(rename, comparison.verdict)]), gate


def _title(comparison: Comparison) -> str:
    names = brief_tables.short_names(comparison) if comparison.names[2:] else comparison.names
    whole = " vs ".join(names)
    return whole if len(whole) <= COLUMNS else f"{names[0]} vs {len(names) - 1} other sources"


def _paragraph(text: str, width: int, most: int = LINES_A_MESSAGE) -> Lines:
    """Users' names and reasons can be of any length."""
    length = most * width
    while len(lines := layout.wrapped(layout.shortened(text, length), width, "  ")) > most:
        length -= width // 4
    return lines


def _body(comparison: Comparison, width: int, room: int) -> Lines:
    """Room goes first to the table, then to its footnotes, the sentences, and further figures."""

    def paragraphs(texts: Sequence[str], most: int = LINES_A_MESSAGE) -> list[Lines]:
        return [_paragraph(text, width, most) for text in texts]

    table: Lines = []
    if comparison.overview:
        table, footnotes, shown = brief_tables.opening_table(
            comparison, width, room - LEAST_FOR_WORDS
        )
        if hidden := comparison.names[shown:]:
            left_out = f"No room for {some(hidden, MOST_NAMED)}: --all has a column for each."
            table += _paragraph(left_out, width, 2)
        left = min(FOOTNOTE_LINES, (room - len(table)) * 3 // 5 - 1)
        table += [*_footnotes(footnotes, width, left), Text()]

    *sentences, evidence = paragraphs(comparison.verdict, most=4)
    left = room - len(table) - len(evidence)
    notes = layout.within(paragraphs(_notes(comparison)), min(NOTE_LINES, left // 3), "note")
    words = [*layout.within(sentences, left - len(notes), "sentence"), *evidence, *notes]
    for extra in paragraphs([*_differences(comparison), *_remedies(comparison)], most=2):
        words += extra if len(table) + len(words) + len(extra) <= room else []

    further = _further(comparison, width, room - len(table) - len(words) - 1)
    if not further:
        return [*table, *words]
    return [*table, *words, Text(), *further] if table else [*further, Text(), *words]


def _further(comparison: Comparison, width: int, room: int) -> Lines:
    """The table of further figures, with the warnings on them."""
    _, rows = brief_tables.further_rows(comparison)
    warned = [_paragraph(each, width, 2) for each in parts.caveats(comparison, rows[:room], most=2)]
    caveats = layout.within(warned, min(CAVEAT_LINES, room // 4), "caveat")
    table = brief_tables.further_table(comparison, width, room - len(caveats))
    return [*table, *caveats] if table else []


def _footnotes(notes: list[str], width: int, room: int) -> Lines:
    """A line each, or run together if that takes too many."""
    apart = [line for note in notes for line in _paragraph(note, width, 2)]
    if len(apart) <= room:
        return apart
    short = [layout.shortened(note, 2 * width) for note in notes]
    lines = layout.wrapped("  ".join(short), width)
    return layout.within([[line] for line in lines], room, "footnote line")


def _notes(comparison: Comparison) -> list[str]:
    """Those on runs come first, since they say why a figure may be missing or low."""
    of_runs = {note for source in comparison.sources if source.run for note in source.notes}
    notes = parts.notes(comparison)
    return sorted(notes, key=lambda text: not any(text.endswith(note) for note in of_runs))


def _differences(comparison: Comparison) -> Iterator[str]:
    if layers.paired(comparison.sources) and (
        ran := parts.models_run(comparison, comparison.names)
    ):
        yield " ".join(ran)
    if comparison.one_device and comparison.differences:
        said = [
            f"{each.name} ({' → '.join(each.values)})" if len(each.values) == 2 else each.name
            for each in comparison.differences
        ]
        yield f"What differed: {some(said, MOST_NAMED)}."


def _remedies(comparison: Comparison) -> Iterator[str]:
    """The command that would fill the opening table's gaps."""
    lacking = defaultdict(list)
    for gap in comparison.missing:
        lines = (line for line in comparison.overview if line.suite == gap.suite)
        run = comparison.sources[gap.source].run  # An unfinished one has a note of its own.
        if not (run and run.unfinished) and any(not line.figures[gap.source] for line in lines):
            lacking[comparison.names[gap.source]].append(gap.suite)
    if lacking:
        command = gaps.command([*dict.fromkeys(chain(*lacking.values()))])
        yield f"To fill the gaps of {some([*lacking], MOST_NAMED)}, run there: {command}"


def _gate_outcome(comparison: Comparison, gate: Gate) -> str:
    opening = f"The regression gate at {gate.percent:g}%"
    if not gate.found:
        return f"{opening} passed{', with warnings' if gate.doubts else ''}."
    names = [comparison.names[index] for index in dict.fromkeys(f.source for f in gate.found)]
    lost = sum(failure.ratio is None for failure in gate.found)
    counts = {"slower": len(gate.found) - lost, "lost": lost}
    tally = listed([f"{count} {what}" for what, count in counts.items() if count])
    return f"{opening} FAILED for {some(names, MOST_NAMED)}: {tally}."


def every_message(gate: Gate) -> list[str]:
    warnings = (f"Warning: {doubt}" for doubt in gate.doubts)
    return [*warnings, *(f"Regression: {failure}" for failure in gate.failures)]


def _gate_messages(gate: Gate, width: int) -> Lines:
    failures = [_paragraph(f"Regression: {each.message}", width) for each in _in_turn(gate.found)]
    doubts = [_paragraph(f"Warning: {doubt}", width, 2) for doubt in gate.doubts]
    warnings = layout.within(doubts, WARNING_LINES, "warning")
    return [*warnings, *layout.within(failures, GATE_LINES - len(warnings), "regression")]


def _in_turn(failures: Sequence[Failure]) -> list[Failure]:
    """The worst of each run's slowdowns and the first of its losses, before a second of any."""
    groups = defaultdict(list)
    for failure in sorted(
        failures, key=lambda each: -round(change.factor(1 if each.ratio is None else each.ratio), 2)
    ):
        groups[failure.ratio is None, failure.source].append(failure)
    kinds = ([own for (lost, _), own in groups.items() if lost is kind] for kind in (False, True))
    alternating = filter(None, chain(*zip_longest(*kinds)))
    return [failure for failure in chain(*zip_longest(*alternating)) if failure]
