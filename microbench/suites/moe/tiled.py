"""Launches a grouped build of our CuTe DSL kernels, after the kernel that lists its tiles."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microbench.compiler.kernel import Kernel
from microbench.core.formats.scale_layout import TILE_ROWS
from microbench.harness.stopwatch import Launch
from microbench.harness.tensor_map import tensor_map
from microbench.suites.gemm import tiled as dense
from microbench.suites.gemm.tiled import Map
from microbench.suites.gemm.tilings.tiling import STRIP_ROWS, Tiling
from microbench.suites.moe.model import Grouped
from microbench.suites.moe.operands import Operands

LIST_TILES = Kernel("moe/groups.cu", "list_tiles", whole={r"STG\.E\.128": 2})
TILE_WORDS, WARP, FEWEST_THREADS = 8, 32, 256
SWIZZLE_ROWS = 8  # A box of A must be whole repeats of the swizzle.


class Division(NamedTuple):
    """How an expert's rows divide into tiles: see kernels/moe/tiles.cuh."""

    n: int
    tile_m: int
    tile_n: int
    cluster: int
    group: int
    box_rows: int
    band: int

    def most_tiles(self, rows: int, experts: int) -> int:
        """However the rows are routed, which the host is not told."""
        used, tall = min(rows, experts), self.group * self.tile_m
        down = (used + (rows - used) // tall) * self.group
        spare = used * (self.cluster - self.group)
        tiles = down * math.ceil(self.n / self.tile_n) + spare
        return tiles + -tiles % self.cluster


def box_rows(tiling: Tiling, grouped: Grouped) -> int:
    """Short boxes spare the L2 the rows of other experts, and tall ones spare TMA requests."""
    if tiling.paired:
        return tiling.m
    mean = grouped.rows / min(grouped.rows, grouped.experts)
    return min(tiling.m, max(SWIZZLE_ROWS, 2 ** math.ceil(math.log2(mean))))


def division(tiling: Tiling, grouped: Grouped, blocks: int) -> Division:
    """The tiles in flight together should form a square, as in a dense product."""
    band = max(2, round(math.sqrt(blocks * tiling.n / tiling.m)))
    group = 2 if tiling.paired else 1
    box = box_rows(tiling, grouped)
    return Division(grouped.n, tiling.m, tiling.n, tiling.cluster, group, box, band)


def maps(tiling: Tiling, grouped: Grouped, box_rows: int, scale_rows: list[int]) -> dict[str, Map]:
    """`scale_rows` are those of A and of B, with each expert's padding."""
    found = dense.maps(tiling, grouped.dense)
    del found["a_edge"], found["b_edge"]
    a, b, d = found["a"], found["b"], found["d"]
    found["a"] = a._replace(box=(box_rows, a.box[1]))
    found["b"] = b._replace(planes=(grouped.experts, math.prod(b.matrix)))
    # Its planes overlap: see `_place` in the kernels' epilogue.
    pitch = d.matrix[1]
    found["d"] = d._replace(matrix=(STRIP_ROWS, pitch), planes=(grouped.rows + 1, pitch))
    for name, rows in zip(("a_scales", "b_scales"), scale_rows, strict=False):
        found[name] = found[name]._replace(matrix=(rows // TILE_ROWS, found[name].matrix[1]))
    return found


def launcher(tiling: Tiling, operands: Operands) -> Launch:
    bench, grouped = operands.bench, operands.grouped
    list_tiles, multiply = bench.load(LIST_TILES), bench.load(tiling.kernel)
    resident = dense.resident_clusters(tiling, multiply, bench.device) * tiling.cluster
    divided = division(tiling, grouped, resident)
    most = divided.most_tiles(grouped.rows, grouped.experts)
    tiles = bench.gpu.empty((1 + most, TILE_WORDS), np.uint32)
    threads = max(FEWEST_THREADS, math.ceil(grouped.experts / WARP) * WARP)
    layouts = maps(tiling, grouped, divided.box_rows, [each.rows for each in operands.scales])

    @cache
    def mapped(name: str, address: int) -> NDArray[Any]:
        before = math.prod(layouts[name].matrix) if name == "d" else 0
        return tensor_map(address - before, *layouts[name])

    def launch(turn: int) -> None:
        sizes, listed = np.uint64(operands.sizes.data.ptr), np.uint64(tiles.data.ptr)
        listing = [sizes, np.uint32(grouped.experts), np.array(divided, np.uint32), listed]
        list_tiles.launch_early(math.ceil(most / threads), threads, listing)
        a, b, d, *scales = map(mapped, layouts, operands.addresses(turn))
        k_steps = np.int32(tiling.k_steps(grouped.k))
        arguments: list[Any] = [a, b, d, k_steps, listed, np.int32(divided.box_rows)]
        if tiling.scaled:
            arguments += [*scales, np.float32(operands.alpha)]
        multiply.launch_early(min(resident, most), tiling.threads, arguments, tiling.cluster)

    return launch
