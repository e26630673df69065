"""Figures of the latency suite."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from microbench.core.units import number, size
from microbench.report import captions
from microbench.report.captions import caveat, stated
from microbench.report.chart import Chart
from microbench.results.source import Curve, Finding, Source
from microbench.suites.latency.metrics import LEVELS

# How keys end. Cycles of different clocks do not compare, so comparisons prefer nanoseconds.
IN_CYCLES, IN_NS = "", "_ns"
UNITS = {IN_CYCLES: "cycles", IN_NS: "ns"}
KINDS = {
    "shared": "shared memory",
    "shared_atomic": "shared atomic",
    "constant": "constant, cached",
    "l1": "L1",
    "l2": "near L2",
    "atomic": "global atomic",
    "l2_far": "far L2",
    "dram": "DRAM",
    "dram_loaded": "DRAM under load",
}


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for suffix in _units(sources, lambda source, suffix: len(_chases(source, suffix))):
        yield _chase(sources, suffix)
    for suffix in _units(sources, lambda source, suffix: len(_accesses(source, suffix))):
        yield _kinds(sources, suffix)
    if any(source.curves_of("latency.loaded") for source in sources):
        yield _loaded(sources)


def _units(sources: Sequence[Source], count: Callable[[Source, str], int]) -> list[str]:
    """The suffix of the usual unit, and the other's too if a source has more figures in that."""
    usual, other = (IN_CYCLES, IN_NS) if len(sources) == 1 else (IN_NS, IN_CYCLES)
    wanted = {
        usual: any(count(source, usual) for source in sources),
        other: any(count(source, other) > count(source, usual) for source in sources),
    }
    return [suffix for suffix, is_wanted in wanted.items() if is_wanted]


def _chart(slug: str, title: str, sources: Sequence[Source], suffix: str, **size: Any) -> Chart:
    if (suffix == IN_NS) == (len(sources) > 1):
        return Chart(slug, title, sources, **size)
    chart = Chart(f"{slug}-{UNITS[suffix]}", f"{title}, in {UNITS[suffix]}", sources, **size)
    if suffix == IN_CYCLES:
        chart.footnote = "Each card counts cycles of its own clock, so these are not times."
    return chart


def _chases(source: Source, suffix: str) -> list[Curve]:
    return source.curves_of(f"latency.chase{suffix}")


def _chase(sources: Sequence[Source], suffix: str) -> Chart:
    chart = _chart("latency-chase", "Load latency by footprint", sources, suffix, wide=True)
    chart.axes("footprint", f"latency, {UNITS[suffix]}", "bytes")
    clauses = []
    for source in sources:
        if not (curves := _chases(source, suffix)):
            continue
        for series, curve in enumerate(curves):
            chart.curve(source, curve, str(curve.conditions.get("via", "")), series)
        levels = _levels(source, curves[0], suffix)
        who = f"{source.name}: " if len(sources) > 1 else ""
        path = f" through {via}" if (via := curves[0].conditions.get("via")) else ""
        clauses.append(f"{who}{_steps(curves[0], levels)}{path}{caveat(curves[0])}")
        if len(sources) == 1 and curves[0].provenance == "measured":
            _annotate(chart, source, levels)
    chart.ax.set_ylim(0, chart.ax.get_ylim()[1] * 1.08)
    chart.reading = f"In {UNITS[suffix]}, {'; '.join(clauses)}."
    return chart


def _levels(source: Source, curve: Curve, suffix: str) -> dict[str, Finding]:
    """Those that came with this curve. Another tool's would not lie on it."""
    own = {
        finding.key: finding
        for finding in reversed(source.findings)
        if finding.value and (finding.source, finding.harness) == (curve.source, curve.harness)
    }
    keys = {name: f"latency.{level}{suffix}" for level, name in LEVELS.items()}
    return {name: own[key] for name, key in keys.items() if key in own}


def _steps(curve: Curve, levels: dict[str, Finding]) -> str:
    if len(levels) > 1:
        return ", ".join(f"{name} {number(each.value or 0, 3)}" for name, each in levels.items())
    ends = {size(point.x): number(point.y, 3) for point in (curve.points[0], curve.points[-1])}
    return " and ".join(f"{y} at {x}" for x, y in ends.items())


def _annotate(chart: Chart, source: Source, levels: dict[str, Finding]) -> None:
    ends = {}
    for name in ("l1", "l2_near", "l2"):
        if (capacity := source.finding(f"capacity.{name}")) and capacity.value:
            ends[name] = capacity.value
            chart.mark(capacity.value, size(capacity.value))
    for name, finding in levels.items():
        x, y = float(finding.conditions["footprint"]), finding.value or 0
        if name == LEVELS["l2_far"]:  # Too narrow for its label, which goes to its left.
            x = ends.get("l2_near", x)
        chart.label(x, y, f"{name}: {number(y, 3)}")


def _accesses(source: Source, suffix: str) -> dict[str, Finding]:
    found = {name: source.finding(f"latency.{kind}{suffix}") for kind, name in KINDS.items()}
    return {name: finding for name, finding in found.items() if finding and finding.value}


def _kinds(sources: Sequence[Source], suffix: str) -> Chart:
    held = [(source, _accesses(source, suffix)) for source in sources]
    rows = [
        (name, source, own[name]) for name in KINDS.values() for source, own in held if name in own
    ]
    title, height = "Latency of each kind of access", max(2.4, 0.9 + 0.26 * len(rows))
    chart = _chart("latency-kinds", title, sources, suffix, height=height)
    chart.axes(f"latency, {UNITS[suffix]}", "")
    chart.bars(rows)
    if len(sources) == 1:
        ranked = sorted(held[0][1].items(), key=lambda each: each[1].value or 0)
        ends = dict([ranked[0], ranked[-1]]).items()
        times = " to ".join(f"{stated(each, each.value)} for {name}" for name, each in ends)
        chart.reading = f"{'Accesses take from' if ranked[1:] else 'An access takes'} {times}."
    else:
        alike = captions.like_with_like(rows)
        times = "; ".join(f"{source.name} {stated(each, each.value)}" for _, source, each in alike)
        chart.reading = f"{alike[0][2].title}: {times}."
    return chart


def _loaded(sources: Sequence[Source]) -> Chart:
    chart = Chart("latency-loaded", "DRAM latency under load", sources)
    chart.axes("read by the other SMs, GB/s", "latency, ns")
    sentences = []
    for source in sources:
        for curve in source.curves_of("latency.loaded"):
            chart.curve(source, curve)
            idle, busy = curve.points[0], max(curve.points, key=lambda point: point.y)
            who = f" on {source.name}" if len(sources) > 1 else ""
            least = f"at {number(idle.x)} GB/s" if idle.x else "idle"
            most = f"at {number(busy.x)} GB/s{who}{caveat(curve)}"
            sentences.append(f"from {idle.y:.0f} ns {least} to {busy.y:.0f} ns {most}")
    chart.ax.set_ylim(0)
    chart.reading = f"Latency goes {'; '.join(sentences)}."
    return chart
