"""Gathers each suite's figures for a page. A new suite appears here by itself."""

import pkgutil
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from microbench.core import registry
from microbench.core.declarations import Suite
from microbench.core.forking import forked_map
from microbench.core.ratings import is_rating
from microbench.core.units import number, quantity
from microbench.report import calls, captions, chart
from microbench.report.answers import Answer, of_suite
from microbench.report.chart import MARKERS, Chart, Picture, Scale
from microbench.report.findings import conditions_text, imported_curves
from microbench.results.calls import METHOD, SUITE, TITLE
from microbench.results.source import Cited, Curve, Finding, Source

MOST_BARS = 16  # In one chart.
LOG_SPAN = 50  # Values further apart than this factor get a log axis.
Lines = dict[tuple[str, str], list[tuple[Source, Curve]]]  # By label and author.


@dataclass(frozen=True)
class Section:
    suite: str
    title: str
    method: str
    pictures: list[Picture]
    answers: list[tuple[Source, Answer]]  # Of the sources for which the suite has any.


def sections(
    sources: Sequence[Source],
    with_files: bool = False,
    in_parallel: bool = False,
    only: Collection[str] = (),
) -> list[Section]:
    """Of every suite, unless `only` names some."""
    names = {each.suite for source in sources for each in (*source.findings, *source.curves)}
    stored = [source.run.info.declarations for source in sources if source.run]
    suites = []
    for name in sorted(only or names | registry.suites().keys(), key=registry.suite_rank):
        suite = registry.described(name, stored)
        if name == SUITE and any(map(calls.timed_cases, sources)):
            suite = Suite(name, title=TITLE, method=METHOD, charts=calls.charts)
        suites.append(suite)
    draw = partial(_pictures, sources, with_files)
    drawn = forked_map(draw, suites) if in_parallel and len(names) > 1 else map(draw, suites)
    made = []
    for suite, pictures in zip(suites, drawn, strict=True):
        if pictures or suite.name in names:
            said = [(source, of_suite(source, suite)) for source in sources]
            said = [(source, each) for source, each in said if each.advice or each.tables]
            made.append(Section(suite.name, suite.title, suite.method, pictures, said))
    return made


def _pictures(sources: Sequence[Source], with_files: bool, suite: Suite) -> list[Picture]:
    own = pkgutil.resolve_name(suite.charts) if isinstance(suite.charts, str) else suite.charts
    with chart.style():
        charts = list(own(sources)) if own else []
        charts += _plain_charts(sources, suite, {k for each in charts for k in each.curve_keys})
        return [each.render(with_files) for each in charts]


def _plain_charts(sources: Sequence[Source], suite: Suite, drawn: set[str]) -> Iterator[Chart]:
    """For the figures that a suite's own charts, if it has any, know nothing of, and for imported
    curves whose keys are not among those that they have `drawn`."""
    timed = {case for source in sources for case in calls.timed_cases(source)}

    def undrawn(figure: Cited) -> bool:
        known = registry.finding(figure.key) or registry.curve(figure.key) or figure.key in timed
        return figure.suite == suite.name and not (suite.charts and known)

    imported = (each for source in sources for each in imported_curves(source))
    missed = {each.key for each in imported if each.suite == suite.name} - drawn
    curves = [
        (s, each) for s in sources for each in s.curves if undrawn(each) or each.key in missed
    ]
    families = defaultdict(list)
    for source, curve in curves:
        families[curve.family or curve.key, curve.unit, curve.x_name].append((source, curve))
    slugs: Counter[str] = Counter()
    for made in (each for family in families.values() for each in _family(sources, family)):
        slugs[made.slug] += 1
        made.slug += f"-part-{slugs[made.slug]}" if slugs[made.slug] > 1 else ""
        yield made
    on_curves = {curve.key for _, curve in curves}
    by_unit = defaultdict(list)
    for source in sources:
        for each in source.findings:
            if (
                undrawn(each)
                and each.value
                and each.key not in on_curves
                and not is_rating(each.key)
            ):
                by_unit[each.unit].append((source, each))
    for index, found in enumerate(by_unit.values(), start=1):
        for part, bars in enumerate(_in_charts(found), start=1):
            yield _bars(f"{_slug(suite.name)}-values-{index}-{part}", suite, sources, bars)


def _in_charts(found: list[tuple[Source, Finding]]) -> list[list[tuple[Source, Finding]]]:
    """Divides bars among charts, keeping those of one key together where they fit."""
    by_key = defaultdict(list)
    for source, finding in found:
        by_key[finding.key].append((source, finding))
    charts: list[list[tuple[Source, Finding]]] = [[]]
    for group in by_key.values():
        for first in range(0, len(group), MOST_BARS):
            bars = group[first : first + MOST_BARS]
            if len(charts[-1]) + len(bars) > MOST_BARS:
                charts.append([])
            charts[-1] += bars
    return charts


def _slug(key: str) -> str:
    """Safe as a file's name and as an id. Users' keys can differ in what is left out."""
    plain = re.sub(r"[^a-z0-9]+", "-", key.lower())
    is_simple = re.fullmatch(r"[a-z0-9.]{1,60}", key)
    return plain if is_simple else f"{plain[:60]}-{zlib.crc32(key.encode()):08x}"


def _scale(values: Sequence[float]) -> Scale:
    return "log" if 0 < LOG_SPAN * min(values) < max(values) else "linear"


def _family(sources: Sequence[Source], curves: list[tuple[Source, Curve]]) -> Iterator[Chart]:
    """As many lines to a chart as there are markers. A legend names only what tells them apart."""
    first = curves[0][1]
    shared = {
        name: value
        for name, value in first.conditions.items()
        if all(curve.conditions.get(name) == value for _, curve in curves)
    }
    lines: Lines = defaultdict(list)
    for source, curve in curves:
        own = {name: value for name, value in curve.conditions.items() if name not in shared}
        author = "" if curve.provenance == "measured" else curve.source
        lines[conditions_text(own), author].append((source, curve))
    for start in range(0, len(lines), len(MARKERS)):
        made = _curves(sources, dict(list(lines.items())[start : start + len(MARKERS)]))
        made.footnote = f"At {conditions_text(shared)}." if conditions_text(shared) else ""
        yield made


def _curves(sources: Sequence[Source], lines: Lines) -> Chart:
    drawn = [each for line in lines.values() for each in line]
    first = drawn[0][1]
    places = [point.x for _, curve in drawn for point in curve.points]
    spans_octaves = min(places) > 0 and max(places) >= 8 * min(places)
    scale: Scale = "bytes" if first.x_unit == "bytes" else "log2" if spans_octaves else "linear"
    made = Chart(_slug(first.key), first.family or first.title, sources)
    values = [point.y for _, curve in drawn for point in curve.points]
    made.axes(first.x_name, first.unit, scale, _scale(values))
    for series, ((label, _), line) in enumerate(lines.items()):
        for source, curve in line:
            made.curve(source, curve, label, series)
    if _scale(values) == "linear" and min(values) >= 0 < max(values):
        made.ax.set_ylim(0, 1.08 * max(values))
    made.reading = _ranges(sources, [(s, c, point.y) for s, c in drawn for point in c.points])
    return made


def _bars(
    slug: str, suite: Suite, sources: Sequence[Source], found: list[tuple[Source, Finding]]
) -> Chart:
    unit = found[0][1].unit
    made = Chart(slug, f"{suite.title}, in {unit}", sources, height=1 + 0.4 * len(found))
    rows = []
    for source, each in found:
        title = ", ".join(filter(None, (each.title, captions.unusual(each))))
        rows.append((title, source, each))
    made.bars(rows)
    values = [each.value or 0 for _, each in found]
    if _scale(values) == "log":
        least, most = min(values) / 3, made.ax.get_xlim()[1]
        made.ax.set_xlim(least, most * (most / least) ** 0.3)  # With room for the last number.
    made.axes(unit, "", _scale(values))
    made.reading = _ranges(sources, [(source, each, each.value or 0) for source, each in found])
    return made


def _ranges(sources: Sequence[Source], drawn: Sequence[tuple[Source, Cited, float]]) -> str:
    """The least and the most of each source, apart for each kind of figure that it has."""
    groups = defaultdict(list)
    for source, figure, value in drawn:
        if not figure.doubtful:
            groups[source.name, figure.unit, captions.caveat(figure)].append(value)
    clauses = []
    for (name, unit, caveat), values in groups.items():
        who = f"{name}: " if len(sources) > 1 else ""
        least = f"from {number(min(values))} to " if len(set(values)) > 1 else ""
        clauses.append(f"{who}{least}{quantity(max(values), unit)}{caveat}")
    return captions.sentence(clauses or ["every figure here is doubtful"], sources)
