"""What the suites' advice is read from: figures of one author, and the shapes of curves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

from microbench.comparison import kinds
from microbench.core.units import number
from microbench.results.source import SATURATED, Cited, Curve, Finding, Source

MOST_SENTENCES = 2
LEAST_PLATEAU = 1.5  # Over a smaller factor of x, even a rising curve looks level.
Series = dict[float, float]  # In rising order of x.


class Evidence(NamedTuple):
    """The figures of one author from which something may be concluded."""

    findings: dict[str, Finding]
    curves: list[Curve]
    credit: str  # What follows a sentence, unless the figures are our own.

    def value(self, key: str) -> float | None:
        return self.findings[key].value if key in self.findings else None

    def curves_of(self, key: str) -> list[Curve]:
        return [curve for curve in self.curves if curve.key == key]

    def series(self, key: str, **conditions: str) -> Series:
        """Empty unless exactly one curve fits."""
        found = [c for c in self.curves_of(key) if conditions.items() <= c.conditions.items()]
        return series(found[0]) if len(found) == 1 else {}


Adviser = Callable[[Evidence], str | None]


def is_sound(figure: Cited) -> bool:
    """Whether it is the quantity that its key names, on this very device, and not in doubt."""
    unreliable = any(warning.startswith("unreliable") for warning in figure.warnings)
    flawed = figure.doubtful or figure.emulated or figure.measured_on or unreliable
    # A condition with no usual value, such as the count of ranks, is for the sentence to name.
    return not (flawed or any(figure.meaning.assumes[name] for name in kinds.unusual(figure)))


def _author(figure: Cited) -> str:
    return "" if kinds.is_ours(figure) and figure.provenance != "published" else figure.source


def _credit(author: str) -> str:
    return f" Source: {author}." if author else ""


def by_author(source: Source) -> Iterator[Evidence]:
    """The most trusted first. Authors differ in method, so no sentence mixes two."""
    findings = [each for each in source.findings if is_sound(each) and (each.value or 0) > 0]
    curves = [each for each in source.curves if is_sound(each)]
    curves = [each for each in curves if all(p.x > 0 and p.y >= 0 for p in each.points)]
    for author in sorted(dict.fromkeys(map(_author, (*findings, *curves))), key=bool):
        own = {each.key: each for each in reversed(findings) if _author(each) == author}
        yield Evidence(own, [each for each in curves if _author(each) == author], _credit(author))


def sentences(source: Source, *advisers: Adviser) -> list[str]:
    """From the first advisers that have something to say. Each gives a sentence with no stop."""
    authors = list(by_author(source))

    def first_word(adviser: Adviser) -> Iterator[str]:
        said = (f"{text}.{each.credit}" for each in authors if (text := adviser(each)))
        return islice(said, 1)

    return list(islice(chain.from_iterable(map(first_word, advisers)), MOST_SENTENCES))


def series(curve: Curve) -> Series:
    """Empty if a place has two values, since they may be of different things."""
    found = dict(sorted((point.x, point.y) for point in curve.points))
    return found if len(found) == len(curve.points) else {}


def envelope(curves: Iterable[Curve]) -> Series:
    """The highest value at each place."""
    return dict(sorted((point.x, point.y) for curve in curves for point in curve.points))


def knee(rates: Series) -> float | None:
    """Where a rising curve reaches 90% of its peak, if it is seen to get there and to stay."""
    enough = SATURATED * max(rates.values(), default=0)
    high = [x for x, y in rates.items() if y >= enough]
    levels_off = 1 < len(high) < len(rates) and high == list(rates)[-len(high) :]
    return high[0] if levels_off and high[-1] >= LEAST_PLATEAU * high[0] else None


def rounded(value: float) -> str:
    return number(value, 3)


def factor(ratio: float) -> str:
    return f"{number(ratio, 2 if ratio >= 2 else 3)}×"


class _Stretch(NamedTuple):
    """Neighbouring places with one leader. In a tie, it has no name."""

    leader: str
    places: list[float]
    most: float  # The largest lead, as a share.


def _stretches(rivals: dict[str, Series], spread: float) -> list[_Stretch]:
    (one, ones), (other, others) = rivals.items()
    leads = [
        (x, one if y > others[x] else other, max(y / others[x], others[x] / y) - 1)
        for x, y in ones.items()
        if y > 0 and others.get(x, 0) > 0
    ]
    found = []
    for leader, group in groupby(leads, lambda each: each[1] if each[2] > spread else ""):
        places, _, shares = zip(*group, strict=True)
        found.append(_Stretch(leader, list(places), max(shares)))
    return found


def who_leads(
    rivals: dict[str, Series], spread: float, place: Callable[[float], str], along: str
) -> str | None:
    """Of two rates, at the places that both have. A lead within `spread` is a tie.

    `place` writes an x, and `along` follows the first of them, as in "8 KiB in flight".
    """
    stretches = _stretches(rivals, spread)
    if sum(len(each.places) for each in stretches) < 2:
        return None

    *earlier, last = stretches
    start, tie = place(last.places[0]), f"within {spread:.0%}"
    if not earlier:
        opening = _opening(stretches, list(rivals), f"from {start} to {place(last.places[-1])}")
        return f"{opening} {along}, {_margin(last) if last.leader else tie}"
    reach = "up to" if earlier[1:] or earlier[0].places[1:] else "at"
    opening = _opening(earlier, list(rivals), f"{reach} {place(earlier[-1].places[-1])} {along}")
    if len(earlier) == 1 and earlier[0].leader:
        opening += f", {_margin(earlier[0])}"
    ending = f"{last.leader} leads, {_margin(last)}" if last.leader else f"they tie, {tie}"
    return f"{opening}; {'from' if last.places[1:] else 'at'} {start} {ending}"


def _margin(stretch: _Stretch) -> str:
    lead = factor(1 + stretch.most) if stretch.most >= 1 else f"{stretch.most:.0%}"
    return f"by at most {lead}" if stretch.places[1:] else f"by {lead}"


def _opening(stretches: Sequence[_Stretch], names: Sequence[str], span: str) -> str:
    """Any number of stretches, as one clause."""
    leaders = {each.leader for each in stretches} - {""}
    if not leaders:
        return f"{' and '.join(names)} tie {span}"
    if len(leaders) > 1:
        return f"{' and '.join(names)} take turns to lead {span}"
    return f"{leaders.pop()} leads {'or ties ' if stretches[1:] else ''}{span}"
