"""The tables of the one-screen comparison: the opening one, and one of further figures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from microbench.comparison import kinds, overview, verdict
from microbench.comparison.model import Cell, Comparison, Mark, Row
from microbench.comparison.wording import times
from microbench.core import registry
from microbench.core.units import number
from microbench.report.comparison import cells, layers, layout, opening
from microbench.report.comparison.layout import Lines
from microbench.report.screen import GAP

LONGEST_NAME, LONGEST_CROWDED_NAME, LEAST_TITLE = 24, 19, 28
MOST_COLUMNS = 16
SHORT_WORDS = {"measured": "meas.", "published": "publ.", "predicted": "pred.", "emulated": "emul."}


class Laid(NamedTuple):
    lines: Lines
    footnotes: list[str]
    shown: int  # How many of the sources have a column.


def short_names(comparison: Comparison, width: int = LONGEST_NAME) -> list[str]:
    names = [layout.shortened(name, width) for name in comparison.names]
    if len(set(names)) == len(names):
        return names
    return [f"{index}: {layout.shortened(name, width - 4)}" for index, name in enumerate(names, 1)]


def opening_table(comparison: Comparison, width: int, room: int) -> Laid:
    """In whole words if they fit. Else it has short ones, then goes on below, then leaves out the
    last sources."""
    count = len(comparison.sources)
    if count <= MOST_COLUMNS:
        names = short_names(comparison)
        table = opening.table(comparison, names)
        for with_result in (True, False):
            lines = _block(table, names, range(count), with_result, short=False)
            if layout.width_of(lines) <= width:
                return Laid(lines, table.footnotes, count)

    names = short_names(comparison, LONGEST_CROWDED_NAME)[:MOST_COLUMNS]
    table = opening.table(comparison, names)
    spans = list(_spans(table, names, width))[: max(1, (room + 1) // (len(table.rows) + 3))]
    shown = spans[-1].stop
    table = opening.table(comparison, names[:shown])  # With only these columns' footnotes.
    blocks = (_block(table, names, span, with_result=False, short=True) for span in spans)
    lines = [line for block in blocks for line in (Text(), *block)][1:]
    used = {word for row in table.rows for entry in row.entries for word in entry.words}
    legend = ", ".join(f"{short} {word}" for word, short in SHORT_WORDS.items() if word in used)
    return Laid(lines, [f"({legend})", *table.footnotes] if legend else table.footnotes, shown)


def _spans(table: opening.Opening, names: Sequence[str], width: int) -> Iterator[range]:
    """Runs of columns that fit side by side. Two always do, or nothing would be compared."""
    first = 0
    for last in range(1, len(names)):
        block = _block(table, names, range(first, last + 1), with_result=False, short=True)
        if layout.width_of(block) > width and last - first >= 2:
            yield range(first, last)
            first = last
    yield range(first, len(names))


def _block(
    table: opening.Opening, names: Sequence[str], columns: range, with_result: bool, short: bool
) -> Lines:
    texts = [_column([row.entries[index] for row in table.rows], short) for index in columns]
    header = ["", *(names[index] for index in columns)]
    if with_result and table.result_title:
        header.append(table.result_title)
        texts.append([row.result for row in table.rows])
    return layout.grid(header, [*zip((row.heading for row in table.rows), *texts, strict=True)])


def _column(entries: Sequence[opening.Entry], short: bool) -> list[str]:
    """With its numbers aligned on the right."""
    digits = max((len(entry.value) for entry in entries if entry.words), default=0)
    texts = []
    for entry in entries:
        words = [SHORT_WORDS.get(word, word) if short else word for word in entry.words]
        text = f"{entry.value.rjust(digits)} {(' ' if short else ', ').join(words)}"
        texts.append(text.rstrip() + entry.marks)
    return texts


def further_table(comparison: Comparison, width: int, room: int) -> Lines:
    """What the opening table does not tell: a model's layers, what changed, or other headlines."""
    if paired := layers.paired(comparison.sources):
        totals_first = sorted(paired, key=lambda row: not row.is_total)
        several = len({row.table for row in paired}) > 1
        title, rows = "Layer by layer", [_layer(row, several) for row in totals_first]
        result = "Speed-up"
    else:
        title, found = further_rows(comparison)
        rows = [_further_row(row, comparison) for row in found]
        result = "Change" if comparison.one_device else "Lead"
    if not rows or room < 4:
        return []
    names = short_names(comparison)
    header = [title, *names, *([result] if len(names) == 2 else [])]
    shown = rows if len(rows) + 2 <= room else rows[: room - 3]
    least_title = min(LEAST_TITLE, max(cell_len(row[0]) for row in (header, *shown)))
    for columns in range(min(len(header), MOST_COLUMNS), 2, -1):
        rest = layout.width_of(layout.grid(header[1:columns], [row[1:columns] for row in shown]))
        if (left := width - rest - len(GAP)) >= least_title:
            body = [[layout.shortened(row[0], left), *row[1:columns]] for row in shown]
            lines = layout.grid(header[:columns], body)
            counts = {"row": len(rows) - len(shown), "column": len(header) - columns}
            if more := " and ".join(layout.more(n, what) for what, n in counts.items() if n):
                return [*lines[: room - 1], Text(f"--all gives {more}.")]
            return lines
    return []


def _layer(row: layers.Paired, names_table: bool) -> list[str]:
    times_taken = (f"{number(each)} µs" if each else cells.ABSENT for each in row.microseconds)
    speed_up = row.speed_ups[0]
    notes = dict.fromkeys(filter(None, row.notes if row.is_total else ()))
    table = row.table if names_table else ""
    title = ", ".join(filter(None, (row.layer, row.batch, table, *notes)))
    return [title, *times_taken, times(speed_up) if speed_up else ""]


def further_rows(comparison: Comparison) -> tuple[str, list[Row]]:
    rows = [row for row in comparison.rows if row.pairings and not row.rated]
    own = [row for row in rows if row.suite not in registry.built_in()]
    if comparison.one_device:
        changed = sorted((row for row in rows if _change(row)[0]), key=_change, reverse=True)
        steady = own if comparison.overview else sorted(rows, key=lambda row: not row.headline)
        found = [*changed, *(row for row in steady if not _change(row)[0])]
        return "What changed" if len(found) == len(changed) else "Findings", found
    if any(line.compares for line in comparison.overview):
        return "Other figures", own
    paired = [(row, row.pairings[0]) for row in rows if row.suite in registry.built_in()]
    return "Other figures", [*own, *(row for row, _ in verdict.leading(paired))]


def _change(row: Row) -> tuple[int, float, bool]:
    """Sorts a row's greatest change: slower, faster, different, and then none."""
    ranks = {"slower": 3, "faster": 2, "differs": 1}
    return max(
        (ranks.get(p.outcome or "", 0), round(p.factor or 1, 2), row.headline) for p in row.pairings
    )


def _further_row(row: Row, comparison: Comparison) -> list[str]:
    texts = [_figure(cell, comparison.one_device) for cell in row.cells]
    if len(texts) == 2:
        return [row.title, *texts, _result(row, comparison)]
    for pairing in row.pairings if comparison.one_device else ():
        if pairing.base == 0 and pairing.outcome != "same":
            texts[pairing.other] += f", {cells.change(pairing, name_both=False)}"
    return [row.title, *texts]


def _figure(cell: Cell | None, one_device: bool) -> str:
    if cell is None:
        return cells.ABSENT
    finding = cell.finding
    words: list[str] = [] if one_device else [overview.kind_of(finding)]
    words += [f"{name} {value}" for name, value in kinds.unusual(finding).items()]
    flags = {"emulated": finding.emulated, "doubtful": finding.doubtful}
    flags[Mark.EDITION.short] = bool(finding.measured_on)
    words += [flag for flag, is_set in flags.items() if is_set]
    return f"{finding.shown} {', '.join(words)}".rstrip()


def _result(row: Row, comparison: Comparison) -> str:
    (pairing,) = row.pairings
    if comparison.one_device:
        return cells.change(pairing, name_both=False)
    if pairing.ratio is None:
        text = "no ratio"
    elif pairing.leader is None and not row.better:
        text = ""
    elif pairing.leader is None:
        text = "unclear" if pairing.outcome == "unclear" else "level"
    else:
        factor = times(pairing.factor or 1, Mark.APPROXIMATE in pairing.marks)
        text = f"{short_names(comparison)[pairing.leader]} {factor}"
    # The cells show the rest, or it matters less than these.
    worst = (Mark.OVERLAP, Mark.CYCLES, Mark.SHAPE, Mark.HARNESS)
    return text + cells.caveats([mark for mark in worst if mark in pairing.marks][:1])
