"""A case and its outcome as one line of progress."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len, set_cell_size

from microbench.core import registry
from microbench.core.records import Case, CaseResult
from microbench.core.text import conditions_text, printable
from microbench.core.units import number, quantity

SHORTEST_LABEL = 20


def _shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _axes_text(case: Case, left_out: Collection[str] = ()) -> str:
    """An axis at its only default goes without saying, unless it is a side of a shape."""
    defaults = {axis.name: axis.default for axis in registry.all_probes()[case.probe].axes}
    shapes = (shape for shape in registry.wording().shapes if case.axes.keys() >= set(shape))
    sides = {side for shape in shapes for side in shape}
    told = {
        axis: value
        for axis, value in case.axes.items()
        if axis in sides or not (axis in left_out or defaults.get(axis) == (value,))
    }
    return printable(conditions_text(told))


def _implied_by_label(case: Case, planned: Sequence[Case]) -> set[str]:
    """The numbers that every case with this label shares, such as a layer's sizes."""
    alike = [each for each in planned if (each.probe, each.label) == (case.probe, case.label)]
    return {
        axis
        for axis, value in case.axes.items()
        if not isinstance(value, str) and all(each.axes.get(axis) == value for each in alike)
    }


def name(case: Case, planned: Sequence[Case], width: int) -> str:
    """The probe, the label and the axes. What gives way first is what the label implies, and then
    the label's end, since the other axes tell its cases apart."""
    label, axes = printable(case.label), _axes_text(case)
    if label and planned and cell_len(f"{case.probe} {label}, {axes}") > width:
        axes = _axes_text(case, _implied_by_label(case, planned))
    room = max(SHORTEST_LABEL, width - cell_len(f"{case.probe} , {axes}"))
    words = ", ".join(filter(None, (_shortened(label, room), axes)))
    return _shortened(f"{case.probe} {words}".rstrip(), max(width, 2 * SHORTEST_LABEL))


def _figures(result: CaseResult) -> str:
    if chosen := list(registry.all_probes()[result.probe].progress_figures(result)):
        return ", ".join(quantity(value, unit) for value, unit in chosen)
    first = result.metrics[0]
    values = [metric.value for metric in result.metrics if metric.name == first.name]
    if len(values) == 1:
        return quantity(first.value, first.unit)
    least = quantity(min(values), first.unit) if first.unit == "bytes" else number(min(values))
    return f"{least} to {quantity(max(values), first.unit)}, at {len(values)} points"


def outcome(result: CaseResult, planned: Sequence[Case], width: int) -> str:
    """It fits the width if the case has figures. The reason why it has none is never cut."""
    if not result.metrics:
        named = name(result, planned, width - len(f": {result.status}:"))
        return f"{named}: {result.status}: {result.reason}"
    figures = printable(_figures(result)) + (" (emulated)" if result.emulated else "")
    return f"{name(result, planned, width - cell_len(f': {figures}'))}: {figures}"
