"""Which cases take the mma.sync kernel, and in which builds."""

import math

import numpy as np
import pytest

from microbench.core import arch
from microbench.runner import prebuild
from microbench.runner.plan import Plan
from microbench.suites.gemm.cute import PORTABLE, Cute, tilings
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import mma_sync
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


def raced(m, n, sm_count):
    gemm = Gemm("nvfp4", m, n, 8192)
    return mma_sync.likeliest(mma_sync.tilings(gemm, False), gemm, sm_count)


@pytest.mark.parametrize(
    ("m", "n", "sm_count", "heights"),
    [
        (16, 2**20, 188, [64]),
        (128, 8192, 188, [64, 128]),
        (1024, 1024, 188, [64, 128]),
        (2048, 2048, 188, [192, 256]),  # 176 tiles, where 256 rows would make 128.
        (2048, 2048, 170, [256, 128]),  # There the 176 would take two waves.
        (8192, 8192, 188, [256, 192]),
    ],
)
def test_the_tile_that_fills_the_waves_comes_first(m, n, sm_count, heights):
    assert [each.m for each in raced(m, n, sm_count)] == heights


@pytest.mark.parametrize("sm_count", [36, 48, 84, 170, 188])
def test_large_products_fill_most_of_their_waves(sm_count):
    def filled(tiling, m, n):
        waves = math.ceil(math.ceil(m / tiling.m) * math.ceil(n / tiling.n) / sm_count)
        return m * n / (waves * sm_count * tiling.m * tiling.n)

    shapes = np.random.default_rng(0).integers(2048, 8192, (200, 2)).tolist()
    fills = [max(filled(each, m, n) for each in raced(m, n, sm_count)) for m, n in shapes]
    largest = mma_sync.builds("nvfp4", False)[0]
    assert np.mean(fills) > max(0.9, np.mean([filled(largest, m, n) for m, n in shapes]))


def test_hopper_proves_the_builds_that_sm_12x_runs():
    on_hopper = every_tiling(arch.parse("sm_90"))
    for real, emulated in zip(*(mma_sync.builds("nvfp4", e) for e in (False, True)), strict=True):
        assert emulated.kernel.defines == {**real.kernel.defines, "emulated": True}
        assert emulated in on_hopper
    assert set(mma_sync.builds("bf16", False)) <= set(on_hopper)
    assert len(units("quick", "sm_90")) == 2


@pytest.mark.parametrize("target", ["sm_120", "sm_121"])
def test_every_build_fits_and_is_in_a_preset_which_the_tests_audit(target):
    kernels = [each.kernel for dtype in mma_sync.OPCODES for each in mma_sync.builds(dtype, False)]
    assert {each.unit for each in kernels} == units("full", target)
    assert max(each.shared_bytes for each in kernels) <= arch.parse(target).shared_per_block
