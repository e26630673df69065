"""Figures of the mma suite."""

from collections.abc import Iterator, Sequence

from microbench.core.units import number
from microbench.report import captions
from microbench.report.captions import Bar, caveat, stated
from microbench.report.chart import Chart, whose
from microbench.results.source import SATURATED, Curve, Finding, Source

FAMILIES = {"mma_sync": "mma.sync", "wgmma": "wgmma", "tcgen05": "tcgen05", "fma": "FMA"}
DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "int8", "fp8", "mxfp8", "fp6", "fp4", "mxfp4",
          "nvfp4")  # fmt: skip
LEADING = ("bf16", "fp8", "nvfp4")
PER_CLOCK, WHOLE_CHIP = "FLOP/clk/SM", "TFLOP/s (TOP/s for int8)"
Line = tuple[Source, Curve]


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    yield from _side_by_side(sources, "per_clock", "Instruction families side by side", PER_CLOCK)
    yield from _side_by_side(sources, "peak", "The whole chip", WHOLE_CHIP)
    for dtype in LEADING:
        yield from _rate_by_n(sources, dtype)
    yield from _latency_by_n(sources)
    yield from _rate_by_warps(sources)
    yield from _rate_by_depth(sources)
    yield from _tmem(sources)
    yield from _sustained(sources)


def _family(figure: Finding | Curve) -> str:
    return FAMILIES[figure.key.split(".")[1]]


def _dtype(finding: Finding) -> str:
    return finding.key.split(".")[2]


def _bars(
    slug: str,
    title: str,
    sources: Sequence[Source],
    unit: str,
    rows: list[Bar],
    with_power: bool = False,
) -> Chart:
    chart = Chart(slug, title, sources, height=max(2.4, 0.9 + 0.24 * len(rows)))
    chart.axes(f"{unit}, dense", "")
    series = [list(FAMILIES.values()).index(_family(finding)) for _, _, finding in rows]
    chart.bars(rows, series, with_power)
    return chart


def _side_by_side(sources: Sequence[Source], name: str, title: str, unit: str) -> Iterator[Chart]:
    rows = [
        (f"{dtype} {label}", source, finding)
        for dtype in DTYPES
        for family, label in FAMILIES.items()
        for source in sources
        if (finding := source.finding(f"mma.{family}.{dtype}.{name}")) and finding.value
    ]
    if not captions.quotable(rows):
        return
    chart = _bars(f"mma-{name.replace('_', '-')}", title, sources, unit, rows)
    quoted = _in_one_dtype(rows)
    if len(sources) == 1:  # Its fastest instruction is set against its slowest.
        alike = [row for row in captions.quotable(rows) if _dtype(row[2]) == _dtype(quoted[0][2])]
        slowest = min(alike, key=lambda row: row[2].value or 0)
        quoted += [] if slowest is quoted[0] else [slowest]
    clauses = [f"{whose(sources, s)}{what} reaches {stated(f, f.value)}" for what, s, f in quoted]
    chart.reading = f"{'; '.join(clauses)}."
    yield chart


def _in_one_dtype(rows: list[Bar]) -> list[Bar]:
    """Each source's fastest instruction: in bf16, unless more sources have another dtype."""
    usual = captions.like_with_like([row for row in rows if _dtype(row[2]) == "bf16"], _dtype)
    return max(usual, captions.like_with_like(rows, _dtype), key=len)


def _lines(sources: Sequence[Source], *keys: str) -> list[Line]:
    return [(s, curve) for s in sources for key in keys for curve in s.curves_of(key)]


def _fullest(sources: Sequence[Source], dtype: str, name: str) -> list[Line]:
    """Curves over N. Of those that differ only in the work in flight, the one with the most."""
    kept: dict[object, Line] = {}
    lines = _lines(sources, f"mma.wgmma.{dtype}.{name}", f"mma.tcgen05.{dtype}.{name}")
    for source, curve in sorted(lines, key=lambda line: _in_flight(line[1])):
        kept[id(source), _shape_name(curve)] = source, curve
    return [line for line in lines if any(line[1] is curve for _, curve in kept.values())]


def _in_flight(curve: Curve) -> int:
    return int(curve.conditions.get("depth", curve.conditions.get("warpgroups", 0)))


def _shape_name(curve: Curve) -> str:
    said = curve.conditions | curve.points[-1].conditions
    words = [_family(curve), said.get("operands", "")]
    if _family(curve) == "tcgen05":
        words.append("pair" if said.get("cta_group") == 2 else "")
        words.append(f"M={said['m']}" if "m" in said else "")
    words.append("K=96" if said.get("k") == 96 else "")
    return " ".join(map(str, filter(None, words)))


def _named_by(lines: list[Line], axis: str) -> tuple[list[Line], list[str]]:
    """In the order of a count, which an imported curve may not state."""
    counts = [(str(line[1].conditions.get(axis, "?")), line) for line in lines]
    counts.sort(key=lambda each: (len(each[0]), each[0]))
    return [line for _, line in counts], [f"{axis}={count}" for count, _ in counts]


def _draw(chart: Chart, lines: list[Line], names: list[str]) -> None:
    """A name keeps its marker across sources."""
    order = list(dict.fromkeys(names))
    for (source, curve), name in zip(lines, names, strict=True):
        chart.curve(source, curve, name, order.index(name))
    chart.ax.set_ylim(0, 1.08 * max(point.y for _, curve in lines for point in curve.points))


def _knee(chart: Chart, lines: list[Line], names: list[str], x_name: str) -> str:
    """Where each source's highest curve first comes within a tenth of its best."""
    clauses = []
    for source in chart.sources:
        own = [(c, name) for (s, c), name in zip(lines, names, strict=True) if s is source]
        if not own:
            continue
        curve, name = max(own, key=lambda each: max(point.y for point in each[0].points))
        best = max(point.y for point in curve.points)
        least = min(point.x for point in curve.points if point.y >= SATURATED * best)
        clauses.append(
            f"{whose(chart.sources, source)}{name} reaches {stated(curve, best)}, and has 90% "
            f"of that at {x_name}={number(least)}"
        )
    return f"{'; '.join(clauses)}."


def _rate_by_n(sources: Sequence[Source], dtype: str) -> Iterator[Chart]:
    if not (lines := _fullest(sources, dtype, "rate")):
        return
    chart = Chart(f"mma-rate-{dtype}", f"{dtype} rate by shape", sources)
    chart.axes("N", PER_CLOCK, "log2")
    names = [_shape_name(curve) for _, curve in lines]
    _draw(chart, lines, names)
    for source in sources:
        if (older := source.finding(f"mma.mma_sync.{dtype}.per_clock")) and older.value:
            colour = chart.colour(source, len(set(names)))
            chart.limit(older.value, chart.name(source, older, "mma.sync at best"), colour)
    chart.reading = _knee(chart, lines, names, "N")
    yield chart


def _latency_by_n(sources: Sequence[Source]) -> Iterator[Chart]:
    if not (lines := _fullest(sources, "bf16", "cycles")):
        return
    chart = Chart("mma-latency", "bf16 latency, from issue to result", sources)
    chart.axes("N", "cycles", "log2")
    _draw(chart, lines, [_shape_name(curve) for _, curve in lines])
    clauses = []
    for source in sources:
        if curve := next((curve for each, curve in lines if each is source), None):
            ends = {point.x: point.y for point in (curve.points[0], curve.points[-1])}
            times = " and ".join(f"{y:.0f} cycles at N={number(x)}" for x, y in ends.items())
            name = f"{whose(sources, source)}{_shape_name(curve)}{caveat(curve)}"
            clauses.append(f"{name} takes {times}")
    chart.reading = f"{'; '.join(clauses)}."
    yield chart


def _rate_by_warps(sources: Sequence[Source]) -> Iterator[Chart]:
    if not (lines := _lines(sources, "mma.mma_sync.fp16.rate_by_warps")):
        return
    chart = Chart("mma-warps", "fp16 mma.sync by warps and independent chains", sources)
    chart.axes("warps on an SM", PER_CLOCK, "log2")
    lines, names = _named_by(lines, "chains")
    _draw(chart, lines, names)
    chart.reading = _knee(chart, lines, [f"mma.sync with {name}" for name in names], "warps")
    yield chart


def _rate_by_depth(sources: Sequence[Source]) -> Iterator[Chart]:
    lines = _lines(sources, "mma.tcgen05.bf16.rate_by_depth")
    if not (lines := [line for line in lines if len(line[1].points) > 2]):
        return
    chart = Chart("mma-depth", "bf16 tcgen05 by depth in flight", sources)
    chart.axes("instructions before each wait", PER_CLOCK, "log2")
    names = [f"{_shape_name(curve)} N={curve.conditions.get('n', '?')}" for _, curve in lines]
    _draw(chart, lines, names)
    chart.reading = _knee(chart, lines, names, "depth")
    yield chart


def _tmem(sources: Sequence[Source]) -> Iterator[Chart]:
    for op in ("load", "store"):
        if lines := _lines(sources, f"mma.tmem.{op}.rate"):
            chart = Chart(f"mma-tmem-{op}", f"Tensor memory {op}s", sources)
            chart.axes("width: columns an instruction", "B/clk/SM", "log2")
            lines, names = _named_by(lines, "warps")
            _draw(chart, lines, names)
            chart.reading = _knee(chart, lines, [f"{op} with {name}" for name in names], "width")
            yield chart


def _sustained(sources: Sequence[Source]) -> Iterator[Chart]:
    rows = [
        (f"{dtype} {label}", source, held)
        for dtype in DTYPES
        for family, label in FAMILIES.items()
        for source in sources
        if (held := source.finding(f"mma.{family}.{dtype}.sustained"))
    ]
    if len(captions.quotable(rows)) < 2:  # One bar says no more than its row of the table.
        return
    chart = _bars(
        "mma-sustained", "Under sustained load", sources, WHOLE_CHIP, rows, with_power=True
    )
    clauses = []
    for _, source, held in captions.like_with_like(rows, _dtype):
        name = f"{whose(sources, source)}{_dtype(held)} {_family(held)}"
        clauses.append(f"{name} holds {stated(held, held.value)}")
        burst = source.finding(held.key.replace("sustained", "peak"))
        if burst and burst.value and burst.source == held.source:
            clauses[-1] += f", which is {(held.value or 0) / burst.value:.0%} of its burst rate"
    chart.reading = f"{'; '.join(clauses)}."
    yield chart
