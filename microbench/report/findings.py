"""A source's findings, for people and for programs."""

from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec

from microbench.core import registry
from microbench.core.ratings import is_rating
from microbench.core.records import Axes
from microbench.core.units import number, quantity, size
from microbench.report import answers, calls, layers
from microbench.report.tables import Shown, Table, as_csv, as_json, markdown_text, printable, stdout
from microbench.results.source import Cited, Curve, Finding, Source

COLUMNS = (
    *("key", "title", "value", "unit", "ci_low", "ci_high", "provenance", "emulated", "source"),
    *("conditions", "share_of_limit", "sm_clock_mhz", "power_w", "method", "url", "warnings"),
    *("harness", "approximate", "measured_on", "disputed", "answer"),
)
ROOM_FOR_CITATIONS = 120  # Columns.


def conditions_text(conditions: Axes) -> str:
    wording = registry.wording()
    rest = {name: value for name, value in conditions.items() if wording.usual.get(name) != value}
    words = []
    for names in wording.shapes:
        if rest.keys() >= set(names):
            sides = [str(rest.pop(name)) for name in names]
            words.append(f"{sides[0]}³" if sides == [sides[0]] * 3 else "×".join(sides))
    for name, value in rest.items():
        if isinstance(value, str):
            words.append(value if name in ("label", *wording.unnamed) else f"{name} {value}")
        elif isinstance(value, bool):
            words.append(name if value else f"not {name}")
        else:
            words.append(f"{name} {size(value) if name in wording.in_bytes else number(value)}")
    return ", ".join(words)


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


def _notes(finding: Finding) -> str:
    own = finding.provenance in ("measured", "derived") and not finding.url
    explained = finding.provenance in ("derived", "spec") or finding.value is None
    notes = [
        f"measured on {finding.measured_on}" if finding.measured_on else "",
        "a rival figure" if finding.disputed else "",
        finding.method if explained else stated_conditions(finding),
        *finding.warnings,
    ]
    return "; ".join(filter(None, notes if own else [*notes, finding.source]))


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


def _curve_table(curves: list[Curve]) -> Table:
    def span(values: list[float], unit: str) -> str:
        return " to ".join(dict.fromkeys(quantity(each(values), unit) for each in (min, max)))

    rows = [
        (
            curve.key,
            str(len(curve.points)),
            span([point.y for point in curve.points], curve.unit),
            f"{curve.x_name} {span([point.x for point in curve.points], curve.x_unit)}",
            conditions_text(curve.conditions),
        )
        for curve in curves
    ]
    return Table(("curve", "points", "values", "along", "conditions"), rows, ("points",))


def table(source: Source, footnotes: dict[str, int] | None = None) -> Table:
    """Given `footnotes`, the long notes of cited figures are numbered and gathered there."""

    def notes(finding: Finding) -> str:
        if (
            footnotes is None
            or not source.findings
            or not (finding.url or finding.provenance == "published")
        ):
            return _notes(finding)
        index = footnotes.setdefault(_notes(finding), len(footnotes) + 1)
        return (
            f"[{index}]{' other edition' if finding.measured_on else ''}"
            f"{' rival' if finding.disputed else ''}"
        )

    rows = [
        (
            finding.key,
            finding.shown,
            share_text(finding.share_of_limit),
            _kind(finding),
            notes(finding),
        )
        for finding in source.findings or _points(source)
    ]
    columns = ("finding", "value", "of limit", "provenance", "conditions")
    return Table(columns, rows, right_aligned=("value", "of limit"))


def remarks(source: Source) -> list[str]:
    """The source's notes, and what gave no number and why."""
    cases = source.run.cases if source.run else []
    causes = Counter((case.status, case.probe, case.reason) for case in cases if case.reason)
    return source.notes + [
        f"{status.capitalize()} {count} × {probe}: {reason}"
        for (status, probe, reason), count in sorted(causes.items())
    ]


def heading(source: Source) -> str:
    return source.device if source.name == source.device else f"{source.device} ({source.name})"


def _without_calls(source: Source) -> Source:
    """A user's timed calls have tables of their own."""
    timed = calls.timed_cases(source)
    return replace(source, findings=[each for each in source.findings if each.key not in timed])


def _tables(source: Source) -> list[Shown]:
    return [*layers.shown(source), *(t for each in answers.of_source(source) for t in each.tables)]


def print_table(source: Source) -> None:
    console = stdout()
    console.print(printable(heading(source)), style="bold")
    footnotes: dict[str, int] | None = {} if console.width < ROOM_FOR_CITATIONS else None
    rest, timed = _without_calls(source), calls.tables(source)
    if rest.findings or not timed:
        has_figures = rest.findings or rest.curves
        console.print(table(rest, footnotes).terminal() if has_figures else "No findings.")
    if curves := imported_curves(source):
        console.print(_curve_table(curves).terminal())
    for probe, each in timed.items():
        console.print(printable(probe), style="bold")
        console.print(each.terminal())
    for title, of_layers, legend in _tables(source):
        console.print(f"\n{printable(title)}", style="bold")
        console.print(of_layers.terminal())
        if legend:
            console.print(legend)
    for note, index in (footnotes or {}).items():
        console.print(printable(f"[{index}] {note}"))
    for remark in remarks(source):
        console.print(printable(remark))


def as_text(source: Source, format: str) -> str:
    """`format` is json, csv or markdown."""
    if format == "json":
        findings = [record(finding) for finding in source.findings]
        document = {"device": source.device, "findings": findings, "notes": remarks(source)}
        if steps := layers.records(source):
            document["steps"] = steps
        curves = [_fields(curve) for curve in imported_curves(source)]
        return as_json(document | {"curves": curves} if curves else document)
    if format == "csv":
        rows = (
            record(finding)
            | {
                "device": source.device,
                "conditions": ";".join(f"{k}={v}" for k, v in finding.conditions.items()),
                "warnings": "; ".join(finding.warnings),
            }
            for finding in source.findings or _points(source)
        )
        return as_csv(("device", *COLUMNS), rows)
    notes = "".join(f"\n{markdown_text(remark)}\n" for remark in remarks(source))
    rest, timed = _without_calls(source), calls.tables(source)
    parts = [table(rest).markdown()] if rest.findings or not timed else []
    if imported := imported_curves(source):
        parts.append(_curve_table(imported).markdown())
    parts += [f"### {markdown_text(probe)}\n\n{each.markdown()}" for probe, each in timed.items()]
    for title, of_layers, legend in _tables(source):
        parts += filter(
            None, (f"### {markdown_text(title)}\n", of_layers.markdown(), legend and f"{legend}\n")
        )
    body = "\n".join(parts)
    return f"## {markdown_text(heading(source))}\n\n{body}{notes}"
