"""Finds the figures that a source has for a row, and the set of them that is most alike."""

from collections.abc import Callable, Iterator, Sequence
from string import Formatter
from typing import NamedTuple

from microbench.comparison import kinds, pairing
from microbench.core.overview import Form, OverviewRow, Pick
from microbench.core.records import Axes, Scalar
from microbench.results.source import Cited, Finding, Source


class Offer(NamedTuple):
    pick: Pick
    finding: Finding


class Filling(NamedTuple):
    """A form under one set of unusual conditions, such as a count of ranks."""

    title: str
    offers: list[list[Offer]]  # For each source, the most fitting first.


def best_filling(row: OverviewRow, sources: Sequence[Source]) -> Filling:
    """The one with the most sources, and then with the fewest stand-ins of another edition."""

    def rank(filling: Filling) -> tuple[int, int]:
        own = (any(not offer.finding.measured_on for offer in each) for each in filling.offers)
        return sum(map(bool, filling.offers)), sum(own)

    fillings = (filling for form in row.forms for filling in _fillings(form, sources))
    plain = ", ".join(part for part in row.forms[0].title.split(", ") if "{" not in part)
    return max(fillings, key=rank, default=Filling(plain, [[] for _ in sources]))


def _fillings(form: Form, sources: Sequence[Source]) -> Iterator[Filling]:
    named = {name for _, name, _, _ in Formatter().parse(form.title) if name}
    groups: dict[frozenset[tuple[str, Scalar]], list[list[Offer]]] = {}
    for index, source in enumerate(sources):
        for offer in _offers(form, source):
            under = frozenset(kinds.unusual(offer.finding).items())
            groups.setdefault(under, [[] for _ in sources])[index].append(offer)
    for under in sorted(groups, key=len):
        if named <= (stated := dict(under)).keys():
            rest = (f"{name} {stated[name]}" for name in sorted(stated.keys() - named))
            yield Filling(", ".join([form.title.format(**stated), *rest]), groups[under])


def _offers(form: Form, source: Source) -> Iterator[Offer]:
    for pick in form.picks:
        found = [f for f in source.findings if f.key == pick.key and _fits(pick, f, f.conditions)]
        points = sorted(_points(pick, source), key=lambda point: -(point.value or 0))
        for finding in (*found, *points):
            if finding.value and finding.value > 0 and not finding.disputed:
                yield Offer(pick, finding)


def _fits(pick: Pick, figure: Cited, conditions: Axes) -> bool:
    return (
        not (figure.doubtful or (figure.emulated and pick.native_only))
        and (pick.only_if is None or pick.only_if(conditions))
        and pick.at.items() <= conditions.items()
        and all(conditions.get(name, value) == value for name, value in pick.if_stated.items())
    )


def _points(pick: Pick, source: Source) -> Iterator[Finding]:
    for curve in source.curves_of(pick.key):
        for point in curve.points:
            if _fits(pick, curve, conditions := curve.conditions | point.conditions):
                cited = {field: getattr(curve, field) for field in Cited.__struct_fields__}
                cited.update(conditions=conditions, declared=curve.meaning)
                yield Finding(**cited, value=point.y)


def narrowed(offers: list[list[Offer]]) -> list[list[Offer]]:
    """Each source's native figures of one pick, from one tool if all of the sources have it.

    Our kernel on one card, set against someone's engine on another, would credit the card with what
    the kernel did.
    """
    offers = [[o for o in own if not o.finding.emulated] or own for own in offers]
    offers = _shared(offers, lambda offer: offer.finding.harness.casefold())
    offers = [[o for o in own if kinds.is_ours(o.finding)] or own for own in offers]
    offers = _shared(offers, lambda offer: offer.pick.key)
    return [
        [offer for offer in own if offer.pick is own[0].pick][: pairing.MOST_CANDIDATES]
        for own in offers
    ]


def _shared(offers: list[list[Offer]], trait: Callable[[Offer], str]) -> list[list[Offer]]:
    """Only those with the first value of a trait that every source with a figure has."""
    held = [own for own in offers if own]
    common = set.intersection(*({*map(trait, own)} for own in held)) - {""}
    if len(held) < 2 or not common:
        return offers
    first = next(value for value in map(trait, held[0]) if value in common)
    return [[offer for offer in own if trait(offer) == first] for own in offers]
