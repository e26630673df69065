"""Figures of the stress suite: each soak against time, with a line for each card."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from microbench.core import throttling
from microbench.core.declarations import Metric
from microbench.core.units import number, quantity
from microbench.report import colours
from microbench.report.chart import Chart, whose
from microbench.report.tables import printable
from microbench.results.source import Curve, Source
from microbench.suites.stress import findings, metrics, timeline
from microbench.suites.stress.timeline import Timeline

TIME = "seconds of load"
SPARE_DEGREES = 8
HEIGHT, ROW_INCHES = 2.9, 0.3
# The later ones are drawn over the earlier. A power cap is normal, so it is the quietest.
STATES = (
    ("power cap", {throttling.POWER_CAP}, colours.SKY),
    ("clock setting", {throttling.APPLICATION_CLOCKS, throttling.SYNC_BOOST}, colours.OLIVE),
    ("thermal slowdown", metrics.THROTTLED[1][1], colours.ORANGE),
    ("hardware slowdown", metrics.THROTTLED[2][1], colours.PURPLE),
)


class Soaked(NamedTuple):
    source: Source
    laps: Timeline


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    soaked = [
        Soaked(source, source.run.array(case, timeline.ARRAY))
        for source in sources
        if source.run and (case := findings.charted_soak(source.run))
    ]
    for field, metric in metrics.CURVES.items():
        drawn = [(each, curve) for each in soaked for curve in each.source.curves_of(metric.key)]
        if drawn:
            yield _lines(sources, field, metric, drawn)
    if known := [each for each in soaked if (each.laps["reasons"] >= 0).any()]:
        yield _throttling(sources, known)


def _lines(
    sources: Sequence[Source], field: str, metric: Metric, drawn: list[tuple[Soaked, Curve]]
) -> Chart:
    chart = Chart(f"stress-{field.replace('_', '-')}", metric.title, sources, HEIGHT)
    chart.axes(TIME, metric.unit)
    for (source, laps), curve in drawn:
        chart.curve(source, curve)
        chart.ax.lines[-1].set_marker("")
        if len(spoilt := laps["end_s"][laps["wrong_words"] > 0]):
            times, values = zip(*((point.x, point.y) for point in curve.points), strict=True)
            first = np.interp(spoilt[0], times, values)
            label = printable(f"{whose(sources, source)}first wrong word")
            chart.ax.plot(
                spoilt[0], first, "X", color=chart.colour(source), ms=9, zorder=3, label=label
            )
    if field == "power":
        runs = (each.source.run for each, _ in drawn)
        for watts in sorted({run.info.device.power_limit_w or 0 for run in runs if run} - {0}):
            chart.limit(watts, f"power limit, {number(watts)} W")
    chart.ax.set_xlim(0)
    # The range is wide, so that a healthy card's ripple looks as small as it is.
    least, most = chart.ax.dataLim.intervaly
    is_heat = metric.unit == metrics.TEMPERATURE.unit
    chart.ax.set_ylim(
        (least - SPARE_DEGREES, most + SPARE_DEGREES) if is_heat else (0, 1.12 * most)
    )
    chart.reading = _lines_reading(sources, [(each.source, curve) for each, curve in drawn])
    return chart


def _lines_reading(sources: Sequence[Source], drawn: list[tuple[Source, Curve]]) -> str:
    drawn = sorted(drawn, key=lambda each: each[1].points[-1].y)
    (lowest, low), (highest, high) = drawn[0], drawn[-1]
    least, most = (quantity(round(curve.points[-1].y), curve.unit) for curve in (low, high))
    if len(drawn) > 1 and least == most:
        return f"They all end at {least}."
    if len(drawn) > 1:
        return printable(f"They end between {least} ({lowest.name}) and {most} ({highest.name}).")
    values = [round(point.y) for point in low.points]
    who = lowest.name if len(sources) > 1 else "It"
    span = f"{number(min(values))} and {quantity(max(values), low.unit)}"
    return printable(f"{who} stays between {span}, and ends at {least}.")


def _throttling(sources: Sequence[Source], soaked: list[Soaked]) -> Chart:
    height = 1.0 + ROW_INCHES * len(soaked)
    chart = Chart("stress-throttling", "What held the clock down in the soak", sources, height)
    chart.axes(TIME, "")
    clauses = []
    for state, reasons, colour in STATES:
        shares = {}
        for row, (source, laps) in enumerate(soaked):
            chart.colour(source)  # The chart learns from this whose figures it shows.
            if stretches := _stretches(laps, reasons):
                chart.ax.broken_barh(stretches, (row - 0.35, 0.7), color=colour, label=state)
                shares[source.name] = timeline.percent_throttled(laps, reasons) or 0
        if shares:
            clauses.append(_held(state, shares, len(soaked)))
    chart.name_bars([source.name if len(sources) > 1 else "" for source, _ in soaked])
    chart.ax.set_xlim(0, max(laps["end_s"][-1] for _, laps in soaked))
    text = "; ".join(clauses) or "the driver gave no reason for a lowered clock"
    chart.reading = printable(f"{text[0].upper()}{text[1:]}.")
    return chart


def _stretches(laps: Timeline, reasons: set[str]) -> list[tuple[float, float]]:
    """The start and the length of each run of laps with any of these reasons."""
    changes = np.flatnonzero(np.diff(timeline.throttled(laps, reasons), prepend=0, append=0))
    times = np.append(0, laps["end_s"])[changes].reshape(-1, 2)
    return [(start, end - start) for start, end in times.tolist()]


def _held(state: str, shares: dict[str, float], cards: int) -> str:
    name = max(shares, key=shares.__getitem__)
    most = f"{number(shares[name], 3)}% of the time"
    if cards == 1:
        return f"{state} for {most}"
    if len(shares) == 1:
        return f"{state} on {name}, for {most}"
    return f"{state} on {len(shares)} of {cards} cards, for up to {most}"
