"""Which kernel a case of `nvfp4_bf16` takes, and the builds of it that race."""

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch
from microbench.suites.gemm.backend import Candidate
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.gemm.weights_only import mma_sync, tile_choice, wgmma
from microbench.suites.gemm.weights_only.reordered import REORDER, ReorderedWeights


def kernels(gemm: Gemm, arch: Arch, reordered: bool) -> list[Kernel]:
    if reordered:
        return [REORDER, *(tile.kernel for tile in tile_choice.tiles(gemm))]
    return [split.kernel for split in mma_sync.splits(gemm, arch)]


def candidates(operands: Operands) -> list[Candidate]:
    bench, gemm = operands.bench, operands.gemm
    if not isinstance(operands.b, ReorderedWeights):
        splits = mma_sync.splits(gemm, bench.device.arch)
        return [Candidate(str(each), mma_sync.launcher(each, operands)) for each in splits]
    bench.note(weights="reordered once before timing, still 4 bits and a scale for each 16")
    return [
        Candidate(f"{tile}, {schedule}", wgmma.launcher(tile, schedule, operands))
        for tile, schedule in tile_choice.likeliest(gemm, bench.device)
    ]
