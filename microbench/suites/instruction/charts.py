"""Figures of the instruction suite."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from microbench.core.units import number, quantity
from microbench.report.chart import Chart
from microbench.results.source import Curve, Finding, Source
from microbench.suites.instruction.metrics import BARRIERS, CLUSTER_BARRIERS, FENCES, OPERATIONS

Shown = Mapping[str, Finding]  # One source's bars, by label.
# A rate this near to its limit is said to reach it.
REACHED = 0.97
# A sentence that starts with one of these keeps its spelling.
NAMES = (*BARRIERS, *(op.title for op in OPERATIONS.values()))
LAUNCHES = {
    "launch.round_trip": "launch and wait",
    "launch.host": "launch from the host",
    "launch.graph_gap": "gap in a graph",
    "launch.dependent_gap": "gap with dependent launch",
}


def _range(shown: Shown) -> str:
    ranked = sorted(shown, key=lambda label: shown[label].value or 0)
    least, most = (f"{shown[label].shown} ({label})" for label in (ranked[0], ranked[-1]))
    return f"from {least} to {most}" if len(ranked) > 1 else least


def _latencies(shown: Shown) -> str:
    return f"a result takes {_range(shown)}"


def _rates(shown: Shown) -> str:
    shares = {label: each.share_of_limit for label, each in shown.items() if each.share_of_limit}
    if not shares:
        return f"the rate is {_range(shown)}"
    if len(shares) == 1:
        ((label, share),) = shares.items()
        return f"{label} reaches {share:.0%} of its documented limit"
    short = [f"{label} reaches {share:.0%}" for label, share in shares.items() if share < REACHED]
    how_many = f"{len(shares) - len(short)} of the" if short else "all"
    reached = f"{how_many} {len(shares)} rates that have a documented limit"
    rest = f" ({', '.join(short)})" if short else ""
    return f"{reached} come within {1 - REACHED:.0%} of it{rest}"


def _fences(shown: Shown) -> str:
    return f"a store and its fence take {_range(shown)}"


def _launches(shown: Shown) -> str:
    return f"an empty kernel costs {_range(shown)}"


class Bars(NamedTuple):
    slug: str
    title: str
    labels: Mapping[str, str]  # By key.
    says: Callable[[Shown], str]


LATENCIES = {
    f"instruction.{name}.latency": op.title + op.latency_includes for name, op in OPERATIONS.items()
}
RATES = {f"instruction.{name}.per_clock": op.title for name, op in OPERATIONS.items()}
BARS = (
    Bars("latency", "Latency of dependent instructions", LATENCIES, _latencies),
    Bars("rate", "Results in a clock of one SM", RATES, _rates),
    Bars(
        "fences",
        "A store and a fence",
        {f"instruction.fence_{scope}.latency": scope.replace("_", " ") for scope in FENCES},
        _fences,
    ),
    Bars("launch", "Launching an empty kernel", LAUNCHES, _launches),
)


class Plot(NamedTuple):
    slug: str
    title: str
    x: str
    labels: Mapping[str, str]  # By the middle word of each curve's key.


PLOTS = (
    Plot(
        "bank-conflicts",
        "Shared load latency by bank conflict",
        "lanes to a bank",
        {"bank_conflicts": "a load"},
    ),
    Plot("barrier", "Barriers in a block", "warps", {kind: kind for kind in BARRIERS}),
    Plot(
        "cluster",
        "Barriers in a cluster",
        "blocks",
        {name: f"a {arrive} barrier" for arrive, (name, _) in CLUSTER_BARRIERS.items()},
    ),
)


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for bars in BARS[:2]:
        yield from _bars(sources, bars)
    for plot in PLOTS:
        yield from _curves(sources, plot)
    for bars in BARS[2:]:
        yield from _bars(sources, bars)


def _sentence(sources: Sequence[Source], clauses: Sequence[tuple[Source, str]]) -> str:
    said = [(s, "; ".join(text for owner, text in clauses if owner is s)) for s in sources]
    if len(sources) > 1:
        return " ".join(f"On {source.name}, {text}." for source, text in said if text)
    text = said[0][1]
    return f"{text if text.startswith(NAMES) else text[0].upper() + text[1:]}."


def _bars(sources: Sequence[Source], bars: Bars) -> Iterator[Chart]:
    rows = [
        (label, source, finding)
        for key, label in bars.labels.items()
        for source in sources
        if (finding := source.finding(key))
    ]
    if not rows:
        return
    height = max(1.8, 0.9 + 0.25 * len(rows))
    chart = Chart(f"instruction-{bars.slug}", bars.title, sources, height)
    chart.axes(rows[0][2].unit, "")
    chart.bars(rows)
    by_source = [(s, {label: f for label, owner, f in rows if owner is s}) for s in sources]
    chart.reading = _sentence(sources, [(s, bars.says(shown)) for s, shown in by_source if shown])
    yield chart


def _ends(curve: Curve, x: str) -> str:
    first, last = curve.points[0], curve.points[-1]
    return (
        f"takes {quantity(last.y, curve.unit)} with {number(last.x)} {x}, "
        f"and {number(first.y)} with {number(first.x)}"
    )


def _curves(sources: Sequence[Source], plot: Plot) -> Iterator[Chart]:
    lines = [
        (source, curve, label, series)
        for source in sources
        for series, (name, label) in enumerate(plot.labels.items())
        for curve in source.curves_of(f"instruction.{name}.latency")
    ]
    if not lines:
        return
    chart = Chart(f"instruction-{plot.slug}", plot.title, sources)
    chart.axes(plot.x, "cycles", "log2")
    for source, curve, label, series in lines:
        chart.curve(source, curve, label.removeprefix("a "), series)
    chart.ax.set_ylim(0)
    clauses = [(source, f"{label} {_ends(curve, plot.x)}") for source, curve, label, _ in lines]
    chart.reading = _sentence(sources, clauses)
    yield chart
