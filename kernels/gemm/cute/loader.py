"""The warp that fills the stages, by TMA."""

import cutlass
from cutlass import Int32, Uint32, cute, select_
from cutlass.experimental.cuda import TensorMap

from . import ptx
from .block import Block
from .config import BITS, SCALE_TILE_ROWS, Config

SCALE_WORD_BYTES = 8  # The elements of a scale map, so that a stage's scales fit one box.


def prefetch_maps(block: Block[Config]) -> None:
    scales = (block.a_scales, block.b_scales) if block.config.scaled else ()
    for tensor_map in (block.a, block.b, block.d, *scales):
        ptx.prefetch_map(tensor_map)


@cute.jit
def load_tiles(block: Block[Config]) -> None:
    """For a whole warp. Each use of a stage is one arrival on its `full` barrier."""
    step = Uint32(0)
    for turn in cutlass.range(block.schedule.tiles, unroll=1):
        row, column = block.schedule.origin(turn)
        for k in cutlass.range(block.k_steps, unroll=1):
            # Every other tile runs backwards, so it starts on what the last left in the L2.
            k_tile = Int32(select_(turn & 1 == 1, block.k_steps - 1 - k, k))
            block.stages.wait_empty(step)
            with cute.arch.elect_one():
                _load_stage(block, step, row, column, k_tile)
            step += 1


def _load_stage(
    block: Block[Config], step: Uint32, row: Int32, column: Int32, k_tile: Int32
) -> None:
    config, full, rank = block.config, block.stages.full(step), block.schedule.rank
    stage = block.address(block.stages.slot(step) * config.stage_bytes)
    x = k_tile * (config.row_bytes * 8 // max(8, BITS[config.dtype]))

    def load_share(
        source: TensorMap, target: Int32, first: Int32, rows: int, sharers: range, own: Int32
    ) -> None:
        """Blocks that need the same rows each fetch a part, for all of them."""
        part = rows // len(sharers)
        blocks = sum(1 << each for each in sharers) << (rank - own * sharers.step)
        target += own * part * config.row_bytes
        ptx.load_box(target, source, x, first + own * part, full, blocks if part < rows else None)

    ptx.barrier_arrive_expecting(full, config.loaded_bytes)
    across, down = range(0, config.cluster, config.cluster_m), range(config.cluster_m)
    load_share(block.a, stage, row, config.tile_m, across, rank // config.cluster_m)
    load_share(
        block.b, stage + config.b_offset, column, config.tile_n, down, rank % config.cluster_m
    )
    if config.scaled:
        word = k_tile * (config.scale_bytes(SCALE_TILE_ROWS) // SCALE_WORD_BYTES)
        for source, offset, first in (
            (block.a_scales, config.a_scales_offset, row),
            (block.b_scales, config.b_scales_offset, column),
        ):
            ptx.load_box(stage + offset, source, word, first // SCALE_TILE_ROWS, full, None)
