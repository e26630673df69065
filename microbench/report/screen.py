"""Fits text and tables to one screen. What has no room is counted, and never lost in silence."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import StringIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from microbench.report.tables import Table, printable, stdout

LINES, COLUMNS = 60, 120
GAP = "  "
LEAST_CELL = 12  # Text is not shortened to less than this.
LEAST_NOTE = 24  # The last column gives way first, down to this.
WORD_BREAK = re.compile(r" |,(?!\d)|(?<!\d),")  # Commas part the axes in a case's id.
Line = Text | str


@dataclass
class Part:
    """Some items, of which `draw` gives the lines for the first few."""

    items: int
    draw: Callable[[int], Sequence[Line]]
    shown: int = 0

    @classmethod
    def whole(cls, lines: Sequence[Line]) -> "Part":
        return cls(1, lambda _: lines, shown=1)

    @classmethod
    def listed(cls, items: Sequence[Sequence[Line]], what: str) -> "Part":
        """Each item is some lines. A last line counts the others, as `what`."""

        def draw(count: int) -> list[Line]:
            return [*(line for item in items[:count] for line in item), *more(len(items) - count)]

        def more(count: int) -> list[str]:
            return [f"and {count} more {what}"] if count else []

        return cls(len(items), draw)

    @property
    def lines(self) -> Sequence[Line]:
        return self.draw(self.shown) if self.shown else []


def width() -> int:
    return min(stdout().width, COLUMNS)


def fit(parts: Sequence[Part], wishes: Iterable[tuple[Part, int]], lines: int) -> None:
    """Grants each wish in turn as far as there is room: a part, and how many of its items."""
    heights = {id(part): len(part.lines) for part in parts}
    for part, wanted in wishes:
        room = lines - sum(heights.values()) + heights[id(part)]
        # An item takes a line at the least, and the last of them saves the line that counts.
        for count in range(min(wanted, part.items, room), part.shown, -1):
            if (height := len(part.draw(count))) <= room:
                part.shown, heights[id(part)] = count, height
                break


def show(parts: Iterable[Part]) -> None:
    console = stdout()
    for line in (line for part in parts for line in part.lines):
        console.print(line, soft_wrap=True)


def wrapped(text: str, columns: int, most_lines: int = LINES, style: str = "") -> list[Text]:
    lines = list(Text(printable(text), style).wrap(Console(file=StringIO()), columns))
    for line in lines:
        line.rstrip()
    if lines[most_lines:]:
        lines[most_lines - 1].append(" …")
        lines[most_lines - 1].truncate(columns, overflow="ellipsis")
    return lines[:most_lines]


def _start(text: str, cells: int) -> str:
    """Whole words if any fit, since part of a number would read as another number."""
    start = set_cell_size(text, cells).rstrip()
    breaks = [each.start() for each in WORD_BREAK.finditer(text) if each.start() <= len(start)]
    return text[: max(breaks, default=0)].strip(" ,;") or start


def shortened(text: str, cells: int, keeps_end: bool) -> str:
    """Names often differ only at their ends, so they lose their middles."""
    if cell_len(text) <= cells:
        return text
    end = _start(text[::-1], cells // 2)[::-1] if keeps_end else ""
    return f"{_start(text, cells - cell_len(end) - 1)}…{end}"


def _widths(table: Table, rows: list[list[str]], columns: int) -> list[int]:
    """Only text gives way. Numbers stay whole."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    texts = [index for index, name in enumerate(table.columns) if name not in table.right_aligned]
    last = len(widths) - 1
    while sum(widths) + len(GAP) * last > columns and texts:
        gives_way = last in texts and widths[last] > LEAST_NOTE
        index = last if gives_way else max(texts, key=widths.__getitem__)
        if widths[index] <= LEAST_CELL:
            break
        widths[index] -= 1
    return widths


def table_lines(table: Table, columns: int) -> list[Line]:
    """A line for each row, unless even its numbers are too wide for one."""
    rows = [[*map(printable, row)] for row in (table.columns, *table.rows)]
    widths, last = _widths(table, rows, columns), len(table.columns) - 1
    lines: list[Line] = []
    for row in rows:
        cells = (
            " " * (cells - cell_len(text)) + text
            if table.columns[index] in table.right_aligned
            else set_cell_size(shortened(text, cells, keeps_end=index < last), cells)
            for index, (text, cells) in enumerate(zip(row, widths, strict=True))
        )
        line, style = GAP.join(cells).rstrip(), "dim" if row is rows[0] else ""
        fits = cell_len(line) <= columns
        lines += [Text(line, style)] if fits else wrapped(line, columns, style=style)
    return lines
