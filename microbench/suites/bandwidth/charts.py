"""Figures of the bandwidth suite."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from microbench.core.units import number, quantity
from microbench.report import captions
from microbench.report.captions import caveat, stated
from microbench.report.chart import Chart, Scale, limit_name, whose
from microbench.results.source import SATURATED, Curve, Finding, Source

# Slug, title, and the label of each finding.
BARS = (
    (
        "dram",
        "DRAM bandwidth",
        {"dram_read": "read", "dram_write": "write", "dram_copy": "copy", "dram_triad": "triad"},
    ),
    (
        "on-chip",
        "On-chip bandwidth",
        {"shared": "shared memory", "l1": "L1", "l2_shared": "L2, shared data", "l2": "L2"},
    ),
    ("host", "Pinned host transfers", {"host_to_device": "to GPU", "device_to_host": "to host"}),
)
SERIES = {
    "shared": "shared data, through L1",
    "private": "private data, past L1",
    "l2": "L2",
    "dram": "DRAM",
    "host_to_device": "copying to GPU",
    "device_to_host": "copying to host",
}


def _ends(curve: Curve) -> str:
    first, last = (
        f"{quantity(point.y, curve.unit)} at {quantity(point.x, curve.x_unit)}"
        for point in (curve.points[0], curve.points[-1])
    )
    return f"goes from {first} to {last}"


def _conflicts(curve: Curve) -> str:
    least, most = curve.points[0], curve.points[-1]
    return (
        f"is {quantity(least.y, curve.unit)} with {number(least.x)} to a bank, "
        f"and {number(most.y, 3)} with {number(most.x)}"
    )


def _saturation(curve: Curve) -> str:
    peak = max(point.y for point in curve.points)
    enough = next(point for point in curve.points if point.y >= SATURATED * peak)
    return f"reaches 90% of {number(peak)} GB/s with {quantity(enough.x, curve.x_unit)}"


class Plot(NamedTuple):
    key: str
    title: str
    x: str
    x_scale: Scale
    y_scale: Scale
    says: Callable[[Curve], str]


PLOTS = (
    Plot("read", "Read bandwidth by working set", "working set", "bytes", "linear", _ends),
    Plot("scaling", "Read bandwidth by SMs in use", "SMs", "linear", "linear", _saturation),
    Plot(
        "conflicts", "Shared memory bank conflicts", "lanes to a bank", "log2", "log2", _conflicts
    ),
    Plot("transfer", "Host transfers by size", "transfer", "bytes", "linear", _saturation),
)


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for slug, title, labels in BARS:
        yield from _bars(sources, slug, title, labels)
    for plot in PLOTS:
        yield from _curves(sources, plot)


def _bars(
    sources: Sequence[Source], slug: str, title: str, labels: dict[str, str]
) -> Iterator[Chart]:
    rows = [
        (label, source, finding)
        for key, label in labels.items()
        for source in sources
        if (finding := source.finding(f"bandwidth.{key}"))
    ]
    if not captions.quotable(rows):
        return
    chart = Chart(f"bandwidth-{slug}", title, sources, max(1.8, 0.9 + 0.3 * len(rows)))
    chart.axes("GB/s", "")
    chart.bars(rows)
    alike = captions.like_with_like(rows)
    label = labels[alike[0][2].key.removeprefix("bandwidth.")]
    if len(sources) == 1:
        chart.reading = f"The highest of these is {label}, at {_with_share(alike[0][2])}."
    else:
        rates = "; ".join(f"{source.name} {_with_share(each)}" for _, source, each in alike)
        chart.reading = f"{label[0].upper()}{label[1:]}: {rates}."
    yield chart


def _with_share(finding: Finding) -> str:
    text, share = stated(finding, finding.value), finding.share_of_limit
    return f"{text}, {share:.0%} of its {limit_name(finding)}" if share else text


def _curves(sources: Sequence[Source], plot: Plot) -> Iterator[Chart]:
    key = f"bandwidth.{plot.key}"
    units = [curve.unit for source in sources for curve in source.curves_of(key)]
    if not units:
        return
    chart = Chart(f"bandwidth-{plot.key}", plot.title, sources, wide=plot.key == "read")
    chart.axes(plot.x, units[0], plot.x_scale, plot.y_scale)
    sentences = []
    for source in sources:
        for series, curve in enumerate(source.curves_of(key)):
            label = ", ".join(SERIES.get(str(v), str(v)) for v in curve.conditions.values())
            chart.curve(source, curve, label, series)
            subject = f"{whose(sources, source)}{label.partition(',')[0] or 'bandwidth'}"
            sentences.append(f"{subject}{caveat(curve)} {plot.says(curve)}")
    if plot.y_scale == "linear":
        chart.ax.set_ylim(0)
    chart.reading = captions.sentence(sentences, sources)
    yield chart
