"""A source's findings, for people and for programs."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from microbench.core.ratings import is_rating
from microbench.core.records import Axes
from microbench.core.text import conditions_text as conditions_text
from microbench.core.units import quantity
from microbench.report import answers, calls, layers
from microbench.report.tables import Table, as_csv, as_json, markdown_text
from microbench.results.source import Cited, Curve, Finding, Source

COLUMNS = (
    *("key", "title", "value", "unit", "ci_low", "ci_high", "provenance", "emulated", "source"),
    *("conditions", "share_of_limit", "sm_clock_mhz", "power_w", "method", "url", "warnings"),
    *("harness", "approximate", "measured_on", "disputed", "answer", "doubtful"),
)
FIGURES = ("value", "of limit")
Figure = TypeVar("Figure", bound=Cited)


def stated_conditions(finding: Finding) -> str:
    """Those that the key does not already say."""
    said = finding.key.replace("_", ".").split(".") + finding.key.split(".")
    return conditions_text({k: v for k, v in finding.conditions.items() if v not in said})


def _kind(figure: Cited) -> str:
    flags = {"emulated": figure.emulated, "doubtful": figure.doubtful}
    return ", ".join([figure.provenance, *(flag for flag, is_set in flags.items() if is_set)])


def provenance_text(figure: Cited) -> str:
    return f"{_kind(figure)} for {figure.measured_on}" if figure.measured_on else _kind(figure)


def attributed(finding: Finding) -> str:
    """A value for a sentence, which says so if it is not a native measurement of ours."""
    kind = provenance_text(finding)
    return finding.shown if kind == "measured" else f"{finding.shown} ({kind})"


def share_text(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _fields(figure: Cited) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(figure)
    del fields["declared"]
    fields.pop("family", None)
    return fields


def record(finding: Finding) -> dict[str, Any]:
    return _fields(finding) | {"share_of_limit": finding.share_of_limit}


class Row(NamedTuple):
    """A finding, with the same figure in another unit if the source has that too."""

    finding: Finding
    twin: Finding | None = None

    @property
    def both(self) -> list[Finding]:
        return [each for each in self if each]

    @property
    def shown(self) -> str:
        return ", ".join(dict.fromkeys(each.shown for each in self.both))

    @property
    def kind(self) -> str:
        return " and ".join(dict.fromkeys(map(_kind, self.both)))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for each in self.both for text in each.warnings))


def in_rows(findings: Sequence[Finding]) -> list[Row]:
    """Only one author's figures, under the same conditions, share a row."""

    def place(key: str, finding: Finding) -> tuple[str, ...]:
        return key, finding.source, finding.measured_on, repr(finding.conditions)

    twins: dict[tuple[str, ...], Finding] = {}
    for each in findings:
        if each.meaning.restates:
            twins.setdefault(place(each.meaning.restates, each), each)
    rows = [Row(each, twins.pop(place(each.key, each), None)) for each in findings]
    shared = {id(row.twin) for row in rows}
    return [row for row in rows if id(row.finding) not in shared]


def notes(row: Row) -> list[str]:
    """Whose it is, its conditions or its method, and its warnings."""
    finding = row.finding
    own = finding.provenance in ("measured", "derived") and not finding.url
    explained = finding.provenance in ("derived", "spec") or finding.value is None
    said = [
        f"measured on {finding.measured_on}" if finding.measured_on else "",
        "a rival figure" if finding.disputed else "",
        finding.method if explained else stated_conditions(finding),
        *row.warnings,
        "" if own else finding.source,
    ]
    return list(filter(None, said))


def _points(source: Source) -> list[Finding]:
    """The points of a source that has only curves, so that it has something to show."""
    if source.findings:
        return []
    found = []
    for curve in source.curves:
        cited = {field: getattr(curve, field) for field in Cited.__struct_fields__}
        for point in curve.points:
            place: Axes = {curve.x_name: _whole(point.x)}
            cited["conditions"] = place | curve.conditions | point.conditions
            found.append(Finding(**cited, value=point.y))
    return found


def _whole(value: float) -> float:
    return int(value) if value == int(value) else value


def imported_curves(source: Source) -> list[Curve]:
    """Findings sum up the curves of a run and of the catalogue, but not always an import's."""
    return (
        [] if source.run or any(is_rating(each.key) for each in source.findings) else source.curves
    )


def curve_table(curves: list[Curve], by_title: bool = False) -> Table:
    def span(values: list[float], unit: str) -> str:
        return " to ".join(dict.fromkeys(quantity(each(values), unit) for each in (min, max)))

    rows = [
        (
            curve.title if by_title else curve.key,
            str(len(curve.points)),
            span([point.y for point in curve.points], curve.unit),
            f"{curve.x_name} {span([point.x for point in curve.points], curve.x_unit)}",
            conditions_text(curve.conditions),
        )
        for curve in curves
    ]
    return Table(("curve", "points", "values", "along", "conditions"), rows, ("points",))


def or_points(source: Source) -> list[Finding]:
    """For a table of findings, from which a user's timed calls are apart."""
    timed = calls.timed_cases(source)
    return [each for each in source.findings or _points(source) if each.key not in timed]


def _keyed_table(findings: list[Finding]) -> Table:
    rows = [
        (
            each.key,
            each.shown,
            share_text(each.share_of_limit),
            _kind(each),
            "; ".join(notes(Row(each))),
        )
        for each in findings
    ]
    return Table(("finding", "value", "of limit", "provenance", "conditions"), rows, FIGURES)


def causes(source: Source, status: str, suites: Collection[str] = ()) -> list[str]:
    """What gave no number, and why."""
    cases = source.run.with_status(status) if source.run else []
    counts = Counter((c.probe, c.reason) for c in cases if not suites or c.suite in suites)
    return [
        f"{status.capitalize()} {count} × {probe}: {reason}"
        for (probe, reason), count in sorted(counts.items())
    ]


def remarks(source: Source, suites: Collection[str] = ()) -> list[str]:
    return [*source.notes, *causes(source, "failed", suites), *causes(source, "skipped", suites)]


def heading(source: Source) -> str:
    return source.device if source.name == source.device else f"{source.device} ({source.name})"


def among(figures: Sequence[Figure], suites: Collection[str]) -> list[Figure]:
    """With no suites named, all."""
    return [each for each in figures if not suites or each.suite in suites]


def as_text(source: Source, format: str, suites: Collection[str] = ()) -> str:
    """`format` is json, csv or markdown."""
    if format == "csv":
        rows = (
            record(finding)
            | {
                "device": source.device,
                "conditions": ";".join(f"{k}={v}" for k, v in finding.conditions.items()),
                "warnings": "; ".join(finding.warnings),
            }
            for finding in among(source.findings or _points(source), suites)
        )
        return as_csv(("device", *COLUMNS), rows)
    return _as_json(source, suites) if format == "json" else _as_markdown(source, suites)


def _as_json(source: Source, suites: Collection[str]) -> str:
    said = answers.of_source(source, suites)
    document = {
        "device": source.device,
        "findings": [record(finding) for finding in among(source.findings, suites)],
        "notes": remarks(source, suites),
    }
    if_any = {
        "advice": {each.suite.name: each.advice for each in said if each.advice},
        "tables": [
            {"title": title, "columns": table.columns, "rows": table.rows, "legend": legend}
            for each in said
            for title, table, legend in each.tables
        ],
        "steps": layers.records(source),
        "curves": [_fields(curve) for curve in among(imported_curves(source), suites)],
    }
    return as_json(document | {name: each for name, each in if_any.items() if each})


def _as_markdown(source: Source, suites: Collection[str]) -> str:
    said, timed = answers.of_source(source, suites), calls.shown(source, suites)
    found = among(or_points(source), suites)
    parts = [_keyed_table(found).markdown()] if found or not timed else []
    if imported := among(imported_curves(source), suites):
        parts.append(curve_table(imported).markdown())
    of_layers = [] if suites else layers.shown(source)
    for title, table, legend in (*timed, *(t for each in said for t in each.tables), *of_layers):
        parts += [f"### {markdown_text(title)}\n", table.markdown()]
        parts += [f"{markdown_text(legend)}\n"] if legend else []
    sentences = [*(text for each in said for text in each.advice), *remarks(source, suites)]
    parts += [f"{markdown_text(text)}\n" for text in sentences]
    return "\n".join([f"## {markdown_text(heading(source))}\n", *parts])
