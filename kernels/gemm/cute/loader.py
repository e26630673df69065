"""The warp that fills the stages, by TMA."""

from typing import NamedTuple, cast

import cutlass
from cutlass import Int32, Int64, const_expr, cute, select_
from cutlass.experimental.cuda import TensorMap

from . import partials, ptx
from .block import Block, Edge
from .config import BITS, SCALE_TILE_ROWS, Config
from .pipeline import Cursor
from .scheduler import Divided, Tile

SCALE_WORD_BYTES = 8  # The elements of a scale map, so that a stage's scales fit one box.
PACED_STAGES = 1024


class Fetch(NamedTuple):
    """The box of A or B that this block loads into every stage of a tile."""

    map: Int64
    row: Int32
    offset: Int32  # In the stage.
    blocks: Int32 | None  # That get it, if others do.
    rows: Int32 = None  # From `row` to the operand's end, in a dense product.


def prefetch_maps(block: Block[Config]) -> None:
    scales = (block.a_scales, block.b_scales) if block.config.scaled else ()
    edges = (edge.map for edge in block.edges)
    for tensor_map in (block.a, block.b, *edges, block.d, *scales):
        ptx.prefetch_map(tensor_map)


@cute.jit
def open_stages(block: Block[Config], warp: Int32, draining_warps: int) -> None:
    """For every thread, where warp 0 loads and warps release the stages."""
    if warp == 0:
        with cute.arch.elect_one():
            block.stages.init(1, draining_warps * block.config.cluster)
        cute.arch.mbarrier_init_fence()
    elif warp == 1:
        with cute.arch.elect_one():
            prefetch_maps(block)
    if const_expr(block.config.cluster == 1):
        cute.arch.sync_threads()
    else:  # The fence above is all the release that it needs.
        cute.arch.cluster_arrive_relaxed()
        cute.arch.cluster_wait()
    # The loader of a dense product first finds its tile, which takes no memory.
    if (warp > 0) | block.config.grouped:
        cute.arch.griddepcontrol_wait()
        cute.arch.griddepcontrol_launch_dependents()


@cute.jit
def _keep_pace(block: Block[Config], turn: Int32) -> None:
    """GPCs differ in clock. Blocks that drift apart along K no longer find each other's operands in
    the L2, so every so many stages all wait for the slowest."""
    schedule = cast(Divided, block.schedule)
    due = (turn > 0) & (turn * block.k_steps & PACED_STAGES - 1 < block.k_steps)
    if due & schedule.is_common(turn):
        partials.meet_other_blocks(schedule.partials)


@cute.jit
def load_tiles(block: Block[Config]) -> Cursor:
    """For a whole warp. Each use of a stage is one arrival on its `full` barrier."""
    at = Cursor.start()
    for turn in cutlass.range(block.schedule.tiles, unroll=1):
        if const_expr(not block.config.grouped):
            _keep_pace(block, turn)
        tile, (first, steps) = block.schedule.tile(turn), block.schedule.span(turn)
        # A small stage lasts little longer than this loop, so all that can be is done before it.
        (a, b), expected = _fetches(block, tile), ptx.pinned(_expected_bytes(block, tile))
        # Every other tile runs backwards, so it starts on what the last left in the L2.
        k_tile, onward = ptx.pinned(first + (turn & 1) * (steps - 1)), 1 - 2 * (turn & 1)
        cute.arch.griddepcontrol_wait()
        for _ in cutlass.range(steps, unroll=1):
            block.stages.wait_empty(at)
            with cute.arch.elect_one():
                _load_stage(block, at, tile, a, b, expected, k_tile)
            at, k_tile = block.stages.after(at), k_tile + onward
    return at


@cute.jit
def await_releases(block: Block[Config], at: Cursor) -> None:
    """For the loader, after its last use: other blocks must not find that this one has left."""
    if const_expr(block.config.cluster > 1):
        for _ in cutlass.range(block.config.stages, unroll=1):
            block.stages.wait_empty(at)
            at = block.stages.after(at)


def _fetches(block: Block[Config], tile: Tile) -> tuple[Fetch, Fetch]:
    config, rank = block.config, block.schedule.rank

    def share(
        source: TensorMap, edge: Edge | None, first: Int32, rows: int, sharers: range, own: Int32
    ) -> Fetch:
        """Blocks that need the same rows each fetch a part, for all of them."""
        part = rows // len(sharers)
        row, address, left, blocks = first + own * part, ptx.map_address(source), None, None
        if part < rows:
            blocks = ptx.pinned(sum(1 << each for each in sharers) << (rank - own * sharers.step))
        if edge:
            left = ptx.pinned(edge.rows - row)
            address = Int64(select_(left < part, ptx.map_address(edge.map), address))
        offset = ptx.pinned(own * part * config.row_bytes)
        return Fetch(ptx.pinned(address), ptx.pinned(row), offset, blocks, left)

    a_edge, b_edge = block.edges or (None, None)
    across, down = range(0, config.cluster, config.cluster_m), range(config.cluster_m)
    a = share(block.a, a_edge, tile.row, config.tile_m, across, rank // config.cluster_m)
    column, own = tile.column, rank % config.cluster_m
    if config.group == 2:  # Each block of a pair keeps its half of B to itself.
        column, down, own = column + own * config.b_rows, range(1), Int32(0)
    b = share(block.b, b_edge, column, config.b_rows, down, own)
    return a, b._replace(offset=b.offset + config.b_offset)


def _expected_bytes(block: Block[Config], tile: Tile) -> Int32:
    """Of each stage, in this block or in its pair."""
    config = block.config
    sizes = (config.group * config.tile_m, config.tile_n)
    if config.grouped:
        missing = Int32(0) if config.group == 2 else config.tile_m - tile.loaded_rows
    else:
        row = tile.row - (block.schedule.rank - block.schedule.leader) * config.tile_m
        missing = sum(
            cutlass.max(0, cutlass.min(first + size - edge.rows, size))
            for first, size, edge in zip((row, tile.column), sizes, block.edges, strict=True)
        )
    return config.group * config.loaded_bytes - missing * config.row_bytes


@cute.jit
def _expect_pair(block: Block[Config], full: Int32, expected: Int32) -> None:
    """The other block's bytes may come first: the phase cannot end before the leader's arrival.

    The other arrives too. Past both edges it loads nothing, and could otherwise fall a lap behind.
    """
    if block.schedule.rank == block.schedule.leader:
        ptx.barrier_arrive_expecting(full, expected)
    else:
        ptx.barrier_arrive_in(block.schedule.leader, full)


@cute.jit
def _load_share(
    config: cutlass.Constexpr,
    fetch: Fetch,
    stage: Int32,
    x: Int32,
    expert: tuple[Int32, ...],
    full: Int32,
) -> None:
    inside = True if const_expr(config.grouped) else fetch.rows > 0
    if inside:
        place = (x, fetch.row, *expert)
        ptx.load_box(stage + fetch.offset, fetch.map, place, full, fetch.blocks, config.group == 2)


@cute.jit
def _load_group_rows(block: Block[Config], tile: Tile, a: Int32, x: Int32, full: Int32) -> None:
    """The rest of the stage keeps what it held, which reaches only rows that are not stored."""
    y = Int32(0)
    while y < tile.loaded_rows:
        target = a + y * block.config.row_bytes
        ptx.load_box(target, block.a, (x, tile.row + y), full, None, block.config.group == 2)
        y += block.box_rows


@cute.jit
def _load_expert(block: Block[Config], tile: Tile, b: Int32, x: Int32, full: Int32) -> None:
    """For a cluster of two. Each fetches half of B for both, unless they need different tiles."""
    half, own = block.config.tile_n // 2, block.schedule.rank
    if tile.shares_b == 1:
        place = (x, tile.column + own * half, tile.expert)
        ptx.load_box(b + own * half * block.config.row_bytes, block.b, place, full, Int32(0b11))
    else:
        ptx.load_box(b, block.b, (x, tile.column, tile.expert), full, None)
        second = b + half * block.config.row_bytes
        ptx.load_box(second, block.b, (x, tile.column + half, tile.expert), full, None)


def _load_stage(
    block: Block[Config], at: Cursor, tile: Tile, a: Fetch, b: Fetch, expected: Int32, k_tile: Int32
) -> None:
    config, full = block.config, block.stages.full(at)
    stage = block.address(at.slot * config.stage_bytes)
    x = k_tile * (config.row_bytes * 8 // max(8, BITS[config.dtype]))
    if paired := config.group == 2:
        _expect_pair(block, full, expected)
        full = ptx.address_in(block.schedule.leader, full)
    else:
        ptx.barrier_arrive_expecting(full, expected)

    def load_scales(source: TensorMap, target: Int32, first: Int32, blocks: Int32 | None) -> None:
        word = k_tile * (config.scale_bytes(SCALE_TILE_ROWS) // SCALE_WORD_BYTES)
        ptx.load_box(target, source, (word, first // SCALE_TILE_ROWS), full, blocks, paired)

    if config.grouped:
        _load_group_rows(block, tile, stage, x, full)
    else:
        _load_share(config, a, stage, x, (), full)
    if config.grouped and config.cluster > 1 and not paired:
        _load_expert(block, tile, stage + config.b_offset, x, full)
    else:
        _load_share(config, b, stage, x, (tile.expert,) if config.grouped else (), full)
    if config.scaled:
        load_scales(block.a_scales, stage + config.a_scales_offset, tile.a_scale_row, None)
        b_scales, first, blocks = stage + config.b_scales_offset, tile.b_scale_row, None
        # Both blocks of a pair need all of B's scales. Where those are two boxes, each fetches one.
        if paired and config.b_rows == SCALE_TILE_ROWS:
            own = block.schedule.rank % config.cluster_m
            b_scales += own * config.scale_bytes(config.b_rows)
            first, blocks = first + own * config.b_rows, 0b11 << block.schedule.leader
        load_scales(block.b_scales, b_scales, first, blocks)
