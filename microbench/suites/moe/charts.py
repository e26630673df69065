"""Figures of the moe suite."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from microbench.comparison.kinds import shape
from microbench.core.records import Axes
from microbench.core.units import number
from microbench.report import captions
from microbench.report.captions import stated
from microbench.report.chart import MARKERS, Chart, whose
from microbench.report.findings import conditions_text
from microbench.results.readings import UNSETTLED
from microbench.results.source import Curve, Finding, Point, Source
from microbench.suites.gemm.cute import PORTABLE
from microbench.suites.moe.metrics import BATCHED, LAYER_SHAPE, NEEDS, SHAPE
from microbench.suites.moe.model import Grouped

# Title, what the axis counts, and the key and name of the figure that the peak is held against.
PHASES = {
    "decode": ("Expert weights read", "GB/s of used experts", "bandwidth.dram_read", "DRAM read"),
    "prefill": ("Expert throughput", "TFLOP/s of routed rows", "gemm.{}.peak", "dense GEMM"),
}
BACKENDS = {
    "cute": "ours",
    "cublaslt": "cuBLASLt grouped",
    BATCHED: "cuBLASLt batched",
    PORTABLE: "our sm_12x kernel",
}
TIMES = {
    "time": "{} grouped GEMM by tokens",
    "layer_time": "{} expert layers, as others timed them",
}
FEWEST_POINTS, MOST_LINES = 3, 6


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for phase in PHASES:
        yield from _peaks(sources, phase)
    if len(sources) == 1:
        yield from _shares_of_roof(sources)
    for kind in TIMES:
        for dtype in NEEDS:
            yield from _times(sources, dtype, kind)


def _peaks(sources: Sequence[Source], phase: str) -> Iterator[Chart]:
    title, counted, _, _ = PHASES[phase]
    kinds = ("peak", "batched") if len(sources) == 1 else ("peak",)
    rows = [
        (_call(source, finding), source, finding)
        for dtype in NEEDS
        for kind in kinds
        for source in sources
        if (finding := source.finding(f"moe.{phase}.{dtype}.{kind}"))
    ]
    batched = [int(finding.key.endswith(".batched")) for _, _, finding in rows]
    peaks = [row for row, is_batched in zip(rows, batched, strict=True) if not is_batched]
    if not (quoted := captions.like_with_like(peaks or rows)):
        return
    chart = Chart(f"moe-{phase}", f"{title}, {phase}", sources, max(1.8, 0.9 + 0.3 * len(rows)))
    chart.axes(counted, "")
    chart.bars(rows, batched)
    call = "grouped" if peaks else "batched"
    clauses = [
        f"{whose(sources, source) or 'the '}best {_dtype(peak)} {call} call gives "
        + _against(source, peak)
        for _, source, peak in quoted
    ]
    if len(sources) == 1:
        clauses += _against_batched(sources[0], _dtype(quoted[0][2]), phase)
    chart.reading = captions.sentence(clauses, sources)
    yield chart


def _dtype(peak: Finding) -> str:
    return peak.key.split(".")[2]


def _call(source: Source, finding: Finding) -> str:
    """A bar's name. Two bars of different shapes must not read as a race."""
    if finding.key.endswith(".peak"):
        return _dtype(finding)
    peak = source.finding(finding.key.replace(".batched", ".peak"))
    elsewhere = peak is not None and shape(peak) != shape(finding)
    return f"{_dtype(finding)}, batched call{' at another shape' if elsewhere else ''}"


def _against_batched(source: Source, dtype: str, phase: str) -> list[str]:
    """A clause on the cases that both our kernels and the batched call ran, if there are any."""
    batched = source.finding(f"moe.{phase}.{dtype}.batched")
    if batched and UNSETTLED in batched.warnings:  # An erratic algorithm would flatter ours.
        return []
    times: dict[object, dict[Grouped, float]] = defaultdict(dict)
    for curve in source.curves_of(f"moe.{dtype}.time"):
        for point in curve.points if curve.provenance == "measured" else ():
            if all(name in point.conditions for name in ("dtype", *SHAPE)):
                times[curve.conditions.get("backend")][Grouped.of(point.conditions)] = point.y
    ours, theirs = times["cute"], times[BATCHED]
    shares = sorted(
        theirs[each] / ours[each] for each in ours.keys() & theirs if each.phase == phase
    )
    if not shares:
        return []
    span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
    return [f"on equal groups in {dtype}, our kernels reach {span} of the batched call's rate"]


def _against(source: Source, peak: Finding) -> str:
    """With its share of the same run's reference, if that was measured in the same way."""
    _, _, key, name = PHASES[peak.key.split(".")[1]]
    text, reference = stated(peak, peak.value), source.finding(key.format(_dtype(peak)))
    if not reference or not reference.value or not peak.value:
        return text
    if peak.provenance == reference.provenance == "measured":
        return f"{text}, {peak.value / reference.value:.0%} of the {name} rate"
    return text


def _name(conditions: Axes) -> str:
    """Of a line or a point: its label, or else its shape."""
    named = {*SHAPE, *LAYER_SHAPE} - {"tokens", "routing"}
    sizes = conditions_text({name: value for name, value in conditions.items() if name in named})
    return ", ".join(
        map(str, filter(None, (conditions.get("label") or sizes, conditions.get("routing"))))
    )


def _shares_of_roof(sources: Sequence[Source]) -> Iterator[Chart]:
    (source,) = sources
    groups: dict[tuple[str, str], list[tuple[Curve, Point]]] = defaultdict(list)
    for dtype in NEEDS:
        for curve in source.curves_of(f"moe.{dtype}.time"):
            backend = str(curve.conditions.get("backend"))
            # Those that run on Hopper to prove another card's kernel say nothing of either card.
            if backend != PORTABLE and not curve.emulated:
                placed = [p for p in curve.points if "share_of_roof" in p.conditions]
                groups[backend, dtype] += [(curve, point) for point in placed]
    if not (groups := {key: points for key, points in groups.items() if points}):
        return

    def percent(placed: tuple[Curve, Point]) -> float:
        return 100 * float(placed[1].conditions["share_of_roof"])

    chart = Chart("moe-roof", "How near the roof each case comes", sources)
    chart.axes("rows for each used expert", "% of the memory or tensor roof", "log2")
    for series, ((backend, dtype), points) in enumerate(groups.items()):
        across = [float(point.conditions["rows_per_expert"]) for _, point in points]
        name = f"{dtype}, {BACKENDS.get(backend, backend)}"
        marker = MARKERS[series % len(MARKERS)] if backend == "cute" else "x"
        colour = chart.colour(source, series)
        chart.ax.plot(across, [*map(percent, points)], marker, color=colour, label=name)
        for x, (curve, point) in zip(across, points, strict=True):
            where = f"{_name(curve.conditions)}, {_tokens(point.x)}: {stated(curve, point.y)}"
            chart.hover(x, percent((curve, point)), f"{name}\n{where}")
    chart.ax.set_ylim(0, max(105, chart.ax.get_ylim()[1]))

    first = min((backend for backend, _ in groups), key=lambda backend: backend != "cute")
    own = [each for (backend, _), points in groups.items() if backend == first for each in points]
    curve, point = worst = min(own, key=percent)
    who = "Our kernels reach" if first == "cute" else f"{BACKENDS.get(first, first)} reaches"
    at = f"{point.conditions['dtype']}, {_name(curve.conditions)}, {_tokens(point.x)}"
    chart.reading = f"{who} {percent(worst):.0f}% of the roof ({at})."
    if len(own) > 1:
        chart.reading = (
            f"{who} {statistics.fmean(map(percent, own)):.0f}% of the roof on average over "
            f"{len(own)} cases, and {percent(worst):.0f}% at worst ({at})."
        )
    if any(each.emulated for dtype in NEEDS for each in source.curves_of(f"moe.{dtype}.time")):
        chart.footnote = "Emulated cases are left out."
    yield chart


def _tokens(count: float) -> str:
    return "1 token" if count == 1 else f"{number(count)} tokens"


def _times(sources: Sequence[Source], dtype: str, kind: str) -> Iterator[Chart]:
    """The shapes that most sources have, each by the first of a source's backends."""
    shapes: dict[str, dict[int, Curve]] = defaultdict(dict)
    for index, source in enumerate(sources):
        for curve in source.curves_of(f"moe.{dtype}.{kind}"):
            if len(curve.points) >= FEWEST_POINTS:
                sizes = repr([curve.conditions.get(name) for name in (*SHAPE, *LAYER_SHAPE)])
                shapes[sizes].setdefault(index, curve)
    ranked = sorted(shapes.values(), key=len, reverse=True)
    if not (shown := ranked[: max(1, MOST_LINES // len(ranked[0]))] if ranked else []):
        return
    chart = Chart(f"moe-{kind.replace('_', '-')}-{dtype}", TIMES[kind].format(dtype), sources)
    chart.axes("tokens", "µs", "log2", "log")
    for series, curves in enumerate(shown):
        for index, curve in curves.items():
            backend = str(curve.conditions.get("backend"))
            by = f", {BACKENDS[backend]}" if backend in BACKENDS.keys() - {"cute"} else ""
            chart.curve(sources[index], curve, _name(curve.conditions) + by, series)
    sound = ({i: each for i, each in curves.items() if not each.doubtful} for curves in shown)
    quoted = next(filter(None, sound), None)
    chart.reading = _time_reading(sources, quoted) if quoted else "Every figure here is doubtful."
    if len(shown) < len(shapes):
        chart.footnote = f"Of {len(shapes)} shapes, the first {len(shown)} are drawn."
    yield chart


def _time_reading(sources: Sequence[Source], curves: dict[int, Curve]) -> str:
    """At the fewest and most tokens that all of one shape's curves have, or else at their own."""
    times = {index: {p.x: p.y for p in curve.points} for index, curve in curves.items()}
    shared = set.intersection(*map(set, times.values()))
    clauses = []
    for index, curve in curves.items():
        counts = sorted(shared or times[index])
        ends = " and ".join(
            f"{stated(curve, times[index][count])} at {_tokens(count)}"
            for count in dict.fromkeys((counts[0], counts[-1]))
        )
        clauses.append(f"{whose(sources, sources[index]) or 'the '}time is {ends}")
    return f"For {_name(next(iter(curves.values())).conditions)}: {'; '.join(clauses)}."
