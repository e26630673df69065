"""Which builds of the tcgen05 kernel a case takes, and how it divides their K."""

import numpy as np
import pytest

from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost, tcgen05
from tests.suites.gemm.tcgen05_builds import K96, TILINGS


def likeliest(gemm, cold):
    return cost.ranked(tcgen05.tilings(gemm, False, cold), gemm, tcgen05.B200, cold)[0]


@pytest.mark.parametrize(("dtype", "width"), [("bf16", 16), ("fp8", 16), ("nvfp4", 64)])
def test_few_tokens_take_the_narrow_side_and_few_tiles_share_their_k(dtype, width):
    _, tiling, _, waves = likeliest(Gemm(dtype, 5, 5120, 25600), cold=True)
    assert (tiling.swapped, tiling.n) == (True, width)
    assert waves.whole == 0
    assert waves.clusters > 0.8 * tcgen05.B200.sms


@pytest.mark.parametrize("dtype", tcgen05.OPCODES)
def test_a_large_product_takes_the_widest_pair(dtype):
    tiling = likeliest(Gemm(dtype, 8192, 8192, 8192), cold=False).tiling
    assert (tiling.n, tiling.paired, tiling.swapped) == (256, True, False)


def test_any_shape_gets_a_build_or_two_of_those_that_the_model_runs():
    rng = np.random.default_rng(0)
    for m, n, k in (2 ** rng.uniform(0, [14, 12, 10], (100, 3))).astype(int).tolist():
        gemm = Gemm(str(rng.choice(list(tcgen05.OPCODES))), m, 8 * n, 32 * k)
        built = tcgen05.tilings(gemm, has_k96=bool(m % 2), cold=bool(n % 2))
        assert 1 <= len(built) <= 2
        assert set(built) <= {*TILINGS, *K96}
