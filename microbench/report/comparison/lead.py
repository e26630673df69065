"""The figure of a comparison's paired measurements, each as a ratio."""

import math
from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator

from microbench.comparison import kinds, verdict
from microbench.comparison.model import Comparison, Mark, Pairing, Row
from microbench.comparison.wording import listed, percent_change, times
from microbench.report.chart import NAME_WIDTH, Chart
from microbench.report.colours import INK
from microbench.report.comparison.opening import Footnotes
from microbench.report.tables import printable

MOST_BARS = 24


def charts(comparison: Comparison) -> Iterator[Chart]:
    """One for each source after the first."""
    for other in range(1, len(comparison.sources)):
        held = [(row, p) for row in comparison.rows if not row.rated and (p := row.pairing(other))]
        usable = [(r, p) for r, p in held if r.better and p.ratio and Mark.CYCLES not in p.marks]
        by_headline = len(usable) > MOST_BARS and not comparison.one_device
        drawn = verdict.leading(usable) if by_headline else usable
        if len(drawn) > MOST_BARS:  # The greatest differences stay, in their usual order.
            greatest = sorted(range(len(drawn)), key=lambda i: -(drawn[i][1].factor or 1))
            drawn = [drawn[index] for index in sorted(greatest[:MOST_BARS])]
        if drawn:
            chart = _chart(comparison, other, drawn)
            chart.footnote += _left_out(len(usable) - len(drawn), len(held) - len(usable))
            yield chart


def _left_out(for_room: int, no_ratio: int) -> str:
    counts = {"for lack of room": for_room, "with no fair ratio or no better side": no_ratio}
    said = listed([f"{count} {why}" for why, count in counts.items() if count])
    return f" Not drawn, but in the tables below: {said}." if said else ""


def _advantage(row: Row, pairing: Pairing) -> float:
    """In doublings, positive where the later source does better."""
    return math.log2(pairing.ratio or 1) * (1 if row.better == "higher" else -1)


def _chart(comparison: Comparison, other: int, paired: list[tuple[Row, Pairing]]) -> Chart:
    sides = (comparison.sources[0], comparison.sources[other])
    title = f"{sides[0].name} against {sides[1].name}"
    wraps = any(len(row.title) > NAME_WIDTH for row, _ in paired)
    height = 1.0 + (0.35 if wraps else 0.27) * len(paired)
    chart = Chart(f"lead-{other}", title, comparison.sources, height, width=6.4)
    ax, advantages = chart.ax, [_advantage(*each) for each in paired]
    footnotes = Footnotes()
    for place, ((row, pairing), advantage) in enumerate(zip(paired, advantages, strict=True)):
        figures = [cell.finding for index in (0, other) if (cell := row.cells[index])]
        colour = chart.colour(sides[advantage > 0])
        chart.bar(place, advantage, colour, ours=all(map(kinds.is_ours, figures)))
        amount = times(pairing.factor or 1, Mark.APPROXIMATE in pairing.marks)
        if comparison.one_device:
            amount = f"{percent_change(pairing.ratio or 1)} {pairing.outcome}"
        flaws = (mark for mark in pairing.marks if mark is not Mark.APPROXIMATE)
        marks = footnotes.marks(f"{mark[0].upper()}{mark[1:]}." for mark in flaws)
        ax.annotate(
            f"{amount} {marks}".rstrip(),
            *((advantage, place), (4 if advantage > 0 else -4, 0)),
            textcoords="offset points",
            ha="left" if advantage > 0 else "right",
            va="center",
            fontsize=9,
        )
        values = [
            f"{chart.name(side, figure)}: {figure.shown}"
            for side, figure in zip(sides, figures, strict=True)
        ]
        chart.hover(advantage, place, "\n".join([row.title, *values, *pairing.marks]))

    reach = max(0.1, *map(abs, advantages))
    least, most = min(0, *advantages), max(0, *advantages)
    room = 0.85 * max(reach, most - least)  # For the text at each bar's end.
    ax.set_xlim(least - room, most + room)
    chart.name_bars([row.title for row, _ in paired])
    ax.axvline(0, color=INK, linewidth=1)
    ax.xaxis.set_major_formatter(lambda doublings, _: f"{2 ** abs(doublings):.3g}×")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=reach > 1))
    ax.set_xlabel(printable(f"← {sides[0].name} is better | {sides[1].name} is better →"))

    leaders = [pairing.leader for _, pairing in paired if verdict.decided(pairing)]
    wins = [leaders.count(index) for index in (0, other)]
    chart.reading = (
        f"Of these {len(paired)} measurements, {sides[0].name} leads at {wins[0]} and "
        f"{sides[1].name} at {wins[1]}."
    )
    if undecided := len(paired) - sum(wins):
        chart.reading += f" The evidence shows no lead at {undecided}."
    chart.footnote = " ".join(footnotes.lines)
    return chart
