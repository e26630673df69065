"""Launches one of our CuTe DSL kernels on a case's operands."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microbench.core.dtypes import DTYPES
from microbench.core.formats.scale_layout import TILE_ROWS, tiled_bytes
from microbench.core.outcomes import Skip
from microbench.core.records import Device
from microbench.harness.context import Function
from microbench.harness.stopwatch import Launch
from microbench.harness.tensor_map import tensor_map
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.gemm.tilings import cost
from microbench.suites.gemm.tilings.tiling import STRIP_ROWS, Tiling
from microbench.suites.gemm.tilings.waves import WHOLE, Division, Waves

BF16_BYTES, FP32_BYTES, SCALE_WORD_BYTES = 2, 4, 8
LINE_BYTES = 128
RACED = 9  # cuBLASLt is asked for 16, and offers 8 on Hopper.
SWIZZLED_PITCHES = (32, 64, 128)


class Map(NamedTuple):
    """The arguments of `tensor_map`, after the address."""

    matrix: tuple[int, int]
    box: tuple[int, int]
    element_bytes: int
    swizzle: int = 0
    planes: tuple[int, int] | None = None


def maps(tiling: Tiling, gemm: Gemm) -> dict[str, Map]:
    """By the kernel's names for them, in the order of its parameters."""
    bits, row = DTYPES[gemm.dtype].bits, tiling.row_bytes
    pitch, element = gemm.k * bits // 8, max(1, bits // 8)
    sides = list(zip("ab", tiling.sides(gemm), tiling.box_rows, strict=True))
    found = {name: Map((rows, pitch), (box, row), element, row) for name, rows, box in sides}
    tall, wide = STRIP_ROWS, tiling.store_columns
    if tiling.swapped:
        tall, wide = wide, tall
    wide *= BF16_BYTES
    swizzle = wide if wide in SWIZZLED_PITCHES else 0
    found["d"] = Map((gemm.m, gemm.n * BF16_BYTES), (tall, wide), BF16_BYTES, swizzle)
    for name, rows, box in sides:  # See `Edge` in the kernels.
        found[f"{name}_edge"] = found[name]._replace(box=(rows % box or box, row))
    if tiling.scaled:
        # A row of these maps holds the scales of 128 rows of the operand.
        pitch = tiled_bytes(TILE_ROWS, gemm.k // tiling.values_per_scale)
        for (name, rows, _), tile in zip(sides, (tiling.m, tiling.b_rows), strict=True):
            tiles = (math.ceil(tile / TILE_ROWS), tiling.scale_bytes(TILE_ROWS))
            matrix = (math.ceil(rows / TILE_ROWS), pitch)
            found[f"{name}_scales"] = Map(matrix, tiles, SCALE_WORD_BYTES)
    return found


class Grid(NamedTuple):
    """The integer parameters that every dense kernel takes."""

    k_steps: int
    rows: int
    columns: int
    band: int
    a_rows: int
    b_rows: int


def grid(tiling: Tiling, gemm: Gemm, clusters: int) -> Grid:
    rows, columns = tiling.cluster_tiles(gemm)
    tall, wide = tiling.m * tiling.cluster_m, tiling.n * tiling.cluster_n
    square = math.sqrt(min(clusters, rows * columns) * wide / tall)
    band = math.ceil(rows / max(1, round(rows / square)))
    return Grid(tiling.k_steps(gemm.k), rows, columns, band, *tiling.sides(gemm))


def _resident_clusters(tiling: Tiling, function: Function, device: Device) -> int:
    if tiling.cluster == 1:
        return device.sm_count
    return function.cluster(tiling.threads, tiling.cluster)


def resident_clusters(tiling: Tiling, function: Function, device: Device) -> int:
    if not (resident := _resident_clusters(tiling, function, device)):
        raise Skip(f"this GPU cannot hold a cluster of {tiling.cluster} blocks")
    return resident


def raced(builds: list[Tiling], operands: Operands, cold: bool) -> list[cost.Choice]:
    """The likeliest ways to run these builds on the GPU at hand."""
    bench = operands.bench

    def resident(tiling: Tiling) -> int:
        return _resident_clusters(tiling, bench.load(tiling.kernel), bench.device)

    choices = cost.ranked(builds, operands.gemm, cost.Card.of(bench.device), cold, resident)
    if not choices:
        raise Skip("this GPU cannot hold the clusters of any of our builds")
    return cost.varied(choices, RACED)


def partial_bytes(tiling: Tiling, waves: Waves) -> int:
    """See kernels/gemm/cute/partials.py: a line of tags for each block, and then the sums."""
    sums = waves.pieces * tiling.m * tiling.n * FP32_BYTES
    return tiling.cluster * (waves.clusters * LINE_BYTES + sums)


def launcher(tiling: Tiling, operands: Operands, division: Division = WHOLE) -> Launch:
    bench, gemm = operands.bench, operands.gemm
    a, b = (operands.b, operands.a) if tiling.swapped else (operands.a, operands.b)
    function, layouts = bench.load(tiling.kernel), maps(tiling, gemm)
    waves = Waves.of(tiling, gemm, resident_clusters(tiling, function, bench.device), division)
    sizes: list[Any] = [*map(np.int32, grid(tiling, gemm, waves.clusters))]
    # New memory is all ones, which is how the kernel must first find it.
    partials = bench.gpu.empty(partial_bytes(tiling, waves))

    @cache
    def mapped(name: str, address: int) -> NDArray[Any]:
        return tensor_map(address, *layouts[name])

    def launch(turn: int) -> None:
        matrices = {"a": a, "b": b, "d": operands.d, "a_edge": a, "b_edge": b}
        arguments: list[Any] = [mapped(n, m.values[turn].data.ptr) for n, m in matrices.items()]
        arguments += sizes
        arguments += map(np.int32, (waves.whole, waves.parts, waves.part_steps))
        arguments.append(np.uint64(partials.data.ptr))
        if tiling.scaled:
            arguments += [
                mapped("a_scales", a.scales_pointer(turn)),
                mapped("b_scales", b.scales_pointer(turn)),
                np.float32(operands.alpha),
            ]
        blocks = waves.clusters * tiling.cluster
        function.launch_early(blocks, tiling.threads, arguments, tiling.cluster)

    return launch
