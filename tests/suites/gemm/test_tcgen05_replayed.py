"""Every build of the tcgen05 kernel multiplies ragged and divided shapes, in a model."""

import re
from dataclasses import replace

import numpy as np
import pytest

from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import tcgen05
from tests.oracle.tcgen05_cluster import scale_cells
from tests.suites.gemm import replay
from tests.suites.gemm.replay import multiply, ragged
from tests.suites.gemm.tcgen05_builds import TILINGS, expecting_fewer, name_of, ptx_of
from tests.suites.mma.test_against_cutlass import cutlass  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ptx():
    return ptx_of(TILINGS)


@pytest.mark.parametrize("tiling", TILINGS, ids=name_of)
def test_the_product_is_exact(ptx, tiling):
    multiply(tiling, ptx[tiling], Gemm(tiling.dtype, 1, 8, 32))
    multiply(tiling, ptx[tiling], ragged(tiling))
    replay.multiply_with_tails(tiling, ptx[tiling])


WIDEST = tcgen05.Tcgen05(dtype="nvfp4", m=128, n=256, cluster_m=2)
NARROWEST = tcgen05.Tcgen05(dtype="nvfp4", m=128, n=64, swapped=True)
FEW_TOKENS = tcgen05.Tcgen05(dtype="bf16", m=128, n=16, swapped=True)
UNSCALED_PAIR = tcgen05.Tcgen05(dtype="bf16", m=128, n=128, cluster_m=2)
MXFP8, MXFP4 = (replace(WIDEST, dtype=dtype) for dtype in ("mxfp8", "mxfp4"))
RELEASE = r"(?s)\A(.*?)(tcgen05\.ld.*?wait::ld[^;]*;)(.*?mbarrier\.arrive\.shared.*?\$L__\w+:)"
FAULTS = {
    "B's scales for A": (WIDEST, r"(tcgen05\.mma.*)(\[%r\d+\]), (\[%r\d+\])", r"\1\3, \3"),
    "scales that reach one block": (WIDEST, r"(mov\.b16\s+%rs\d+), 3;", r"\1, 1;"),
    "one block's bytes expected": (WIDEST, *expecting_fewer(38912 // 2)),
    "sums released before they are read": (WIDEST, RELEASE, r"\1\3 \2"),
    "mxfp8's scales exchanged": (MXFP8, r"(tcgen05\.mma.*)(\[%r\d+\]), (\[%r\d+\])", r"\1\3, \2"),
    "mxfp4's second scales not copied": (MXFP4, r"(?s)(tcgen05\.cp.*?)tcgen05\.cp.*?;", r"\1"),
    "sums that never start afresh": (NARROWEST, r"(tcgen05\.mma.*)%p\d+;", r"\g<1>1;"),
    "a swapped tile that is not transposed": (FEW_TOKENS, r"\.trans\b", ""),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_rejects(ptx, fault):
    tiling, *edit = FAULTS[fault]
    faulty, count = re.subn(*edit, ptx[tiling])
    assert count
    with pytest.raises(AssertionError, match=r"not equal|deadlock"):
        multiply(tiling, faulty, ragged(tiling))


@pytest.mark.parametrize("tiling", [WIDEST, FEW_TOKENS], ids=name_of)
def test_parts_may_follow_whole_tiles_and_outnumber_the_warps(ptx, tiling):
    replay.multiply_with_tails(tiling, ptx[tiling], whole_waves=1, late_loads=True)
    replay.multiply_in_parts(tiling, ptx[tiling], tiles=1, resident=6, parts=6, tail=False)


@pytest.mark.parametrize("fault", replay.DIVIDED_FAULTS)
def test_the_model_rejects_a_broken_hand_over(ptx, fault):
    faulty, count = re.subn(*replay.DIVIDED_FAULTS[fault], ptx[NARROWEST])
    assert count
    with pytest.raises(AssertionError, match=r"not equal|deadlock"):
        replay.multiply_with_tails(NARROWEST, faulty)


def test_a_leader_waits_for_a_block_that_has_nothing_to_load(ptx):
    """The path turns at a corner where the second block lies past the edges of both A and B."""
    tiling, code = UNSCALED_PAIR, ptx[UNSCALED_PAIR]
    gemm = Gemm("bf16", 5 * tiling.m, tiling.n + 8, (2 * tiling.stages + 1) * tiling.k)
    multiply(tiling, code, gemm, resident=1, late_loads=True)

    unawaited, count = re.subn(r"mbarrier\.arrive\.shared::cluster[^;]*;", "", code, count=1)
    unawaited, stages = re.subn(r"(mbarrier\.init[^;]*), 2;", r"\1, 1;", unawaited)
    assert (count, stages) == (1, tiling.stages)
    multiply(tiling, unawaited, gemm._replace(m=2 * tiling.m), resident=1, late_loads=True)
    with pytest.raises(AssertionError, match="deadlock"):
        multiply(tiling, unawaited, gemm, resident=1, late_loads=True)


@pytest.mark.parametrize(("name", "rows"), [("a", 128), ("b", 128), ("b", 256)])
def test_the_model_finds_scales_where_cutlass_does(cutlass, name, rows):  # noqa: F811
    lane, column, byte = scale_cells(rows, 0, 8)
    expected = cutlass(f"{name}_scales {rows}")[:rows]
    np.testing.assert_array_equal((lane << 16 | column) * 4 + byte, expected)
