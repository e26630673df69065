"""What every family of instructions shares: the checks, the four metrics and the limit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.dtypes import rate_unit
from microbench.core.formats.block_scaled import relative_error
from microbench.core.records import Axes, CaseResult, Device, Limit
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.harness.probe import Probe
from microbench.harness.spans import SelfTimed
from microbench.suites.mma.elements import ACCUMULATORS, Values
from microbench.suites.mma.fragments import WARP, Places
from microbench.suites.mma.metrics import RECORDED
from microbench.suites.mma.operands import STEPS, Operands, Shape, draw
from microbench.suites.mma.table import Instruction

CHECKED_ROUNDS = 3
# Sums in fp16, or in the 14 bits that Hopper and Ada give fp8, err by a few thousandths.
RANDOM_TOLERANCE = 0.02
# The whole chip is timed over this many samples' worth of rounds, which hides the launch.
CHIP_SAMPLES = 4
SCHEDULERS = 4  # An SM has this many, each with a tensor core and FMA units of its own.
PER_CLOCK = "FLOP/clk/SM"


@dataclass(frozen=True)
class Loop:
    kernel: Kernel
    threads: int
    turns: int  # Instructions that a round issues to each accumulator.
    accumulators: int = 1  # That a block holds, or a pair of blocks.
    chains: int = 1  # How many of those one warp works on.

    @property
    def issued(self) -> int:
        """Instructions a round, at the busiest scheduler."""
        return self.turns * self.chains * math.ceil(self.threads / WARP / SCHEDULERS)


class Variant(ABC):
    """One instruction at one shape: its kernels, and the layouts of what goes in and comes out."""

    row: Instruction
    shape: Shape
    serial: Loop  # Waits for each result before the next instruction.
    pipelined: Loop
    group: int = 1  # Blocks that work on one accumulator.

    @abstractmethod
    def arguments(self, operands: Operands, gpu: Gpu) -> list[Any]:
        """The kernels' arguments after spans, results and rounds."""

    @abstractmethod
    def places(self) -> tuple[Places, int]:
        """Where each element is in one accumulator as the kernels store it, and that size."""

    @property
    def rated_as(self) -> str:
        """Its entry in the architecture's rates."""
        return self.row.dtype


def per_clock_limit(variant: Variant, device: Device) -> Limit | None:
    row = variant.row
    dense = device.arch.rate(variant.rated_as, device.geforce and row.accumulator != "fp16")
    if not dense:
        return None
    if device.arch.has(Feature.FP4_K96) and row.dtype in ("mxfp4", "nvfp4"):
        dense = dense * row.k // 96  # The table's rate takes the longer K.
    rate = 2 * dense if row.sparse else dense
    basis = f"{rate} {'sparse ' if row.sparse else ''}{row.dtype} op/clk"
    return Limit(value=rate, basis=basis, confirmed=device.arch.confirmed)


def chip_limit(limit: Limit | None, device: Device, clock_mhz: float | None) -> Limit | None:
    if not limit or not clock_mhz:
        return None
    return Limit(
        value=device.sm_count * limit.value * clock_mhz / 1e6,
        basis=f"{device.sm_count} SMs × {limit.basis} × {clock_mhz:.0f} MHz",
        confirmed=limit.confirmed,
    )


class Trial:
    """A variant on a GPU. Making one checks both kernels, and leaves them on random data."""

    def __init__(self, variant: Variant, bench: Bench) -> None:
        self._variant, self._bench = variant, bench
        row, shape, gpu = variant.row, variant.shape, bench.gpu
        self._alone = self._prepare(variant.serial, whole_chip=False)
        self._chip = self._prepare(variant.pipelined, whole_chip=True)

        integers = draw(row, shape, bench.rng, exact=True)
        product = integers.product()
        self._alone.arguments = self._chip.arguments = variant.arguments(integers, gpu)
        for timed, loop in ((self._alone, variant.serial), (self._chip, variant.pipelined)):
            got = self._accumulators(timed, loop, CHECKED_ROUNDS)
            expected = np.broadcast_to(product * (CHECKED_ROUNDS * loop.turns // STEPS), got.shape)
            bench.check_equal("every accumulator is exact on small integers", got, expected)

        normal = draw(row, shape, bench.rng, exact=False)
        self._alone.arguments = variant.arguments(normal, gpu)
        got = self._accumulators(self._alone, variant.serial, 1)[0]
        error = relative_error(got, normal.product() * (variant.serial.turns // STEPS))
        bench.check_within("the product of random data", error, RANDOM_TOLERANCE)

        self._alone.arguments = self._chip.arguments = variant.arguments(normal.cancelling(), gpu)
        self._rounds = self._chip.rounds_for_sample()
        loop = variant.pipelined
        self._per_block = shape.operations * loop.turns * loop.accumulators / variant.group
        self._limit = per_clock_limit(variant, bench.device)
        if shape.k > 1:  # An FMA has no shape to speak of.
            bench.note(**shape._asdict(), accumulator=row.accumulator)

    def _prepare(self, loop: Loop, whole_chip: bool) -> SelfTimed:
        function, group = self._bench.load(loop.kernel), self._variant.group
        blocks = self._bench.device.sm_count if whole_chip else group
        if whole_chip and group > 1:
            blocks = group * function.resident_clusters(loop.threads, group)
        return SelfTimed(self._bench, function, blocks, loop.threads, group)

    def _accumulators(self, timed: SelfTimed, loop: Loop, rounds: int) -> Values:
        """[accumulator, row, column] after a launch. Work is credited for just these."""
        places, size = self._variant.places()
        count = timed.blocks // self._variant.group * loop.accumulators
        stored = ACCUMULATORS[self._variant.row.accumulator].stored
        results = self._bench.gpu.empty((count, size), stored)
        timed.launch(rounds, results)
        return np.take(results.get(), places, axis=1)

    def record_latency(self) -> None:
        rounds, turns = self._alone.rounds_for_sample(), self._variant.serial.turns
        self._bench.record_sampled(
            "latency", lambda: self._alone.cycles_per_round(rounds) / turns, "cycles"
        )

    def record_per_clock(self) -> None:
        rate = self._bench.record_sampled(
            "per_clock",
            lambda: self._per_block / self._chip.cycles_per_round(self._rounds),
            PER_CLOCK,
            limit=self._limit,
        )
        issued = self._variant.pipelined.issued
        intervals = [self._per_block / sample / issued for sample in rate.samples]
        self._bench.record("interval", intervals, "cycles", stop=rate.stop)

    def record_throughput(self, sustained: bool = False) -> None:
        bench, rounds = self._bench, CHIP_SAMPLES * self._rounds
        timing = bench.time(lambda _: self._chip.launch(rounds), sustained=sustained)
        unit = rate_unit(self._variant.row.dtype)
        work = self._per_block * self._chip.blocks * rounds
        limit = chip_limit(self._limit, bench.device, timing.clock_mhz)
        bench.record_rate("throughput", timing, work, unit, limit)
        if watts := [sample for sample in timing.watts if sample is not None]:
            bench.record("power", watts, "W", stop=timing.stop, throttle=timing.throttle)


class Family(Probe):
    metrics = RECORDED

    @abstractmethod
    def variant(self, axes: Axes, arch: Arch) -> Variant: ...

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        variant = self.variant(axes, arch)
        serial, pipelined = variant.serial.kernel, variant.pipelined.kernel
        return [serial] if serial == pipelined else [serial, pipelined]

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        return result.figures("throughput", "latency", "power")

    def measure(self, axes: Axes, bench: Bench) -> None:
        trial = Trial(self.variant(axes, bench.device.arch), bench)
        trial.record_latency()
        trial.record_per_clock()
        trial.record_throughput()
