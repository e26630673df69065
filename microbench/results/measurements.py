"""A source as a tidy table: a row for each case and metric."""

from typing import Any

from microbench.core.records import Axes, CaseResult, Measurement
from microbench.core.registry import suite_of, suites
from microbench.results.folder import Run
from microbench.results.source import Cited, Source

BEFORE_AXES = ("run", "device", "suite", "probe", "case")
AFTER_AXES = (
    *("metric", "value", "unit", "ci_low", "ci_high", "samples", "status", "reason"),
    *("provenance", "emulated", "sm_clock_mhz", "power_w", "throttle"),
    *("limit", "share_of_limit", "stop", "label", "share_of_roof"),
)
CITATION = ("source", "harness", "url", "method", "approximate", "measured_on", "disputed")
_FIXED = {*BEFORE_AXES, *AFTER_AXES}
Row = dict[str, Any]


def _axis_columns(axes: Axes, fixed: set[str] = _FIXED) -> Row:
    """An axis that is named like a fixed column gets the column `axis.NAME`."""
    return {f"axis.{name}" if name in fixed else name: value for name, value in axes.items()}


def _measured(metric: Measurement) -> Row:
    return _axis_columns(metric.at) | {
        "metric": metric.name,
        "value": metric.value,
        "unit": metric.unit,
        "ci_low": metric.ci_low,
        "ci_high": metric.ci_high,
        "samples": len(metric.samples),
        "sm_clock_mhz": metric.sm_clock_mhz,
        "power_w": metric.power_w,
        "throttle": None if metric.throttle is None else ", ".join(metric.throttle) or "none",
        "limit": metric.limit and metric.limit.value,
        "share_of_limit": metric.share_of_limit,
        "stop": metric.stop,
    }


def _rows(run: Run, name: str, case: CaseResult, share_of_roof: float | None) -> list[Row]:
    shared = _axis_columns(case.axes) | {
        "run": name,
        "device": run.info.device.name,
        "suite": case.suite,
        "probe": case.probe,
        "case": case.id,
        "status": case.status,
        "reason": case.reason or None,
        "provenance": "measured",
        "emulated": case.emulated,
        "label": case.label or None,
        "share_of_roof": share_of_roof,
    }
    metrics = case.metrics if case.status == "ok" else []
    return [shared | _measured(metric) for metric in metrics] or [shared]


def _cited(source: Source, figure: Cited) -> Row:
    return {column: getattr(figure, column, None) or None for column in CITATION} | {
        "run": source.name,
        "device": figure.measured_on or source.device,
        "suite": suite_of(figure.key),
        "metric": figure.key,
        "unit": figure.unit,
        "status": "ok",
        "provenance": figure.provenance,
        "emulated": figure.emulated,
    }


def of_source(source: Source) -> tuple[list[str], list[Row]]:
    """A run's measurements. With no run, a row for each cited figure and each point of a curve."""
    if source.run:
        return table(source.run)
    fixed = {*_FIXED, *CITATION}
    rows: list[Row] = [
        _axis_columns(finding.conditions, fixed)
        | _cited(source, finding)
        | {
            "value": finding.value,
            "sm_clock_mhz": finding.sm_clock_mhz,
            "limit": finding.limit and finding.limit.value,
            "share_of_limit": finding.share_of_limit,
        }
        for finding in source.findings
    ]
    for curve in source.curves:
        cited = _cited(source, curve)
        rows += [
            _axis_columns(curve.conditions | {curve.x_name: point.x} | point.conditions, fixed)
            | cited
            | {"value": point.y}
            for point in curve.points
        ]
    return _aligned(rows, (*AFTER_AXES, *CITATION))


def table(run: Run) -> tuple[list[str], list[Row]]:
    name, shares = run.name, dict[str, float]()
    for suite in suites().values():
        shares |= suite.shares_of_roof(run) if suite.shares_of_roof else {}
    rows = [row for case in run.cases for row in _rows(run, name, case, shares.get(case.id))]
    return _aligned(rows, AFTER_AXES)


def _aligned(rows: list[Row], after_axes: tuple[str, ...]) -> tuple[list[str], list[Row]]:
    """The columns, and rows that have every one of them."""
    fixed = {*BEFORE_AXES, *after_axes}
    axes = dict.fromkeys(column for row in rows for column in row if column not in fixed)
    columns = [*BEFORE_AXES, *axes, *after_axes]
    return columns, [{column: row.get(column) for column in columns} for row in rows]
