"""The tcgen05 kernel under the static verifier and our own rules, as it is and with faults.

The verifier follows every cell of TMEM, so it takes minutes on the builds that cases race. It gets
those if VERIFY_EVERY_BUILD is set, and otherwise small builds of the same source.
"""

import os
import re
from dataclasses import dataclass

import pytest

from microbench.suites.gemm.tilings.tcgen05 import Tcgen05
from tests.oracle import ptx_rules, verifier
from tests.suites.gemm import replay
from tests.suites.gemm.tcgen05_builds import TILINGS, expecting_fewer, name_of, ptx_of

pytestmark = pytest.mark.slow


@dataclass(frozen=True, kw_only=True)
class Small(Tcgen05):
    stages = 2
    row_bytes: int = 32


ALONE = Small(dtype="bf16", m=64, n=32, row_bytes=128)
PAIR = Small(dtype="bf16", m=128, n=32, cluster_m=2)
SCALED_ALONE = Small(dtype="nvfp4", m=128, n=256)
SCALED_PAIR = Small(dtype="nvfp4", m=128, n=64, cluster_m=2)
# And their tiles. The third writes the first's columns again, as the second does at 256 columns.
SMALL = {ALONE: 3, PAIR: 3, SCALED_ALONE: 2, SCALED_PAIR: 2}
SWAPPED = Small(dtype="bf16", m=128, n=16, swapped=True)
MX = [
    Small(dtype="mxfp8", m=128, n=64, row_bytes=128),
    Small(dtype="mxfp4", m=128, n=64, row_bytes=64),
]


@pytest.fixture(scope="module")
def ptx():
    return ptx_of([*SMALL, SWAPPED, *MX, *TILINGS])


def product(tiling, tiles, k_steps=3):
    """The tiles go down M, so that narrow ones use the first half of B's scales: the verifier
    orders an MMA after a copy only if its scales start at the copy's first column."""
    m, n = tiles * tiling.m * tiling.cluster_m, tiling.n * tiling.cluster_n
    return replay.product(tiling, m, n, k_steps * tiling.k)


def verdict(folder, tiling, ptx, gemm, **options):
    launch = (tiling.threads, replay.verifier_arguments(tiling, gemm), tiling.cluster)
    return verifier.verify(verifier.readable(ptx), tiling.kernel, folder, *launch, **options)


def edited(ptx, old, new):
    faulty, count = re.subn(old, new, ptx)
    assert count
    return faulty


@pytest.mark.parametrize("tiling", [*SMALL, SWAPPED, *MX], ids=name_of)
def test_a_small_build_is_race_free(tmp_path, ptx, tiling):
    gemm = product(tiling, SMALL.get(tiling, 2))
    assert verdict(tmp_path, tiling, ptx[tiling], gemm) == ("race_free", set())


@pytest.mark.parametrize("tiling", [ALONE, PAIR, SWAPPED], ids=name_of)
def test_bf16_equals_the_product(tmp_path, ptx, tiling):
    gemm = product(tiling, tiles=2)
    reference = verifier.product_reference(tmp_path, gemm)
    assert verdict(tmp_path, tiling, ptx[tiling], gemm, **reference) == ("verified", set())


def test_a_wrong_product_is_not_proved(tmp_path, ptx):
    gemm = product(ALONE, tiles=1)
    swapped = edited(ptx[ALONE], r"(cvt\.rn\.bf16x2\.f32 \S+) (\S+), (\S+);", r"\1 \3, \2;")
    reference = verifier.product_reference(tmp_path, gemm)
    assert verdict(tmp_path, ALONE, swapped, gemm, **reference)[0] == "equivalence_not_proven"


RACE, STUCK = "conflicting_accesses_unordered", "not_wellsynced"
EARLY_RELEASE = r"(?s)(tcgen05\.ld.*?wait::ld[^;]*;)(.*?mbarrier\.arrive\.shared.*?\$L__\w+:)"
# The code that the verifier must report, the build, its tiles, and the edit.
FOR_THE_VERIFIER = {
    "sums released before they are read": (RACE, ALONE, 3, EARLY_RELEASE, r"\2 \1"),
    "staging overwritten while TMA reads it": (RACE, ALONE, 2, r"cp\.async\.bulk\.wait.*", ""),
    "arrivals that do not wait for the MMAs": (
        "access_completion_before",
        ALONE,
        1,
        r"tcgen05\.commit\S+",
        "mbarrier.arrive.shared::cta.b64 _,",
    ),
    "TMEM never freed": ("tmem_missing_dealloc", ALONE, 1, r"tcgen05\.dealloc.*", ""),
    "a commit that the peer never sees": (STUCK, PAIR, 1, r"(mov\.b16\s+\S+) 3;", r"\1 1;"),
    "scales that are not waited for": (STUCK, SCALED_PAIR, 1, *expecting_fewer(1024)),
    "a pair that leaves apart": (
        "paired_access",
        PAIR,
        1,
        r"(?s)(.*)barrier\.cluster\.arrive;\s*barrier\.cluster\.wait;",
        r"\1bar.sync 0;",
    ),
}


@pytest.mark.parametrize("fault", FOR_THE_VERIFIER)
def test_the_verifier_rejects(tmp_path, ptx, fault):
    expected, tiling, tiles, *edit = FOR_THE_VERIFIER[fault]
    result, codes = verdict(tmp_path, tiling, edited(ptx[tiling], *edit), product(tiling, tiles))
    assert result != "race_free"
    assert any(code.startswith(expected) for code in codes), codes


@pytest.mark.skipif("VERIFY_EVERY_BUILD" not in os.environ, reason="set VERIFY_EVERY_BUILD")
@pytest.mark.parametrize("tiling", TILINGS, ids=name_of)
def test_a_raced_build_is_race_free(tmp_path, tiling):
    ptx = ptx_of([tiling])
    tiles = 2 if tiling.scaled and tiling.n == 256 else 3
    gemm = product(tiling, tiles, tiling.stages // tiles + 1)
    assert verdict(tmp_path, tiling, ptx[tiling], gemm) == ("race_free", set())


def test_every_build_keeps_our_rules(ptx):
    for tiling, code in ptx.items():
        assert ptx_rules.violations(code, tiling.kernel.name) == set(), name_of(tiling)


@pytest.mark.parametrize(
    ("removed", "rules"),
    [
        ("tcgen05.wait::ld", {"wait for loads"}),
        ("tcgen05.fence::before", {"fence before a barrier", "fence before an arrival"}),
        ("tcgen05.fence::after", {"fence after a barrier"}),
        ("fence.proxy.async", {"proxy fence before a TMA store"}),
        ("griddepcontrol.wait", {"wait for the kernel before"}),
        ("tcgen05.relinquish", {"relinquish"}),
    ],
)
def test_our_rules_reject(ptx, removed, rules):
    faulty = edited(ptx[SCALED_PAIR], f"{removed}.*", "")
    assert ptx_rules.violations(faulty, SCALED_PAIR.kernel.name) == rules
