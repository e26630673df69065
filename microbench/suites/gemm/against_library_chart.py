"""Our kernels' rates over cuBLASLt's, by the rows of the product."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from microbench.core.declarations import Metric
from microbench.report.chart import Chart
from microbench.report.colours import MUTED
from microbench.results.readings import curve
from microbench.results.source import Curve, Point, Source
from microbench.suites.gemm.against_library import Group, by_batch, by_dtype
from microbench.suites.gemm.model import WEIGHTS_ONLY


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    """NVFP4 weights get a figure of their own, where their gain flattens no other's ratios."""
    if len(sources) != 1 or not sources[0].run:
        return
    groups = by_dtype(sources[0].run)
    if alike := [group for group in groups if group.dtype != WEIGHTS_ONLY]:
        chart = _chart("gemm-against-library", "Our kernels against cuBLASLt", sources, alike)
        means = "; ".join(f"{group.mean:.2f}× in {group.name}" for group in alike)
        chart.reading = f"By the geometric mean, ours run at {means}."
        yield chart
    for group in (group for group in groups if group.dtype == WEIGHTS_ONLY):
        title = "Our NVFP4 weights against cuBLASLt's bf16"
        chart = _chart("gemm-weights-against-library", title, sources, [group])
        means = "; ".join(f"{part.mean:.2f}× at {part.batches}" for part in by_batch(group))
        chart.reading = f"By the geometric mean, ours runs at {means}."
        chart.footnote = "Cold layers of over 32 million weights, with bf16 activations."
        chart.ax.set_ylim(bottom=0)
        yield chart


def _chart(slug: str, title: str, sources: Sequence[Source], groups: list[Group]) -> Chart:
    chart = Chart(slug, title, sources)
    chart.axes("m, the tokens in a batch", "our burst rate ÷ cuBLASLt's", "log2")
    chart.ax.axhline(1, color=MUTED, linewidth=1.2)
    for series, group in enumerate(groups):
        chart.curve(sources[0], _ratios(group), group.dtype, series, joined=False)
    return chart


def _ratios(group: Group) -> Curve:
    points = []
    for pair in group.pairs:
        label = {"label": pair.ours.case.label} if pair.ours.case.label else {}
        points.append(Point(pair.shape.m, pair.ratio, pair.shape._asdict() | label))
    metric = Metric(f"gemm.{group.dtype}.against_library", group.name, "×", x=("m", "tokens"))
    return replace(curve(metric, [pair.ours for pair in group.pairs]), points=points)
