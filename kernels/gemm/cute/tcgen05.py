"""Datacenter Blackwell: every dtype through tcgen05, with the sums in tensor memory.

One warp loads, one issues the MMAs, and four store a finished tile while the next is multiplied.
Two blocks along M work as a pair: each holds its own rows of A and of the sums, and half of B. The
even block leads. Its barriers count the loads and the epilogues of both, and its MMAs run on both.
What would fool it: scales in the wrong columns, or sums overwritten before they were read.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple, cast

import cutlass
from cutlass import (
    BFloat16,
    Float4E2M1FN,
    Float8E4M3FN,
    Float8E8M0FNU,
    Float32,
    Int32,
    Uint32,
    const_expr,
    cute,
)
from cutlass.cute.nvgpu import OperandMajorMode, tcgen05
from cutlass.utils import blackwell_helpers, blockscaled_layout

from . import k96, partials, ptx, tmem
from .block import Block, entry
from .config import BITS, SCALE_TILE_ROWS, VALUES_PER_SCALE, WARP, Config
from .epilogue import STRIP_ROWS, Strip, finish_stores, store_strips
from .loader import load_tiles, prefetch_maps
from .pipeline import Cursor, Ring, sync_blocks
from .scheduler import Divided

# The epilogue's warps come first: warp w can reach only quarter w % 4 of TMEM's lanes.
EPILOGUE_WARPS, MMA_WARP, LOADER_WARP = 4, 4, 5
ALLOCATION_BARRIER = 1
MMA_K_BYTES = 32
ELEMENTS = {
    "bf16": BFloat16,
    "fp8": Float8E4M3FN,
    "mxfp8": Float8E4M3FN,
    "mxfp4": Float4E2M1FN,
    "nvfp4": Float4E2M1FN,
}
SCALES = {"mxfp8": Float8E8M0FNU, "mxfp4": Float8E8M0FNU, "nvfp4": Float8E4M3FN}
# A column of TMEM holds four scales for each of 32 rows, with a copy in each quarter of the lanes.
SCALE_COLUMN_ROWS, SCALE_COLUMN_BYTES = 32, 128


@dataclass(frozen=True)
class Tcgen05Config(Config):
    """TMEM holds two accumulators, then one stage's scales of A, then those of B."""

    k96: bool = False  # For FP4 on sm_103. The host then makes every span a multiple of three.

    @property
    def group(self) -> int:
        return self.cluster_m

    @property
    def mma_tile(self) -> tuple[int, int, int]:
        return self.group * self.tile_m, self.tile_n, self.tile_k

    @property
    def overlapped(self) -> bool:
        """Two accumulators of 256 columns leave none for scales, so they share a box's width."""
        return self.scaled and 2 * self.tile_n == tmem.COLUMNS

    @property
    def second_sums_column(self) -> int:
        return self.tile_n - self.store_columns * self.overlapped

    @property
    def a_scales_column(self) -> int:
        return self.second_sums_column + self.tile_n

    @property
    def b_scales_column(self) -> int:
        return self.a_scales_column + self.scale_bytes(self.tile_m) // SCALE_COLUMN_BYTES


def cta_group(config: Config) -> tcgen05.CtaGroup:
    return tcgen05.CtaGroup.TWO if config.group == 2 else tcgen05.CtaGroup.ONE


def tiled_mma(config: Tcgen05Config) -> cute.TiledMma:
    element, k_major = ELEMENTS[config.dtype], OperandMajorMode.K
    shape = (*config.mma_tile[:2], MMA_K_BYTES * 8 // BITS[config.dtype])
    how = (shape, cta_group(config), tcgen05.OperandSource.SMEM)
    if config.dtype == "nvfp4":
        operation = tcgen05.MmaMXF4NVF4Op(SCALES[config.dtype], *how)
    elif config.dtype == "mxfp4":
        operation = tcgen05.MmaMXF4Op(*how)
    elif config.dtype == "mxfp8":
        operation = tcgen05.MmaMXF8F6F4Op(element, element, *how, k_major, k_major)
    elif config.dtype == "fp8":
        operation = tcgen05.MmaF8F6F4Op(element, element, Float32, *how, k_major, k_major)
    else:
        operation = tcgen05.MmaF16BF16Op(element, Float32, *how, k_major, k_major)
    return cute.make_tiled_mma(operation)


def staged(block: Block[Config], start: cute.Pointer, one_stage: cute.Layout) -> cute.Tensor:
    """CuTe's layouts keep an operand's stages together, and ours a stage's operands."""
    config = block.config
    stages = cute.make_layout(config.stages, stride=config.stage_bytes * 8 // start.dtype.width)
    return cute.make_tensor(start, cute.append(cute.slice_(one_stage, (None,) * 3 + (0,)), stages))


def in_tmem(address: Int32, element: Any, layout: cute.Layout) -> cute.Tensor:
    start = cute.make_ptr(Float32, address, cute.AddressSpace.tmem, assumed_align=8)
    return cute.make_tensor(cute.recast_ptr(start, dtype=element), layout)


def copy_scales(
    block: Block[Tcgen05Config], operand: str, offset: int, address: Int32, slot: Int32
) -> cute.Layout:
    """Issues a tcgen05.cp for each tile of 512 bytes, and returns their layout in TMEM.

    Every stage uses the same columns, as in CUTLASS: copies queue with MMAs. In a pair, each block
    copies from its own shared memory.
    """
    config, scale = block.config, SCALES[block.config.dtype]
    tiling = (tiled_mma(config), config.mma_tile, VALUES_PER_SCALE[config.dtype])
    one_stage = getattr(blockscaled_layout, f"make_smem_layout_sf{operand}")(*tiling, 1)
    layout = getattr(blockscaled_layout, f"make_tmem_layout_sf{operand}")(
        *tiling, cute.slice_(one_stage, (None, None, None, 0))
    )
    source = staged(block, cute.recast_ptr(block.shared + offset, dtype=scale), one_stage)
    target = cute.filter_zeros(in_tmem(address, scale, layout))
    atom = cute.make_copy_atom(tcgen05.Cp4x32x128bOp(cta_group(config)), scale)
    copy = tcgen05.make_s2t_copy(atom, target)
    thread = copy.get_slice(0)
    tiles = tcgen05.get_s2t_smem_desc_tensor(copy, thread.partition_S(cute.filter_zeros(source)))
    cute.copy(copy, tiles[None, None, None, None, slot], thread.partition_D(target))
    return layout


def multiply_stage(
    block: Block[Tcgen05Config], base: Int32, turn: Int32, slot: Int32, onto: cutlass.Boolean
) -> None:
    """For a whole warp: CuTe elects the thread. Unless `onto`, the first MMA overwrites."""
    config, mma = block.config, tiled_mma(block.config)

    def operand(make_layout: Any, offset: int) -> cute.Tensor:
        layout = make_layout(mma, config.mma_tile, ELEMENTS[config.dtype], 1)
        start = cute.recast_ptr(block.shared + offset, layout.inner, ELEMENTS[config.dtype])
        return staged(block, start, layout.outer)

    a = mma.make_fragment_A(operand(blackwell_helpers.make_smem_layout_a, 0))
    b = mma.make_fragment_B(operand(blackwell_helpers.make_smem_layout_b, config.b_offset))
    a, b = [a[None, None, None, slot]], [b[None, None, None, slot]]
    if config.scaled:
        a_scales, b_scales = base + config.a_scales_column, base + config.b_scales_column
        a_layout = copy_scales(block, "a", config.a_scales_offset, a_scales, slot)
        b_layout = copy_scales(block, "b", config.b_scales_offset, b_scales, slot)
        if config.tile_n < SCALE_TILE_ROWS:  # Scales come for 128 rows, of which this is a half.
            b_scales += (block.schedule.tile(turn).b_scale_row & config.tile_n) // SCALE_COLUMN_ROWS
        a.append(in_tmem(a_scales, SCALES[config.dtype], a_layout))
        b.append(in_tmem(b_scales, SCALES[config.dtype], b_layout))
    layout = mma.make_fragment_C(mma.partition_shape_C(config.mma_tile[:2])).layout
    sums = in_tmem(base + (turn & 1) * config.second_sums_column, Float32, layout)
    mma.set(tcgen05.Field.ACCUMULATE, onto)
    cute.gemm(mma, sums, a, b, sums)


@cute.jit
def release_stage(block: Block[Config], step: Uint32) -> None:
    config = block.config
    everyone = Int32((1 << config.cluster) - 1) if const_expr(config.cluster > 1) else None
    with cute.arch.elect_one():
        tmem.commit(block.stages.empty(step), config.group, everyone)


@cute.jit
def multiply_tiles(block: Block[Tcgen05Config], results: Ring, base: Int32) -> None:
    """It never waits for an MMA: the commits hand stages back, and results on."""
    config, stages, step = block.config, block.stages, Uint32(0)
    together = k96.STAGES if const_expr(config.k96) else 1
    pair = 0b11 << block.schedule.rank if const_expr(config.group == 2) else None
    for turn in cutlass.range(block.schedule.tiles, unroll=1):
        results.wait_empty(turn)
        tmem.fence_after_sync()
        for k in cutlass.range(0, block.schedule.span(turn).steps, together, unroll=1):
            if const_expr(config.k96):
                sums = base + (turn & 1) * config.second_sums_column
                scales, release = base + config.a_scales_column, partial(release_stage, block)
                k96.multiply_round(block, step, sums, scales, k, release)
            else:
                stages.wait_full(step)
                tmem.fence_after_sync()
                multiply_stage(block, base, turn, stages.slot(step), k > 0)
                release_stage(block, step)
            step += together
        with cute.arch.elect_one():
            tmem.commit(results.full(turn), config.group, pair)


def release_sums(block: Block[Config], results: Ring, turn: Int32) -> None:
    tmem.fence_before_sync()
    cute.arch.sync_warp()
    with cute.arch.elect_one():
        if block.config.group == 2:
            ptx.barrier_arrive_in(block.schedule.leader, results.empty(turn))
        else:
            ptx.barrier_arrive(results.empty(turn))


class Columns(NamedTuple):
    """A box's width of a warp's rows."""

    first: Int32  # In the tile.
    strips: list[list[Float32]]

    @property
    def values(self) -> list[Float32]:
        return [value for strip in self.strips for value in strip]

    def place(self, config: Config, warp: Int32) -> Int32:
        """Where its values start among all of the tile's."""
        return (warp * config.tile_n + self.first) * (config.tile_m // EPILOGUE_WARPS)


def read_sums(
    block: Block[Tcgen05Config], results: Ring, base: Int32, warp: Int32, turn: Int32
) -> Iterator[Columns]:
    """A tile of 64 rows fills half of each warp's lanes."""
    config = block.config
    rows, width, second = config.tile_m // EPILOGUE_WARPS, config.store_columns, turn & 1
    sums = base + warp * tmem.WARP_LANES * tmem.LANE + second * config.second_sums_column
    # Shared columns are read first, as the next tile waits only for them. They are the last of the
    # first accumulator, and the first of the second.
    start = (1 - second) * config.second_sums_column if config.overlapped else 0
    last_awaited = 0 if config.overlapped else config.tile_n - width
    for done in range(0, config.tile_n, width):
        first = (start + done) & config.tile_n - 1
        loaded = tmem.load_strips(sums + first, rows // STRIP_ROWS, width)
        if done == last_awaited:
            release_sums(block, results, turn)
        yield Columns(first, loaded)


def store(block: Block[Config], warp: Int32, turn: Int32, sums: Iterable[Columns]) -> None:
    tile = block.schedule.tile(turn)
    row = tile.row + warp * (block.config.tile_m // EPILOGUE_WARPS)
    strips = (
        Strip(row + i * STRIP_ROWS, tile.column + columns.first, values)
        for columns in sums
        for i, values in enumerate(columns.strips)
    )
    store_strips(block, tile, warp, EPILOGUE_WARPS, strips)


def gathered(
    config: Config, share: partials.Share, tag: Int32, warp: Int32, sums: Iterable[Columns]
) -> Iterator[Columns]:
    """It may wait before TMEM is released. Nothing needs that: a part is a cluster's last turn."""
    for columns in sums:
        held = cute.make_rmem_tensor(len(columns.values), Float32)
        for i, value in enumerate(columns.values):
            held[i] = value
        partials.gather(config, share, tag, columns.place(config, warp), held)
        places = count()
        yield columns._replace(strips=[[held[next(places)] for _ in s] for s in columns.strips])


def publish(
    config: Config, share: partials.Share, tag: Int32, warp: Int32, sums: Iterable[Columns]
) -> None:
    for columns in sums:
        partials.publish(config, share, tag, columns.place(config, warp), columns.values)


@cute.jit
def store_tiles(block: Block[Tcgen05Config], results: Ring, base: Int32, warp: Int32) -> None:
    config, schedule = block.config, cast(Divided, block.schedule)
    if const_expr(not config.grouped):
        tag = partials.flip_tag(schedule.partials, schedule.divides)
    for turn in cutlass.range(schedule.tiles, unroll=1):
        results.wait_full(turn)
        tmem.fence_after_sync()
        if const_expr(not config.grouped):
            share = schedule.share(turn)
            if share.owns(warp):
                own = read_sums(block, results, base, warp, turn)
                store(block, warp, turn, gathered(config, share, tag, warp, own))
            else:
                publish(config, share, tag, warp, read_sums(block, results, base, warp, turn))
        else:
            store(block, warp, turn, read_sums(block, results, base, warp, turn))
    finish_stores()


@cute.jit
def await_commits(block: Block[Config], at: Cursor) -> None:
    """A commit arrives later, and must not find that the block has left."""
    for _ in cutlass.range(block.config.stages, unroll=1):
        block.stages.wait_empty(at)
        at = block.stages.after(at)


@cute.jit
def run_block(block: Block[Tcgen05Config]) -> None:
    config, warp = block.config, cute.arch.make_warp_uniform(cute.arch.warp_idx())
    # With shared columns, only one result at a time can be waiting.
    results = Ring(block.stages.end, 1 if const_expr(config.overlapped) else 2)
    if warp == LOADER_WARP:
        with cute.arch.elect_one():
            prefetch_maps(block)
            block.stages.init(config.group, config.cluster // config.group)
            results.init(1, config.group * EPILOGUE_WARPS)
        cute.arch.mbarrier_init_fence()
    sync_blocks(config.cluster)  # A pair may allocate only when both of its blocks run.
    cute.arch.griddepcontrol_wait()

    if warp == LOADER_WARP:
        await_commits(block, load_tiles(block))
    else:
        if warp == MMA_WARP:
            tmem.allocate(results.end, config.group)
        tmem.fence_before_sync()
        cute.arch.barrier(barrier_id=ALLOCATION_BARRIER, number_of_threads=config.threads - WARP)
        tmem.fence_after_sync()
        base = tmem.allocated(results.end)
        # Not before, or the next kernel might take the columns and then wait for this one to end.
        cute.arch.griddepcontrol_launch_dependents()
        if warp < EPILOGUE_WARPS:
            store_tiles(block, results, base, warp)
        elif block.schedule.rank == block.schedule.leader:
            multiply_tiles(block, results, base)

    tmem.fence_before_sync()
    sync_blocks(config.cluster)
    tmem.fence_after_sync()
    if warp == MMA_WARP:
        tmem.free(tmem.allocated(results.end), config.group)


def define(**defines: Any) -> Any:
    return entry(run_block, Tcgen05Config(**defines), "tcgen05")
