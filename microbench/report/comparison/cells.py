"""The words for one figure or one pairing. A cell is a list of lines."""

from collections.abc import Iterable

from microbench.comparison import kinds
from microbench.comparison.model import Cell, Mark, Pairing, Row
from microbench.comparison.wording import percent_change, times
from microbench.core.units import number, size
from microbench.report.captions import edition
from microbench.results.source import Cited

Lines = list[str]
ABSENT = "–"
PROVENANCE = {
    "measured": "measured",
    "published": "published",
    "spec": "rated",
    "derived": "derived",
}


class Citations:
    """Numbers each address in the order of its first use."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, str], int] = {}

    def of(self, figures: Iterable[Cited]) -> str:
        cited = [(f.source, f.url) for f in figures if f.url or f.provenance == "published"]
        found = sorted({self.numbers.setdefault(each, len(self.numbers) + 1) for each in cited})
        return f"[{','.join(map(str, found))}]" if found else ""


def tag(index: int) -> str:
    """A short name for a source, which keeps the columns narrow."""
    return chr(ord("A") + index) if index < 26 else f"S{index + 1}"


def figure(cell: Cell | None, device: str, citations: Citations) -> Lines:
    if cell is None:
        return [ABSENT]
    finding = cell.finding
    lines = [f"{finding.shown} {PROVENANCE[finding.provenance]}{citations.of([finding])}"]
    lines += [f"{name} {value}" for name, value in kinds.unusual(finding).items()]
    if finding.emulated:
        lines.append("emulated")
    if finding.doubtful:
        lines.append("doubtful")
    if finding.measured_on:
        lines.append(edition(finding.measured_on, device))
    if cell.range:
        low, high = map(size if finding.unit == "bytes" else number, cell.range)
        lines.append(f"range {low}–{high} {citations.of(cell.others)}".rstrip())
    return lines


def caveats(marks: Iterable[Mark]) -> str:
    """An approximate figure needs no word: it and its ratio start with a tilde."""
    words = ", ".join(mark.short for mark in marks if mark is not Mark.APPROXIMATE)
    return f" ({words})" if words else ""


def meanings(marks: set[Mark]) -> list[str]:
    return [
        f"{'~' if mark is Mark.APPROXIMATE else mark.short.capitalize()}: {mark.value}."
        for mark in Mark
        if mark in marks
    ]


def lead(row: Row, pairing: Pairing, name_both: bool) -> str:
    factor = times(pairing.factor or 1, Mark.APPROXIMATE in pairing.marks)
    pair = (pairing.base, pairing.other)
    if pairing.leader is not None:
        trailer = f" over {tag(sum(pair) - pairing.leader)}" if name_both else ""
        return f"{tag(pairing.leader)} {factor}{trailer}"
    if pairing.ratio and pairing.ratio != 1 and row.better is None:
        # Neither direction is better, so this is a plain quotient and names no leader.
        high, low = pair if pairing.ratio <= 1 else reversed(pair)
        return f"{tag(high)}/{tag(low)} {factor}"
    word = "no ratio" if pairing.ratio is None else pairing.outcome or "level"
    return f"{tag(pair[0])}, {tag(pair[1])} {word}" if name_both else word


def change(pairing: Pairing, name_both: bool) -> str:
    who = f"{tag(pairing.other)} " if name_both else ""
    amount = percent_change(pairing.ratio) if pairing.ratio else "no ratio"
    return f"{who}{amount} {pairing.outcome or ''}".rstrip()


def share(cell: Cell | None) -> str:
    finding = cell.finding if cell else None
    if finding is None or finding.limit is None or finding.share_of_limit is None:
        return ""
    limit = "limit" if finding.provenance == "measured" else finding.limit.basis
    return f"{finding.share_of_limit:.0%} of {limit}"


def per_joule(cell: Cell | None) -> str:
    """By the draw that was measured with it."""
    if not (cell and cell.per_watt) or cell.per_watt.power_is_rated:
        return ""
    unit = cell.finding.unit.replace("/s", "/J")
    return f"{number(cell.per_watt.value, 3)} {unit} at {cell.per_watt.watts:.0f} W"


def per_rated_watt(cell: Cell | None) -> str:
    if not (cell and cell.per_watt and cell.per_watt.power_is_rated):
        return ""
    return f"{number(cell.per_watt.value, 3)} {cell.finding.unit} per rated W"
