"""A health check in the terminal: what did not pass, the worst first."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding

from microbench.core import registry
from microbench.core.units import quantity
from microbench.health.node import Member, Node
from microbench.health.verdict import OUTCOMES, Assessment, LinkCheck, Verdict
from microbench.report import link_matrix
from microbench.report.tables import Table, printable, stdout

STYLES = {
    "pass": "bold green",
    "warn": "bold yellow",
    "fail": "bold red",
    "incomplete": "bold yellow",
}
# With more cards than this, each that does not pass gets one line, and the rest none.
MOST_IN_DETAIL = 16
MOST_FINDINGS, MOST_CARDS = 12, 40
NO_CAUSE = "none in the evidence"


def change(value: float, expected: float) -> str:
    return f"{value / expected - 1:+.1%}".replace("-", "−")


def trouble(verdict: Verdict) -> str:
    """In a few words."""
    if verdict.kind == "case":
        return f"a case of {verdict.key.partition('/')[0]} failed"
    if verdict.expected is None:
        return f"{verdict.key}: {verdict.against}" if verdict.kind == "link" else verdict.against
    if verdict.kind == "card" or (verdict.kind == "link" and not verdict.unit):
        value, expected = (quantity(v, verdict.unit) for v in (verdict.value, verdict.expected))
        return f"{verdict.key} {value}, not {expected}"
    by = "has no value" if verdict.value is None else change(verdict.value, verdict.expected)
    return f"{verdict.key} {by}"


def _tally(outcomes: Iterable[str]) -> str:
    counts = Counter(outcomes)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)


def _row(verdict: Verdict) -> tuple[str, ...]:
    value, expected = verdict.value, verdict.expected
    assert expected is not None
    by = change(value, expected) if value and verdict.unit else ""
    return (
        *(verdict.outcome, verdict.key, quantity(value, verdict.unit)),
        *(quantity(expected, verdict.unit), by),
        verdict.against,
    )


def _in_detail(console: Console, card: Assessment, everything: bool) -> None:
    tally = _tally(verdict.outcome for verdict in card.verdicts)
    heading = f"{card.outcome.upper()}  {card.name} ({card.device}): {tally}"
    console.print(printable(heading), style=STYLES[card.outcome])
    for cause in card.causes:
        kind = "Likely cause" if cause in card.likely_causes else "Note"
        console.print(printable(f"{kind}: {cause}."))
    verdicts = card.troubles
    if any(each.expected for each in verdicts) and not card.likely_causes:
        console.print("The device's facts and telemetry show no cause.")
    if everything:
        verdicts += [each for each in card.verdicts if each.outcome == "pass"]
    _results(console, verdicts, everything)


def _links(console: Console, links: LinkCheck, everything: bool) -> None:
    tally = _tally(verdict.outcome for verdict in links.verdicts)
    heading = f"{links.outcome.upper()}  links between {len(links.cards)} cards: {tally}"
    console.print()
    console.print(heading, style=STYLES[links.outcome])
    if links.pairs:
        title, table, legend = link_matrix.of_check(links)
        console.print(f"{title}:", table.terminal(), legend, sep="\n")
    for note in links.notes:
        console.print(printable(f"Note: {note}."))
    # The matrix has every pair, and the few rates of all cards together are worth a row each.
    passed = (each for each in links.verdicts if each.outcome == "pass")
    shown = [each for each in passed if everything or registry.finding(each.key)]
    _results(console, [*links.troubles, *shown], everything)


def _results(console: Console, verdicts: list[Verdict], everything: bool) -> None:
    shown = verdicts if everything else verdicts[:MOST_FINDINGS]
    for each in shown:
        if each.expected is None:
            console.print(printable(f"{each.outcome}  {each.key}: {each.against}"))
    if rows := [_row(each) for each in shown if each.expected is not None]:
        columns = ("", "test", "value", "expected", "by", "from")
        console.print(Table(columns, rows, right_aligned=columns[2:5]).terminal())
    if more := len(verdicts) - len(shown):
        console.print(f"and {more} more, which --all lists.")


def _not_checked(console: Console, cards: list[Assessment], nodes: Sequence[Node]) -> None:
    """Once for all runs, since those of a fleet mostly lack the same."""
    counts = Counter(text for card in cards for text in card.not_checked)
    of_nodes = dict.fromkeys(text for node in nodes for text in node.verdict.not_checked)
    if counts or of_nodes:
        console.print("Not checked:")
    for text in of_nodes:
        console.print(Padding.indent(f"{text}.", 2))
    for text, count in counts.most_common(MOST_FINDINGS):
        scope = f" ({count} of {len(cards)} runs)" if count < len(cards) else ""
        console.print(Padding.indent(printable(f"{text}{scope}."), 2))
    if len(counts) > MOST_FINDINGS:
        console.print("  and more, which --format json lists.")


def _worst_result(judged: Assessment | LinkCheck) -> str:
    troubles = judged.troubles
    more = f", and {len(troubles) - 1} more" if troubles[1:] else ""
    return trouble(troubles[0]) + more if troubles else ""


def _a_line_each(console: Console, cards: list[Assessment]) -> None:
    troubled = [(card, troubles) for card in cards if (troubles := card.troubles)]
    if not troubled:
        return
    troubled.sort(key=lambda each: (each[0].outcome != "fail", -(each[1][0].shortfall or 1)))
    rows = [
        (
            *(card.outcome, card.name),
            _worst_result(card),
            "; ".join(card.likely_causes) or NO_CAUSE,
        )
        for card, _ in troubled[:MOST_CARDS]
    ]
    console.print(Table(("", "run", "worst result", "likely cause"), rows).terminal())
    if more := len(troubled) - len(rows):
        console.print(f"and {more} more runs.")
    console.print("Check one run alone for its findings, or add --all for those of every run.")


def _member_row(member: Member) -> tuple[str, ...]:
    result, device = member.result, member.device
    if isinstance(result, Assessment):
        outcome, found = str(result.outcome), _worst_result(result)
    else:
        outcome, found = "unchecked", result.reason
    not_counted = f"not counted: {member.not_counted}" if member.not_counted else ""
    card = (device.name, device.card_id[:8]) if device else ("", "")
    return (outcome, member.name, *card, "; ".join(filter(None, (found, not_counted))))


def node_line(node: Node) -> str:
    """A node's verdict, and the counts that it rests on."""
    verdict = node.verdict
    found = f"{verdict.cards} card{'' if verdict.cards == 1 else 's'}"
    expected = f", {verdict.expected} expected" if verdict.expected else ""
    checked = [each.result for each in node.members if isinstance(each.result, Assessment)]
    counts = {
        "unfinished": sum(bool(each.unfinished) for each in checked),
        "unchecked": len(node.members) - len(checked),
    }
    lacking = "".join(f", {count} {what}" for what, count in counts.items() if count)
    runs = f" Runs: {_tally(each.outcome for each in checked)}{lacking}." if checked else ""
    hidden = f", and {len(verdict.missing)} that CUDA does not offer" if verdict.missing else ""
    links = ""
    if verdict.links:
        worst = f" ({_worst_result(verdict.links)})" if verdict.links.troubles else ""
        partly = ", as far as they were checked" if verdict.links.not_checked else ""
        links = f" Links: {verdict.links.outcome}{worst or partly}."
    line = (
        f"{verdict.outcome.upper()}  node {verdict.name}: {found}{hidden}{expected}.{runs}{links}"
    )
    return printable(" ".join([line, *_skipped(checked), *verdict.warnings]))


def card_line(card: Assessment) -> str:
    """The verdict of a card that is no part of a node."""
    line = f"{card.acceptance.upper()}  {card.name}: one {card.device}."
    return printable(" ".join([line, *_skipped([card])]))


def _skipped(cards: Iterable[Assessment]) -> list[str]:
    probes = dict.fromkeys(probe for card in cards for probe in card.skipped)
    return [f"Skipped: {', '.join(probes)}."] if probes else []


def _node_verdicts(console: Console, nodes: Sequence[Node], in_full: bool) -> None:
    troubled = [node for node in nodes if node.verdict.outcome != "pass"]
    troubled.sort(key=lambda node: node.verdict.outcome != "fail")
    for node in nodes if in_full else troubled[:MOST_CARDS]:
        console.print(node_line(node), style=STYLES[node.verdict.outcome], soft_wrap=True)
    if not in_full and (more := len(troubled[MOST_CARDS:])):
        console.print(f"and {more} more nodes, which --all lists.")
    if len(nodes) > 1:
        counts = Counter[str](node.verdict.outcome for node in nodes)
        tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in (*OUTCOMES, "incomplete"))
        console.print(f"{len(nodes)} nodes: {tally}", style="bold")


def show(cards: list[Assessment], nodes: Sequence[Node] = (), everything: bool = False) -> None:
    console = stdout()
    if len(cards) > MOST_IN_DETAIL and not everything:
        _a_line_each(console, cards)
    else:
        for card in cards:
            _in_detail(console, card, everything)
    rows = sum(len(node.members) for node in nodes)
    in_full = everything or len(nodes) == 1 or rows <= MOST_IN_DETAIL
    for node in nodes if in_full else ():
        console.print()
        console.print(printable(f"Node {node.verdict.name}"), style="bold")
        columns = ("", "run", "device", "card", "worst result")
        console.print(Table(columns, [*map(_member_row, node.members)]).terminal())
        if node.verdict.links:
            _links(console, node.verdict.links, everything)
    if len(cards) > 1 or nodes:
        console.print()
    _not_checked(console, cards, nodes)
    if len(cards) > 1:
        for device, count in Counter(card.device for card in cards).most_common():
            tally = _tally(card.outcome for card in cards if card.device == device)
            console.print(printable(f"{count} × {device}: {tally}"), style="bold")
    _node_verdicts(console, nodes, in_full)
