"""Hopper's kernel, kernels/gemm/weights_only/wgmma.cu: its builds, and how to launch one."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microbench.compiler.kernel import Kernel
from microbench.core import limits
from microbench.core.records import Device
from microbench.core.units import KIB
from microbench.harness.stopwatch import Launch
from microbench.harness.tensor_map import MAP_BYTES, tensor_map
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.gemm.weights_only.reordered import (
    SLAB_ROWS,
    UNIT_BYTES,
    UNIT_K,
    ReorderedWeights,
)
from microbench.suites.gemm.weights_only.schedule import Schedule

SHARED_BYTES, MOST_STAGES = 227 * KIB, 8
BF16_BYTES, SUM_BYTES, MMA_K, WARPGROUP = 2, 4, 16, 128
LINE_BYTES = UNIT_K * BF16_BYTES
INPUTS = np.dtype(
    {
        "names": ["tokens", "last_tokens", "weights", "units_per_slab", "pause_cycles"],
        "formats": [f"V{MAP_BYTES}", f"V{MAP_BYTES}", "u8", "u4", "u4"],
        "itemsize": 320,
    }
)


class Tile(NamedTuple):
    """A block takes `slabs` of 64 weight rows by `tokens` tokens. Each slab has `layers`
    warpgroups, which each take `units` of 64 values from every step of K."""

    slabs: int
    layers: int
    units: int
    tokens: int

    @property
    def rows(self) -> int:
        return self.slabs * SLAB_ROWS

    @property
    def warpgroups(self) -> int:
        """Those that multiply."""
        return self.slabs * self.layers

    @property
    def step_units(self) -> int:
        return self.layers * self.units

    @property
    def step_weight_bytes(self) -> int:
        return self.step_units * self.slabs * UNIT_BYTES

    @property
    def step_bytes(self) -> int:
        return self.step_weight_bytes + self.step_units * self.tokens * LINE_BYTES

    @property
    def step_mmas(self) -> int:
        """Of one warpgroup."""
        return self.units * UNIT_K // MMA_K

    @property
    def sums_bytes(self) -> int:
        return self.rows * self.tokens * SUM_BYTES

    @property
    def stage_bytes(self) -> int:
        return math.ceil(max(self.step_bytes, (self.layers - 1) * self.sums_bytes) / KIB) * KIB

    @property
    def stages(self) -> int:
        return min(MOST_STAGES, (SHARED_BYTES - KIB) // self.stage_bytes)

    @property
    def kernel(self) -> Kernel:
        shared_bytes = max(self.stages * self.stage_bytes, self.sums_bytes) + KIB
        defines = {name.upper(): value for name, value in self._asdict().items()}
        return Kernel(
            "gemm/weights_only/wgmma.cu",
            "gemm_weights_only",
            defines | {"STAGES": self.stages, "SHARED_BYTES": shared_bytes},
            # More waits than ours would be the compiler's, and would serialise the MMAs.
            loop={
                rf"HGMMA\.64x{self.tokens}x16\.F32\.BF16": self.step_mmas,
                r"WARPGROUP\.DEPBAR": self.units,
            },
            shared_bytes=shared_bytes,
        )

    def schedules(self, gemm: Gemm, sm_count: int) -> list[Schedule]:
        tiles = math.ceil(gemm.n / self.rows), math.ceil(gemm.m / self.tokens)
        steps = math.ceil(gemm.k / (self.step_units * UNIT_K))
        return Schedule(*tiles, steps, sm_count).sharings()

    def __str__(self) -> str:
        return (
            f"wgmma, tile {self.tokens}x{self.rows}x{self.step_units * UNIT_K}, "
            f"{self.stages} stages"
        )


def dram_bytes_per_cycle(device: Device) -> float | None:
    pins, clock_mhz = limits.dram(device), device.max_sm_clock_mhz
    return 1e3 * pins.value / clock_mhz if pins and clock_mhz else None


def _pause_cycles(tile: Tile, blocks: int, device: Device) -> int:
    """The time that DRAM takes to give every block one step."""
    dram = dram_bytes_per_cycle(device)
    return round(blocks * tile.step_weight_bytes / dram) if dram else 0


def launcher(tile: Tile, schedule: Schedule, operands: Operands) -> Launch:
    bench, gemm, weights = operands.bench, operands.gemm, operands.b
    assert isinstance(weights, ReorderedWeights)
    function = bench.load(tile.kernel)
    # `empty` sets every bit, as the kernel expects, and each launch leaves them so.
    workspace = bench.gpu.empty(max(1, schedule.slots * tile.sums_bytes))
    activations, matrix = operands.a.values[0].data.ptr, (gemm.m, gemm.k * BF16_BYTES)
    maps = [
        tensor_map(activations, matrix, (tokens, LINE_BYTES), BF16_BYTES, LINE_BYTES)[0]
        for tokens in (min(gemm.m, tile.tokens), (gemm.m - 1) % tile.tokens + 1)
    ]
    pause, order = _pause_cycles(tile, schedule.blocks, bench.device), schedule.argument()

    @cache
    def inputs(address: int) -> NDArray[Any]:
        return np.array((*maps, address, math.ceil(gemm.k / UNIT_K), pause), INPUTS)

    def launch(turn: int) -> None:
        arguments = [
            inputs(weights.reordered[turn].data.ptr),
            order,
            *map(np.uint64, (operands.d.values[0].data.ptr, workspace.data.ptr)),
            *map(np.uint32, (gemm.m, gemm.n)),
            np.float32(operands.alpha),
        ]
        function.launch_early(schedule.blocks, WARPGROUP * (tile.warpgroups + 1), arguments)

    return launch
