"""Hopper: bf16 and fp8 through wgmma, with both operands in shared memory.

One warpgroup loads, and gives its registers to up to three that split a tile by rows.
What would fool it: fp8 sums that are left in the tensor cores' short accumulator.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import cutlass
from cutlass import Int32, Uint32, const_expr, cute

from . import partials, ptx
from .block import Block, entry
from .epilogue import (
    STRIP_ROWS,
    Box,
    Strip,
    box_columns,
    finish_stores,
    pack,
    staged_boxes,
    store_boxes,
)
from .loader import await_releases, load_tiles, open_stages
from .scheduler import Divided, Tile
from .warpgroup_mma import (
    GROUP_WARPS,
    MMA_M,
    Progress,
    Sums,
    WgmmaConfig,
    after,
    begin_tile,
    finish_tile,
    first_stage,
    multiply,
    new_sums,
    values_of,
)

LOADER_REGISTERS = 24
OTHER_REGISTERS = 24  # That a multiplying thread needs beside sums and outputs.
# By this stage of a tile, TMA has read what the tile before left in the staging area.
DRAINED_BY = 4


def multiplier_registers(config: WgmmaConfig) -> int:
    return 240 if config.threads <= 384 else 160


@dataclass(frozen=True)
class Output:
    """A warp's boxes of D. All blocks end a tile together, so the L2 is slow to take them: those
    that do not fit the staging area wait in registers until the next tile is under way."""

    block: Block[WgmmaConfig]
    warp: Int32
    slab: Int32
    waiting: cute.Tensor  # (pair, box)

    @property
    def _stored_first(self) -> int:
        """Boxes that have room in neither place are stored once the first have been read."""
        config, (pairs, boxes) = self.block.config, self.waiting.shape
        products = config.promote * (1 if config.round_stages == 1 else 2)
        taken = OTHER_REGISTERS + (config.slabs + products) * config.tile_n // 2
        may_wait = (multiplier_registers(config) - taken) // int(pairs)
        return max(staged_boxes(config, config.warps), int(boxes) - may_wait)

    def _rows(self, tile: Tile) -> list[Int32]:
        row = tile.row + (self.slab * MMA_M + self.warp % GROUP_WARPS * STRIP_ROWS)
        return [row + i * MMA_M for i in range(self.block.config.slabs)]

    def store_first(self, sums: Sums, tile: Tile) -> None:
        config, rows = self.block.config, self._rows(tile)
        strips = map(Strip, rows, [tile.column] * len(rows), map(values_of, sums))
        boxes, fitting = list(pack(self.block, strips)), self._stored_first
        store_boxes(self.block, tile, self.warp, config.warps, boxes[:fitting])
        for i in range(fitting, len(boxes)):
            for j, pair in enumerate(boxes[i].pairs):
                self.waiting[j, i] = pair

    def store_rest(self, tile: Tile) -> None:
        config, rows = self.block.config, self._rows(tile)
        columns = [tile.column + along for along in box_columns(config, config.tile_n)]
        boxes = [
            Box(row, column, [self.waiting[j, i] for j in range(self.waiting.shape[0])])
            for i, (row, column) in enumerate(product(rows, columns))
            if i >= self._stored_first
        ]
        store_boxes(self.block, tile, self.warp, config.warps, boxes)

    def first_value(self, slab: int) -> Int32:
        """Where this warp's sums of a slab start among all of the tile's."""
        config = self.block.config
        return (self.warp * config.slabs + slab) * STRIP_ROWS * config.tile_n


@cute.jit
def multiply_divided(block: Block[WgmmaConfig], sums: Sums, output: Output) -> None:
    config, schedule = block.config, cast(Divided, block.schedule)
    done, steps = first_stage(block, output.slab), schedule.span(0).steps
    row, column, owns = Int32(0), Int32(0), Int32(0)
    last_tag = partials.last_tag(schedule.partials, schedule.divides)
    for turn in cutlass.range(schedule.tiles, unroll=1):
        early = cutlass.min(DRAINED_BY, steps)
        begin_tile(block, sums, done)
        done = multiply(block, sums, done, 0, early, steps)
        if owns != 0:
            output.store_rest(Tile(row, column, row, column))
        # Here the multiplies hide the time that divisions take.
        tile, share = schedule.tile(turn), partials.Share(*map(ptx.pinned, schedule.share(turn)))
        row, column = ptx.pinned(tile.row), ptx.pinned(tile.column)
        owns = ptx.pinned(Int32(share.owns(output.warp)))
        tag = partials.new_tag(schedule.partials, schedule.divides, last_tag)
        next_steps = ptx.pinned(schedule.span(turn + 1).steps)
        done = finish_tile(block, sums, output.slab, done, early, steps, turn + 1 == schedule.tiles)
        steps = next_steps
        if owns != 0:
            for i in cutlass.range_constexpr(config.slabs):
                partials.gather(config, share, tag, output.first_value(i), sums[i])
            output.store_first(sums, Tile(row, column, row, column))
        else:
            for i in cutlass.range_constexpr(config.slabs):
                partials.publish(config, share, tag, output.first_value(i), values_of(sums[i]))
            output.waiting.fill(0)  # Or they would keep their registers through the multiplies.
    if owns != 0:
        output.store_rest(Tile(row, column, row, column))


@cute.jit
def multiply_listed(block: Block[WgmmaConfig], sums: Sums, output: Output) -> None:
    """A warpgroup whose rows all lie past the expert's last leaves the tensor cores to the other,
    and only hands the stages back."""
    config, schedule, stages, steps = block.config, block.schedule, block.stages, block.k_steps
    done, early = first_stage(block, output.slab), cutlass.min(DRAINED_BY, steps)
    for turn in cutlass.range(schedule.tiles, unroll=1):
        busy = True
        if const_expr(config.warps > GROUP_WARPS):
            busy = output.slab * MMA_M < cute.arch.make_warp_uniform(schedule.tile(turn).rows)
        if busy:
            begin_tile(block, sums, done)
            done = multiply(block, sums, done, 0, early, steps)
            if turn > 0:
                output.store_rest(schedule.tile(turn - 1))
            done = finish_tile(
                block, sums, output.slab, done, early, steps, turn + 1 == schedule.tiles
            )
            output.store_first(sums, schedule.tile(turn))
        else:
            if turn > 0:
                output.store_rest(schedule.tile(turn - 1))
            for _ in cutlass.range(steps, unroll=1):
                stages.wait_full(done.stage.at)
                cute.arch.sync_warp()  # A lane that fell a whole lap behind would miss its phase.
                stages.release(done.stage.at, config.cluster)
                done = Progress(after(block, done.stage), done.stage.at)
    if schedule.tiles > 0:
        output.store_rest(schedule.tile(schedule.tiles - 1))


@cute.jit
def multiply_tiles(block: Block[WgmmaConfig], warp: Int32) -> None:
    config = block.config
    sums, slab = [new_sums(config) for _ in range(config.slabs)], warp // GROUP_WARPS * config.slabs
    boxes = config.slabs * len(box_columns(config, config.tile_n))
    waiting = cute.make_rmem_tensor((config.store_columns // 4, boxes), Uint32)
    take_turns = multiply_listed if const_expr(config.grouped) else multiply_divided
    take_turns(block, sums, Output(block, warp, slab, waiting))
    finish_stores()


@cute.jit
def run_block(block: Block[WgmmaConfig]) -> None:
    config, warp = block.config, cute.arch.make_warp_uniform(cute.arch.warp_idx())
    open_stages(block, warp, config.warps)

    if warp < GROUP_WARPS:
        cute.arch.setmaxregister_decrease(LOADER_REGISTERS)
        if warp == 0:
            await_releases(block, load_tiles(block))
    elif warp < GROUP_WARPS + config.warps:
        cute.arch.setmaxregister_increase(multiplier_registers(config))
        multiply_tiles(block, warp - GROUP_WARPS)


def define(**defines: Any) -> Any:
    return entry(run_block, WgmmaConfig(**defines), "wgmma")
