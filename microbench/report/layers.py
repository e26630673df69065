"""A run's layers by batch, as tables for the terminal and the page."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from microbench.core.units import number, quantity
from microbench.prediction.layers import LayerTable, LayerTime, Step, Total, layer_tables
from microbench.prediction.model_run import CACHED_TOKENS
from microbench.report.tables import Shown, Table
from microbench.results.source import Source

COLUMNS = ("batch", "layer", "times", "µs", "rate", "of roof", "best backend")
TOTAL = "Total: "
MOST_ROWS, MOST_COLUMNS = 20, 9  # In brief.
ROOF = (
    "The roof is this run's DRAM read rate, or the tensor cores' limit at the case's own clock, "
    "whichever binds."
)
OF_A_MODEL = (
    f"In decode each user has {CACHED_TOKENS:,} tokens cached, and a prefill is of one prompt. A "
    "step's total is of these operators on one GPU: a prediction adds norms, all-reduces "
    "and the gaps between kernels."
)


def of_source(source: Source) -> list[LayerTable]:
    return layer_tables(source.run) if source.run else []


def shown(source: Source) -> list[Shown]:
    found = of_source(source)
    return [
        Shown(each.title, _table(each), _legend(each) if each is found[-1] else "")
        for each in found
    ]


def in_brief(source: Source) -> list[Shown]:
    """The tables themselves if they are short, or else all their times in one grid."""
    whole = shown(source)
    if sum(len(each.table.rows) for each in whole) <= MOST_ROWS:
        return whole
    found = of_source(source)
    side_by_side = sum(len(table.steps) for table in found) <= MOST_COLUMNS
    grid: dict[str, dict[str, str]] = defaultdict(dict)
    columns: dict[str, None] = {}
    for table in found:
        for step in table.steps:
            dtype = "" if table.model_run else step.layers[0].dtype
            batch = step.batch if table.model_run else f"m={step.batch.partition(' ')[0]}"
            column = f"{dtype} {batch}".strip() if side_by_side else dtype
            columns[column] = None
            for name, cell in _times(table, step):
                grid[name if side_by_side else f"{name}, {batch}"][column] = cell
    names = sorted(grid, key=lambda name: not name.startswith(TOTAL))
    rows = [(name, *(grid[name].get(column, "") for column in columns)) for name in names]
    title = f"{found[0].title if found[0].model_run else 'Layers'}: µs on the best backend"
    star = ", measured in another dtype, or without some layer" if found[0].model_run else ""
    applies = {
        "A total counts each layer as often as a step runs it.": names[0].startswith(TOTAL),
        f"* Emulated{star}.": any(cell.startswith("*") for row in rows for cell in row[1:]),
    }
    legend = " ".join(sentence for sentence, applied in applies.items() if applied)
    return [Shown(title, Table(("layer", *columns), rows, list(columns)), legend)]


def has_many(source: Source) -> bool:
    return sum(len(each.table.rows) for each in in_brief(source)) > MOST_ROWS


def _times(table: LayerTable, step: Step) -> Iterator[tuple[str, str]]:
    for total in (each for each in step.totals if each.microseconds):
        flag = "*" if total.lacks or total.stand_ins or total.emulated else ""
        yield f"{TOTAL}{total.name}", flag + number(total.microseconds)
    seen: Counter[str] = Counter()
    for row in step.layers:
        name = layer_name(row, table)
        seen[name] += 1  # One label may be on several shapes.
        flag = "*" if row.emulated or row.measured_in else ""
        cell = "none" if row.microseconds is None else flag + number(row.microseconds)
        yield name if seen[name] == 1 else f"{name} ({seen[name]})", cell


def records(source: Source) -> list[dict[str, Any]]:
    """For programs: each step with its layers and totals."""
    return [
        {
            "table": table.title,
            "batch": step.batch,
            "layers": [row._asdict() for row in step.layers],
            "totals": [total._asdict() for total in step.totals],
        }
        for table in of_source(source)
        for step in table.steps
    ]


def layer_name(row: LayerTime, table: LayerTable) -> str:
    """With its dtype, where a model has the same matrix in two."""
    twins = {each.dtype for each in table.steps[0].layers if each.layer == row.layer}
    return f"{row.layer}, {row.dtype}" if len(twins) > 1 else row.layer


def backend_text(row: LayerTime) -> str:
    stand_in = f"as {row.measured_in}" if row.measured_in else ""
    routing = f"{row.routing} routing" if row.routing else ""
    emulated = "emulated" if row.emulated else ""
    return ", ".join(filter(None, (row.backend, routing, stand_in, emulated)))


def total_text(total: Total) -> str:
    lacking = f"without {', '.join(total.lacks)}" if total.lacks else ""
    stand_ins = f"partly as {' and '.join(total.stand_ins)}" if total.stand_ins else ""
    return "; ".join(filter(None, (lacking, stand_ins, "emulated" if total.emulated else "")))


def _legend(table: LayerTable) -> str:
    rows = [row for step in table.steps for row in step.layers]
    sentences = [ROOF, OF_A_MODEL if table.model_run else ""]
    if any(row.measured_in for row in rows):
        sentences.append(
            'Where no probe has a layer\'s own dtype, "as" gives the one that stood in. In bf16 a '
            "quantised layer reads more bytes than it would in an engine."
        )
    if any(row.microseconds is None for row in rows):
        sentences.append(
            "A layer is not measured if no probe takes its shape, or none gave a time."
        )
    return " ".join(filter(None, sentences))


def _table(table: LayerTable) -> Table:
    rows = list(_rows(table))
    kept = [index for index, name in enumerate(COLUMNS) if table.model_run or name != "times"]
    columns, *cells = ([row[index] for index in kept] for row in (COLUMNS, *rows))
    return Table(columns, cells, COLUMNS[2:-1])


def _rows(table: LayerTable) -> Iterator[tuple[str, ...]]:
    for step in table.steps:
        for row in step.layers:
            place = (step.batch, layer_name(row, table), str(row.times))
            if row.microseconds is None:
                yield (*place, "", "", "", "not measured")
                continue
            share = "" if row.share_of_roof is None else f"{row.share_of_roof:.0%}"
            figures = (number(row.microseconds), quantity(row.rate, row.unit), share)
            yield (*place, *figures, backend_text(row))
        for total in step.totals:
            if total.microseconds:
                time = number(total.microseconds)
                yield (step.batch, f"{TOTAL}{total.name}", "", time, "", "", total_text(total))
