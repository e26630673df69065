"""How tiles are chosen and dealt to SMs, on shapes and cards that no preset has."""

import math

import numpy as np
import pytest

from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.suites.gemm import tiled
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost, wgmma
from microbench.suites.gemm.tilings.waves import Division, Waves

H200 = cost.Card(132, 4800)


def random_products(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        m, n, k = (int(2 ** rng.uniform(low, high)) for low, high in ((0, 13), (0, 12), (0, 11)))
        yield Gemm(str(rng.choice(["bf16", "fp8"])), m, 8 * n, 16 * k)


def best(gemm, card=H200):
    return cost.ranked(wgmma.tilings(gemm, False, True), gemm, card, True)[0]


def test_the_parts_and_tails_of_a_tile_cover_its_k_once_and_fit_the_gpu():
    rng = np.random.default_rng(1)
    tiling = wgmma.Wgmma(dtype="bf16", m=128, n=64, cluster_m=2)
    kinds = set()
    for gemm in random_products(2, 3000):
        resident, parts, tail = rng.integers((1, 1, 0), (100, 20, 12)).tolist()
        waves = Waves.of(tiling, gemm, resident, Division(parts, tail))
        steps = tiling.k_steps(gemm.k)
        assert waves.whole + waves.rest == math.prod(tiling.cluster_tiles(gemm))
        assert 1 <= waves.clusters <= resident
        assert (waves.parts - 1) * waves.part_steps < steps
        assert waves.tail_steps == max(0, steps - waves.parts * waves.part_steps)
        if waves.rest:
            # An owner waits for the other parts, so none of them may be queued behind it.
            assert waves.whole % waves.clusters == 0
            assert waves.parts * waves.rest + bool(waves.tail_steps) <= waves.clusters
        kinds.add((waves.parts > 1, waves.tail_steps > 0))
    assert len(kinds) == 4


def test_every_shape_has_a_few_builds_that_fit_an_sm_and_the_rules_of_tma():
    for gemm in random_products(3, 40):
        assert 1 <= len(wgmma.tilings(gemm, False, True)) <= 1 + sum(wgmma.BUILT_FOR.values())
        for tiling in wgmma.shapes(gemm, gemm.dtype == "fp8"):
            assert tiling.stages >= 3
            assert tiling.kernel.shared_bytes <= tiling.shared_limit
            assert tiling.staging_bytes >= 128 * tiling.warpgroups * tiling.store_columns
            for layout in tiled.maps(tiling, gemm).values():
                assert 1 <= layout.box[0] <= 256
                assert layout.box[1] % 16 == 0


@pytest.mark.parametrize("sms", [132, 114, 78, 60])
def test_products_that_memory_does_not_limit_keep_the_sms_busy(sms):
    rng = np.random.default_rng(sms)
    for m, n, k in rng.integers((500, 100, 512), (2000, 2000, 1500), (15, 3)).tolist():
        gemm = Gemm("bf16", m, 16 * n, 16 * k)
        _, tiling, _, waves = best(gemm, cost.Card(sms, 3350))
        steps, turns = tiling.k_steps(gemm.k), math.ceil(waves.whole / waves.clusters)
        longest = turns * steps + bool(waves.rest) * waves.part_steps
        busy = (waves.whole + waves.rest) * tiling.cluster * steps / longest
        assert busy > 0.8 * sms, (gemm, tiling, waves)


def test_one_token_on_few_weight_rows_divides_k():
    choice = best(Gemm("bf16", 1, 1280, 8192))
    assert choice.tiling.swapped
    assert choice.waves.parts >= 3
    assert f"K of {choice.waves.rest} of {choice.waves.rest} tiles in" in str(choice)


def test_tiles_are_cut_to_the_tokens():
    tiling = best(Gemm("bf16", 700, 4096, 14336)).tiling
    assert (tiling.swapped, tiling.n) == (True, 176)


def test_the_likeliest_pair_races_sharing_either_operand():
    """Sharing the tokens here is 11% slower than cuBLASLt, whose pairs share the weights."""
    gemm = Gemm("bf16", 512, 3072, 8192)
    raced = cost.varied(
        cost.ranked(wgmma.tilings(gemm, False, True), gemm, H200, True), tiled.RACED
    )
    whole = [each.tiling for each in raced if not each.waves.rest]
    assert {(t.cluster_m, t.cluster_n) for t in whole if (t.m, t.n) == (128, 96)} >= {
        (1, 2),
        (2, 1),
    }


def test_a_race_holds_builds_that_are_not_alike():
    gemm = Gemm("bf16", 16384, 16384, 16384)
    choices = cost.ranked(wgmma.shapes(gemm, False), gemm, H200, False)
    raced = cost.varied(choices, 8)
    assert raced[0] == choices[0]
    assert len({each.tiling.m for each in raced}) > len({each.tiling.m for each in choices[:8]})


def test_a_build_whose_cluster_the_gpu_refuses_is_left_out():
    gemm = Gemm("bf16", 4096, 4096, 4096)
    choices = cost.ranked(
        wgmma.shapes(gemm, False), gemm, H200, True, lambda t: 16 * (t.cluster == 1)
    )
    assert {each.tiling.cluster for each in choices} == {1}


@pytest.mark.slow
def test_the_widest_tiles_of_each_height_pass_their_audit():
    """These come nearest to spilling."""
    builds = [
        wgmma.Wgmma(
            dtype=dtype, promote=dtype == "fp8", m=m, n=widest[dtype == "fp8"], swapped=swap
        )
        for m, widest in wgmma.WIDEST.items()
        for dtype in ("bf16", "fp8")
        for swap in (False, True)
    ]
    with Builder(arch.parse("sm_90"), spare_cores=0) as builder:
        assert len(builder.build([each.kernel for each in builds]).audits) == len(builds)
