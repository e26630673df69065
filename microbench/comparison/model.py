"""What a comparison holds. Wherever there is one item a source, the order is that of `sources`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from microbench.core.arch import Arch
from microbench.core.declarations import Better
from microbench.core.ratings import is_rating
from microbench.core.records import Axes
from microbench.core.registry import suite_of
from microbench.results.source import Curve, Finding, Source

if TYPE_CHECKING:
    from microbench.comparison.overview.model import Line

# "differs" is for quantities, such as a capacity, in which neither direction is faster.
Outcome = Literal["faster", "slower", "same", "unclear", "differs"]


class Mark(StrEnum):
    """A way in which a pairing is not like with like."""

    HARNESS = "measured by different tools"
    SHAPE = "different shapes or conditions, or one is not recorded"
    KERNEL = "different kernels or operand layouts"
    KIND = "different kinds of figure (measured, published, rated or derived)"
    EDITION = "another edition, or an unstated one, stands in"
    APPROXIMATE = "an approximate figure"
    OVERLAP = "the sources' ranges overlap, so the lead could go either way"
    CYCLES = "cycles of different clocks: compare times instead"
    EMULATED = "both rates are emulated"
    NOT_NATIVE = "an emulated rate against a native one, so no ratio is given"
    CONDITIONS = "different data, arithmetic or counts of GPUs, so no ratio is given"
    DOUBTFUL = "a figure is doubtful, so no ratio is given"
    UNIT = "different units, so no ratio is given"

    @property
    def short(self) -> str:
        """A word or two, to stand beside a ratio."""
        return _SHORT[self]


_SHORT = {
    Mark.HARNESS: "two tools",
    Mark.SHAPE: "two shapes",
    Mark.KERNEL: "two kernels",
    Mark.KIND: "mixed origins",
    Mark.EDITION: "other edition",
    Mark.APPROXIMATE: "approximate",
    Mark.OVERLAP: "ranges overlap",
    Mark.CYCLES: "two clocks",
    Mark.EMULATED: "both emulated",
    Mark.NOT_NATIVE: "one emulated",
    Mark.CONDITIONS: "unlike conditions",
    Mark.DOUBTFUL: "doubtful",
    Mark.UNIT: "two units",
}


class Hardware(Struct, kw_only=True):
    """From the run if there is one, else from the catalogue. What is not known is None."""

    arch: Arch | None
    geforce: bool
    sm_count: int | None
    rated_clock_mhz: float | None
    rated_power_w: float | None


class Work(Struct, kw_only=True):
    """A compute rate as SMs × clock × operations per clock and SM."""

    sm_count: int
    clock_mhz: float
    clock_is_rated: bool  # The real clock was not recorded.
    per_clock: float


class PerWatt(Struct, kw_only=True):
    value: float  # In the row's unit per watt.
    watts: float
    power_is_rated: bool  # The real draw was not recorded.


class Cell(Struct, kw_only=True):
    """One source's figure in a row."""

    finding: Finding
    others: list[Finding]  # The source's other figures for this key.
    range: tuple[float, float] | None  # Over all of them, when they disagree.
    work: Work | None = None
    per_watt: PerWatt | None = None


class Pairing(Struct, kw_only=True):
    """Source number `other` against `base`, which is the first source that has the figure."""

    base: int
    other: int
    ratio: float | None  # other / base. None when they must not be divided.
    leader: int | None  # None when they are level, or neither direction is better.
    marks: list[Mark]
    outcome: Outcome | None = None  # Of `other`, when both are runs.
    reason: str = ""  # Why the outcome is unclear.
    # The leader's SMs, clock and work per clock over the other's. Their product is `factor`.
    factors: tuple[float, float, float] | None = None
    explanation: str = ""  # The same, as a sentence.

    @property
    def factor(self) -> float | None:
        """The larger value over the smaller."""
        return max(self.ratio, 1 / self.ratio) if self.ratio else None


class Row(Struct, kw_only=True):
    key: str
    title: str
    unit: str
    headline: bool
    better: Better | None
    cells: list[Cell | None]
    pairings: list[Pairing]

    @property
    def suite(self) -> str:
        return suite_of(self.key)

    @property
    def rated(self) -> bool:
        return is_rating(self.key)

    def pairing(self, other: int) -> Pairing | None:
        """Against the first source."""
        return next((p for p in self.pairings if (p.base, p.other) == (0, other)), None)


class SharedPoint(Struct, kw_only=True):
    x: float
    shape: Axes
    base: float
    other: float

    @property
    def ratio(self) -> float:
        return self.other / self.base


class CurvePairing(Struct, kw_only=True):
    """The points that the two most alike curves have in common."""

    base: int
    other: int
    chosen: tuple[int, int]  # Which of its own curves each of the two is.
    points: list[SharedPoint]
    marks: list[Mark]
    warnings: list[str]


class Overlay(Struct, kw_only=True):
    key: str
    title: str
    unit: str
    x_name: str
    x_unit: str
    curves: list[list[Curve]]
    pairings: list[CurvePairing]


class Aspect(Struct):
    """A row of text with a value for each source."""

    name: str
    values: list[str]


class Gap(Struct, kw_only=True):
    source: int
    suite: str
    keys: list[str]  # Those that another source has. Empty when no source has this suite.
    command: str


class Loss(Struct, kw_only=True):
    """Something that the first run measured, and that a later one tried and has no number for."""

    source: int
    name: str  # A finding's key, or a case.
    reason: str


class Slowdown(Struct, kw_only=True):
    """A value of one case that is worse in a later run."""

    source: int
    case: str
    metric: str  # With the place of its worst point, if it is a curve.
    ratio: float
    doubt: str = ""  # Why it may be no real change.


@dataclass(frozen=True)
class Comparison:
    sources: list[Source]  # Their names are distinct.
    hardware: list[Hardware]
    one_device: bool  # All are runs on one model of card, so the question is what changed.
    overview: list["Line"]  # The table that it opens with.
    verdict: list[str]  # The last sentence says whose the figures are.
    rows: list[Row]
    overlays: list[Overlay]
    programming: list[Aspect]
    porting: list[str]
    missing: list[Gap]
    differences: list[Aspect]  # Empty unless at least two sources are runs.
    losses: list[Loss]
    slowdowns: list[Slowdown]  # Empty unless `one_device`.

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def row(self, key: str) -> Row | None:
        return next((row for row in self.rows if row.key == key), None)
