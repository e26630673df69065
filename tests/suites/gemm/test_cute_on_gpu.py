"""Every build of our kernels on the GPU at hand, and not only those that win a race."""

import numpy as np
import pytest

from microbench.compiler.builder import Builder
from microbench.compiler.kernel import STAMP
from microbench.core.formats.block_scaled import BLOCK_SCALED
from microbench.core.records import CaseResult, Sampling
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.suites.gemm import cute, matrix, tiled
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.gemm.quantise import Quantise
from microbench.suites.gemm.tilings.waves import WHOLE, Division
from tests.fakes.runs import GEMM_AXES
from tests.suites.gemm.test_cute import every_tiling

pytestmark = pytest.mark.gpu
# Less than one tile; ragged everywhere; several tiles a block, with less than one stage of K.
RAGGED = [(1, 8, 32), (333, 1048, 4128), (4100, 4104, 32), (2100, 8200, 1056)]
DIVISIONS = [Division(16), Division(2, 3), WHOLE]


@pytest.fixture(scope="module")
def gpu():
    return Gpu("0")


def bench_with(gpu, builds):
    with Builder(gpu.device.arch) as builder:
        built = builder.build([STAMP, *matrix.kernels(True), *(each.kernel for each in builds)])
    result = CaseResult(probe="gemm.cute", axes={}, status="ok")
    return Bench(gpu, result, built.cubins, Sampling(), lambda seconds: None)


def error_of(launch, operands):
    operands.check_exact(launch)
    operands.fill("normal")
    launch(0)
    return operands.check_sampled("on random data", True)


@pytest.mark.parametrize("shape", RAGGED, ids=str)
def test_every_tiling_is_exact_on_ragged_shapes(gpu, shape):
    """Each launch follows one on other data, so a sum that was left behind would show."""
    if not (tilings := every_tiling(gpu.device.arch)):
        pytest.skip("we have no tiled kernel for this GPU")
    bench = bench_with(gpu, tilings)
    operands = {t.dtype: Operands(bench, Gemm(t.dtype, *shape)) for t in tilings}
    for turn, tiling in enumerate(tilings, RAGGED.index(shape)):
        division, own = DIVISIONS[turn % len(DIVISIONS)], operands[tiling.dtype]
        assert error_of(tiled.launcher(tiling, own, division), own) < 5e-3, (str(tiling), division)


@pytest.mark.parametrize("division", DIVISIONS, ids=str)
def test_a_divided_product_has_the_same_bits_in_every_launch(gpu, division):
    """It is long enough for blocks to keep pace, and its last wave is short."""
    axes = GEMM_AXES | {"backend": "cute", "dtype": "bf16", "m": 1100, "n": 9000, "k": 40000}
    tilings = cute.tilings(axes, gpu.device.arch)[:2]
    operands = Operands(bench_with(gpu, tilings), Gemm.of(axes))
    operands.fill("normal")
    for tiling in tilings:
        launch, outputs = tiled.launcher(tiling, operands, division), set()
        for _ in range(4):
            operands.poison_output()
            launch(0)
            outputs.add(operands.d.values[0].get().tobytes())
        assert len(outputs) == 1
        operands.check_sampled("on random data", False)


def test_fp8_accumulates_as_accurately_as_cublaslt(gpu):
    """Positive terms show the short accumulator's truncation, which random signs cancel."""
    axes = GEMM_AXES | {"dtype": "fp8", "backend": "cute", "m": 512, "n": 512}
    if not (tilings := cute.tilings(axes, gpu.device.arch)):
        pytest.skip("we have no fp8 kernel for this GPU")
    bench, rows = bench_with(gpu, tilings), np.arange(61)
    operands = Operands(bench, Gemm.of(axes))
    for each in (operands.a, operands.b):
        each.fill_periodic(bench.rng.integers(0, 17, (len(rows), axes["k"]), dtype=np.int8))
    exact = operands.a.read(rows) @ operands.b.read(rows).T

    def bias(launch):
        launch(0)
        return abs(np.mean(operands.d.read(rows)[:, rows] / exact - 1))

    with Cublaslt().candidates(operands, False) as library:
        allowed = bias(library[0].launch) + 1e-4
    assert max(bias(tiled.launcher(tiling, operands)) for tiling in tilings) <= allowed


@pytest.mark.parametrize("format", BLOCK_SCALED)
def test_the_quantiser_that_feeds_them_equals_the_cpus(gpu, format):
    bench = bench_with(gpu, [])
    bench.result = CaseResult(probe=Quantise.name, axes={"format": format}, status="ok")
    Quantise().measure(bench.result.axes, bench)
    assert len(bench.result.checks) == 3
