"""Tables as terminal text, CSV, Markdown and JSON. In each, users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from microbench.core.text import printable as printable

# A pipe or a log has no width, and wrapping would only hinder grep.
UNWRAPPED = 1000


def markdown_text(text: str) -> str:
    escaped = re.sub(
        r"([\\`*\[\]|$~#]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9]))", r"\\\1", printable(text)
    )
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


_plain_console = partial(Console, markup=False, highlight=False, emoji=False)
_held: ContextVar[Console | None] = ContextVar("held", default=None)


def stdout() -> Console:
    return _held.get() or _plain_console(width=None if sys.stdout.isatty() else UNWRAPPED)


@contextmanager
def held_back(width: int) -> Iterator[io.StringIO]:
    """Gathers what is printed through `stdout`, with its colours, so that it can be counted."""
    text = io.StringIO()
    token = _held.set(_plain_console(file=text, width=width, force_terminal=sys.stdout.isatty()))
    try:
        yield text
    finally:
        _held.reset(token)


@dataclass(frozen=True)
class Table:
    """Cells as people read them."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    right_aligned: Collection[str] = ()
    wraps: bool = False  # Whether the first column may, which it must not if it holds keys.

    def terminal(self) -> RichTable:
        table = RichTable(
            box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)
        )
        for index, column in enumerate(self.columns):
            right = column in self.right_aligned
            table.add_column(
                Text(printable(column)),
                justify="right" if right else "left",
                no_wrap=right or (index == 0 and not self.wraps),
                overflow="fold",
            )
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table

    def markdown(self) -> str:
        rule = ["---:" if column in self.right_aligned else "---" for column in self.columns]
        header, *body = (
            [markdown_text(cell) for cell in row] for row in (self.columns, *self.rows)
        )
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


class Shown(NamedTuple):
    """A table with its heading, and the sentences under it."""

    title: str
    table: Table
    legend: str = ""


def _csv_cell(value: object) -> object:
    # A spreadsheet would run such text as a formula.
    formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if formula else value


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def as_json(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"
