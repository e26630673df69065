"""Runs of one model, or of the same labelled layers, set side by side layer by layer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from microbench.prediction.layers import LayerTable, Step, total
from microbench.report import layers
from microbench.results.source import Source

TOTAL = "Total: "


class Paired(NamedTuple):
    """Lists have an item for each source, and None or nothing for one that lacks the layer."""

    table: str
    batch: str
    layer: str
    microseconds: list[float | None]
    notes: list[str]  # A layer's backend, or what a total leaves out.

    @property
    def is_total(self) -> bool:
        return self.layer.startswith(TOTAL)

    @property
    def speed_ups(self) -> list[float | None]:
        """Of each later source over the first."""
        first, *later = self.microseconds
        return [first / each if first and each else None for each in later]


def paired(sources: Sequence[Source]) -> list[Paired]:
    """The first source's layers that some other has too."""
    first, *others = map(layers.of_source, sources)
    found: list[Paired] = []
    for table in first:
        alike = [next((t for t in each if _same(t, table)), None) for each in others]
        for step in table.steps:
            steps = [_step(each, step.batch) for each in (table, *alike)]
            found += _of_step(table, steps)
    return [each for each in found if any(each.speed_ups)]


def _same(one: LayerTable, other: LayerTable) -> bool:
    """A model is the same whatever its name and its formats."""
    if not (one.model_run and other.model_run):
        return one.title == other.title
    plain = (each.model.in_dtype("bf16") for each in (one.model_run, other.model_run))
    return len({replace(each, name="", longest=None, block_scaled=False) for each in plain}) == 1


def _step(table: LayerTable | None, batch: str) -> Step:
    steps = table.steps if table else []
    return next((step for step in steps if step.batch == batch), Step(batch, [], []))


def _of_step(table: LayerTable, steps: list[Step]) -> Iterator[Paired]:
    batch = steps[0].batch
    for name in dict.fromkeys(row.layer for row in steps[0].layers):
        # A matrix that a model has in two formats is shown as their mean.
        rows = [[row for row in step.layers if row.layer == name] for step in steps]
        times = [
            sum((r.times or 1) * (r.microseconds or 0) for r in own)
            / sum(r.times or 1 for r in own)
            if own and all(row.microseconds for row in own)
            else None
            for own in rows
        ]
        notes = ["; ".join(dict.fromkeys(map(layers.backend_text, own))) for own in rows]
        yield Paired(table.title, batch, name, times, notes)

    # Totals are of the layers that every run measured, so that they are of the same work.
    lacks = {name for step in steps for each in step.totals for name in each.lacks}
    for own in steps[0].totals:
        totals = [next((t for t in step.totals if t.name == own.name), None) for step in steps]
        if lacks:
            shared = ([row for row in step.layers if row.layer not in lacks] for step in steps)
            totals = [total(own.name, rows) for rows in shared]
        noted = (each and each._replace(lacks=tuple(sorted(lacks))) for each in totals)
        notes = [layers.total_text(each) if each else "" for each in noted]
        times = [each.microseconds or None if each else None for each in totals]
        yield Paired(table.title, batch, TOTAL + own.name, times, notes)
