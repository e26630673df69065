"""The probes of one decode step over a paged KV cache."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import partial

from microbench.compiler.kernel import Kernel
from microbench.core import limits
from microbench.core.arch import Arch
from microbench.core.records import Axes, CaseResult
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.harness.probe import Axis, Probe
from microbench.suites.attention import common, engines, ours
from microbench.suites.attention.metrics import DECODE_RECORDED, DTYPES
from microbench.suites.attention.operands import Operands, memory_need
from microbench.suites.attention.shape import Shape
from microbench.suites.attention.tensors import FILL_ROWS

COLD_L2_MULTIPLE, MOST_COPIES = 4, 1024
MOST_PAGE_SIZE = 2**16
KV_DTYPE = Axis("kv_dtype", DTYPES, choices=DTYPES)
BACKEND = Axis("backend", ("ours",), choices=("ours", "cudnn"))


class PagedStep(Probe):
    """One new token for each sequence of a batch."""

    supporting_cases = (common.DRAM_READ,)
    metrics = DECODE_RECORDED

    @abstractmethod
    def shape(self, axes: Axes) -> Shape: ...

    def invalid(self, axes: Axes) -> str | None:
        shape = self.shape(axes)
        return common.misshapen(shape) or (
            ours.misshapen(shape) if axes["backend"] == "ours" else None
        )

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        return common.even_if_alone(axes)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        if axes["backend"] == "cudnn":
            return [FILL_ROWS]
        return [FILL_ROWS, ours.tiling(self.shape(axes), arch).kernel]

    def prepare(self, axes: Axes, gpu: Gpu) -> None:
        if axes["backend"] == "cudnn":
            engines.plan(gpu, self.shape(axes), "forward")

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        return result.figures("time", "bandwidth")

    def measure(self, axes: Axes, bench: Bench) -> None:
        shape, plans = self.shape(axes), None
        if axes["backend"] == "cudnn":
            bench.timer.extend_watchdog(engines.PLANNING_S)
            plans = engines.require(bench.gpu, shape, "forward")
        cold_copies = math.ceil(COLD_L2_MULTIPLE * bench.device.l2_bytes / shape.kv_bytes)
        copies = min(cold_copies, MOST_COPIES)
        bench.require_memory(memory_need(shape, copies))
        operands = Operands(bench, shape, copies)
        checked_timing = partial(common.checked_timing, operands=operands)
        if plans:
            timing = engines.tuned_timing(engines.load(plans, operands), operands, checked_timing)
        else:
            timing = checked_timing(ours.launcher(ours.tiling(shape, bench.device.arch), operands))

        cold = copies == cold_copies
        bench.note(kv_bytes=shape.kv_bytes, cache_copies=copies)
        bench.note(read_from="DRAM" if cold else "the L2, in part or whole")
        limit = limits.dram(bench.device) if cold else None
        bench.record_rate("bandwidth", timing, shape.kv_bytes, "GB/s", limit)
        common.record_time(timing, operands)


class Decode(PagedStep):
    """A decode step of grouped-query attention over a paged KV cache, with shuffled pages.

    It counts the bytes of the keys and values that the step attends to, once. Queries and outputs
    are bf16. The backend `ours` is our own kernel, and `cudnn` is cuDNN's fastest engine.
    """

    name = "attention.decode"
    axes = (
        *(KV_DTYPE, common.batch(32), common.KV_LEN, common.LENGTHS),
        *(*common.GROUPED_HEADS, common.WINDOW),
        *(Axis("page_size", (16,), most=MOST_PAGE_SIZE), BACKEND),
    )

    def shape(self, axes: Axes) -> Shape:
        return Shape.of_decode(axes)


class Mla(PagedStep):
    """A decode step of multi-head latent attention, whose cache has one row of 576 a token.

    All heads share each row: the whole of it is the key, and its first 512 elements are the value.
    It counts the bytes of the rows, once.
    """

    name = "attention.mla"
    axes = (
        *(KV_DTYPE, common.batch(64), common.KV_LEN, common.LENGTHS),
        Axis("heads", (16,), most=common.MOST_HEADS),
        *(Axis("page_size", (64,), most=MOST_PAGE_SIZE), BACKEND),
    )

    def shape(self, axes: Axes) -> Shape:
        return Shape.of_mla(axes)
