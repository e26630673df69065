"""Our kernels against cuBLASLt, at the shapes that both ran: the mean and the worst ratio."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from statistics import geometric_mean
from typing import NamedTuple

from microbench.core.records import Axes
from microbench.report.tables import Shown, Table
from microbench.results.folder import Run
from microbench.results.readings import Reading, readings
from microbench.results.source import Source
from microbench.suites.gemm.model import WEIGHTS_ONLY, WIDTHS

TITLE = "Our GEMM kernels against cuBLASLt"
COLUMNS = ("ours", "geometric mean", "worst", "shapes", "cuBLASLt's", "worst at m×n×k")
DEPENDENT_LAUNCH = (
    "Ours use dependent launch, which saves about 0.7 µs on Hopper: at most 3% from 30 µs up."
)
# A smaller layer is over so soon that launching it, and not reading it, sets the time.
LARGE_LAYER = 32_000_000  # Weights.
BATCH_EDGES = (0, 16, 32, 128, inf)
BURST: Axes = {"mode": "burst", "fill": "normal", "accumulate": "full"}


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    cache: str

    @classmethod
    def of(cls, axes: Axes) -> "Shape":
        return cls(int(axes["m"]), int(axes["n"]), int(axes["k"]), str(axes["cache"]))

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"


class Pair(NamedTuple):
    ours: Reading
    library: Reading

    @property
    def shape(self) -> Shape:
        return Shape.of(self.ours.axes)

    @property
    def ratio(self) -> float:
        """Above 1, ours is the faster."""
        return self.ours.value / self.library.value


class Group(NamedTuple):
    """Shapes that are summed up together."""

    dtype: str
    pairs: list[Pair]
    failed: list[Shape]  # Those at which the library has a rate and our kernel failed.
    batches: str = ""  # The range of m, if it holds only one.

    @property
    def name(self) -> str:
        emulated = self.dtype != WEIGHTS_ONLY and any(p.ours.case.emulated for p in self.pairs)
        return ", ".join(filter(None, (self.dtype, self.batches, "emulated" if emulated else "")))

    @property
    def mean(self) -> float:
        return geometric_mean(pair.ratio for pair in self.pairs)

    @property
    def worst(self) -> Pair:
        return min(self.pairs, key=lambda pair: pair.ratio)


def library_dtype(dtype: str) -> str:
    """The library has no product of NVFP4 weights and bf16, so the alternative is plain bf16."""
    return "bf16" if dtype == WEIGHTS_ONLY else dtype


def _rates(run: Run, backend: str, dtype: str) -> dict[Shape, Reading]:
    found = readings(run, f"gemm.{backend}", "throughput", backend=backend, dtype=dtype, **BURST)
    return {Shape.of(rate.axes): rate for rate in sorted(found, key=lambda rate: rate.value)}


def _of_dtype(run: Run, dtype: str) -> Group:
    ours, library = _rates(run, "cute", dtype), _rates(run, "cublaslt", library_dtype(dtype))
    if dtype == WEIGHTS_ONLY:
        # Hot, the smaller weights might fit in the L2 where those in bf16 do not.
        library = {
            shape: rate
            for shape, rate in library.items()
            if shape.cache == "cold" and shape.n * shape.k > LARGE_LAYER
        }
    wanted = (BURST | {"backend": "cute", "dtype": dtype}).items()
    failed = (
        Shape.of(case.axes)
        for case in run.with_status("failed")
        if case.probe == "gemm.cute" and wanted <= case.axes.items()
    )
    pairs = [Pair(ours[shape], library[shape]) for shape in sorted(ours.keys() & library.keys())]
    return Group(dtype, pairs, [shape for shape in failed if shape in library])


def by_dtype(run: Run) -> list[Group]:
    return [group for dtype in WIDTHS if (group := _of_dtype(run, dtype)).pairs]


def by_batch(group: Group) -> Iterator[Group]:
    for low, high in pairwise(BATCH_EDGES):
        name = f"m over {low}" if high == inf else f"m {low + 1} to {high}"
        if pairs := [pair for pair in group.pairs if low < pair.shape.m <= high]:
            failed = [shape for shape in group.failed if low < shape.m <= high]
            yield Group(group.dtype, pairs, failed, name)


def _row(group: Group) -> Sequence[str]:
    worst = group.worst
    hot = ", hot" if worst.shape.cache == "hot" else ""
    label = f" ({worst.ours.case.label})" if worst.ours.case.label else ""
    count = len(group.pairs)
    return (
        group.name,
        *(f"{ratio:.3f}×" for ratio in (group.mean, worst.ratio)),
        f"{count} of {count + len(group.failed)}" if group.failed else str(count),
        library_dtype(group.dtype),
        f"{worst.shape}{hot}{label}",
    )


def tables(source: Source) -> Iterator[Shown]:
    if not source.run or not (groups := by_dtype(source.run)):
        return
    parts = [
        part
        for group in groups
        for part in (by_batch(group) if group.dtype == WEIGHTS_ONLY else [group])
    ]
    legend = f"Above 1, ours is faster. {DEPENDENT_LAUNCH}"
    if any(group.dtype == WEIGHTS_ONLY for group in groups):
        legend += f" For {WEIGHTS_ONLY}, only cold layers of over 32 million weights count."
    if failed := sum(len(group.failed) for group in groups):
        legend += f" Ours failed at {failed} more, which no ratio includes."
    yield Shown(TITLE, Table(COLUMNS, [_row(part) for part in parts], COLUMNS[1:4]), legend)
