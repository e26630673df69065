"""Phrases for the sentence over a figure. Each says whose a number is, and of what kind."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from microbench.comparison import kinds
from microbench.core.units import number, quantity
from microbench.report.findings import conditions_text, provenance_text
from microbench.report.tables import printable
from microbench.results.source import Cited, Finding, Source

Bar = tuple[str, Source, Finding]
Figure = TypeVar("Figure", bound=Cited)


def unusual(figure: Cited) -> str:
    """The conditions that its title leaves out and that make it another quantity, such as ranks."""
    return conditions_text(kinds.unusual(figure))


def caveat(figure: Cited) -> str:
    """What follows a number, such as " (published)", unless it is a plain measurement of ours."""
    kind = ", ".join(filter(None, (provenance_text(figure), unusual(figure))))
    return "" if kind == "measured" else f" ({kind})"


def stated(figure: Cited, value: float | None) -> str:
    """A finding's value or a point of a curve, with its unit and its caveat."""
    return f"{'~' if figure.approximate else ''}{quantity(value, figure.unit)}{caveat(figure)}"


def edition(measured_on: str, device: str) -> str:
    """Such as "Max-Q edition", for a figure that stands in for this device's."""
    words = " ".join(word for word in measured_on.split() if word not in device.split()).strip("()")
    return words if "edition" in words else f"{words} edition"


def bar_text(finding: Finding, device: str, with_power: bool) -> str:
    """What stands at the end of a bar. With a `device`, it names another edition of that."""
    tilde = "~" if finding.approximate else ""
    text = finding.shown if finding.value is None else tilde + number(finding.value)
    words = [
        f"{text} of {number(finding.limit.value)}" if finding.limit else text,
        f"{finding.power_w:.0f} W" if with_power and finding.power_w else "",
        "emulated" if finding.emulated else "",
        "doubtful" if finding.doubtful else "",
        edition(finding.measured_on, device) if finding.measured_on and device else "",
    ]
    return printable(", ".join(filter(None, words)))


def sentence(clauses: Sequence[str], sources: Sequence[Source]) -> str:
    """With several sources it opens with a name, whose letters are left as they are."""
    text = "; ".join(clauses)
    return f"{text if len(sources) > 1 else text[:1].upper() + text[1:]}."


def quotable(bars: Sequence[Bar]) -> list[Bar]:
    return [bar for bar in bars if bar[2].value and not bar[2].doubtful]


def highest(bars: Sequence[Bar]) -> Bar:
    return max(bars, key=lambda bar: bar[2].value or 0)


def of_one_kind(held: Sequence[tuple[Source, Figure]]) -> list[tuple[Source, Figure]]:
    """One figure of each source, all of one provenance if there is one that they all have.

    Our kernel on one card, set against someone's engine on another, would credit the card with
    what the kernel did.
    """
    owners = {id(source): source for source, _ in held}.values()
    lists = [[figure for source, figure in held if source is owner] for owner in owners]
    for _, candidate in held:
        alike = [[each for each in own if each.provenance == candidate.provenance] for own in lists]
        if all(alike):
            lists = alike
            break
    return [(owner, own[0]) for owner, own in zip(owners, lists, strict=True)]


def like_with_like(
    bars: Sequence[Bar], kind: Callable[[Finding], object] = lambda finding: finding.key
) -> list[Bar]:
    """Each source's highest bar of one kind: the kind that most sources have natively."""
    groups: dict[object, dict[int, list[Bar]]] = defaultdict(lambda: defaultdict(list))
    for bar in quotable(bars):
        groups[kind(bar[2])][id(bar[1])].append(bar)
    bests = ([highest(own) for own in group.values()] for group in groups.values())

    def rank(best: list[Bar]) -> tuple[int, int, float]:
        native = sum(not finding.emulated for _, _, finding in best)
        return native, len(best), highest(best)[2].value or 0

    return max(bests, key=rank, default=[])
