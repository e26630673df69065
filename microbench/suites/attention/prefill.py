"""The probe of attention over whole prompts."""

from collections.abc import Iterable
from functools import partial

from microbench.compiler.kernel import Kernel
from microbench.core import limits
from microbench.core.arch import Arch, Feature
from microbench.core.records import Axes, Case, CaseResult
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.harness.probe import Axis, Probe
from microbench.harness.stopwatch import Launch
from microbench.harness.timing import Timing
from microbench.suites.attention import common, engines
from microbench.suites.attention.gradients import Gradients
from microbench.suites.attention.graphs import Pass, Plans
from microbench.suites.attention.metrics import DTYPES, PREFILL_RECORDED
from microbench.suites.attention.operands import Operands, memory_need
from microbench.suites.attention.shape import Shape
from microbench.suites.attention.tensors import FILL_ROWS

PASSES: dict[object, tuple[Pass, ...]] = {
    "forward": ("forward",),
    "backward": ("training", "backward"),
}
MOST_QUERIES = 2**23
# Of what the forward pass needs. Gradients double it, and engines add up dQ in fp32.
BACKWARD_MEMORY = 4


class Prefill(Probe):
    """Attention over whole prompts through cuDNN, with the fastest of its engines.

    It counts 2·(head_dim + value_dim) operations for each score that the mask keeps, and
    2·(3·head_dim + 2·value_dim) in the backward pass.
    """

    name = "attention.prefill"
    axes = (
        Axis("dtype", DTYPES, choices=DTYPES),
        common.batch(1),
        Axis("q_len", (0,), least=0, most=common.MOST_TOKENS),
        *(common.KV_LEN, common.LENGTHS, *common.GROUPED_HEADS),
        Axis("value_dim", (0,), least=0, most=512),
        Axis("mask", ("causal",), choices=("causal", "none")),
        common.WINDOW,
        Axis("direction", ("forward",), choices=("forward", "backward")),
        Axis("backend", ("cudnn",), choices=("cudnn",)),
    )
    metrics = PREFILL_RECORDED
    supporting_cases = (common.DRAM_READ, Case(probe="instruction.op", axes={"op": "ex2"}))

    def meaningless(self, axes: Axes) -> str | None:
        if axes["window"] and axes["mask"] != "causal":
            return "a window exists only for mask=causal"
        if axes["direction"] == "backward" and axes["dtype"] != "bf16":
            return "direction=backward exists only for dtype=bf16"
        return None

    def invalid(self, axes: Axes) -> str | None:
        shape = Shape.of_prefill(axes)
        if shape.causal and shape.q_len > shape.kv_len:
            return "with mask=causal the queries end their sequence, so q_len is at most kv_len."
        if shape.batch * shape.q_len > MOST_QUERIES:
            return f"a batch may hold {MOST_QUERIES:,} queries, not {shape.batch * shape.q_len:,}."
        return common.misshapen(shape)

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        shape = Shape.of_prefill(axes)
        return common.even_if_alone(axes) | {"q_len": shape.q_len, "value_dim": shape.value_dim}

    def needs(self, axes: Axes) -> Iterable[Feature]:
        return [Feature.FP8] if axes["dtype"] == "fp8" else []

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        return [FILL_ROWS]

    def prepare(self, axes: Axes, gpu: Gpu) -> None:
        for computes in PASSES[axes["direction"]]:
            engines.plan(gpu, Shape.of_prefill(axes), computes)

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        return result.figures("time", "throughput")

    def measure(self, axes: Axes, bench: Bench) -> None:
        shape, backward = Shape.of_prefill(axes), axes["direction"] == "backward"
        bench.timer.extend_watchdog(engines.PLANNING_S)
        plans = [engines.require(bench.gpu, shape, each) for each in PASSES[axes["direction"]]]
        bench.require_memory(memory_need(shape) * (BACKWARD_MEMORY if backward else 1))
        operations = shape.operations(backward)
        bench.require_time(operations, shape.dtype)

        operands = Operands(bench, shape)
        if backward:
            timing = _backward(operands, *plans)
        else:
            checked_timing = partial(common.checked_timing, operands=operands)
            timing = engines.tuned_timing(
                engines.load(plans[0], operands), operands, checked_timing
            )
        limit = limits.compute(bench.device, shape.dtype, timing.clock_mhz)
        bench.record_rate("throughput", timing, operations, "TFLOP/s", limit)
        common.record_time(timing, operands)
        if not backward:
            bench.record("error", [100 * operands.error()], "%")


def _backward(operands: Operands, training: Plans, backward: Plans) -> Timing:
    gradients = Gradients(operands)
    forward = engines.load(training, operands, gradients)[0].launch
    operands.check_means(forward)
    forward(0)
    operands.check_sampled("of the forward pass")

    def checked_timing(launch: Launch) -> Timing:
        return operands.bench.time_between_checks(launch, gradients.poison, gradients.check_sampled)

    return engines.tuned_timing(
        engines.load(backward, operands, gradients), operands, checked_timing
    )
