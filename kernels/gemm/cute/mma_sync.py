"""sm_12x: bf16, fp8 and the block-scaled dtypes through mma.sync, with the sums in registers.

One warp loads by TMA. Eight split each tile, and each copies its own operands from shared memory,
one step ahead of its multiplies. A step is 32 bytes of K whatever the dtype, so all dtypes share
their addresses. Hopper runs the same code, with `emulation` in place of the NVFP4 instruction.
What would fool it: a scale in another lane than the one that the instruction is told to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, cast

import cutlass
from cutlass import Float32, Int32, Uint32, const_expr, cute

from . import emulation, partials, ptx, warp_mma
from .block import Block, entry
from .config import SCALE_TILE_BYTES, SCALE_TILE_COLUMNS, SCALE_TILE_ROWS, WARP, Config
from .epilogue import MATRIX_BYTES, Strip, finish_stores, store_strips, swizzled
from .loader import load_tiles, open_stages
from .pipeline import Ring
from .scheduler import Divided, Tile

MMA_M, MMA_N, MMA_K_BYTES = 16, 8, 32
# Registers change hands by warpgroups, so three idle warps keep the loader company.
LOADER_WARPS, WARPS = 4, 8
LOADER_REGISTERS, MULTIPLIER_REGISTERS = 24, 240

Sums = list[list[list[Float32]]]  # By 16 rows, by 8 columns, by register.
Fragment = tuple[list[Uint32], list[Uint32]]  # One step of A or B: values, and any scales.


@dataclass(frozen=True)
class MmaSyncConfig(Config):
    warp_m: int  # The outputs of one warp.
    warp_n: int
    emulated: bool

    @property
    def steps(self) -> int:
        """In a stage."""
        return self.row_bytes // MMA_K_BYTES


@dataclass(frozen=True)
class Reader:
    """Where in a stage one lane finds its part of a warp's `rows` of A or B."""

    config: Config
    rows: int
    values: Int32
    scales: list[Int32]  # Of each load. A word holds the scales of 32 rows.

    def read(self, stage: Int32, step: int) -> Fragment:
        start = stage + (self.values ^ step * MMA_K_BYTES)
        values = [
            register
            for row in range(0, self.rows, MMA_M)
            for register in ptx.load_matrices(start + row * self.config.row_bytes)
        ]
        if not self.config.scaled:
            return values, []
        # A word holds four scales along K, of which a step uses one, two or all.
        per_step = self.config.scale_bytes(SCALE_TILE_ROWS) * MMA_K_BYTES // self.config.row_bytes
        tile, first = divmod(step * per_step // SCALE_TILE_ROWS, SCALE_TILE_COLUMNS)
        words = [
            word
            for each in self.scales
            for word in ptx.load_words(stage + each + tile * SCALE_TILE_BYTES, _words(self.rows))
        ]
        return values, [word >> 8 * first if first else word for word in words]


def _words(rows: int) -> int:
    """In one load. The scales of rows 32 apart are neighbours, within an aligned 64 rows."""
    return 2 if rows == 2 * WARP else 1


def readers(
    config: MmaSyncConfig, warp: Int32, lane: Int32, row: Int32, column: Int32
) -> list[Reader]:
    """Of A and of B, for the tile whose scales start at these rows of A and B."""

    def values(row: Int32, half: Int32) -> Int32:
        return swizzled(row * config.row_bytes + half * MATRIX_BYTES, config.row_bytes)

    def word(first: Int32, rows: int) -> Int32:
        """Lane t of quad q takes row 8t + q, so that no two lanes load the same."""
        row = first + (lane % 4 * 8 + lane // 4) % rows
        tile = row // SCALE_TILE_ROWS * config.scale_bytes(SCALE_TILE_ROWS)
        return tile + row % 32 * 16 + row % SCALE_TILE_ROWS // 32 * 4

    def scales(offset: int, first: Int32, rows: int) -> list[Int32]:
        starts = range(0, rows, WARP * _words(rows))
        return [offset + word(first + start, min(WARP, rows - start)) for start in starts]

    down, across = corner(config, warp)
    # ldmatrix fills a register from every 8 lanes' rows. The instruction wants A's four down the
    # rows first, and B's two along K.
    a = values(down + lane % 16, lane // 16)
    b = values(across + lane // 16 * 8 + lane % 8, lane // 8 % 2)
    # Scales come for 128 rows at a time, of which a small tile needs only some.
    a_scales = scales(config.a_scales_offset, row % SCALE_TILE_ROWS + down, config.warp_m)
    b_scales = scales(config.b_scales_offset, column % SCALE_TILE_ROWS + across, config.warp_n)
    return [
        Reader(config, config.warp_m, a, a_scales),
        Reader(config, config.warp_n, config.b_offset + b, b_scales),
    ]


def corner(config: MmaSyncConfig, warp: Int32) -> tuple[Int32, Int32]:
    """A warp's first row and column in the tile."""
    across = config.tile_n // config.warp_n
    return warp // across * config.warp_m, warp % across * config.warp_n


def multiply(config: MmaSyncConfig, sums: Sums, a: Fragment, b: Fragment) -> Sums:
    (a_values, a_scales), (b_values, b_scales) = a, b
    scaled_mma = emulation.mma_nvfp4 if config.emulated else partial(warp_mma.scaled, config.dtype)

    def one(i: int, j: int) -> list[Float32]:
        operands = sums[i][j], a_values[4 * i : 4 * i + 4], b_values[2 * j : 2 * j + 2]
        if not config.scaled:
            return warp_mma.fp8(*operands) if config.dtype == "fp8" else warp_mma.bf16(*operands)
        # A word holds 32 rows' scales: A's 16 are in a pair of each quad, and B's 8 in one lane.
        return scaled_mma(*operands, a_scales[i // 2], i % 2, b_scales[j // 4], j % 4)

    columns = [[one(i, j) for i in range(len(sums))] for j in range(len(sums[0]))]
    return [list(row) for row in zip(*columns, strict=True)]


def read(block: Block[Config], both: Sequence[Reader], use: Uint32, step: int) -> list[Fragment]:
    stage = block.address(block.stages.slot(use) * block.config.stage_bytes)
    return [reader.read(stage, step) for reader in both]


def release(stages: Ring, use: Uint32) -> None:
    # Barriers alone do not order a lane's reads before TMA's next write, in the async proxy.
    cute.arch.fence_view_async_shared()
    cute.arch.sync_warp()  # One lane arrives for all.
    stages.release(use)


@cute.jit
def accumulate(
    block: Block[MmaSyncConfig], both: Sequence[Reader], first: Uint32, steps: Int32
) -> Sums:
    config, stages, last = block.config, block.stages, first + Uint32(steps) - 1
    sums = [[[Float32(0)] * 4] * (config.warp_n // MMA_N)] * (config.warp_m // MMA_M)
    stages.wait_full(first)
    held = read(block, both, first, 0)
    for k in cutlass.range(steps, unroll=1):
        use = first + Uint32(k)
        # Only now: a load is not known to have finished until a multiply has taken its result.
        if k > 0:
            release(stages, use - 1)
        for step in cutlass.range_constexpr(1, config.steps):
            coming = read(block, both, use, step)
            sums, held = multiply(config, sums, *held), coming
        # The last stage reads itself again, which saves a branch and a second copy of the loop.
        following = cutlass.min(use + 1, last)
        stages.wait_full(following)
        coming = read(block, both, following, 0)
        sums, held = multiply(config, sums, *held), coming
    release(stages, last)
    return sums


def strips(sums: Sums, row: Int32, column: Int32) -> list[Strip]:
    return [
        Strip(row + i * MMA_M, column, [value for four in strip for value in four])
        for i, strip in enumerate(sums)
    ]


def store(block: Block[MmaSyncConfig], tile: Tile, warp: Int32, sums: Sums) -> None:
    down, across = corner(block.config, warp)
    store_strips(block, tile, warp, WARPS, strips(sums, tile.row + down, tile.column + across))


def gathered(config: Config, share: partials.Share, tag: Int32, first: Int32, sums: Sums) -> Sums:
    held = cute.make_rmem_tensor(len(flat(sums)), Float32)
    for i, value in enumerate(flat(sums)):
        held[i] = value
    partials.gather(config, share, tag, first, held)
    places = count()
    return [[[held[next(places)] for _ in four] for four in strip] for strip in sums]


def flat(sums: Sums) -> list[Float32]:
    return [value for strip in sums for four in strip for value in four]


@cute.jit
def store_part(
    block: Block[MmaSyncConfig], tile: Tile, warp: Int32, turn: Int32, tag: Int32, sums: Sums
) -> None:
    """A warp that waits here has released every stage, so the others can go on to publish."""
    config, share = block.config, cast(Divided, block.schedule).share(turn)
    first = warp * config.warp_m * config.warp_n
    if share.owns(warp):
        store(block, tile, warp, gathered(config, share, tag, first, sums))
    else:
        partials.publish(config, share, tag, first, flat(sums))


@cute.jit
def multiply_tiles(block: Block[MmaSyncConfig], warp: Int32) -> None:
    config, schedule, used = block.config, block.schedule, Uint32(0)
    if const_expr(not config.grouped):
        memory, divides = cast(Divided, schedule).partials, cast(Divided, schedule).divides
        tag = partials.flip_tag(memory, divides)
    for turn in cutlass.range(schedule.tiles, unroll=1):
        tile, steps = schedule.tile(turn), schedule.span(turn).steps
        both = readers(config, warp, cute.arch.lane_idx(), tile.a_scale_row, tile.b_scale_row)
        sums = accumulate(block, both, used, steps)
        used += Uint32(steps)
        if const_expr(not config.grouped):
            store_part(block, tile, warp, turn, tag, sums)
        else:
            store(block, tile, warp, sums)
    finish_stores()


@cute.jit
def run_block(block: Block[MmaSyncConfig]) -> None:
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    if const_expr(block.config.emulated):
        block = replace(block, alpha=block.alpha * emulation.SHORTFALL)
    open_stages(block, warp, WARPS)

    if warp < LOADER_WARPS:
        cute.arch.setmaxregister_decrease(LOADER_REGISTERS)
        if warp == 0:
            load_tiles(block)
    else:
        cute.arch.setmaxregister_increase(MULTIPLIER_REGISTERS)
        multiply_tiles(block, warp - LOADER_WARPS)


def define(**defines: Any) -> Any:
    return entry(run_block, MmaSyncConfig(**defines), "mma_sync")
