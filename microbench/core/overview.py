"""How a suite declares its rows of the table that opens a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from microbench.core.records import Axes


@dataclass(frozen=True)
class Pick:
    """A finding, or a point of a curve, that may fill a cell. More of it must be better."""

    key: str
    at: Axes = field(default_factory=dict)  # Conditions that it must state, with these values.
    if_stated: Axes = field(default_factory=dict)  # Conditions that it must not contradict.
    only_if: Callable[[Axes], bool] | None = None  # Any further test of its conditions.
    note: str = ""  # A sentence on how it differs from what the row's title says.
    native_only: bool = False
    # It times more work than the row counts. So it can show that a card leads another that has a
    # plainer figure, but not that it trails.
    understates: bool = False


@dataclass(frozen=True)
class Form:
    """One way to fill a row. Its title may name a condition, as in "All-reduce, {ranks} GPUs"."""

    title: str
    picks: Sequence[Pick]  # The most fitting first.


@dataclass(frozen=True)
class OverviewRow:
    """A row takes the form that the most sources can fill, and of those the first."""

    topic: str  # For sentences. Rows may share one, such as "large {} GEMMs", which `member` fills.
    unit: str
    forms: Sequence[Form]
    member: str = ""
    limited_by: Literal["compute", "memory"] | None = None
    # For a row that gives a time where its picks give a rate: microseconds from the rate.
    time_of: Callable[[float], float] | None = None
    # What such a time must read from memory. One that beats the rated bandwidth was fed by a cache.
    least_bytes: float = 0
