"""sm_12x's bf16 builds multiply ragged and divided shapes, in a model of their blocks.

The other dtypes differ from these only within a stage, which test_mma_sync_layouts checks.
"""

import pytest

from microbench.core import arch
from microbench.suites.gemm.tilings.mma_sync import builds
from tests.suites.gemm import replay
from tests.suites.gemm.tcgen05_builds import name_of, ptx_of
from tests.suites.gemm.test_tcgen05_verified import edited

pytestmark = pytest.mark.slow

BUILDS = builds("bf16", emulated=False)
SMALLEST = BUILDS[-1]


@pytest.fixture(scope="module")
def ptx():
    return ptx_of(BUILDS, arch.parse("sm_120"))


@pytest.mark.parametrize("tiling", BUILDS, ids=name_of)
def test_the_product_is_exact(ptx, tiling):
    replay.multiply(tiling, ptx[tiling], replay.ragged(tiling))
    replay.multiply_with_tails(tiling, ptx[tiling])


def test_parts_may_follow_whole_tiles_and_outnumber_the_warps(ptx):
    replay.multiply_with_tails(SMALLEST, ptx[SMALLEST], whole_waves=1)
    replay.multiply_in_parts(SMALLEST, ptx[SMALLEST], tiles=1, resident=12, parts=10, tail=False)


@pytest.mark.parametrize("fault", replay.DIVIDED_FAULTS)
def test_the_model_rejects(ptx, fault):
    faulty = edited(ptx[SMALLEST], *replay.DIVIDED_FAULTS[fault])
    with pytest.raises(AssertionError, match=r"not equal|deadlock"):
        replay.multiply_with_tails(SMALLEST, faulty)
