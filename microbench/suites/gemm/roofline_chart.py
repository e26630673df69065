"""Rooflines: each source's GEMM rates by operations per byte, under its roofs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from microbench.comparison import kinds
from microbench.core import ratings, registry
from microbench.core.units import number, quantity
from microbench.report import captions
from microbench.report.captions import stated
from microbench.report.chart import Chart, whose
from microbench.report.colours import MUTED
from microbench.report.findings import conditions_text
from microbench.results.source import Cited, Curve, Finding, Point, Source
from microbench.suites.gemm.metrics import INTENSITY
from microbench.suites.gemm.model import WEIGHTS_ONLY, WIDTHS, Gemm, limiting_dtype

CROSSES = "1x+"
# Up to this many there is room to name each shape. Beyond, named ones are this factor apart.
FEW_POINTS, LABEL_SPACING = 8, 3.5
BARE = "roofline"
# Published timings of whole layers are not bare GEMMs, so they get figures of their own.
TITLES = {BARE: "{} roofline", "layer_roofline": "{} linear layers, as others timed them"}


class Rates(NamedTuple):
    """What a roofline shows of one source."""

    source: Source
    curves: list[tuple[str, Curve]]  # With their names.
    unplaced: Finding | None  # A peak that was published without its shape is drawn as a line.

    @property
    def figures(self) -> list[Cited]:
        return [*(curve for _, curve in self.curves), *filter(None, [self.unplaced])]


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for kind in TITLES:
        for dtype in WIDTHS:
            drawn = [_rates(source, dtype, kind) for source in sources]
            if dtype != WEIGHTS_ONLY and any(rates.curves for rates in drawn):
                yield _roofline(sources, [each for each in drawn if each.figures], dtype, kind)


def _rates(source: Source, dtype: str, kind: str) -> Rates:
    curves = source.curves_of(f"gemm.{dtype}.{kind}")
    peaks = [
        finding
        for finding in (source.findings if kind == BARE else ())
        if finding.key == f"gemm.{dtype}.peak"
        and finding.value
        and not (finding.doubtful or kinds.unusual(finding))
    ]
    on_curves = {point.y for curve in curves for point in curve.points}
    peaks = [peak for peak in peaks if peak.value not in on_curves]
    curves += [_as_curve(peak, dtype) for peak in peaks if _has_shape(peak)]
    named = [(_backend(curve), curve) for curve in curves]
    if dtype == "nvfp4":  # NVFP4 weights under bf16 activations are NVFP4's memory-bound side.
        mixed = source.curves_of(f"gemm.{WEIGHTS_ONLY}.{kind}")
        named += [(f"{_backend(c)}, bf16 activations".lstrip(", "), c) for c in mixed]
    unplaced = (peak for peak in peaks if not _has_shape(peak))
    return Rates(source, named, max(unplaced, key=lambda peak: peak.value or 0, default=None))


def _backend(curve: Curve) -> str:
    return str(curve.conditions.get("backend", ""))


def _has_shape(place: Finding | Point) -> bool:
    sides = (place.conditions.get(name) for name in "mnk")
    return all(isinstance(side, int) and side > 0 for side in sides)


def _as_curve(peak: Finding, dtype: str) -> Curve:
    intensity = Gemm.of(peak.conditions | {"dtype": dtype}).intensity
    cited = {field.name: getattr(peak, field.name) for field in structs.fields(Cited)}
    cited["key"] = f"gemm.{dtype}.{BARE}"
    point = Point(intensity, peak.value or 0, peak.conditions)
    return Curve(
        **cited,
        x_name=INTENSITY[0],
        x_unit=INTENSITY[1],
        points=[point],
    )


def _roofline(sources: Sequence[Source], drawn: list[Rates], dtype: str, kind: str) -> Chart:
    figures = [figure for rates in drawn for figure in rates.figures]
    points = [point for rates in drawn for _, curve in rates.curves for point in curve.points]
    unit = figures[0].unit
    emulated = " (emulated)" if all(figure.emulated for figure in figures) else ""
    slug = f"gemm-{kind.replace('_', '-')}-{dtype}"
    chart = Chart(slug, TITLES[kind].format(dtype) + emulated, sources)
    chart.axes("operations per byte", unit, "log", "log")
    roofs = [(rates.source, roof) for rates in drawn if (roof := _roof_of(rates.source, dtype))]
    across = [point.x for point in points] + [roof.ridge for _, roof in roofs]
    span = (min(across) / 2.5, max(across) * 2.5)
    for source, roof in roofs:
        _draw_roof(chart, source, roof, span, unit)
        _instruction_ceiling(chart, source, dtype)
    for source, curves, unplaced in drawn:
        if unplaced:
            name = chart.name(source, unplaced, "shape unknown")
            chart.limit(unplaced.value or 0, name, chart.colour(source))
        for series, (name, curve) in enumerate(curves):
            chart.curve(source, curve, name, series, joined=False)
            if series and curve.provenance == "measured":
                # Backends often come within a marker's width, and a cross hides little.
                cross = CROSSES[series % len(CROSSES)]
                chart.ax.lines[-1].set(marker=cross, markersize=7, markeredgewidth=1.4)
    if len(sources) == 1:
        _name_shapes(chart, points)
    chart.ax.set_xlim(span)
    low, high = chart.ax.get_ylim()
    chart.ax.set_ylim(low, high * 1.6)
    clauses = [clause for rates in drawn for clause in _clauses(sources, rates)]
    chart.reading = captions.sentence(clauses, sources)
    return chart


def _clauses(sources: Sequence[Source], rates: Rates) -> Iterator[str]:
    points = [(curve, point) for _, curve in rates.curves for point in curve.points]
    best = max(points, key=lambda each: each[1].y, default=None)
    subject = f"{whose(sources, rates.source) or 'the '}fastest product here runs at"
    peak = rates.unplaced
    if peak and (best is None or (peak.value or 0) > best[1].y):
        yield f"{subject} {stated(peak, peak.value)}, at a shape not recorded"
    elif best:
        yield f"{subject} {_at_its_shape(*best)}"
        leanest = min(points, key=lambda each: (each[1].x, -each[1].y))
        if len(sources) == 1 and leanest[1].x < best[1].x:
            yield f"the leanest shape at {_at_its_shape(*leanest)}"


def _at_its_shape(curve: Curve, point: Point) -> str:
    text = stated(curve, point.y)
    if _has_shape(point):
        text += f", for {conditions_text({name: point.conditions[name] for name in 'mnk'})}"
    share = point.conditions.get("share_of_roof")
    return f"{text} ({share:.0%} of its roof)" if isinstance(share, float) else text


def _name_shapes(chart: Chart, points: list[Point]) -> None:
    """A shape once, with the share of its roof that the fastest backend reached."""
    shaped = sorted(filter(_has_shape, points), key=lambda point: point.y)
    fastest = {tuple(point.conditions[name] for name in "mnk"): point for point in shaped}
    spacing, last = 1 if len(fastest) <= FEW_POINTS else LABEL_SPACING, 0.0
    for point in sorted(fastest.values(), key=lambda point: point.x):
        share = point.conditions.get("share_of_roof")
        if isinstance(share, float) and point.x >= spacing * last:
            chart.label(point.x, point.y, f"{_short_shape(point)}: {share:.0%}")
            last = point.x


def _at(clock_mhz: float | None) -> str:
    return f" at {clock_mhz:.0f} MHz" if clock_mhz else ""


def _short_shape(point: Point) -> str:
    m, n, k = (point.conditions[name] for name in "mnk")
    return f"{m}³" if m == n == k else f"M={m}"


class Roof(NamedTuple):
    dram: float
    tensor: float
    name: str
    rated: bool
    clock_mhz: float | None = None

    @property
    def ridge(self) -> float:
        return self.tensor * 1e3 / self.dram


def _roof_of(source: Source, dtype: str) -> Roof | None:
    """From the run itself, else from the ratings that the dtype's peak is set against."""
    for each in [dtype, WEIGHTS_ONLY] if dtype == "nvfp4" else [dtype]:
        if (ridge := source.finding(f"gemm.{each}.ridge")) and ridge.cases:
            dram, tensor = (float(ridge.conditions[name]) for name in ("dram_read", "tensor_limit"))
            name = "bf16 roof" if ridge.emulated else "roof"
            return Roof(dram, tensor, name, rated=False, clock_mhz=ridge.sm_clock_mhz)
    peak, pins = registry.finding(f"gemm.{dtype}.peak"), source.finding(ratings.DRAM)
    units = next(filter(None, map(source.finding, peak.ratings if peak else ())), None)
    if pins and pins.value and units and units.value:
        derived = "derived" in (pins.provenance, units.provenance)
        return Roof(pins.value, units.value, "derived roof" if derived else "rated roof", True)
    return None


def _draw_roof(
    chart: Chart, source: Source, roof: Roof, span: tuple[float, float], unit: str
) -> None:
    alone = len(chart.sources) == 1
    colour = MUTED if alone else chart.colour(source)
    name = roof.name if alone else f"{source.name} {roof.name}"
    name += f": {quantity(roof.dram, 'GB/s')}, {quantity(roof.tensor, unit)}{_at(roof.clock_mhz)}"
    chart.ax.plot(
        (span[0], roof.ridge, span[1]),
        (roof.tensor * span[0] / roof.ridge, roof.tensor, roof.tensor),
        color=colour,
        linestyle="--" if roof.rated else "-",
        linewidth=1.2,
        label=name,
    )
    chart.ax.plot(roof.ridge, roof.tensor, "|", color=colour, markersize=10)
    chart.label(roof.ridge, roof.tensor, f"ridge {number(roof.ridge, 3)}", colour)
    chart.hover(
        roof.ridge, roof.tensor, f"{name}\nridge at {number(roof.ridge)} operations per byte"
    )


def _instruction_ceiling(chart: Chart, source: Source, dtype: str) -> None:
    """What the tensor cores reached alone, with no memory traffic, if the run measured that."""
    if not source.run:
        return
    able = (dtype, limiting_dtype(dtype, source.run.info.device.arch))
    peaks = [
        finding
        for finding in source.findings
        if finding.suite == "mma"
        and finding.key.endswith(tuple(f".{each}.peak" for each in able))
        and finding.provenance == "measured"
        and not finding.emulated
    ]
    if peak := max(peaks, key=lambda finding: finding.value or 0, default=None):
        _, instruction, operands, _ = peak.key.split(".")
        name = f"{operands} {instruction.replace('_', '.')}"
        alone = f"{name} alone: {peak.shown}{_at(peak.sm_clock_mhz)}"
        chart.limit(peak.value or 0, chart.name(source, peak, alone), chart.colour(source))
