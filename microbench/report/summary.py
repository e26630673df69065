"""A source on one screen: its health, its key figures and what to do, then what has room."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from microbench.core import registry
from microbench.report import answers, calls, captions, findings, layers, screen
from microbench.report.answers import Answer
from microbench.report.findings import FIGURES, Row
from microbench.report.health import STYLES
from microbench.report.screen import LINES, Line, Part, wrapped
from microbench.report.tables import Shown, Table, printable
from microbench.results.source import NO_AUTHOR, Source

FIRST_ROWS = 8  # Each table gets these before any gets more.
FIRST_REMARKS = 3
FEW_SUITES, FEW_ROWS = 3, 30
MOST_LINES = 3  # Of one remark.
LONGEST_NAME = 12  # Of a suite, beside its advice.
COLUMNS = ("finding", "value", "of limit", "provenance", "conditions")


def show(source: Source, argument: str, spare: int = 0) -> None:
    """`argument` names the source in a command. `spare` lines are left for the caller's own."""
    width, said = screen.width(), answers.of_source(source)
    in_order = findings.in_rows(findings.or_points(source))
    rows, key_rows, headlines = _ranked(source, in_order)
    figures = _figures(rows, in_order, width)
    advice = _advice(said, width)
    shown = [*calls.shown(source), *(table for each in said for table in each.tables)]
    shown += layers.in_brief(source)
    if curves := findings.imported_curves(source):
        shown.append(Shown("Curves", findings.curve_table(curves, by_title=True)))
    tables = [_table(each, width) for each in shown]
    notes, failed, skipped = (
        Part.listed([wrapped(text, width, MOST_LINES, style) for text in texts], what)
        for texts, what, style in (
            (source.notes, "notes", ""),
            (findings.causes(source, "failed"), "causes of failure", "red"),
            (findings.causes(source, "skipped"), "causes of skipping", ""),
        )
    )

    def closing() -> list[Text]:
        left = {"findings": figures.items - figures.shown}
        left["tables"] = sum(not table.shown for table in tables)
        return _closing(argument, [each.suite.name for each in said], left, width)

    opening = Part.whole(_opening(source, width, is_empty=not (rows or shown)))
    parts = [opening, figures, advice, *tables, Part.whole([""]), notes, failed, skipped]
    wishes = [
        *((failed, FIRST_REMARKS), (notes, FIRST_REMARKS), (figures, key_rows)),
        (advice, sum(bool(each.advice) for each in said)),
        *((table, FIRST_ROWS) for table in tables),
        *((advice, LINES), (failed, LINES), (notes, LINES)),
        *((table, LINES) for table in tables),
    ]
    # In a broad source, an arbitrary few of the other figures would only hide the key ones.
    if len(said) <= FEW_SUITES or len(rows) <= FEW_ROWS:
        wishes += [(figures, headlines), (skipped, FIRST_REMARKS)]
        wishes += [(figures, LINES), (skipped, LINES)]
    elif not source.run:
        wishes.append((figures, headlines))
    # The closing is longest now, while nothing is shown.
    screen.fit(parts, wishes, LINES - spare - len(closing()))
    screen.show([*parts, Part.whole(closing())])


def _opening(source: Source, width: int, is_empty: bool) -> list[Line]:
    lines: list[Line] = [*wrapped(findings.heading(source), width, 2, "bold")]
    if source.run:
        counts = Counter(case.status for case in source.run.cases)
        lines += wrapped(
            f"Measured on {source.run.info.started[:10]}. Cases: {counts['ok']} ok, "
            f"{counts['skipped']} skipped, {counts['failed']} failed.",
            width,
        )
    if assessed := answers.health(source):
        text = f"Health: {assessed.outcome.upper()}. {answers.health_text(assessed)}"
        text += " `microbench check` says more, and what was not tested."
        verdict = wrapped(text, width, MOST_LINES)
        verdict[0].highlight_words([assessed.outcome.upper()], STYLES[assessed.outcome])
        lines += verdict
    return [*lines, "No findings."] if is_empty else lines


def _closing(argument: str, suites: list[str], left: dict[str, int], width: int) -> list[Text]:
    rest = " and ".join(f"{count} more {what}" for what, count in left.items() if count)
    lines = wrapped(f"For {rest or 'everything'}: microbench show {argument} --all", width)
    if len(suites) > 1:
        lines += wrapped(f"Or --suite: {', '.join(suites)}", width, 2)
    return lines


def _ranked(source: Source, in_order: list[Row]) -> tuple[list[Row], int, int]:
    """The most telling first. Then how many are key figures, and how many those or headlines."""
    key_figures = {id(each) for each in answers.key_figures(source)}
    ranked, seen = [], set[str]()
    for row in in_order:
        keys = {each.key for each in row.both}
        is_first = seen.isdisjoint(keys) and bool(row.finding.cases or not source.run)
        seen |= keys
        is_key = any(id(each) in key_figures for each in row.both)
        is_headline = is_key or (is_first and any(each.headline for each in row.both))
        ranked.append(((is_key, is_headline, is_first, bool(row.finding.limit)), row))
    ranked.sort(key=lambda each: each[0], reverse=True)
    rows = [row for _, row in ranked]
    return rows, sum(rank[0] for rank, _ in ranked), sum(rank[1] for rank, _ in ranked)


def _cells(row: Row) -> Sequence[str]:
    """The last cell may be cut short, so its warnings and its author come first."""
    finding = row.finding
    title = ", ".join(filter(None, (finding.title, captions.unusual(finding))))
    kind = f"{row.kind}, other edition" if finding.measured_on else row.kind
    first = [*row.warnings, *({finding.source} - {NO_AUTHOR})]
    notes = sorted(findings.notes(row), key=lambda note: [*first, note].index(note))
    return title, row.shown, findings.share_text(finding.share_of_limit), kind, "; ".join(notes)


def _figures(ranked: list[Row], in_order: list[Row], width: int) -> Part:
    """Those that are shown are in the source's own order."""

    def draw(count: int) -> list[Line]:
        wanted = {id(row) for row in ranked[:count]}
        chosen = [row for row in in_order if id(row) in wanted]
        chosen.sort(key=lambda row: registry.suite_rank(row.finding.suite))
        return ["", *screen.table_lines(Table(COLUMNS, [*map(_cells, chosen)], FIGURES), width)]

    return Part(len(ranked), draw)


def _advice(said: list[Answer], width: int) -> Part:
    """Every suite has its first sentence before any has a second."""
    turns = sorted((turn, at) for at, each in enumerate(said) for turn in range(len(each.advice)))
    indent = min(LONGEST_NAME, max((len(e.suite.name) for e in said if e.advice), default=0)) + 2

    def lines(count: int) -> Iterator[Line]:
        yield ""
        for at, turn in sorted((at, turn) for turn, at in turns[:count]):
            name = "" if turn else printable(said[at].suite.name)[:LONGEST_NAME]
            first, *rest = wrapped(said[at].advice[turn], max(width - indent, indent))
            yield Text.assemble((name.ljust(indent), "bold"), first)
            yield from (Text.assemble(" " * indent, line) for line in rest)

    return Part(len(turns), lambda count: list(lines(count)))


def _table(shown: Shown, width: int) -> Part:
    title, table, legend = shown

    def draw(count: int) -> list[Line]:
        more = len(table.rows) - count
        return [
            "",
            *wrapped(title, width, 1, "bold"),
            *screen.table_lines(replace(table, rows=table.rows[:count]), width),
            *([f"and {more} more rows"] if more else []),
            *(wrapped(legend, width, style="dim") if legend else []),
        ]

    return Part(len(table.rows), draw)
