"""Whether a card is as good as it should be: see docs/check.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from microbench.core import registry
from microbench.core.errors import first_few
from microbench.core.health_rules import Health
from microbench.health import card as cards
from microbench.health import clocks, evidence, host_link, reference
from microbench.health.card import FindingSummary, RunSummary
from microbench.health.evidence import Cause, Evidence, Part
from microbench.health.peers import Peers
from microbench.health.reference import Match
from microbench.health.verdict import Assessment, Verdict, graded, shortfall, worst
from microbench.results.run_sets import Unread, sorted_out
from microbench.results.source import Source

# A figure whose samples never settle can differ by this much between healthy cards.
NOISY_WARN = 0.25
# No figure differs by more than this, unless its metric declares that it can.
GROSS = 0.45
# Of two cards, the slower could be healthy and the faster lucky.
SMALLEST_FLEET = 3
MOST_NAMED = 3


def margins(rules: Health, noisy: bool) -> tuple[float, float]:
    """The shortfalls from another card's figure that warn, and that fail."""
    if noisy:
        return max(rules.warn, NOISY_WARN), max(rules.fail, GROSS)
    return rules.warn, rules.fail


def check(given: Sequence[Source]) -> list[Assessment]:
    """Of sources that are already open. Those with nothing to check are left out."""
    fleet, _ = sorted_out(map(cards.of_source, given))
    return sorted_out(of_cards(fleet))[0]


def of_cards(fleet: Sequence[RunSummary]) -> list[Assessment | Unread]:
    assessed: dict[int, Assessment | Unread] = {}
    linked = linked_cards(fleet)
    for places in cards.by_model(fleet).values():
        judged = of_model([fleet[place] for place in places], linked)
        assessed |= {place: each for place, (each, _) in zip(places, judged, strict=True)}
    return [assessed[place] for place in range(len(fleet))]


def linked_cards(fleet: Sequence[RunSummary]) -> set[str]:
    """The `card_id` of each card whose links to others had a test of their speed."""
    checks = (card.links for card in fleet if card.links and card.links.tests_speed)
    return {card for each in checks for card in each.cards}


def of_model(
    model: Sequence[RunSummary], linked: set[str]
) -> Iterator[tuple[Assessment | Unread, list[Cause]]]:
    """For each run of one model, its assessment and all that is unusual about its card."""
    peers, most = Peers(model), evidence.usual([card.evidence for card in model])
    for card in model:
        ours = reference.of_device(card.device)
        recorded = ours.evidence if ours else None
        causes = list(evidence.causes(card.evidence, recorded.equipment if recorded else most))
        yield _assessment(card, peers, recorded, causes, card.device.card_id in linked), causes


def _assessment(
    card: RunSummary, peers: Peers, recorded: Evidence | None, causes: list[Cause], is_linked: bool
) -> Assessment | Unread:
    tests = defaultdict(list)
    for verdict in (*_against_recorded(card), *_against_peers(card, peers), *card.own.values()):
        tests[verdict.key].append(verdict)
    of_findings = [each[0] if len(each) == 1 else worst(each) for each in tests.values()]
    verdicts = [*of_findings, *evidence.verdicts(card.evidence, recorded), *card.endurance.verdicts]
    slow = {_part(card, each) for each in verdicts if each.outcome != "pass"} - {"nothing"}
    verdicts += [
        Verdict(case, "fail", against=why, kind="case") for case, why in card.failed.items()
    ]
    if card.unfinished:
        lacking = f"{card.unfinished} case{'s' if card.unfinished > 1 else ''} unfinished"
        verdicts.append(Verdict("the run", "warn", against=lacking, kind="run"))

    outcome = worst(verdicts).outcome if verdicts else "pass"
    has_speed_test = of_findings or any(each.key == clocks.LIGHT_KEY for each in verdicts)
    if outcome == "pass" and not (has_speed_test or is_linked):
        remedy = "Use a config's own shapes, as `microbench run` does with no options."
        return Unread(card.name, f"{card.name} has no finding that can be checked. {remedy}")
    return Assessment(
        name=card.name,
        device=card.device.name,
        outcome=outcome,
        causes=[cause.text for cause in causes],
        verdicts=verdicts,
        likely_causes=evidence.explaining(causes, slow, bool(card.failed)),
        card_id=card.device.card_id,
        not_checked=[*evidence.not_checked(card.evidence), *_not_checked(card, set(tests))],
        unfinished=card.unfinished,
        skipped=card.endurance.skipped if card.to_accept else [],
    )


def _part(card: RunSummary, verdict: Verdict) -> Part:
    """What a verdict that is not a pass points to."""
    if verdict.kind == "finding":
        return (card.matches.get(verdict.key) or card.figures[verdict.key]).rules.part
    if verdict.key in (host_link.WIDTH_KEY, host_link.GENERATION_KEY):
        return "link"
    return "nothing" if verdict.key in (evidence.ECC_KEY, evidence.REMAP_KEY) else "card"


def _against_recorded(card: RunSummary) -> Iterator[Verdict]:
    for key, match in card.matches.items():
        if match.value is None:
            yield Verdict(key, "warn", None, match.expected, match.unit, reference.NAME)
        else:
            yield _compared(key, match, match.expected, reference.NAME)


def _against_peers(card: RunSummary, peers: Peers) -> Iterator[Verdict]:
    for key, figure in card.figures.items() if peers.count >= SMALLEST_FLEET else ():
        if figure.rated:
            expected, others = peers.median_of_others(card, key)
            if others >= SMALLEST_FLEET - 1:
                yield _compared(key, figure, expected, f"the median of {others} others")


def _compared(key: str, own: Match | FindingSummary, expected: float, against: str) -> Verdict:
    """Only a headline is steady enough between cards for less than a gross shortfall to fail."""
    assert own.value
    short, (warn, fail) = shortfall(own.value, expected, own.better), margins(own.rules, own.noisy)
    outcome = graded(short, warn, fail if own.headline else max(fail, GROSS))
    return Verdict(key, outcome, own.value, expected, own.unit, against, short)


def _not_checked(card: RunSummary, judged: set[str]) -> Iterator[str]:
    yield from card.endurance.untested
    by_reason = defaultdict(list)
    for key, reason in card.not_held.items():
        by_reason[reason].append(key)
    for reason, keys in by_reason.items():
        yield f"{first_few(keys, MOST_NAMED)} against the card's own limits: {reason}"
    rest = [key for key, each in card.figures.items() if each.rated and key not in judged]
    if rest := [key for key in rest if key not in card.not_held]:
        rest.sort(key=lambda key: not card.figures[key].headline)
        named = first_few(rest, MOST_NAMED)
        yield f"{named}, for want of another card's run with the same cases and probe versions"
    # A node's verdict speaks for the suites that span its cards.
    own = (name for name, suite in registry.built_in().items() if not suite.spans_cards)
    if absent := [name for name in own if name not in card.suites]:
        yield f"the suites with no result in this run: {', '.join(absent)}"
