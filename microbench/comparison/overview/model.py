"""What the opening table holds. Lists with an item for each source follow the sources' order."""

from typing import Literal

from msgspec import Struct

from microbench.core.declarations import Better
from microbench.core.ratings import is_rating
from microbench.results.source import Finding

Kind = Literal["measured", "published", "rated", "predicted"]


class Figure(Struct, kw_only=True):
    value: float | None  # In the line's unit.
    kind: Kind
    answer: str = ""  # With no value, such as "does not fit".
    emulated: bool = False
    approximate: bool = False
    notes: list[str] = []  # Whole sentences.
    understated: bool = False  # It times more work than the line counts.
    flattered: bool = False  # A cache served some of what should have come from memory.
    range: tuple[float, float] | None = None  # Of the source's figures, where they disagree.
    finding: Finding | None = None  # What it was read from.


class Lead(Struct, kw_only=True):
    """The best of a line against the next best."""

    best: int
    next_best: int
    factor: float
    level: list[int]  # Those that cannot be told from the best, with it. Empty if it leads.
    at_least: bool  # The figures err against the best, so its true lead is greater.
    approximate: bool
    two_tools: bool


class Line(Struct, kw_only=True):
    title: str
    topic: str
    member: str = ""
    suite: str
    unit: str
    better: Better
    limited_by: Literal["compute", "memory"] | None = None
    keys: list[str] = []  # Those that it could have been filled from.
    notes: list[str] = []  # What holds for all of its figures.
    figures: list[Figure | None]
    lead: Lead | None = None
    no_lead: str = ""  # Why figures that stand side by side give no ratio.

    @property
    def values(self) -> dict[int, float]:
        return {i: each.value for i, each in enumerate(self.figures) if each and each.value}

    @property
    def is_benchmark(self) -> bool:
        """Whether its figures were timed, by us or by others, and not rated or predicted."""
        return bool(self.keys) and not any(map(is_rating, self.keys))

    @property
    def compares(self) -> bool:
        """Whether it sets timed figures side by side."""
        return self.is_benchmark and len(self.values) > 1
