"""Figures of the topology suite."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microbench.core.units import number
from microbench.report.captions import caveat
from microbench.report.chart import Chart
from microbench.report.findings import attributed
from microbench.report.tables import printable
from microbench.results.readings import readings
from microbench.results.source import Source
from microbench.suites.topology import chip, floor_plan
from microbench.suites.topology.chip import Chip

BIN_CYCLES = 4


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    chips = [(s, mapped) for s in sources if s.run and (mapped := chip.of_run(s.run))]
    for index, (source, mapped) in enumerate(chips):
        # A figure of one chip is drawn once for each source.
        slug = f"-{index + 1}" if len(sources) > 1 else ""
        who = f", {source.name}" if len(sources) > 1 else ""
        plan = Chart(f"topology-floor-plan{slug}", f"Floor plan{who}", sources, wide=True)
        plan.can_narrow = False  # Each SM has its number in it.
        floor_plan.draw(plan, source, mapped)
        yield _flagged(plan, mapped)
        for name, title, matrix, scale in _matrices(mapped):
            chart = Chart(f"topology-{name}{slug}", f"{title}{who}", sources, height=4.5)
            _heat_map(chart, mapped, matrix, scale)
            yield _flagged(chart, mapped)
    if chips:
        yield _histogram(sources, chips)
    yield from _crossings(sources)
    yield from _locality(sources)
    yield from _idle(sources)


def _flagged(chart: Chart, mapped: Chip) -> Chart:
    chart.reading += "".join(f" This map is {warning}." for warning in mapped.warnings)
    return chart


def _matrices(mapped: Chip) -> Iterator[tuple[str, str, NDArray[Any], str]]:
    scale = "RMS difference in latency to the same addresses, cycles"
    yield "signatures", "How alike the SMs see memory", mapped.distance, scale
    for reading in readings(mapped.reading.run, "topology.flag", "latency")[:1]:
        matrix = reading.run.array(reading.case, "latency")
        yield "flag", "SM-to-SM latency", matrix, "one way through a global flag, cycles"


def _heat_map(chart: Chart, mapped: Chip, matrix: NDArray[Any], scale: str) -> None:
    order, ax = mapped.order, chart.ax
    values = np.where(np.eye(len(order), dtype=bool), np.nan, matrix)[np.ix_(order, order)]
    low, high = np.nanpercentile(values, (0.5, 99.5))
    image = ax.imshow(values, "viridis", vmin=low, vmax=high, interpolation="none")
    chart.figure.colorbar(image, ax=ax, shrink=0.85).set_label(scale, fontsize=9)

    sides = mapped.partitions.sm_side[order]
    names = floor_plan.group_names(mapped)[order]
    starts = np.flatnonzero(np.r_[True, (names[1:] != names[:-1]) | (np.diff(sides) != 0)])
    for start in starts[1:]:
        width = 1.6 if sides[start] != sides[start - 1] else 0.4
        ax.axhline(start - 0.5, color="white", linewidth=width)
        ax.axvline(start - 0.5, color="white", linewidth=width)
    middles = (starts + np.r_[starts[1:], len(order)] - 1) / 2
    ax.set_xticks(middles, names[starts])
    ax.set_yticks(middles, names[starts])
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    by = "SMs by partition and GPC" if mapped.gpcs else "SMs by partition"
    chart.axes(by, by)

    together = np.equal.outer(sides, sides)
    chart.reading = f"The median is {number(np.nanmedian(values[together]), 3)} cycles"
    if not together.all():
        apart = number(np.median(values[~together]), 3)
        chart.reading += f" within a partition, and {apart} between partitions"
    chart.reading += "."


def _histogram(sources: Sequence[Source], chips: list[tuple[Source, Chip]]) -> Chart:
    chart = Chart("topology-near-far", "Near and far addresses", sources)
    chart.axes("atomic latency, cycles", "share of SM and address pairs, %")
    sentences = []
    for source, mapped in chips:
        latency, near = mapped.partitions.latency, mapped.partitions.is_near
        edges = np.arange(latency.min(), latency.max() + 2 * BIN_CYCLES, BIN_CYCLES)
        who, means = f"{source.name}, " if len(sources) > 1 else "", []
        for series, (name, chosen) in enumerate((("near", near), ("far", ~near))):
            if chosen.any():
                shares = 100 * np.histogram(latency[chosen], edges)[0] / latency.size
                colour = chart.colour(source, series)
                filled = not series or len(sources) == 1
                look: Any = {"fill": filled, "facecolor": (colour, 0.35), "linewidth": 1.4}
                label = printable(f"{who}{name} (measured)")
                chart.ax.stairs(shares, edges, edgecolor=colour, label=label, **look)
                means.append(f"{latency[chosen].mean():.0f} cycles {name}")
        sentences.append(" and ".join(means) + (f" on {source.name}" if who else ""))
    chart.reading = f"On average, an atomic takes {'; '.join(sentences)}."
    return chart


def _crossings(sources: Sequence[Source]) -> Iterator[Chart]:
    kinds = {"crossing": "unloaded", "crossing_inner": "inner", "crossing_loaded": "under load"}
    rows = [
        (kind, source, finding)
        for key, kind in kinds.items()
        for source in sources
        if (finding := source.finding(f"topology.{key}")) and finding.value
    ]
    if len(rows) < 2:  # The histogram shows one.
        return
    chart = Chart("topology-crossing", "Cost of a crossing", sources, 1.2 + 0.3 * len(rows))
    chart.axes("cycles", "")
    chart.bars(rows)
    chart.reading = "; ".join(
        f"{source.name}: {f.title.lower()} {attributed(f)}" for _, source, f in rows
    )
    if any(finding.key.endswith("loaded") for _, _, finding in rows):
        chart.reading += ". The figure under load is by another method, and is only context"
    chart.reading += "."
    yield chart


def _locality(sources: Sequence[Source]) -> Iterator[Chart]:
    rows, series, sentences = [], [], []
    for source in sources:
        who = f", {source.name}" if len(sources) > 1 else ""
        for op in ("read", "write"):
            near, far = (source.finding(f"topology.{side}_{op}") for side in ("near", "far"))
            if near and near.value and far and far.value:
                rows += [(f"{op} near", source, near), (f"{op} far", source, far)]
                series += [0, 1]
                sentences.append(f"{far.value / near.value:.0%} ({op}{who}){caveat(far)}")
    if rows:
        title = "L2 bandwidth, near and far"
        chart = Chart("topology-locality", title, sources, 1.2 + 0.3 * len(rows))
        chart.axes("GB/s", "")
        chart.bars(rows, series)
        chart.reading = f"Far addresses give this much of the near rate: {', '.join(sentences)}."
        yield chart


def _idle(sources: Sequence[Source]) -> Iterator[Chart]:
    curves = [(s, curve) for s in sources for curve in s.curves_of("topology.idle_sms")]
    if not curves:
        return
    chart = Chart("topology-idle", "SMs that each cluster size leaves idle", sources)
    chart.axes("blocks in a cluster, one to an SM", "idle SMs")
    sentences = []
    for series, (source, curve) in enumerate(curves):
        chart.curve(source, curve, series=series)
        full = " and ".join(number(point.x) for point in curve.points if point.y == 0)
        who = f" on {source.name}" if len(sources) > 1 else ""
        sentences.append(f"{full or 'none of these sizes'}{who}{caveat(curve)}")
    chart.ax.set_xticks(sorted({point.x for _, curve in curves for point in curve.points}))
    chart.reading = f"Every SM is used by clusters of {'; '.join(sentences)}."
    yield chart
