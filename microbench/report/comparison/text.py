"""Prints the whole of a comparison to a terminal, or as Markdown."""

from collections import defaultdict
from urllib.parse import quote

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from microbench.comparison.model import Comparison
from microbench.report.comparison.cells import Citations, Lines
from microbench.report.comparison.parts import COMMAND, Part, details, summary
from microbench.report.screen import COLUMNS
from microbench.report.tables import Table, markdown_text, printable

SOURCE_COLUMNS = 45  # What a table may take for each source after the second, where there is room.


def _parts(comparison: Comparison, citations: Citations) -> list[Part]:
    return [summary(comparison, citations), *details(comparison, citations)]


def show(comparison: Comparison, console: Console) -> None:
    citations, width = Citations(), min(console.width, COLUMNS)
    table_width = min(console.width, COLUMNS + SOURCE_COLUMNS * max(0, len(comparison.names) - 2))
    for index, part in enumerate(_parts(comparison, citations)):
        console.print(Text(("\n" if index else "") + printable(part.title), style="bold"))
        if part.rows:
            console.print(_terminal_table(part), width=table_width)
        for paragraph in part.paragraphs:
            if COMMAND.fullmatch(paragraph):
                # Left for the terminal to wrap, so that it can be copied whole.
                console.print(Text(f"  {paragraph.strip('`')}"), soft_wrap=True)
            else:
                console.print(Text(printable(paragraph)), width=width)
    by_author = defaultdict(list)
    for (author, _), number in citations.numbers.items():
        by_author[author].append(str(number))
    if by_author:
        credits = "; ".join(f"[{','.join(found)}] {author}" for author, found in by_author.items())
        console.print(Text("\nSources", style="bold"))
        console.print(
            Text(f"{printable(credits)}. `--format markdown` gives their addresses."), width=width
        )


def _terminal_table(part: Part) -> RichTable:
    table = Table(part.columns, []).terminal()
    table.columns[0].no_wrap = False  # In a narrow terminal, titles give way before numbers do.
    for row in part.rows:
        table.add_row(*map(_terminal_cell, row))
    return table


def _terminal_cell(lines: Lines) -> Text:
    return Text("\n".join(map(printable, lines)))


def markdown(comparison: Comparison) -> str:
    citations, blocks = Citations(), []
    for index, part in enumerate(_parts(comparison, citations)):
        blocks.append(f"{'###' if index else '##'} {markdown_text(part.title)}")
        if part.rows:
            rows = [["; ".join(lines) for lines in row] for row in part.rows]
            blocks.append(Table(part.columns, rows).markdown().rstrip())
        blocks += [p if COMMAND.fullmatch(p) else markdown_text(p) for p in part.paragraphs]
    if citations.numbers:
        credits = (
            f"{number}. {markdown_text(author)}{_link(url)}"
            for (author, url), number in citations.numbers.items()
        )
        blocks += ["### Sources", "\n".join(credits)]
    return "\n\n".join(blocks) + "\n"


def _link(url: str) -> str:
    is_web = url.lower().startswith(("https://", "http://"))
    return f": <{quote(url, safe=':/?&=#%+@~')}>" if is_web else ""
