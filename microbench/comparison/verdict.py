"""The few sentences that follow the opening table: who leads at what, why, and on what evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from microbench.comparison import explain, kinds
from microbench.comparison.model import Hardware, Mark, Pairing, Row
from microbench.comparison.overview.model import Line
from microbench.comparison.wording import lead_factor, listed, some, times
from microbench.core import ratings, registry
from microbench.results.source import Finding, Source

MOST_NAMED = 3  # Of the figures that the table does not show.
SPOKEN = (Mark.HARNESS, Mark.SHAPE, Mark.EDITION, Mark.EMULATED)  # The flaws that a sentence names.
Paired = list[tuple[Row, Pairing]]
# Each source's figures that the sentences rest on, with what they are of.
Quoted = dict[int, list[tuple[str, Finding]]]


def of_devices(
    sources: list[Source], hardware: list[Hardware], overview: list[Line], rows: list[Row]
) -> list[str]:
    """The last sentence is the one on evidence."""
    names = [source.name for source in sources]
    quoted: Quoted = defaultdict(list)
    for line in overview:
        for index, figure in enumerate(line.figures):
            if figure and figure.finding and line.is_benchmark:
                quoted[index].append((" ".join(line.topic.format("").split()), figure.finding))
    shown = {key for line in overview if len(line.values) > 1 for key in line.keys}
    rest = [row for row in rows if row.better and row.key not in shown]
    if len(sources) == 2:
        sentences = _of_pair(names, 1, overview, rest, quoted)
    else:
        sentences = _among_several(names, overview)
        for other in range(1, len(sources)):
            if not any(other in line.values for line in overview if line.compares):
                sentences += _of_pair(names, other, [], [r for r in rest if not r.rated], quoted)
    sentences += _why(sources, hardware, overview)
    sentences += _without_ratio(overview)
    return [*sentences, _evidence(sources, quoted)]


def _topics(lines: Sequence[Line], with_factors: bool = False) -> list[str]:
    """Such as "large bf16/fp8 GEMMs (3.37–3.66×)"."""
    phrases = []
    for topic, group in groupby(lines, key=lambda line: line.topic):
        members = list(group)
        phrase = topic.format("/".join(line.member for line in members))
        leads = sorted((line.lead for line in members if line.lead), key=lambda lead: lead.factor)
        if with_factors:
            ends = dict.fromkeys(map(lead_factor, (leads[0], leads[-1])))
            tools = f", {Mark.HARNESS.short}" if any(lead.two_tools for lead in leads) else ""
            phrase += f" ({' to '.join(ends)}{tools})"
        phrases.append(phrase)
    return phrases


def _won(overview: Sequence[Line], index: int) -> list[Line]:
    """A rating is left unsaid where measured bandwidth tells the same."""
    won = [ln for ln in overview if ln.lead and ln.lead.best == index and not ln.lead.level]
    measured = any(ln.lead and _is_bounded_by(ln, ratings.DRAM) and not ln.limited_by for ln in won)
    return [line for line in won if not (measured and ratings.DRAM in line.keys)]


def _is_bounded_by(line: Line, rating: str) -> bool:
    return any(rating in each.ratings for each in filter(None, map(registry.finding, line.keys)))


def _among_several(names: list[str], overview: list[Line]) -> list[str]:
    """A source with no figure in a row might lead it, so such rows get sentences of their own."""
    whole = [line for line in overview if None not in line.figures]
    partial = [line for line in overview if None in line.figures]
    sentences = []
    for lines, among in ((whole, ""), (partial, "Of those with a figure, ")):
        leads = {name: _won(lines, index) for index, name in enumerate(names)}
        sentences += [
            f"{among}{name} leads the next best at {listed(_topics(own, with_factors=True))}."
            for name, own in sorted(leads.items(), key=lambda each: -len(each[1]))
            if own
        ]
        sentences += [f"{among}{tie}" for tie in _ties(names, lines)]
    return sentences


def _ties(names: list[str], overview: list[Line]) -> Iterator[str]:
    ties = defaultdict(list)
    for line in overview:
        if line.lead and line.lead.level:
            ties[tuple(line.lead.level)].append(line)
    for level, lines in ties.items():
        ahead = any(len(line.values) > len(level) for line in lines)
        who = some([names[index] for index in level], MOST_NAMED + 1)
        state = "share the lead" if ahead else "are level"
        yield f"{who} {state} at {listed(_topics(lines))}."


def _of_pair(
    names: list[str], other: int, overview: list[Line], rest: list[Row], quoted: Quoted
) -> list[str]:
    """The table's leads. Other figures speak for a side that has none, and for a user's own."""
    sides, both = (0, other), f"{names[0]} and {names[other]}"
    paired = [(row, p) for row in rest if (p := row.pairing(other))]
    usable = [(row, p) for row, p in paired if p.ratio and Mark.CYCLES not in p.marks]
    measured = leading([(row, p) for row, p in usable if not row.rated])
    own = [(row, p) for row, p in usable if not row.rated and row.suite not in registry.built_in()]
    in_table = any(line.compares for line in overview)
    sentences = [] if measured or in_table else [f"{both} have no measured finding to compare."]
    if sentences:
        measured = leading(usable)

    gains = {}
    for index in sides:
        won = _won(overview, index)
        pool = own if any(line.is_benchmark for line in won) else own or measured
        more = [(row, p) for row, p in pool if p.leader == index and decided(p)]
        more.sort(key=lambda each: -(each[1].factor or 1))
        for side in sides:
            cells = ((row, row.cells[side]) for row, _ in more[:MOST_NAMED] if not row.rated)
            quoted[side] += [(row.title, cell.finding) for row, cell in cells if cell]
        gains[index] = [*_topics(won, with_factors=True), *map(_gain, more[:MOST_NAMED])]
        gains[index] += [f"{len(more) - MOST_NAMED} more"] if more[MOST_NAMED:] else []
    sentences += [
        f"{names[index]} leads {names[other - index]} at {listed(gains[index])}."
        for index in sorted(sides, key=lambda i: (-len(_won(overview, i)), -len(gains[i])))
        if gains[index]
    ]

    unsaid = own if in_table else own or [(row, p) for row, p in measured if not row.rated]
    level = _topics([line for line in overview if line.lead and line.lead.level])
    level += [row.title for row, p in unsaid if p.leader is None and decided(p)]
    if level:
        sentences.append(f"{both} are level at {some(level, 2 * MOST_NAMED)}.")
    if undecided := [row.title for row, p in unsaid if not decided(p)]:
        sentences.append(f"The figures do not decide between {both} at {some(undecided, 3)}.")
    # A figure that the table has a line for, and leaves out, is accounted for.
    keys = {key for line in overview for key in line.keys}
    unshown = [(row, p) for row, p in paired if row.key in keys or not in_table]
    return [*sentences, *_undivided(names, other, unshown)]


def _gain(paired: tuple[Row, Pairing]) -> str:
    row, pairing = paired
    cell = row.cells[pairing.base]
    under = kinds.unusual(cell.finding) if cell else {}
    words = [
        times(pairing.factor or 1, Mark.APPROXIMATE in pairing.marks),
        *(f"{name} {value}" for name, value in under.items()),
        *(mark.short for mark in pairing.marks if mark in SPOKEN),
    ]
    return f"{row.title} ({', '.join(words)})"


def _undivided(names: list[str], other: int, paired: Paired) -> list[str]:
    """Why figures of one key, which the table does not show, have no ratio."""
    reasons = defaultdict(list)
    for row, pairing in paired:
        sides = {names[i]: cell.finding for i in (0, other) if (cell := row.cells[i])}
        if Mark.NOT_NATIVE in pairing.marks:
            reason = f"only one of {listed([*sides])} runs it natively"
        elif Mark.CONDITIONS in pairing.marks:
            reason = f"{_unlike(sides)}, so they are not like with like"
        elif doubted := [f"{name}'s" for name, finding in sides.items() if finding.doubtful]:
            reason = f"{listed(doubted)} {'are' if doubted[1:] else 'is'} doubtful"
        else:
            continue
        reasons[reason].append(row.title)
    said = list(reasons.items())[:MOST_NAMED]
    return [f"No ratio is given for {some(titles, MOST_NAMED)}: {why}." for why, titles in said]


def _unlike(sides: dict[str, Finding]) -> str:
    unusual = {name: kinds.unusual(finding).items() for name, finding in sides.items()}
    stated = [
        f"{name}'s has {condition} {value}"
        for name, conditions in unusual.items()
        for condition, value in conditions
        if not all((condition, value) in each for each in unusual.values())
    ]
    return listed(stated)


def _why(sources: list[Source], hardware: list[Hardware], overview: list[Line]) -> Iterator[str]:
    """For each kind of limit, of the first lead that the cards' ratings bear out."""

    def reasons(limit: str) -> Iterator[str]:
        for line in overview:
            if not (lead := line.lead) or line.limited_by != limit:
                continue
            pair = lead.best, lead.next_best
            names = [sources[index].name for index in pair]
            if limit == "compute":
                if _is_bounded_by(line, explain.TENSOR_RATING):
                    cards = [hardware[index] for index in pair]
                    yield explain.by_tensor_cores(names, cards, bool(lead.level))
            elif not lead.level:
                yield explain.by_memory([sources[index] for index in pair])

    for limit in ("compute", "memory"):
        if reason := next(filter(None, reasons(limit)), ""):
            yield reason


def _without_ratio(overview: list[Line]) -> Iterator[str]:
    reasons = defaultdict(list)
    for line in overview:
        if line.no_lead:
            reasons[line.no_lead].append(line)
    if reasons:
        clauses = (f"{listed(_topics(lines))}, as {why}" for why, lines in reasons.items())
        yield f"No ratio is given for {'; nor for '.join(clauses)}."


def leading(paired: Paired) -> Paired:
    """The headline rows, or all if none is. A suite with none adds two with no flaw."""
    if not any(row.headline for row, _ in paired):
        return paired
    chosen: Paired = []
    for _, group in groupby(paired, key=lambda each: each[0].suite):
        rows = list(group)
        flawless = [(row, p) for row, p in rows if not p.marks]
        chosen += [(row, p) for row, p in rows if row.headline] or flawless[:2]
    return chosen


def decided(pairing: Pairing) -> bool:
    return Mark.OVERLAP not in pairing.marks and pairing.outcome != "unclear"


def _evidence(sources: list[Source], quoted: Quoted) -> str:
    ours = [source.name for source in sources if any(map(kinds.is_ours, source.findings))]
    theirs = [source.name for source in sources if source.name not in ours]
    clauses = [f"microbench measured {some(ours, 2 * MOST_NAMED)}"] if ours else []
    if theirs:
        who = listed(theirs, "or") if len(theirs) <= 2 * MOST_NAMED else f"{len(theirs)} sources"
        clauses.append(
            f"{'it' if ours else 'microbench'} did not measure {who}, "
            "whose figures others published"
        )
    mixed = defaultdict(list)
    for index, source in enumerate(sources):
        cited = dict.fromkeys(what for what, each in quoted[index] if not kinds.is_ours(each))
        if cited and source.name in ours:
            mixed[listed([*cited])].append(source.name)
    clauses += [
        f"for {what} on {some(names, MOST_NAMED)}, the figures are published ones"
        for what, names in mixed.items()
    ]
    return f"Evidence: {'; '.join(clauses)}."
