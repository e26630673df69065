"""The kernel for every GPU, kernels/gemm/weights_only/mma_sync.cu. It suits a few tokens."""

import math
from typing import NamedTuple

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.formats.scale_layout import TILE_ROWS
from microbench.harness.stopwatch import Launch
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands

STEP_K, MMA_K, ROW_PADDING = 128, 16, 4


class Split(NamedTuple):
    """A block takes `rows` weight rows and `tokens` tokens, and its warps share K."""

    rows: int
    tokens: int
    warps: int
    depth: int

    @property
    def kernel(self) -> Kernel:
        slabs, groups = self.rows // 16, self.tokens // 8
        activations, sums = 2 * self.depth * STEP_K, 4 * (self.rows + ROW_PADDING)
        return Kernel(
            "gemm/weights_only/mma_sync.cu",
            "gemm_weights_only",
            {"SLABS": slabs, "GROUPS": groups, "WARPS": self.warps, "DEPTH": self.depth},
            loop={r"HMMA\.16816\.F32\.BF16": self.depth * slabs * groups * STEP_K // MMA_K},
            shared_bytes=self.warps * self.tokens * max(activations, sums),
        )

    def blocks(self, gemm: Gemm) -> int:
        tiles = math.ceil(gemm.n / TILE_ROWS) * TILE_ROWS // self.rows
        return tiles * math.ceil(gemm.m / self.tokens)

    def __str__(self) -> str:
        return (
            f"mma.sync, tile {self.tokens}x{self.rows}, K split over {self.warps} warps, "
            f"{self.depth} in flight"
        )


def splits(gemm: Gemm, arch: Arch) -> list[Split]:
    if gemm.m > 16:
        return [Split(64, 32, 8, 1), Split(32, 32, 8, 1)]
    tokens = 8 if gemm.m <= 8 else 16
    # Sixteen warps are faster on Hopper. Blackwell's compiler spills within their 128 registers.
    warps, depth = (16, 1) if arch.has(Feature.WGMMA) else (8, 2)
    return [Split(64, tokens, warps, depth), Split(32, tokens, 8, 2), Split(32, tokens, 4, 2)]


def launcher(split: Split, operands: Operands) -> Launch:
    bench, gemm = operands.bench, operands.gemm
    function = bench.load(split.kernel)

    def launch(turn: int) -> None:
        a, b, d = (each.values[turn].data.ptr for each in (operands.a, operands.b, operands.d))
        arguments = [
            *map(np.uint64, (a, b, operands.b.scales_pointer(turn), d)),
            *map(np.uint32, (gemm.m, gemm.n, gemm.k)),
            np.float32(operands.alpha),
        ]
        function.launch_early(split.blocks(gemm), 32 * split.warps, arguments)

    return launch
