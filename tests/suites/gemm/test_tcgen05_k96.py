"""sm_103's builds with K=96, in the model of a cluster: the static verifier has no K=96."""

import numpy as np
import pytest

from microbench.core import arch
from microbench.suites.gemm import cute
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings.waves import Division, Waves
from tests.fakes.runs import GEMM_AXES
from tests.oracle import ptx_rules, tcgen05_cluster
from tests.suites.gemm.replay import multiply, multiply_with_tails, product, ragged
from tests.suites.gemm.tcgen05_builds import K96, name_of, ptx_of
from tests.suites.gemm.test_tcgen05_verified import edited
from tests.suites.mma.test_against_cutlass import cutlass  # noqa: F401

SM_103 = arch.parse("sm_103")
WIDEST = next(each for each in K96 if (each.dtype, each.n, each.cluster) == ("nvfp4", 256, 2))


@pytest.fixture(scope="module")
def ptx():
    return ptx_of(K96, SM_103)


def two_rounds(tiling):
    return product(tiling, tiling.m + 8, tiling.n, 6 * tiling.k)


def raced(target, dtype, m, k=8192):
    return cute.tilings(GEMM_AXES | {"backend": "cute", "dtype": dtype, "m": m, "k": k}, target)


def test_only_fp4_on_sm_103_takes_k96_and_every_such_build_is_tested_here():
    def with_k96(target):
        dtypes, heights = ("bf16", "fp8", "mxfp8", "mxfp4", "nvfp4"), (1, 100, 128, 256, 8192)
        return {each for d in dtypes for m in heights for each in raced(target, d, m) if each.k96}

    assert with_k96(SM_103) <= set(K96)
    assert {each.dtype for each in with_k96(SM_103)} == {"mxfp4", "nvfp4"}
    assert with_k96(arch.parse("sm_100")) == set()
    assert [each.k96 for each in raced(SM_103, "nvfp4", 8192)] == [True, True]


def test_a_short_k_is_not_padded():
    assert not raced(SM_103, "nvfp4", 8192, k=256)[0].k96


def test_parts_and_tails_are_whole_rounds_of_three_stages():
    rng, tails = np.random.default_rng(0), 0
    for m, n, k, parts, tail in rng.integers(1, [600, 900, 900, 9, 12], (500, 5)).tolist():
        waves = Waves.of(WIDEST, Gemm("nvfp4", m, 8 * n, 32 * k), 74, Division(parts, tail - 1))
        steps = WIDEST.k_steps(32 * k)
        assert waves.part_steps % 3 == waves.tail_steps % 3 == 0
        assert (waves.parts - 1) * waves.part_steps < steps
        assert steps <= waves.parts * waves.part_steps + waves.tail_steps
        tails += bool(waves.tail_steps)
    assert tails > 100


@pytest.mark.parametrize(("k", "steps"), [(32, 3), (768, 3), (800, 6), (8192, 33)])
def test_k_is_padded_to_three_stages(k, steps):
    assert WIDEST.k_steps(k) == steps


@pytest.mark.slow
@pytest.mark.parametrize("tiling", K96, ids=name_of)
def test_the_product_is_exact_and_our_rules_are_kept(ptx, tiling):
    assert ptx_rules.violations(ptx[tiling], tiling.kernel.name) == set()
    multiply(tiling, ptx[tiling], Gemm(tiling.dtype, 1, 8, 32))
    multiply(tiling, ptx[tiling], ragged(tiling))
    multiply(tiling, ptx[tiling], two_rounds(tiling), late_loads=True)
    multiply_with_tails(tiling, ptx[tiling])


@pytest.mark.slow
def test_the_model_expects_the_descriptor_that_cutlass_makes(cutlass):  # noqa: F811
    assert cutlass("k96 descriptor").item() == tcgen05_cluster.K96_DESCRIPTOR


COMMIT = r"add\.s32[^;]*;\s*mov\.b16[^;]*;[^;]*tcgen05\.commit[^;]*;"
# Whether loads must come late to show it, and the edit.
FAULTS = {
    "a stage released after its first MMA": (
        False,
        rf"(?s)\A(.*?tcgen05\.mma[^;]*;)(.*?)({COMMIT})",
        r"\1\3\2",
    ),
    "no wait for the stage that an MMA runs on into": (
        True,
        r"(?s)\A(.*?tcgen05\.mma.*?){ \.reg \.pred %done;.*?}",
        r"\1",
    ),
    "no second address": (False, rf"(and\.b32[^;]*) {0x3FFF << 16};", r"\1 0;"),
    "scales that always start at byte 0": (False, rf"(or\.b32[^;]*) {-(2**31)};", r"\1 0;"),
    "a tile of scales left from the copy before": (
        False,
        r"(?s)\A(.*?tcgen05\.mma.*?)tcgen05\.cp[^;]*;",
        r"\1",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_rejects(ptx, fault):
    late_loads, *edit = FAULTS[fault]
    faulty = edited(ptx[WIDEST], *edit)
    with pytest.raises(AssertionError, match=r"not equal|descriptor"):
        multiply(WIDEST, faulty, two_rounds(WIDEST), late_loads=late_loads)
