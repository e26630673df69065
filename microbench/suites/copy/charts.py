"""Figures of the copy suite."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from microbench.core.units import quantity, size
from microbench.report import captions
from microbench.report.chart import Chart, Scale, limit_name, whose
from microbench.results.source import Curve, Source
from microbench.suites.copy import envelopes

IN_FLIGHT = "bytes in flight per SM"
CLUSTER = "blocks in a cluster"
RIVALS = {"ldgsts": "LDGSTS", "tma": "TMA"}


class Line(NamedTuple):
    source: Source
    series: int
    name: str
    curve: Curve


@dataclass(frozen=True)
class Plot:
    slug: str
    title: str
    x_label: str
    # The legend's name for each curve, by its key after `copy.`. Comparisons draw the first two.
    series: dict[str, str]
    reading: Callable[[Curve], str]
    footnote: str = ""


def _peak(curve: Curve) -> str:
    best = max(curve.points, key=lambda point: point.y)
    where = f" in clusters of {best.x:.0f}" if curve.x_name == "cluster" else ""
    return f"peaks at {quantity(best.y, curve.unit)}{where}"


def _knee(curve: Curve) -> str:
    if len(curve.points) == 1:
        return f"gives {quantity(curve.points[0].y, curve.unit)} at {size(curve.points[0].x)}"
    knee = curve.points[envelopes.saturation([point.y for point in curve.points])]
    return f"{_peak(curve)} and reaches 90% of that by {size(knee.x)}"


def _ends(curve: Curve) -> str:
    ends = {size(point.x): f"{point.y:.0f}" for point in (curve.points[0], curve.points[-1])}
    return "takes " + " and ".join(f"{y} cycles for {x}" for x, y in ends.items())


def _paths(key: str) -> dict[str, str]:
    names = RIVALS | {"bulk": "bulk copy", "plain": "plain load"}
    return {key.format(path): name for path, name in names.items()}


def _from_each_memory(paths: dict[str, str], key: str, way: str = "from") -> dict[str, str]:
    return {
        f"{path}.{prefix}{key}": f"{name} {way} {memory}"
        for prefix, memory in (("", "DRAM"), ("l2_", "L2"))
        for path, name in paths.items()
    }


LOADED = _from_each_memory(RIVALS, "loaded_latency")
ALONE = _from_each_memory(RIVALS, "latency")
WIDTHS = {f"ldgsts.throughput_{width}_bytes": f"{width}-byte LDGSTS" for width in (4, 8, 16)}
BOXES = _from_each_memory({"box": "TMA"}, "throughput")
STORES = _from_each_memory({"tma_store": "TMA"}, "throughput", "to")
PAGED = _paths("paged.{}.throughput") | {"paged.tma.throughput_one_warp": "TMA, one warp a block"}
SHARED = _from_each_memory({"multicast": "multicast", "separate": "separate TMA"}, "throughput")
DELIVERED = "Bytes count at every block that gets them, so these rates can pass the memory's own."
DSMEM = {"dsmem.throughput_loads": "loading", "dsmem.throughput_bulk": "bulk copy"}
PLOTS = (
    Plot("dram", "Filling shared memory from DRAM", IN_FLIGHT, _paths("{}.throughput"), _knee),
    Plot("l2", "Filling shared memory from L2", IN_FLIGHT, _paths("{}.l2_throughput"), _knee),
    Plot("loaded", "Latency with all SMs loading", IN_FLIGHT, LOADED, _ends),
    Plot("alone", "Latency of one SM alone", IN_FLIGHT, ALONE, _ends),
    Plot("widths", "LDGSTS from DRAM, by width", IN_FLIGHT, WIDTHS, _peak),
    Plot("boxes", "TMA boxes cut from a wider matrix", "width of the box", BOXES, _knee),
    Plot("stores", "TMA stores", IN_FLIGHT, STORES, _peak),
    Plot("paged", "Gathering scattered pages from DRAM", "page size", PAGED, _knee),
    Plot("multicast", "One tile to every block of a cluster", CLUSTER, SHARED, _peak, DELIVERED),
    Plot("dsmem", "Distributed shared memory", CLUSTER, DSMEM, _peak),
)


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for plot in PLOTS:
        shown = list(plot.series.items())[: None if len(sources) == 1 else 2]
        lines = [
            Line(source, series, name, curve)
            for source in sources
            for series, (key, name) in enumerate(shown)
            for curve in source.curves_of(f"copy.{key}")
        ]
        if lines:
            yield _chart(plot, sources, lines)


def _chart(plot: Plot, sources: Sequence[Source], lines: list[Line]) -> Chart:
    chart = Chart(f"copy-{plot.slug}", plot.title, sources)
    for line in lines:
        chart.curve(line.source, line.curve, line.name, line.series)
        # These curves often coincide, so the first stays on top. In a comparison they also share
        # their device's colour, so the second is thinner.
        chart.ax.lines[-1].set_zorder(3 - line.series / 10)
        if len(sources) > 1 and line.series > 0:
            chart.ax.lines[-1].set_linewidth(0.7)
    unit = lines[0].curve.unit
    x_scale: Scale = "log2" if plot.x_label == CLUSTER else "bytes"
    chart.axes(plot.x_label, unit, x_scale, "log" if unit == "cycles" else "linear")
    if plot.slug == "dram":
        _mark_advice(chart, lines)
    if unit != "cycles":
        chart.ax.set_ylim(0, chart.ax.get_ylim()[1] * 1.08)
    each = 2 if len(sources) < 3 else 1
    own = ([line for line in lines if line.source is source][:each] for source in sources)
    clauses = [
        f"{whose(sources, source)}{name}{captions.caveat(curve)} {plot.reading(curve)}"
        for source, _, name, curve in chain.from_iterable(own)
    ]
    chart.reading, chart.footnote = captions.sentence(clauses, sources), plot.footnote
    return chart


def _mark_advice(chart: Chart, lines: list[Line]) -> None:
    """The memory's limit, and where the two rivals reach 90% of their peaks."""
    alone = len(chart.sources) == 1
    for source in chart.sources:
        peak = source.finding("copy.ldgsts.peak") or source.finding("copy.tma.peak")
        if peak and peak.limit:
            name = f"DRAM's {limit_name(peak)}: {quantity(peak.limit.value, peak.unit)}"
            if alone:
                chart.limit(peak.limit.value, name)
            else:
                chart.limit(peak.limit.value, f"{source.name} {name}", chart.colour(source))
    for source, series, name, curve in lines:
        if alone and name in RIVALS.values() and len(curve.points) > 1:
            knee = curve.points[envelopes.saturation([point.y for point in curve.points])]
            chart.label(
                knee.x, knee.y, f"{name}: 90% by {size(knee.x)}", chart.colour(source, series)
            )
