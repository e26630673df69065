"""The declaration of a probe: see docs/adding-a-probe.md."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.declarations import Metric
from microbench.core.records import Axes, Case, CaseResult
from microbench.harness.axis import Axis as Axis
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu


class Probe(ABC):
    """One experiment, which is measured once for each combination of its axes' values: a case.

    A subclass needs a `name` and `measure`. Its docstring says what it counts, and `microbench
    list` shows the first line. Only `prepare` and `measure` have a GPU: the rest plan the run.
    """

    name: ClassVar[str]  # SUITE.PROBE, or one word for a probe that is a suite to itself.
    version: ClassVar[int] = 1  # Raise it when the method changes.
    axes: ClassVar[tuple[Axis, ...]] = ()
    # What it records. A value that is not declared takes its direction from its unit, if it can.
    metrics: ClassVar[tuple[Metric, ...]] = ()
    # Axes that set how finely it looks, and not at what, so that cases compare whatever they are.
    resolution_axes: ClassVar[tuple[str, ...]] = ()
    # Cases of other probes that the analysis of this one needs from the same run.
    supporting_cases: ClassVar[tuple[Case, ...]] = ()
    # How code for a feature that none of our GPUs has is checked, beyond compiling and the audit.
    checked_by: ClassVar[Mapping[Feature, str]] = {}
    # When several GPUs are measured at once, the others rest during such a probe's cases.
    shares_host_link: ClassVar[bool] = False
    # Its cases use all the GPUs of a run at once, as `bench.ranks`, and are skipped on one GPU.
    spans_cards: ClassVar[bool] = False
    # When several GPUs are measured at once, all start such a case together, and no other runs.
    runs_together: ClassVar[bool] = False
    # Probes that name one operation here do the same work in different ways. They share a sweep's
    # allowance of cases, and it is no error if only some of them can take a request.
    implements: ClassVar[str] = ""

    def meaningless(self, axes: Axes) -> str | None:
        """Why these values make no case. A sweep leaves such combinations out."""
        return None

    def invalid(self, axes: Axes) -> str | None:
        """Why no GPU could run this case. It is skipped, unless the probe has no valid case:
        that stops the run before any work."""
        return None

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        """Replaces values that stand for something else on each architecture."""
        return axes

    def needs(self, axes: Axes) -> Iterable[Feature]:
        """A case is skipped where one of these is missing."""
        return ()

    def unsupported(self, axes: Axes, arch: Arch) -> str | None:
        """The rule by which this probe's kernels cannot take the case there. It is skipped."""
        return None

    def lacking(self) -> str | None:
        """For a probe that spans cards: what it needs and this machine lacks. Its cases come
        last, so this is said before the others run."""
        return None

    def is_sustained(self, axes: Axes) -> bool:
        """Whether the case holds a load for seconds. Such cases follow the short ones, since the
        clock stays down for a while afterwards."""
        return False

    def slows_later_cases(self, axes: Axes) -> bool:
        """Whether the case leaves the GPU slower for what follows. Such cases run last."""
        return False

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        """Every kernel that `measure` loads. They are compiled and audited first."""
        return []

    def prepare(self, axes: Axes, gpu: Gpu) -> None:
        """May start slow work for a case, in the worker, before any case is measured. It must
        return at once, and what it starts must leave the GPU alone: other cases are being timed.
        `measure` cannot rely on it, as a worker that is replaced does not prepare again."""
        return

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        """The values, with their units, that the progress line of a measured case gives. With
        none, it gives the first value that was recorded, or the range of the first curve."""
        return ()

    @abstractmethod
    def measure(self, axes: Axes, bench: Bench) -> None:
        """Checks the output, then times it and records metrics."""
