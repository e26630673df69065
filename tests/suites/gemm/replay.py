"""Launches a dense build in the model of its clusters, as the host would launch it on a GPU."""

import ml_dtypes
import numpy as np

from microbench.core.formats import scale_layout
from microbench.core.formats.block_scaled import BLOCK_SCALED
from microbench.suites.gemm import tiled
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings.waves import WHOLE, Division, Waves
from tests.oracle import lanes, tcgen05_cluster, verifier


def operand(dtype, rows, k, rng):
    """Values whose sums are exact, and as the GPU holds them: their bytes, and their scales'."""
    values = rng.integers(-3, 4, (rows, k)).astype(np.float32)
    if not (format := BLOCK_SCALED.get(dtype)):
        stored = values.astype(ml_dtypes.bfloat16 if dtype == "bf16" else ml_dtypes.float8_e4m3fn)
        return values, stored.view(np.uint8), None
    codes = format.encode_scales(rng.integers(1, 8, (rows, k // format.block)).astype(np.float32))
    tiles = scale_layout.tile(codes).reshape(-(-rows // 128), -1)
    scales = format.decode_scales(codes).repeat(format.block, axis=1)
    return values * scales, format.encode_values(values), tiles


def sizes(tiling, gemm, waves):
    """The integer parameters, up to the address of the partial sums."""
    return [*tiled.grid(tiling, gemm, waves.clusters), waves.whole, waves.parts, waves.part_steps]


def verifier_arguments(tiling, gemm):
    """For one cluster, whose tiles are all whole: the verifier follows no wait on global memory."""
    a, b = "ba" if tiling.swapped else "ab"  # The product's own names, which a reference uses.
    objects = {"a": a, "a_edge": a, "b": b, "b_edge": b}
    layouts = tiled.maps(tiling, gemm).items()
    maps = [verifier.TensorMap(objects.get(name, name), layout) for name, layout in layouts]
    integers = map(np.uint32, sizes(tiling, gemm, Waves.of(tiling, gemm, 1)))
    alpha = [np.float32(1)] if tiling.scaled else []
    return [*maps[:5], *integers, np.zeros(1, np.uint32), *maps[5:], *alpha]


def product(tiling, a_rows, b_rows, k):
    """The one in which the kernel's A and B have so many rows."""
    return Gemm(tiling.dtype, *((b_rows, a_rows) if tiling.swapped else (a_rows, b_rows)), k)


def multiply(tiling, ptx, gemm, resident=2, division=WHOLE, late_loads=False):
    """A divided product is launched twice, on new operands, with the first launch's sums left."""
    waves, rng = Waves.of(tiling, gemm, resident, division), np.random.default_rng(0)
    memory = {"partials": np.full(tiled.partial_bytes(tiling, waves) // 4, 2**32 - 1, np.uint32)}
    launch = (memory, [*sizes(tiling, gemm, waves), lanes.PARTIALS], waves.clusters, late_loads)
    for _ in range(2 if waves.rest else 1):
        x, w = "ba" if tiling.swapped else "ab"
        tokens, memory[x], memory[f"{x}_scales"] = operand(gemm.dtype, gemm.m, gemm.k, rng)
        weights, memory[w], memory[f"{w}_scales"] = operand(gemm.dtype, gemm.n, gemm.k, rng)
        memory["d"] = np.full((gemm.m, gemm.n), np.nan, np.float32)
        tcgen05_cluster.launch(ptx, tiling, tiled.maps(tiling, gemm), *launch)
        alpha = tcgen05_cluster.ALPHA if tiling.scaled else 1
        np.testing.assert_array_equal(memory["d"], alpha * tokens @ weights.T)
    return waves


def ragged(tiling):
    """Three tiles for each of two clusters. The last reach just past a tile's edge, which leaves
    whole boxes outside the maps. The stages go round more than once."""
    a, b = tiling.m * tiling.cluster_m, 2 * tiling.n * tiling.cluster_n
    past_a, past_b = (8, 5) if tiling.swapped else (5, 8)
    return product(tiling, a + past_a, b + past_b, tiling.k * (tiling.stages // 2) + 32)


def multiply_in_parts(tiling, ptx, tiles, resident, parts, tail, late_loads=False):
    """Ragged tiles in a row. Each part is a round of stages, and a tail is one more."""
    steps = (parts + tail) * tiling.joined_stages
    a, b = tiling.m * tiling.cluster_m - 8, tiles * tiling.n * tiling.cluster_n - 8
    gemm = product(tiling, a, b, steps * tiling.k - (32 if tiling.k > 32 else 8))
    asked = Division(parts, tiling.joined_stages if tail else 0)
    waves = multiply(tiling, ptx, gemm, resident, asked, late_loads)
    assert (waves.rest, waves.parts, bool(waves.tail_steps)) == (tiles % resident, parts, tail)


def multiply_with_tails(tiling, ptx, whole_waves=0, late_loads=False):
    """The last two tiles are in two parts each, and a fifth cluster takes both of their tails."""
    multiply_in_parts(tiling, ptx, 5 * whole_waves + 2, 5, 2, True, late_loads)


# Edits of the PTX, each of which breaks the hand-over of sums.
DIVIDED_FAULTS = {
    "a tag that is not kept for the next launch": (r"st\.global\.b32[^;]*;", ""),
    "sums that are not waited for": (r"@%again bra\.uni retry;", ""),
    "sums that are not published": (r"st\.relaxed\.gpu\.global\.v4[^;]*;", ""),
    "a tag that is left in the sums": (r"and\.b32 (%w\d+), \S+ -2; (mov\.b32)", r"\2"),
}
