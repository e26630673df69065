"""Both kernels for NVFP4 weights on the GPU at hand: every build, and every kind of schedule."""

import numpy as np
import pytest

from microbench.compiler.builder import Builder
from microbench.compiler.kernel import STAMP
from microbench.core import arch
from microbench.core.arch import Feature
from microbench.core.formats import scale_layout
from microbench.core.records import CaseResult, Sampling
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.suites.gemm import matrix
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.gemm.weights_only import mma_sync, tile_choice, wgmma
from microbench.suites.gemm.weights_only.reordered import REORDER

pytestmark = pytest.mark.gpu
RAGGED = [
    (1, 1, 32),
    (13, 1001, 4128),
    (29, 40002, 608),
    (53, 130, 96),
    (91, 514, 9248),
    (127, 20001, 1056),
    (381, 1048, 2080),
    (3333, 4102, 416),
]


@pytest.fixture(scope="module")
def gpu():
    return Gpu("0")


def operands_for(gpu, gemm, builds, reordered):
    kernels = [STAMP, REORDER, *matrix.kernels(True), *(each.kernel for each in builds)]
    with Builder(gpu.device.arch) as builder:
        cubins = builder.build(kernels).cubins
    result = CaseResult(probe="gemm.cute", axes={}, status="ok")
    bench = Bench(gpu, result, cubins, Sampling(), lambda seconds: None)
    return Operands(bench, gemm, reordered=reordered)


def with_wgmma(gpu, gemm):
    if not gpu.device.arch.has(Feature.WGMMA):
        pytest.skip("needs wgmma")
    tiles = tile_choice.tiles(gemm)
    operands, launches = operands_for(gpu, gemm, tiles, reordered=True), {}
    for tile in tiles:
        # With fewer blocks than SMs, small shapes take several waves too.
        for sm_count in (gpu.device.sm_count, 7):
            schedules = tile.schedules(gemm, sm_count)
            for each in dict.fromkeys(schedules[:2] + schedules[-1:]):
                launches[f"{tile}, {each!r}"] = wgmma.launcher(tile, each, operands)
    return operands, launches


def with_mma_sync(gpu, gemm):
    # Ampere's builds too, which are those of all but Hopper.
    targets = (gpu.device.arch, arch.parse("sm_80"))
    splits = {each for target in targets for each in mma_sync.splits(gemm, target)}
    operands = operands_for(gpu, gemm, splits, reordered=False)
    return operands, {str(each): mma_sync.launcher(each, operands) for each in splits}


def output_of(launch, operands, times=1):
    operands.poison_output()
    for _ in range(times):
        launch(0)
    return operands.d.values[0].get()


@pytest.mark.parametrize("kernel", [with_wgmma, with_mma_sync])
@pytest.mark.parametrize("shape", RAGGED, ids=str)
def test_every_build_is_exact_and_repeats_bit_for_bit(gpu, shape, kernel):
    operands, launches = kernel(gpu, Gemm("nvfp4_bf16", *shape))
    for launch in launches.values():
        operands.check_exact(launch)
    operands.fill("normal")
    for name, launch in launches.items():
        first = output_of(launch, operands)
        assert operands.check_sampled("on random data", False) < 5e-3, name
        assert np.array_equal(output_of(launch, operands, times=5), first), name


@pytest.mark.parametrize("kernel", [with_wgmma, with_mma_sync])
def test_every_code_is_exact_under_every_scale(gpu, kernel):
    """Each token picks one value of every row, so that D is the weights themselves."""
    n, k = 127 * 16, 32
    operands, launches = kernel(gpu, Gemm("nvfp4_bf16", k, n, k))
    weights, rows = operands.b, np.arange(n)
    codes = (rows[:, None] // 127 + np.arange(k)) % 16
    scales = (rows[:, None] + [0, 50]) % 127
    weights.values[0].set((codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8).ravel())
    weights.scales[0].set(scale_layout.tile(scales.astype(np.uint8)))
    if kernel is with_wgmma:
        weights.reorder()
    operands.a.fill_periodic(np.eye(k, dtype=np.int8))
    for name, launch in launches.items():
        output_of(launch, operands)
        assert np.array_equal(operands.d.read(np.arange(k)).T, weights.read(rows)), name
