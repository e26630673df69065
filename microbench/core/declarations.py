"""What a suite says of itself. Generic code knows a number's meaning from these classes alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from microbench.core import units
from microbench.core.arch import Feature
from microbench.core.errors import UsageError
from microbench.core.health_rules import Health

if TYPE_CHECKING:
    from microbench.core.overview import OverviewRow
    from microbench.harness.probe import Probe
    from microbench.report.chart import Chart
    from microbench.report.tables import Shown
    from microbench.results.folder import Run
    from microbench.results.source import Curve, Finding, Source

Better = Literal["higher", "lower"]


class Spread(Struct, frozen=True):
    """How far healthy results differ, as a share of the value."""

    run: float = 0.03  # Between two runs of one card.
    card: float = 0.07  # Between two cards of one model.


class Metric(Struct, frozen=True, omit_defaults=True):
    """The meaning of a finding, of a curve, or of a value that a probe records.

    For a probe, `key` is the name that it records the value under. For a suite, `key` may hold
    `{placeholders}`, each of which stands for one word and is filled into `title` too.
    """

    key: str
    title: str
    unit: str
    better: Better | None = None  # None where neither direction is faster, as for a capacity.
    # The conditions that must be equal for two values to be like with like. None means all.
    comparable_on: tuple[str, ...] | None = None
    spread: Spread = Spread()
    health: Health = Health()
    headline: bool = False
    restates: str = ""  # The key of the same figure in another unit, whose row it shares.
    x: tuple[str, str] | None = None  # For a curve, the name and unit of its horizontal axis.
    # Conditions under which a figure is another quantity, which gets no ratio to this one. Each
    # has the spellings of its usual value, which also holds for a figure that does not state it.
    # A condition with no usual value must be stated, and alike, on both sides.
    assumes: dict[str, tuple[str, ...]] = {}
    # The conditions that say which kernel ran, and the libraries that are one however called.
    implementation: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    # The axis along which a recorded curve has steps, whose places vary from run to run.
    steps_along: str | None = None
    across_devices: bool = True  # False for a curve that says nothing of the device itself.
    # The rest bear on others' figures: in the catalogue, and imported.
    ratings: tuple[str, ...] = ()  # The ceiling is the first of these that the device has.
    needs: Feature | None = None
    runnable: bool = True  # Whether `microbench run` can measure it.

    def __post_init__(self) -> None:
        if self.better not in ("higher", "lower", None):
            raise UsageError(f"{self.key}: better is 'higher' or 'lower', not {self.better!r}.")

    @classmethod
    def undeclared(cls, key: str, unit: str, title: str = "") -> "Metric":
        """For a value that nobody has declared. A time or a rate still has its direction."""
        return cls(key, title or key, unit, units.better(unit))


class Wording(Struct, frozen=True):
    """How conditions are written beside a figure, where "name value" will not do.

    Suites share the names of conditions, so what one says of a name holds in all.
    """

    usual: dict[str, str] = {}  # Values that go without saying.
    in_bytes: tuple[str, ...] = ()
    unnamed: tuple[str, ...] = ()  # Those whose values say what they are.
    shapes: tuple[tuple[str, ...], ...] = ()  # The sides of each, which are written as a × b × c.


@dataclass(frozen=True)
class Suite:
    """A group of probes, with the findings, curves and charts that are made of their results.

    Without `findings`, every value that the probes record becomes a finding at its best case.
    Without `charts`, each curve and finding is drawn plainly.
    """

    name: str
    probes: Sequence[type["Probe"]] = ()
    metrics: Sequence[Metric] = ()  # Its findings. Those with an `x` are its curves.
    findings: Callable[["Run"], Iterable["Finding"]] | None = None
    curves: Callable[["Run"], Iterable["Curve"]] | None = None
    # Or "module:function", which spares commands that draw nothing the import of matplotlib.
    charts: Callable[[Sequence["Source"]], Iterable["Chart"]] | str | None = None
    title: str = ""
    method: str = ""  # A paragraph for the report.
    order: int = 100  # Suites run and are shown from the lowest.
    wording: Wording = field(default_factory=Wording)
    # What to do, in whole sentences that are computed from a source, the most useful first. They
    # open the suite in a report and in `show`. Where the data does not decide, it yields nothing.
    advice: Callable[["Source"], Iterable[str]] | str | None = None
    # By case id, the share of its roof that the suite's charts show. Exports get the same.
    shares_of_roof: Callable[["Run"], Mapping[str, float]] | None = None
    # Tables that sum up many cases, which follow the advice.
    tables: Callable[["Source"], Iterable["Shown"]] | str | None = None
    # The few figures that a report opens with. Each is the first of its keys that the source has.
    key_figures: Sequence[Sequence[str]] = ()
    overview: Sequence["OverviewRow"] = ()  # Its rows of the table that opens a comparison.
    # The details of a case that tuning chooses. A small change with another choice is "unclear".
    tuned: tuple[str, ...] = ()
    # What a run leaves untested of a card's health, for `check` to list. Every run is asked.
    untested: Callable[["Run"], Iterable[str]] | None = None
    # Whether a fleet report of one node's cards also has this suite's charts of them all.
    charts_a_node: bool = False
    # As "module:function": judges a run's cases that span cards, and gives a `LinkCheck`.
    check_links: str | None = None

    @property
    def spans_cards(self) -> bool:
        """Whether it has probes, and they all need several GPUs."""
        return bool(self.probes) and all(probe.spans_cards for probe in self.probes)

    def __post_init__(self) -> None:
        for probe in self.probes:
            if getattr(probe, "name", "").partition(".")[0] != self.name:
                raise UsageError(
                    f"{probe.__name__} is in the suite {self.name}, so it needs a name such as "
                    f'"{self.name}.{probe.__name__.lower()}".'
                )


class StoredProbe(Struct, omit_defaults=True):
    """A probe's declarations, as a run keeps them."""

    metrics: tuple[Metric, ...] = ()
    resolution_axes: tuple[str, ...] = ()


class StoredSuite(Struct, omit_defaults=True):
    """A suite's declarations as a run keeps them, so that the run opens without its code."""

    title: str = ""
    method: str = ""
    probes: dict[str, StoredProbe] = {}
