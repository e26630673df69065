"""The PTX of sm_12x's NVFP4 builds under the static verifier, and our own rules for it."""

import re
from pathlib import Path

import pytest

from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings.mma_sync import builds
from tests.oracle import ptx_rules, verifier
from tests.suites.gemm import replay

pytestmark = pytest.mark.slow

BUILDS = builds("nvfp4", emulated=False)
each_build = pytest.mark.parametrize("tiling", BUILDS, ids=lambda each: f"{each.m}x{each.n}")


def ptx_of(tiling):
    with Builder(arch.parse("sm_120")) as builder:
        (cubin,) = builder.build([tiling.kernel]).cubins.values()
    return Path(cubin).with_suffix(".ptx").read_text()


def verdict(ptx, tiling, folder):
    """On one block with two tiles, which between them go round the ring of stages."""
    gemm = Gemm(tiling.dtype, 2 * tiling.m, tiling.n, (tiling.stages // 2 + 1) * tiling.k)
    arguments = replay.verifier_arguments(tiling, gemm)
    bare = ptx_rules.with_bare_waits(ptx)
    return verifier.verify(bare, tiling.kernel, folder, tiling.threads, arguments)[0]


@pytest.mark.parametrize("tiling", [*BUILDS, builds("mxfp8", emulated=False)[0]], ids=str)
def test_no_race_and_no_deadlock(tmp_path, tiling):
    """mxfp8's is the one build with only two stages."""
    assert verdict(ptx_of(tiling), tiling, tmp_path) == "race_free"


@pytest.mark.parametrize(
    ("removed", "expected"),
    [(r"mbarrier\.arrive\.shared", "not_wellsynced"), (r"bar\.warp\.sync", "potential_race")],
    ids=["stages never released", "one lane acts before the others"],
)
def test_the_verifier_rejects(tmp_path, removed, expected):
    faulty = re.sub(rf"{removed}[^;]*;", "", ptx_of(BUILDS[-1]))
    assert verdict(faulty, BUILDS[-1], tmp_path) == expected


def keeps_proxy_fences(ptx):
    """Every lane fences, and the warp meets, before a stage is released or a box is stored."""
    kinds = {
        "fence.proxy.async": "f",
        "bar.warp.sync": "m",
        "mbarrier.arrive.shared": "r",
        "ldmatrix": "l",
        "ld.shared": "l",
        "stmatrix": "w",
        "cp.async.bulk.tensor.2d.global": "s",
    }
    ptx = re.sub(r"(?s)red\.relaxed.*?retry:", "", ptx)  # The loader's pacing meets too.
    order = "".join(kinds[each] for each in re.findall("|".join(kinds), ptx))
    # The first meeting lies between reading the tag of a divided K and flipping it.
    return bool(re.fullmatch("m(l+fmr)+(m?w+fms)+", order))


@each_build
def test_a_proxy_fence_parts_what_lanes_do_in_shared_memory_from_what_tma_does(tiling):
    """The verifier passes a kernel that lacks one."""
    ptx = ptx_of(tiling)
    assert keeps_proxy_fences(ptx)
    for fence in re.finditer(r"fence\.proxy\.async", ptx):
        assert not keeps_proxy_fences(ptx[: fence.start()] + ptx[fence.end() :])


@each_build
def test_nothing_reaches_beyond_the_block(tiling):
    ptx = ptx_of(tiling)
    assert "cp.async.bulk.tensor.2d.shared::cta" in ptx
    assert not re.search(r"multicast|shared::cluster|mapa|barrier\.cluster|nctapercluster", ptx)
