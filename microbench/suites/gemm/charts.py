"""Figures of the gemm suite."""

from collections.abc import Iterator, Sequence

from microbench.report import captions
from microbench.report.captions import Bar, stated
from microbench.report.chart import Chart
from microbench.results.source import Cited, Finding, Source
from microbench.suites.gemm import against_library_chart, roofline_chart
from microbench.suites.gemm.model import WIDTHS


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    yield from _rates(sources)
    yield from against_library_chart.charts(sources)
    yield from roofline_chart.charts(sources)


def _rates(sources: Sequence[Source]) -> Iterator[Chart]:
    for kind, title in (
        ("peak", "Peak GEMM rate"),
        ("sustained", "Under sustained load"),
    ):
        rows = [
            (dtype, source, finding)
            for dtype in WIDTHS
            for source in sources
            if (finding := source.finding(f"gemm.{dtype}.{kind}"))
        ]
        if not captions.quotable(rows):
            continue
        reading = _reading(sources, rows)
        series: list[int] = []
        if kind == "sustained" and len(sources) == 1:
            rows, series = _beside_bursts(sources[0], [finding for _, _, finding in rows])
        chart = Chart(f"gemm-{kind}", title, sources, height=max(2.4, 0.9 + 0.3 * len(rows)))
        chart.axes("TFLOP/s (TOP/s for int8), dense", "")
        chart.bars(rows, series)
        chart.reading = reading
        yield chart


def _reading(sources: Sequence[Source], rows: list[Bar]) -> str:
    if len(sources) > 1:
        alike = captions.like_with_like(rows)
        rates = "; ".join(f"{source.name} {stated(each, each.value)}" for _, source, each in alike)
        return f"In {_dtype(alike[0][2])}: {rates}."
    _, source, best = captions.highest(captions.quotable(rows))
    reading = f"The highest of these is {_dtype(best)}, at {_rate(best)}"
    burst = source.finding(f"gemm.{_dtype(best)}.peak")
    if burst and burst is not best and burst.value and best.value and burst.source == best.source:
        reading += f", which is {best.value / burst.value:.0%} of its burst rate"
    return f"{reading}."


def _dtype(figure: Cited) -> str:
    return figure.key.split(".")[1]


def _beside_bursts(source: Source, sustained: list[Finding]) -> tuple[list[Bar], list[int]]:
    rows, series = [], []
    for finding in sustained:
        dtype = _dtype(finding)
        if burst := source.finding(f"gemm.{dtype}.peak"):
            rows.append((f"{dtype}, burst", source, burst))
            series.append(0)
        watts = f", {finding.power_w:.0f} W" if finding.power_w else ""
        rows.append((f"{dtype}, sustained{watts}", source, finding))
        series.append(1)
    return rows, series


def _rate(finding: Finding) -> str:
    clock = f" and {finding.sm_clock_mhz:.0f} MHz" if finding.sm_clock_mhz else ""
    return stated(finding, finding.value) + clock
