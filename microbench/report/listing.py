"""Everything that a source holds, in the terminal, suite by suite."""

from collections.abc import Collection

from rich.console import Console

from microbench.report import answers, calls, findings, layers
from microbench.report.findings import FIGURES, Row
from microbench.report.tables import Shown, Table, printable, stdout
from microbench.results.source import Source

COLUMNS = ("finding", "value", "of limit", "provenance", "key", "conditions")
ROOM_FOR_NOTES = 160  # Columns. With fewer, the last three become one.


def show(source: Source, suites: Collection[str] = ()) -> None:
    """With no suites named, all."""
    console = stdout()
    console.print(printable(findings.heading(source)), style="bold")
    found, curves = findings.or_points(source), findings.imported_curves(source)
    for suite, advice, tables in answers.of_source(source, suites):
        console.print(f"\n{printable(suite.title)}", style="bold underline")
        for sentence in advice:
            console.print(printable(sentence))
        for each in (*tables, *calls.shown(source, [suite.name])):
            _print_titled(console, each)
        if rows := findings.in_rows(findings.among(found, [suite.name])):
            console.print()
            console.print(_table(rows, console.width >= ROOM_FOR_NOTES).terminal())
        if own := findings.among(curves, [suite.name]):
            console.print(findings.curve_table(own).terminal())
    for each in [] if suites else layers.shown(source):
        _print_titled(console, each)
    if remarks := findings.remarks(source, suites):
        console.print()
    for remark in remarks:
        console.print(printable(remark))


def _print_titled(console: Console, shown: Shown) -> None:
    console.print(f"\n{printable(shown.title)}", style="bold")
    console.print(shown.table.terminal())
    if shown.legend:
        console.print(printable(shown.legend))


def _table(rows: list[Row], is_wide: bool) -> Table:
    cells = [
        (
            *(row.finding.title, row.shown, findings.share_text(row.finding.share_of_limit)),
            *(row.kind, ", ".join(each.key for each in row.both), "; ".join(findings.notes(row))),
        )
        for row in rows
    ]
    if is_wide:
        return Table(COLUMNS, cells, FIGURES)
    joined = [(*row[:3], "; ".join(filter(None, row[3:]))) for row in cells]
    return Table((*COLUMNS[:3], "provenance, key and conditions"), joined, FIGURES, wraps=True)
