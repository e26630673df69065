"""Lays text out in lines of a known width, so that they can be counted before they are printed."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.text import Text

from microbench.report import screen
from microbench.report.screen import GAP
from microbench.report.tables import printable

Lines = list[Text]


def wrapped(text: str, width: int, indent: str = "") -> Lines:
    """`indent` goes before each line after the first."""
    if cell_len(text) <= width:
        return [Text(printable(text))]
    first, *rest = screen.wrapped(text, width - len(indent))
    return [first, *(Text(indent) + line for line in rest)]


def shortened(text: str, width: int) -> str:
    return screen.shortened(printable(text), width, keeps_end=True)


def grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Lines:
    """Columns as wide as their cells, under a header and a rule."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    head, *body = (
        GAP.join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        for row in table
    )
    rule = Text("-" * cell_len(head), style="dim")
    return [Text(head.rstrip(), style="bold"), rule, *(Text(row.rstrip()) for row in body)]


def width_of(lines: Iterable[Text]) -> int:
    return max((line.cell_len for line in lines), default=0)


def more(count: int, noun: str) -> str:
    return f"{count} more {noun}{'' if count == 1 else 's'}"


def within(paragraphs: Sequence[Lines], room: int, what: str) -> Lines:
    """As many of the first paragraphs as fit, and then a line that counts the rest."""
    if sum(map(len, paragraphs)) <= room:
        return [line for paragraph in paragraphs for line in paragraph]
    lines: Lines = []
    for shown, paragraph in enumerate(paragraphs):
        if len(lines) + len(paragraph) >= room:
            rest = Text(f"--all gives {more(len(paragraphs) - shown, what)}.")
            return [*lines, rest] if room > 0 else []
        lines += paragraph
    return lines
