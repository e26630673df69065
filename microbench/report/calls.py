"""A user's timed calls: a table of implementation by shape, and the points under their roofs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from microbench.core.records import Axes
from microbench.core.units import number
from microbench.report.tables import Shown, Table
from microbench.results import calls
from microbench.results.calls import TIME, Call
from microbench.results.source import OWN_HARNESS, Curve, Point, Source

if TYPE_CHECKING:
    from microbench.report.chart import Chart

FIGURES = ("µs", "of roof", "speed-up")
MOST_LABELS = 12


def _shape(shape: Axes) -> str:
    return " ".join(f"{axis}={value}" for axis, value in shape.items())


def _remarks(call: Call) -> str:
    case, details = call.case, call.case.details
    if case.status != "ok":
        return case.status
    time, host = case.metric(TIME.key), call.value("host_time") or 0
    assert time
    method = details.get("method", "graph")
    applies = {
        **dict.fromkeys(calls.caveats(case), True),
        f"host {number(host, 3)} µs": host > time.value and method != "synchronised",
        f"{number(call.value('power') or 0, 3)} W": bool(call.value("power")),
        "throttled": bool(time.throttle),
        "not settled": time.stop == "budget",
        "GPU shared": bool(case.other_processes),
    }
    return ", ".join(remark for remark, applied in applies.items() if applied)


def _row(call: Call, axes: list[str]) -> dict[str, str]:
    time, share = call.value(TIME.key), call.value(calls.SHARE_OF_ROOF.key)
    return {f"{axis} ": str(call.shape.get(axis, "")) for axis in axes} | {
        "implementation": call.implementation,
        "µs": number(time) if time else "",
        "of roof": f"{share:.0f}%" if share else "",
        "roof": str(call.case.details.get("bound", "")) if time else "",
        "speed-up": f"{call.speed_up:.2f}×" if call.speed_up else "",
        "notes": _remarks(call),
    }


def tables(source: Source) -> dict[str, Table]:
    """By probe. A column with nothing in it is left out."""
    made = {}
    for probe in calls.probes(source.run) if source.run else ():
        assert source.run
        found = calls.of_probe(source.run, probe)
        axes = list(dict.fromkeys(axis for call in found for axis in call.shape))
        # The space after an axis's name keeps it apart from our own columns.
        rows = [_row(call, axes) for call in found]
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        cells = [[row[name] for name in columns] for row in rows]
        made[probe] = Table([name.strip() for name in columns], cells, right_aligned=FIGURES)
    return made


def shown(source: Source, suites: Collection[str] = ()) -> list[Shown]:
    """With no suites named, those of every suite."""
    titled = (Shown(probe, table) for probe, table in tables(source).items())
    return [each for each in titled if not suites or each.title.partition(".")[0] in suites]


def timed_cases(source: Source) -> set[str]:
    """The ids of the cases in `tables`, which are also the keys of their findings."""
    probes = calls.probes(source.run) if source.run else []
    return {case.id for case in source.run.cases if case.probe in probes} if source.run else set()


def charts(sources: Sequence[Source]) -> Iterator["Chart"]:
    """A roofline for each probe and compute roof. Calls with no FLOPs are drawn by their bytes."""
    groups: dict[tuple[str, str], list[tuple[Source, Call]]] = defaultdict(list)
    for source in sources:
        for probe in calls.probes(source.run) if source.run else ():
            assert source.run
            for call in calls.of_probe(source.run, probe):
                roof = str(call.case.details.get("compute_roof", ""))
                if call.value("bandwidth") and call.value("memory_roof"):
                    groups[probe, roof].append((source, call))
    for index, ((probe, roof), drawn) in enumerate(groups.items(), start=1):
        yield _chart(f"{calls.SUITE}-roofline-{index}", probe, roof, sources, drawn)


def _point(call: Call, has_flops: bool) -> Point:
    bandwidth, throughput = call.value("bandwidth") or 1, call.value("throughput") or 0
    if has_flops:
        return Point(1e3 * throughput / bandwidth, throughput, call.shape)
    return Point(1e3 * bandwidth * (call.value(TIME.key) or 0), bandwidth, call.shape)


def _chart(
    slug: str, probe: str, roof: str, sources: Sequence[Source], drawn: list[tuple[Source, Call]]
) -> "Chart":
    from microbench.report.chart import Chart

    name, has_flops = probe.partition(".")[2], bool(roof)
    rate = drawn[0][1].case.metric("throughput" if has_flops else "bandwidth")
    assert rate
    title = f"{name}: roofline under {roof}" if has_flops else f"{name}: bandwidth"
    chart = Chart(slug, title, sources)
    if has_flops:
        chart.axes("FLOP/byte", rate.unit, "log", "log")
    else:
        chart.axes("bytes a call", rate.unit, "bytes")
    series: dict[tuple[int, str], tuple[Source, list[Point]]] = {}
    for source, call in drawn:
        points = series.setdefault((id(source), call.implementation), (source, []))[1]
        points.append(_point(call, has_flops))
    names = list(dict.fromkeys(implementation for _, implementation in series))
    for (_, implementation), (source, points) in series.items():
        curve = Curve(
            key=probe,
            title=title,
            unit=rate.unit,
            provenance="measured",
            source=source.name,
            harness=OWN_HARNESS,
            x_name="intensity" if has_flops else "bytes",
            x_unit="FLOP/byte" if has_flops else "bytes",
            points=points,
        )
        chart.curve(
            source, curve, implementation or name, names.index(implementation), joined=False
        )
    _draw_roofs(chart, drawn, has_flops)
    _label_shapes(chart, [call for _, call in drawn], has_flops)
    chart.reading = _reading([call for _, call in drawn])
    return chart


def _draw_roofs(chart: "Chart", drawn: list[tuple[Source, Call]], has_flops: bool) -> None:
    from microbench.report.chart import whose
    from microbench.report.colours import MUTED

    by_roof = {(id(s), call.case.details.get("memory_roof")): (s, call) for s, call in drawn}
    places = [_point(call, has_flops).x for _, call in drawn]
    for (_, level), (source, call) in by_roof.items():
        memory, compute = call.value("memory_roof") or 1, call.case.metric("compute_roof")
        colour = chart.colour(source) if len(chart.sources) > 1 else MUTED
        label = f"{whose(chart.sources, source)}{level}, {number(memory)} GB/s"
        if not (has_flops and compute):
            chart.limit(memory, label, colour)
            chart.ax.set_xlim(min(places) / 2, max(places) * 2)
            chart.ax.set_ylim(0, 1.05 * chart.ax.dataLim.y1)
            continue
        ridge = 1e3 * compute.value / memory
        left, right = min(*places, ridge) / 2, max(*places, ridge) * 2
        chart.ax.plot(
            [left, ridge, right],
            [memory * left / 1e3, compute.value, compute.value],
            color=colour,
            linestyle=":",
            label=f"{label}; {number(compute.value)} {compute.unit}",
        )


def _label_shapes(chart: "Chart", drawn: list[Call], has_flops: bool) -> None:
    """Each shape once, at its fastest point, by the axes that tell it from the others."""
    varying = {axis for a in drawn for axis in a.shape if a.shape[axis] != drawn[0].shape.get(axis)}
    best: dict[str, Point] = {}
    for call in sorted(drawn, key=lambda call: _point(call, has_flops).y):
        text = _shape({axis: value for axis, value in call.shape.items() if axis in varying})
        best[text] = _point(call, has_flops)
    for text, point in best.items() if 1 < len(best) <= MOST_LABELS else ():
        chart.label(point.x, point.y, text)


def _reading(drawn: list[Call]) -> str:
    shares = [call.value(calls.SHARE_OF_ROOF.key) or 0 for call in drawn]
    if len(drawn) == 1:
        return f"It reaches {shares[0]:.0f}% of the roof."
    if round(min(shares)) == round(max(shares)):
        return f"Each reaches {shares[0]:.0f}% of the roof."
    nearest = drawn[shares.index(max(shares))]
    which = " at ".join(filter(None, (nearest.implementation, _shape(nearest.shape))))
    return f"From {min(shares):.0f}% to {max(shares):.0f}% of the roof. The nearest is {which}."
