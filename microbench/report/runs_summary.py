"""A folder of runs on one screen: a row for each run, with its health and a few key figures."""

from collections import Counter
from collections.abc import Mapping, Sequence

from microbench.core import registry
from microbench.core.units import quantity
from microbench.health.card import RunSummary
from microbench.health.node import Node
from microbench.health.verdict import Assessment
from microbench.report import screen
from microbench.report.health import STYLES, node_line
from microbench.report.screen import LINES, Line, Part, wrapped
from microbench.report.tables import Table, printable
from microbench.results.run_sets import Unread

MOST_FIGURES = 4
FIRST_ROWS = 16
MOST_LINES = 2  # Of one remark.
UNCHECKED = "unchecked"
UNLIKE = "Each figure is its run's best, and these runs did not all measure the same cases."
WORST_FIRST = ("fail", "incomplete", UNCHECKED, "warn", "pass")


def show(
    cards: Sequence[RunSummary],
    results: Sequence[Assessment | Unread],
    nodes: Sequence[Node],
    left_out: Sequence[Unread],
    commands: Mapping[str, str],
) -> None:
    """`results` has one for each card. `commands` say where to go on, by what each gives."""
    width = screen.width()
    words = [each.acceptance if isinstance(each, Assessment) else UNCHECKED for each in results]
    counts = Counter(words)
    tally = ", ".join(f"{counts[word]} {word}" for word in reversed(WORST_FIRST) if counts[word])
    runs = _table(cards, words, width)
    ordered = sorted(nodes, key=lambda node: WORST_FIRST.index(node.verdict.outcome))
    verdicts = Part.listed(
        [wrapped(node_line(n), width, MOST_LINES, STYLES[n.verdict.outcome]) for n in ordered],
        "nodes",
    )
    lost = Part.listed(
        [wrapped(f"Left out {name}: {reason}", width, MOST_LINES) for name, reason in left_out],
        "left out",
    )
    heading = f"{len(cards)} {'run' if len(cards) == 1 else 'runs'}: {tally}."
    closing = [printable(f"{what}: {command}") for what, command in commands.items()]
    parts = [Part.whole(wrapped(heading, width, style="bold")), verdicts, lost, runs]
    parts.append(Part.whole(["", *closing]))
    wishes = [(part, most) for most in (FIRST_ROWS, LINES) for part in (runs, verdicts, lost)]
    screen.fit(parts, wishes, LINES)
    screen.show(parts)


def _keys(cards: Sequence[RunSummary]) -> dict[str, str]:
    """The key figures that most of the runs have, with their titles."""
    groups = [keys for suite in registry.suites().values() for keys in suite.key_figures]
    counts = Counter(key for card in cards for key, each in card.figures.items() if each.value)
    present = [key for keys in groups if counts[key := max(keys, key=counts.__getitem__)]]
    titles = {key: each.title for card in cards for key, each in card.figures.items()}
    chosen = sorted(present, key=lambda key: -counts[key])[:MOST_FIGURES]
    return {key: titles[key] for key in present if key in chosen}


def _cell(card: RunSummary, key: str) -> str:
    if not (figure := card.figures.get(key)) or not figure.value:
        return ""
    return quantity(figure.value, figure.unit) + (", emulated" if figure.emulated else "")


def _table(cards: Sequence[RunSummary], words: Sequence[str], width: int) -> Part:
    titles = _keys(cards)
    rows = [
        (word, card.name, card.device.name, *(_cell(card, key) for key in titles))
        for card, word in zip(cards, words, strict=True)
    ]
    rows.sort(key=lambda row: WORST_FIRST.index(row[0]))
    figures = [*titles.values()]
    unlike = len({card.signatures for card in cards}) > 1
    caveat = wrapped(UNLIKE, width, style="dim") if unlike and figures else []

    def draw(count: int) -> list[Line]:
        table = Table(("health", "run", "GPU", *figures), rows[:count], figures)
        more = [f"and {len(rows) - count} more runs"] if rows[count:] else []
        return ["", *screen.table_lines(table, width), *more, *caveat]

    return Part(len(rows), draw)
