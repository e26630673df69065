"""Memory fences."""

from collections.abc import Iterable

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.records import Axes
from microbench.harness.bench import Bench
from microbench.harness.probe import Axis, Probe
from microbench.harness.spans import SelfTimed
from microbench.suites.instruction import loops
from microbench.suites.instruction.loops import CHECKED_ROUNDS, FENCE_SPACING, FENCES
from microbench.suites.instruction.metrics import ANY_FENCE
from microbench.suites.instruction.operation import random_factor

# The store and the fence of each scope.
OPCODES = {
    "block": ("STG", r"MEMBAR\.SC\.CTA"),
    "device": ("STG", r"MEMBAR\.SC\.GPU"),
    "system": ("STG", r"MEMBAR\.SC\.SYS"),
    "async_proxy": ("STS", r"FENCE\.VIEW\.ASYNC"),
}


class Fence(Probe):
    """The cycles of a store and the fence after it, for one thread on an idle GPU.

    The scopes are those of `__threadfence_block()`, `__threadfence()` and
    `__threadfence_system()`, after a store to global memory. `async_proxy` is
    `fence.proxy.async`, after a store to shared memory.
    """

    name = "instruction.fence"
    metrics = (ANY_FENCE,)
    axes = (Axis("scope", tuple(OPCODES), choices=tuple(OPCODES)),)

    def needs(self, axes: Axes) -> Iterable[Feature]:
        return (Feature.TMA,) if axes["scope"] == "async_proxy" else ()

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        scope = str(axes["scope"])
        return [loops.kernel(arch, "fences", scope, dict.fromkeys(OPCODES[scope], FENCES))]

    def measure(self, axes: Axes, bench: Bench) -> None:
        gpu, first, factor = bench.gpu, random_factor(bench.rng), random_factor(bench.rng)
        timed = SelfTimed(bench, bench.load(self.kernels(axes, bench.device.arch)[0]), 1, 1)
        timed.arguments = [gpu.empty(FENCES * FENCE_SPACING, np.uint32), first, factor]
        results = gpu.empty(FENCES, np.uint32)
        timed.launch(CHECKED_ROUNDS, results)
        stored = first * np.cumprod(np.full(CHECKED_ROUNDS * FENCES, factor), dtype=np.uint32)
        bench.check_equal("every word holds its last value", results.get(), stored[-FENCES:])
        loops.record_latency(bench, timed, FENCES)
