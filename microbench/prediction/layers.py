"""A run's times, layer by batch: of the model that it was asked for, or of its labelled cases."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from microbench.core import limits
from microbench.core.arch import Feature
from microbench.core.units import PER_SECOND
from microbench.prediction import built_in, formats, measured, names, step
from microbench.prediction.formats import PLAIN
from microbench.prediction.measured import Timed
from microbench.prediction.model import HEAD, Model
from microbench.prediction.model_run import ModelRun, stand_ins
from microbench.prediction.shares import MICROSECOND
from microbench.prediction.work import Decode, Prefill, Product, Work
from microbench.results.folder import Run
from microbench.results.readings import readings

# With no roofs to tell, work of fewer operations a byte than this is taken to be bound by memory.
USUAL_RIDGE = 200


class LayerTime(NamedTuple):
    """One operator at one batch. Without a time, no case of the run measured it."""

    layer: str
    times: int | None  # How often a step runs it, if that is known.
    dtype: str
    microseconds: float | None = None
    rate: float | None = None
    unit: str = ""
    share_of_roof: float | None = None
    backend: str = ""
    measured_in: str = ""  # The dtype that stood in for its own, if one did.
    emulated: bool = False
    routing: str = ""  # Of a labelled expert layer, which may have run under several.


class Total(NamedTuple):
    name: str
    microseconds: float
    lacks: tuple[str, ...] = ()  # The layers that are not in it.
    stand_ins: tuple[str, ...] = ()  # The dtypes that stood in for those of some layers.
    emulated: bool = False  # Whether any of its layers is.


class Step(NamedTuple):
    batch: str
    layers: list[LayerTime]
    totals: list[Total]


class LayerTable(NamedTuple):
    title: str
    steps: list[Step]
    model_run: ModelRun | None = None  # None for labelled cases.


def layer_tables(run: Run) -> list[LayerTable]:
    if asked := ModelRun.stored_in(run.info.config):
        return [_of_model(run, asked)]
    # A preset that is mostly of other things may have a few labels, and gets no table.
    planned = run.info.config.cases
    is_of_layers = 2 * sum(bool(case.label) for case in planned) > len(planned)
    return _of_labels(run) if is_of_layers else []


def _of_model(run: Run, asked: ModelRun) -> LayerTable:
    best, arch = measured.fastest(measured.timed(run)), run.info.device.arch
    steps: dict[str, list[LayerTime]] = defaultdict(list)
    for batch, (name, _, times, work) in asked.operators():
        found = (best.get(measured.shape(each)) for each in stand_ins(work, arch))
        row, timed = LayerTime(name, times, work.format), next(filter(None, found), None)
        steps[batch].append(_with_time(row, timed) if timed else row)
    made = [Step(batch, rows, [total("step", rows)]) for batch, rows in steps.items()]
    title = f"{asked.model.name} in {asked.model.dtype}, tp {asked.tp}, {asked.kv_dtype} cache"
    return LayerTable(title, made, asked)


def total(name: str, rows: list[LayerTime]) -> Total:
    known = sum((row.times or 0) * (row.microseconds or 0) for row in rows)
    lacks = tuple(row.layer for row in rows if row.microseconds is None)
    stood_in = tuple(sorted({row.measured_in for row in rows} - {""}))
    return Total(name, known, lacks, stood_in, any(row.emulated for row in rows))


def _of_labels(run: Run) -> list[LayerTable]:
    best = measured.fastest(measured.timed(run))
    order = {case.id: index for index, case in enumerate(run.info.config.cases)}
    labelled = (each for each in measured.timed(run) if each.time.case.label)
    by_dtype: dict[str, dict[int, dict[Work, LayerTime]]] = defaultdict(lambda: defaultdict(dict))
    for work, time in sorted(labelled, key=lambda each: order.get(each.time.case.id, 0)):
        row, shape = LayerTime(time.case.label, None, work.format), measured.shape(work)
        row = row._replace(routing=str(best[shape].time.axes.get("routing", "")))
        by_dtype[work.format][_tokens(work)].setdefault(shape, _with_time(row, best[shape]))
    return [
        LayerTable(
            f"Layers in {dtype}",
            [
                Step(_batch(tokens), list(rows.values()), list(_known(dtype, tokens, rows)))
                for tokens, rows in sorted(batches.items())
            ],
        )
        for dtype, batches in by_dtype.items()
    ]


def _batch(tokens: int) -> str:
    return "1 token" if tokens == 1 else f"{tokens} tokens"


def _tokens(work: Work) -> int:
    if isinstance(work, Product):
        return round(work.tokens)
    return round(work.users if isinstance(work, Decode) else work.prompts * work.length)


def _known(dtype: str, tokens: int, rows: dict[Work, LayerTime]) -> Iterator[Total]:
    """For each built-in model, the parts of a step whose every matrix is among these rows."""
    for model in built_in.MODELS.values():
        for part in (step.LINEAR, step.EXPERTS):
            needed = _products(model, part, dtype, tokens)
            if needed and all(work in rows for work, _ in needed):
                counted = [rows[work]._replace(times=times) for work, times in needed]
                yield total(f"{model.name}, a step's {part}", counted)


def _products(model: Model, part: str, dtype: str, tokens: int) -> list[tuple[Work, int]]:
    return [
        (Product(dtype, tokens, work.n, work.k, work.experts, work.top_k), times)
        for name, own, times, work in step.operators(model, 1, PLAIN, step.Batch(tokens, 0, 1, 1))
        if own == part and name != HEAD and isinstance(work, Product)
    ]


def _with_time(row: LayerTime, timed: Timed) -> LayerTime:
    work, time = timed
    seconds, (moving, computing) = time.value * MICROSECOND, _at_roofs(timed)
    if moving and computing:
        is_read, share = moving >= computing, max(moving, computing) / seconds
    else:
        is_read, share = work.operations < USUAL_RIDGE * work.bytes, None
    amount, unit = (work.bytes, "GB/s") if is_read else (work.operations, "TFLOP/s")
    return row._replace(
        microseconds=time.value,
        rate=amount / seconds / PER_SECOND[unit],
        unit=unit,
        share_of_roof=share,
        backend=str(time.axes.get("backend", "")),
        measured_in="" if work.format == row.dtype else work.format,
        emulated=time.case.emulated,
    )


def _at_roofs(timed: Timed) -> tuple[float | None, float | None]:
    """Seconds at this run's read rate, and at the tensor cores' limit for this case's clock."""
    work, time = timed
    device = time.run.info.device
    reads = [each.value for each in readings(time.run, names.READ_PROBE, "bandwidth", op="read")]
    dtype = formats.product(work.format, device.arch)
    if dtype == "fp8" and device.arch.has(Feature.MMA_SYNC_BLOCK_SCALED):
        # A product can use the block-scaled instruction, which GeForce does not halve.
        dtype = dtype if isinstance(work, Prefill) else "mxfp8"
    tensor = limits.compute(device, dtype, time.metric.sm_clock_mhz)
    return (
        work.bytes / (max(reads) * PER_SECOND["GB/s"]) if reads else None,
        work.operations / (tensor.value * PER_SECOND["TFLOP/s"]) if tensor else None,
    )
