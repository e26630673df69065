"""The words of the table that opens a comparison, for the terminal, Markdown and the page."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from microbench.comparison.model import Comparison
from microbench.comparison.overview.model import Figure, Line
from microbench.comparison.wording import lead_factor, percent_change
from microbench.core.ratings import is_rating
from microbench.core.units import number
from microbench.report.comparison.cells import ABSENT, Citations

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Footnotes:
    """Numbers each note in the order of its first use."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, notes: Iterable[str]) -> str:
        found = {self._numbers.setdefault(note, len(self._numbers) + 1) for note in notes}
        return " ".join(map(str, sorted(found))).translate(_RAISED)

    @property
    def lines(self) -> list[str]:
        return [f"{self.marks([note])} {note}" for note in self._numbers]


class Entry(NamedTuple):
    """One source's cell."""

    value: str
    words: tuple[str, ...] = ()  # Its kind, and whether it is emulated.
    marks: str = ""
    leads: bool = False
    cited: str = ""  # Such as "[3]".

    @property
    def text(self) -> str:
        return (
            f"{self.value} {', '.join(self.words)}".rstrip() + f"{self.marks} {self.cited}".rstrip()
        )


class Row(NamedTuple):
    title: str
    unit: str
    marks: str
    entries: list[Entry]
    result: str

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit}) {self.marks}".rstrip()


class Opening(NamedTuple):
    rows: list[Row]
    result_title: str  # Empty if there is no such column.
    footnotes: list[str]


def table(
    comparison: Comparison, names: Sequence[str], citations: Citations | None = None
) -> Opening:
    """With a column for each of `names`, which are those of the first sources, or of all."""
    footnotes, rows = Footnotes(), []
    several = len(comparison.sources) > 2
    for line in comparison.overview:
        marks = footnotes.marks(line.notes)
        ahead = line.lead.best if line.lead and not line.lead.level else None
        entries = [
            _entry(figure, footnotes, citations, index == ahead and not comparison.one_device)
            for index, figure in enumerate(line.figures[: len(names)])
        ]
        result = _change(line) if comparison.one_device else _lead(line, names)
        rows.append(Row(line.title, line.unit, marks, entries, result))
    if comparison.one_device:
        return Opening(rows, "" if several else "Change", footnotes.lines)
    return Opening(rows, "Lead", footnotes.lines)


def _entry(
    figure: Figure | None, footnotes: Footnotes, citations: Citations | None, leads: bool
) -> Entry:
    if figure is None:
        return Entry(ABSENT)
    marks = footnotes.marks(figure.notes)
    if figure.value is None:
        return Entry(figure.answer, marks=marks)
    value = f"{'~' if figure.approximate else ''}{number(figure.value, 3)}"
    words = (figure.kind, *(["emulated"] if figure.emulated else []))
    cited = citations.of([figure.finding]) if citations and figure.finding else ""
    return Entry(value, words, marks, leads, cited)


def _lead(line: Line, names: Sequence[str]) -> str:
    if line.lead is None:
        return "no ratio" if line.no_lead else ""
    if line.lead.level:
        return "shared" if len(line.lead.level) < len(line.values) else "level"
    name = names[line.lead.best] if line.lead.best < len(names) else "one not shown"
    return f"{name} {lead_factor(line.lead)}"


def _change(line: Line) -> str:
    values = line.values
    if line.no_lead or not {0, 1} <= values.keys() or any(map(is_rating, line.keys)):
        return "no ratio" if line.no_lead else ""
    return percent_change(values[1] / values[0])
