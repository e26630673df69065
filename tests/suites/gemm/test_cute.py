"""The host's side of our own kernels: shape rules, grids, and what a launch passes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.runner.plan import Plan, skip_reason
from microbench.suites.gemm import cute, tiled
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import mma_sync, wgmma

HOPPER = arch.parse("sm_90")
TARGETS = [arch.parse(name) for name in ("90", "100", "120")]


def reasons(target=HOPPER, **values):
    cases = Plan(probes="gemm.cute", overrides=values).resolve(target).cases
    ours = [case for case in cases if case.probe == "gemm.cute"]
    return {skip_reason(case, target, target.shared_per_block) for case in ours}


def every_tiling(target):
    cases = Plan(probes="gemm.cute", config_name="full").resolve(target).cases
    runs = [c for c in cases if not skip_reason(c, target, target.shared_per_block)]
    tiled_cases = [c for c in runs if c.probe == "gemm.cute" and c.axes["dtype"] != "nvfp4_bf16"]
    found = [t for case in tiled_cases for t in cute.tilings(case.axes, target)]
    # The largest cluster, whose blocks fetch shares of B that are no whole repeat of the swizzle.
    if target.has(arch.Feature.WGMMA):
        found.append(wgmma.Wgmma(dtype="bf16", m=64, n=136, cluster_m=4, cluster_n=2, swapped=True))
    # A case builds only one tile of the emulation, and the preset's shapes do not reach them all.
    if any(getattr(each, "emulated", False) for each in found):
        found += mma_sync.builds("nvfp4", emulated=True)
        # Hopper has no mxfp8, so bf16 stands in to prove its tiles and stages.
        found += [replace(each, dtype="bf16") for each in mma_sync.builds("mxfp8", emulated=False)]
    return list(dict.fromkeys(found))


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ({"dtype": "bf16", "m": 333, "n": 1048, "k": 72}, None),
        ({"dtype": "bf16", "n": 1001}, "needs n to be a multiple of 8, for bf16"),
        ({"dtype": "fp8", "k": 1000}, "needs k to be a multiple of 16, for fp8"),
        ({"dtype": "nvfp4_bf16", "m": 13, "n": 1001, "k": 96}, None),
        ({"dtype": "nvfp4_bf16", "k": 48}, "needs k to be a multiple of 32, for nvfp4_bf16"),
    ],
)
def test_a_shape_that_a_kernel_cannot_take_is_skipped_with_the_rule(values, rule):
    assert reasons(**values) == {rule}


def test_without_tma_only_the_weights_only_kernel_runs():
    ampere = arch.parse("sm_80")
    assert reasons(ampere, dtype="bf16") == {"needs TMA, which sm_80 does not have"}
    assert reasons(ampere, dtype="nvfp4_bf16", m=16) == {None}


def test_a_target_that_the_assembler_would_misname_gets_no_dsl_kernel():
    (reason,) = reasons(arch.parse("sm_110"), dtype="bf16")
    assert reason == "needs a kernel of ours for bf16, which sm_110a does not have"


def test_a_backend_can_be_chosen_alone():
    for backend in ("cute", "cublaslt"):
        cases = Plan("gemm", overrides={"backend": backend}).resolve(HOPPER).cases
        assert {case.axes["backend"] for case in cases if "backend" in case.axes} == {backend}


@pytest.mark.parametrize("target", TARGETS, ids=lambda each: each.target)
def test_maps_and_grids_keep_to_the_rules_of_tma_and_the_scheduler(target):
    rng = np.random.default_rng(1)
    for tiling in every_tiling(target):
        for m, n, k in rng.integers(1, 600, (5, 3)).tolist():
            gemm = Gemm(tiling.dtype, m * 7, n * 8, k * 32)
            for layout in tiled.maps(tiling, gemm).values():
                rows, width = layout.box
                assert layout.matrix[1] % 16 == width % 16 == 0
                assert max(rows, width // layout.element_bytes) <= 256
                assert layout.swizzle in (0, width)
            grid, (a, b) = tiled.grid(tiling, gemm, 66), tiling.sides(gemm)
            tall, wide = tiling.m * tiling.cluster_m, tiling.n * tiling.cluster_n
            assert 0 <= grid.rows * tall - a < tall
            assert 0 <= grid.columns * wide - b < wide
            assert 0 <= grid.k_steps * tiling.k - gemm.k < tiling.k
            assert 1 <= grid.band <= grid.rows


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS, ids=lambda each: each.target)
def test_each_kernel_takes_the_parameters_that_a_launch_passes_and_any_grid(target):
    """The DSL drops a parameter that is not used, and folds a constant grid into the kernel."""
    tilings = every_tiling(target)
    with Builder(target, spare_cores=0) as builder:
        cubins = builder.build([tiling.kernel for tiling in tilings]).cubins
    assert tilings
    for tiling in tilings:
        ptx = Path(cubins[tiling.kernel.unit]).with_suffix(".ptx").read_text()
        parameters = re.findall(r"^\s+\.param (?:\.align 64 )?\.(\w+) ", ptx, re.MULTILINE)
        sizes = ["u32"] * len(tiled.Grid._fields) + ["u32", "u32", "u32", "u64"]
        assert parameters == ["b8"] * 5 + sizes + ["b8", "b8", "f32"] * tiling.scaled
        assert "%nctaid.x" in ptx
        assert f".reqntid {tiling.threads}," in ptx
        assert "griddepcontrol.wait" in ptx
