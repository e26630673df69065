"""The sentences on runs of one model of card: what got slower, what faster, and what was lost."""

from collections import Counter
from collections.abc import Iterator

from microbench.comparison.model import Loss, Row, Slowdown
from microbench.comparison.wording import listed, percent_change, some
from microbench.results.source import Source

MOST_NAMED = 3


def of_runs(
    sources: list[Source], rows: list[Row], losses: list[Loss], slowdowns: list[Slowdown]
) -> list[str]:
    later = range(1, len(sources))
    worse = {each.source for each in losses} | {each.source for each in slowdowns}
    worse |= {p.other for row in rows for p in row.pairings if not p.base and p.outcome == "slower"}
    sentences = []
    told = sorted(later, key=lambda index: index not in worse)
    if len(later) > 2:
        names = some([sources[index].name for index in sorted(worse)], 2 * MOST_NAMED)
        sentences.append(
            f"Of {len(later)} later runs, {len(worse) or 'none'} got slower somewhere or lost a "
            f"number{': ' if names else ''}{names}."
        )
        judged = [p for row in rows for p in row.pairings if not p.base and p.outcome]
        steady = {p.other for p in judged} - {p.other for p in judged if p.outcome == "faster"}
        told = [index for index in told if index in worse or index not in steady]
    for other in told:
        sentences += _of_run(sources, other, rows, slowdowns)
        if lost := [loss.name for loss in losses if loss.source == other]:
            titles = {row.key: row.title for row in rows}
            what = some([*dict.fromkeys(titles.get(name, name) for name in lost)], MOST_NAMED)
            sentences.append(f"{sources[other].name} has no number for {what}.")
    cards = {source.run.info.device.card_id for source in sources if source.run}
    sentences.append(
        "microbench measured these on different cards, so only a change beyond the spread between "
        "cards counts."
        if len(cards) > 1
        else "microbench measured these on one card."
    )
    return sentences


def _of_run(
    sources: list[Source], other: int, rows: list[Row], slowdowns: list[Slowdown]
) -> Iterator[str]:
    name = sources[other].name
    judged = [(row, p) for row in rows if (p := row.pairing(other)) and p.outcome]
    counts = Counter(str(p.outcome) for _, p in judged)
    tally = listed([f"{count} {outcome}" for outcome, count in counts.most_common()])
    yield f"{name} against {sources[0].name}: {tally or 'no finding in common'}."
    for outcome in ("slower", "faster"):
        changed = [(row, p) for row, p in judged if p.outcome == outcome]
        changed.sort(key=lambda item: (-round(item[1].factor or 1, 2), not item[0].headline))
        # A latency has a row in cycles and one in nanoseconds, under one title.
        amounts = {row.title: percent_change(p.ratio or 1) for row, p in changed}
        if items := [f"{title} ({amount})" for title, amount in amounts.items()]:
            yield f"{name} is {outcome} at {some(items, MOST_NAMED)}."
    named = (row.cells[other] for row, p in judged if p.outcome == "slower")
    told = {case for cell in named if cell for case in cell.finding.cases}
    slow = [each for each in slowdowns if each.source == other and each.case not in told]
    if slow:
        count, worst = len({each.case for each in slow}), slow[0]
        where = f"{count} cases, the worst being " if count > 1 else ""
        yield (
            f"Behind the findings, {name} is slower at {where}{worst.case} "
            f"({worst.metric} {percent_change(worst.ratio)})."
        )
