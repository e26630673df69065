"""Which cases take the mma.sync kernel, and in which builds."""

import math

import numpy as np
import pytest

from microbench.core import arch
from microbench.runner import prebuild
from microbench.runner.plan import Plan
from microbench.suites.gemm.cute import PORTABLE, Cute, tilings
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost, mma_sync
from microbench.suites.gemm.tilings.waves import Waves
from tests.fakes.runs import GEMM_AXES
from tests.suites.gemm.test_cute import every_tiling


def units(preset, target):
    needs = prebuild.needs([Plan(config_name=preset)], arch.parse(target))["gemm.cute"]
    return {each.unit for each in needs.kernels.values() if each.file.endswith("mma_sync.py")}


@pytest.mark.parametrize(
    ("target", "backend", "dtype", "resolved", "instruction"),
    [
        ("sm_90", "cute", "bf16", "cute", "wgmma"),
        ("sm_90", PORTABLE, "bf16", PORTABLE, "mma_sync"),
        ("sm_90", "cute", "nvfp4", "cute", "mma_sync"),
        ("sm_90", PORTABLE, "nvfp4", "cute", "mma_sync"),
        ("sm_120", "cute", "fp8", "cute", "mma_sync"),
        ("sm_120", PORTABLE, "bf16", "cute", "mma_sync"),
        ("sm_121", PORTABLE, "lowest", "cute", "mma_sync"),
    ],
)
def test_one_kernel_has_one_name(target, backend, dtype, resolved, instruction):
    target = arch.parse(target)
    axes = Cute().resolve(GEMM_AXES | {"backend": backend, "dtype": dtype}, target)
    assert axes["backend"] == resolved
    assert Cute().unsupported(axes, target) is None
    assert {each.instruction for each in tilings(axes, target)} == {instruction}


@pytest.mark.parametrize(("target", "dtype"), [("sm_90", "fp8"), ("sm_100", "bf16")])
def test_a_skip_says_where_the_kernel_is_offered(target, dtype):
    target = arch.parse(target)
    axes = Cute().resolve(GEMM_AXES | {"backend": PORTABLE, "dtype": dtype, "m": 16}, target)
    assert "bf16 or nvfp4 on Hopper" in Cute().unsupported(axes, target)


def likeliest(m, n, sm_count, k=8192):
    gemm = Gemm("nvfp4", m, n, k)
    card = cost.Card(sm_count, 1792)
    return cost.ranked(mma_sync.tilings(gemm, False, cold=False), gemm, card, cold=False)[0]


def filled(tiling, waves, m, n, k, sm_count):
    """The share of the SMs' time that goes into the product, if every stage takes as long."""
    steps = math.ceil(waves.whole / waves.clusters) * tiling.k_steps(k)
    if waves.rest:
        steps += max(waves.part_steps, waves.tails_each * waves.tail_steps)
    return m * n * k / (sm_count * steps * tiling.m * tiling.n * tiling.k)


def test_the_number_of_sms_decides_the_tile():
    """192 rows make 176 tiles, which are one wave of 188 SMs but not of 170."""
    assert likeliest(2048, 2048, 188, k=2048).tiling.m == 192
    assert likeliest(2048, 2048, 170, k=2048).tiling.m != 192
    assert likeliest(16, 2**20, 188).tiling.m == 64


def test_few_tiles_of_a_long_k_are_shared_among_the_sms():
    _, tiling, _, waves = likeliest(64, 2048, 188, k=32768)
    assert waves.parts > 2
    assert filled(tiling, waves, 64, 2048, 32768, 188) > 0.8


@pytest.mark.parametrize("sm_count", [36, 48, 84, 170, 188])
def test_large_products_fill_most_of_their_waves(sm_count):
    largest, chosen, plain = mma_sync.builds("nvfp4", False)[0], [], []
    for m, n in np.random.default_rng(0).integers(2048, 8192, (100, 2)).tolist():
        _, tiling, _, waves = likeliest(m, n, sm_count)
        chosen.append(filled(tiling, waves, m, n, 8192, sm_count))
        whole = Waves.of(largest, Gemm("nvfp4", m, n, 8192), sm_count)
        plain.append(filled(largest, whole, m, n, 8192, sm_count))
    assert np.mean(chosen) > max(0.95, np.mean(plain))
    assert min(chosen) > 0.85


def test_hopper_proves_the_builds_that_sm_12x_runs():
    on_hopper = every_tiling(arch.parse("sm_90"))
    for real, emulated in zip(*(mma_sync.builds("nvfp4", e) for e in (False, True)), strict=True):
        assert emulated.kernel.defines == {**real.kernel.defines, "emulated": True}
        assert emulated in on_hopper
    assert set(mma_sync.builds("bf16", False)) <= set(on_hopper)
    assert len(units("quick", "sm_90")) == 3


@pytest.mark.parametrize(
    ("m", "tile_m", "measured_us"), [(64, 64, 57.4), (512, 256, 209), (4096, 256, 1613)]
)
def test_the_emulations_estimate_is_near_an_h100s_time(m, tile_m, measured_us):
    gemm = Gemm("nvfp4", m, 8192, 8192)
    (tiling,) = mma_sync.tilings(gemm, emulated=True, cold=True)
    assert tiling.m == tile_m
    estimated = cost.ranked([tiling], gemm, mma_sync.HOPPER, cold=True)[0].microseconds
    assert estimated == pytest.approx(measured_us, rel=0.05)


@pytest.mark.parametrize("m", [128, 192, 256])
def test_the_emulation_expands_each_weight_once_where_one_tile_holds_all_the_rows(m):
    (tiling,) = mma_sync.tilings(Gemm("nvfp4", m, 8192, 8192), emulated=True, cold=True)
    assert tiling.m == m


@pytest.mark.parametrize("target", ["sm_120", "sm_121"])
def test_every_build_fits_and_is_in_a_preset_which_the_tests_audit(target):
    kernels = [each.kernel for dtype in mma_sync.OPCODES for each in mma_sync.builds(dtype, False)]
    assert {each.unit for each in kernels} == units("full", target)
    assert max(each.shared_bytes for each in kernels) <= arch.parse(target).shared_per_block
