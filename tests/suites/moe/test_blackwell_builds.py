"""The grouped Blackwell builds under the model of a cluster, the static verifier and our rules."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from microbench.core import arch
from microbench.suites.moe import tiled
from microbench.suites.moe.model import Grouped
from tests.fakes.moe import tile_list
from tests.oracle import ptx_rules, tcgen05_cluster, verifier
from tests.suites.gemm import tcgen05_builds, test_mma_sync_verified, test_tcgen05_verified
from tests.suites.gemm.replay import operand
from tests.suites.gemm.tcgen05_builds import name_of
from tests.suites.gemm.test_tcgen05_verified import edited
from tests.suites.moe.builds import every_tiling

pytestmark = pytest.mark.slow
TCGEN05 = every_tiling(arch.parse("sm_100"))
SM_12X = [each for each in every_tiling(arch.parse("sm_120")) if each.scaled]
ALONE, PAIR, SCALED_ALONE, SCALED_PAIR = SMALL = [
    replace(each, grouped=True) for each in test_tcgen05_verified.SMALL
]


@pytest.fixture(scope="module")
def ptx():
    return tcgen05_builds.ptx_of([*TCGEN05, *SMALL])


def launch(tiling, grouped, blocks):
    """The maps, the list of tiles and the integer parameters, as a real launch makes them."""
    division = tiled.division(tiling, grouped, blocks)
    sides = (grouped.sizes, [grouped.n] * grouped.experts) if tiling.scaled else ()
    scale_rows = [sum(rows + -rows % 128 for rows in side) for side in sides]
    maps = tiled.maps(tiling, grouped, division.box_rows, scale_rows)
    sizes = [math.ceil(grouped.k / tiling.k), 0, division.box_rows]
    return maps, tile_list(grouped.sizes, division), sizes


def multiply(tiling, ptx, n, k, sizes, clusters=2):
    grouped, rng = Grouped(tiling.dtype, n, k, sizes), np.random.default_rng(0)
    maps, tiles, parameters = launch(tiling, grouped, clusters * tiling.cluster)
    rows = [operand(tiling.dtype, size, k, rng) if size else None for size in sizes]
    weights = [operand(tiling.dtype, n, k, rng) for _ in sizes]
    memory = {"tiles": tiles, "d": np.full((grouped.rows + 16, n), np.nan, np.float32)}
    for name, parts in (("a", list(filter(None, rows))), ("b", weights)):
        memory[name] = np.vstack([part[1] for part in parts])
        if tiling.scaled:
            memory[f"{name}_scales"] = np.vstack([part[2] for part in parts])
    tcgen05_cluster.launch(ptx, tiling, maps, memory, parameters, clusters)
    alpha = tcgen05_cluster.ALPHA if tiling.scaled else 1
    products = [alpha * a[0] @ b[0].T for a, b in zip(rows, weights, strict=True) if a]
    np.testing.assert_array_equal(memory["d"], np.vstack([*products, np.full((16, n), np.nan)]))


def ragged(tiling):
    """Empty experts first, between and last, and groups that end within a strip, on a strip's
    edge, and just past a tile's. The stages go round more than once."""
    return tiling.n + 8, tiling.k + 32, (0, 3, tiling.m * tiling.cluster + 5, 0, 0, 32, 21, 0)


@pytest.mark.parametrize("tiling", TCGEN05, ids=name_of)
def test_the_product_is_exact(ptx, tiling):
    multiply(tiling, ptx[tiling], 8, 32, (0, 1, 0))  # One cluster has nothing to do.
    multiply(tiling, ptx[tiling], *ragged(tiling))


WIDEST = next(each for each in TCGEN05 if each.scaled and each.paired)
FAULTS = {
    "always the first expert": (r"ld\.global\.b32 (\S+) \[\S+\+16\];", r"mov.b32 \1 0;"),
    "rows that spill into the next group": (
        r"ld\.global\.b32 (\S+) \[\S+\+20\];",
        r"mov.b32 \1 128;",
    ),
    "A's scales without their padding": (r"(ld\.global\.b32 \S+ \[\S+)\+8\]", r"\1+0]"),
    "the first expert's scales of B": (r"(ld\.global\.b32 \S+ \[\S+)\+12\]", r"\1+4]"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_rejects(ptx, fault):
    faulty = edited(ptx[WIDEST], *FAULTS[fault])
    with pytest.raises(AssertionError, match=r"not equal|stored twice"):
        multiply(WIDEST, faulty, *ragged(WIDEST))


def test_every_build_keeps_our_rules(ptx):
    for tiling, code in ptx.items():
        assert ptx_rules.violations(code, tiling.kernel.name) == set(), name_of(tiling)


def test_our_rules_reject_a_list_that_is_read_too_early(ptx):
    early = edited(ptx[PAIR], "griddepcontrol.wait", r"ld.global.b32 %r1, [%rd1+0]; \g<0>")
    assert ptx_rules.violations(early, PAIR.kernel.name) == {"wait for the kernel before"}


def verdict(folder, tiling, code, sizes, k_steps=3):
    grouped = Grouped(tiling.dtype, tiling.n, k_steps * tiling.k, sizes)
    maps, tiles, (k_steps, address, box_rows) = launch(tiling, grouped, tiling.cluster)
    a, b, d, *scales = (verifier.TensorMap(*each) for each in maps.items())
    arguments = [a, b, d, np.uint32(k_steps), address, np.uint32(box_rows), *scales]
    arguments += [np.float32(1)] if tiling.scaled else []
    code = verifier.readable(verifier.with_memory(code, tiles))
    return verifier.verify(code, tiling.kernel, folder, tiling.threads, arguments, tiling.cluster)


def two_groups(tiling):
    """Each is one tile, and neither fills its last strip."""
    return (tiling.m * tiling.cluster - 3, 0, tiling.m * tiling.cluster - 5)


@pytest.mark.parametrize("tiling", SMALL, ids=name_of)
def test_a_small_tcgen05_build_is_race_free(tmp_path, ptx, tiling):
    assert verdict(tmp_path, tiling, ptx[tiling], two_groups(tiling)) == ("race_free", set())


@pytest.mark.parametrize("tiling", SM_12X, ids=name_of)
def test_an_sm_12x_build_is_race_free_and_keeps_to_its_block(tmp_path, tiling):
    code = test_mma_sync_verified.ptx_of(tiling)
    assert not re.search(r"multicast|shared::cluster|mapa|barrier\.cluster", code)
    bare = ptx_rules.with_bare_waits(code)
    found = verdict(tmp_path, tiling, bare, two_groups(tiling), tiling.stages // 2 + 1)
    assert found[0] == "race_free", found


def test_the_verifier_sees_two_groups_write_one_row(tmp_path, ptx):
    spilling = edited(ptx[ALONE], *FAULTS["rows that spill into the next group"])
    assert verdict(tmp_path, ALONE, spilling, two_groups(ALONE))[0] == "potential_race"
