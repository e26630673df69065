"""How the findings of many cards are distributed, and which cards stand out."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from microbench.core import registry
from microbench.core.registry import suite_of
from microbench.health import check as health
from microbench.health import evidence
from microbench.health.card import FindingSummary, RunSummary, by_model
from microbench.health.peers import could_equal
from microbench.health.verdict import OUTCOMES, Assessment, shortfall

# An outlier lies this many standard deviations from the median. The deviation is estimated from
# the median distance, which the outliers themselves do not inflate.
DEVIATIONS, DEVIATION_PER_MEDIAN_DISTANCE = 4, 1.4826


@dataclass(frozen=True)
class Distribution:
    key: str
    figure: FindingSummary  # Any card's, for the title and unit.
    values: dict[int, float]  # By the card's place in its model.
    answers: Counter[str]  # Of cards with no value.
    unlike: int  # Cards left out, whose figure is of other cases.
    median: float | None
    outliers: dict[int, float]  # The shortfall from the median.

    @property
    def suite(self) -> str:
        return suite_of(self.key)


class Member(NamedTuple):
    card: RunSummary
    health: Assessment | None  # None if it has nothing to check.
    outlying: list[tuple[Distribution, float]]  # With its value; headlines, and the worst, first.
    likely_causes: list[str]

    @property
    def outcome(self) -> str:
        return self.health.outcome if self.health else "unchecked"


@dataclass(frozen=True)
class Model:
    name: str
    members: list[Member]
    distributions: list[Distribution]
    suspects: list[Member]  # Outliers, and cards that do not pass the check; the worst first.

    @property
    def layouts(self) -> list[tuple[str, list[str]]]:
        """The names of the runs of each GPC layout, the commonest first."""
        names = defaultdict(list)
        for member in self.members:
            names[member.card.layout].append(member.card.name)
        return sorted(names.items(), key=lambda item: (not item[0], -len(item[1]), item[0]))


def models(cards: Sequence[RunSummary]) -> list[Model]:
    """The commonest first."""
    linked, groups = health.linked_cards(cards), by_model(cards).items()
    found = [_model(name, [cards[p] for p in places], linked) for name, places in groups]
    return sorted(found, key=lambda model: -len(model.members))


def _model(name: str, cards: list[RunSummary], linked: set[str]) -> Model:
    keys = dict.fromkeys(key for card in cards for key in card.figures)
    ordered = sorted(keys, key=lambda key: registry.suite_rank(suite_of(key)))
    distributions = [_distribution(key, cards) for key in ordered]
    outlying = defaultdict(list)
    for each in distributions:
        for place in each.outliers:
            outlying[place].append(each)

    members, ranks = [], {}
    judged = zip(cards, health.of_model(cards, linked), strict=True)
    for place, (card, (verdict, causes)) in enumerate(judged):
        checked = verdict if isinstance(verdict, Assessment) else None
        own = sorted(outlying[place], key=lambda d: (not d.figure.headline, -d.outliers[place]))
        likely = evidence.explaining(causes, {each.figure.rules.part for each in own})
        likely = list(dict.fromkeys((checked.likely_causes if checked else []) + likely))
        members.append(Member(card, checked, [(d, d.values[place]) for d in own], likely))
        badness = OUTCOMES.index(checked.outcome) if checked else 0
        if own or badness:
            ranks[place] = (-badness, -own[0].outliers[place] if own else 0)
    suspects = [members[place] for place in sorted(ranks, key=ranks.__getitem__)]
    return Model(name, members, distributions, suspects)


def _distribution(key: str, cards: list[RunSummary]) -> Distribution:
    """Of the cards that had the chance to equal the figure that most of them give."""
    having = {place: card.figures[key] for place, card in enumerate(cards) if key in card.figures}
    ((signature, _),) = Counter(figure.signature for figure in having.values()).most_common(1)
    # Where the finding is a choice between cases, such as a knee, a card need only have tried it.
    like = {
        place: figure
        for place, figure in having.items()
        if (
            could_equal(cards[place], key, signature)
            if figure.rated
            else signature in cards[place].signatures
        )
    }
    values = {place: each.value for place, each in like.items() if each.value is not None}
    answers = Counter(each.answer or "undetermined" for each in like.values() if each.value is None)
    figure = like[next(iter(values or like))]
    median = statistics.median(values.values()) if values else None
    noisy = 2 * sum(each.noisy for each in like.values()) > len(like)
    margins = health.margins(figure.rules, noisy)
    outliers = _outliers(figure, values, median, margins) if figure.rated and median else {}
    return Distribution(key, figure, values, answers, len(having) - len(like), median, outliers)


def _outliers(
    figure: FindingSummary, values: dict[int, float], median: float, margins: tuple[float, float]
) -> dict[int, float]:
    if len(values) < health.SMALLEST_FLEET:
        return {}
    short = {p: shortfall(v, median, figure.better) for p, v in values.items() if v > 0}
    deviation = DEVIATION_PER_MEDIAN_DISTANCE * statistics.median(map(abs, short.values()))
    # In a very even fleet, a card can be many deviations out and yet as good as the rest.
    warn, fail = margins
    least = warn / 2 if figure.headline else warn
    bound = min(max(DEVIATIONS * deviation, least), fail)
    return {place: each for place, each in short.items() if each > bound}
