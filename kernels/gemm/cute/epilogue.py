"""From accumulators to D: each warp stages its own rows as bf16, and stores them by TMA.

A strip is 16 rows, held as mma.sync holds them. wgmma and `tcgen05.ld.16x256b` give the same
layout: value 4j + 2h + c of lane l is at row l // 4 + 8h and column 8j + 2(l % 4) + c.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cutlass
from cutlass import Float32, Int32, Uint32, cute

from . import ptx
from .block import Block
from .config import Config
from .scheduler import Tile

STRIP_ROWS = 16
BF16_BYTES = 2
MATRIX_BYTES = 16  # A row of one of stmatrix's 8 × 8 matrices.
SWIZZLED_PITCHES = (32, 64, 128)


class Strip(NamedTuple):
    row: Int32  # In D.
    column: Int32
    values: Sequence[Float32]


class Box(NamedTuple):
    """The part of a strip that one TMA store writes."""

    row: Int32
    column: Int32
    pairs: Sequence[Uint32]


def box_columns(config: Config, columns: int) -> list[int]:
    """Where the boxes of a strip start. If they do not divide it, the last overlaps another."""
    width = config.store_columns
    return [min(first, columns - width) for first in range(0, columns, width)]


def pack(block: Block[Config], strips: Iterable[Strip]) -> Iterator[Box]:
    per_box = block.config.store_columns // 2
    for strip in strips:
        for column in box_columns(block.config, 2 * len(strip.values)):
            values = strip.values[column // 2 : column // 2 + per_box]
            if block.config.scaled:
                values = [value * block.alpha for value in values]
            pairs = [ptx.pack_bf16(*values[i : i + 2]) for i in range(0, per_box, 2)]
            yield Box(strip.row, strip.column + column, pairs)


def staged_boxes(config: Config, warps: int) -> int:
    """How many a warp can store without waiting for TMA."""
    return config.staging_bytes // (warps * STRIP_ROWS * config.store_columns * BF16_BYTES)


def swizzled(offset: Int32, pitch: int) -> Int32:
    """As TMA has it: the bits that count 128-byte lines flip those that count 16 bytes."""
    return offset ^ (offset >> 7 & pitch // MATRIX_BYTES - 1) << 4


def _place(config: Config, tile: Tile, row: Int32, column: Int32) -> tuple[Int32, ...]:
    """Of a box in D's map. A grouped build must not write the rows of the next expert.

    Plane p of its map is the 16 rows of D before row p. A box goes into the plane that ends with
    the last row that it may write, and TMA leaves out the rows beyond that plane.
    """
    if not config.grouped:
        return (row, column) if config.swapped else (column, row)
    kept = cutlass.max(0, cutlass.min(STRIP_ROWS, tile.row + tile.rows - row))
    return column, STRIP_ROWS - kept, row + kept


def _staging_offsets(config: Config, lane: Int32) -> list[Int32]:
    """Where in a box's buffer a lane points stmatrix, for every 16 columns."""
    sixteens, step = range(math.ceil(config.store_columns / 16)), 2 * MATRIX_BYTES
    if config.swapped:  # Each column of the strip is a row of the box.
        row, half = lane % 8 + lane // 16 * 8, lane // 8 % 2
        offset = swizzled(row * step + half * MATRIX_BYTES, step)
        return [offset + 16 * i * step for i in sixteens]
    pitch = config.store_columns * BF16_BYTES
    offset = lane % STRIP_ROWS * pitch + lane // STRIP_ROWS * MATRIX_BYTES
    if pitch in SWIZZLED_PITCHES:
        return [swizzled(offset, pitch) ^ i * step for i in sixteens]
    return [offset + i * step for i in sixteens]


def store_boxes(
    block: Block[Config], tile: Tile, warp: Int32, warps: int, boxes: Iterable[Box]
) -> None:
    """For `warp` of the `warps` that share the staging area. It returns before D is written."""
    config = block.config
    box_bytes, buffers = STRIP_ROWS * config.store_columns * BF16_BYTES, staged_boxes(config, warps)
    offsets = _staging_offsets(config, cute.arch.lane_idx())

    for index, (row, column, pairs) in enumerate(boxes):
        place = warp * buffers + index % buffers
        buffer = block.address(config.staging_offset + place * box_bytes)
        if index == 0 or index >= buffers:
            cute.arch.cp_async_bulk_wait_group(buffers - 1 if index else 0, read=True)
            cute.arch.sync_warp()
        for i, offset in enumerate(offsets):
            ptx.store_matrices(buffer + offset, pairs[4 * i : 4 * i + 4], config.swapped)
        cute.arch.fence_view_async_shared()
        cute.arch.sync_warp()
        with cute.arch.elect_one():
            ptx.store_box(block.d, _place(config, tile, row, column), buffer)
            cute.arch.cp_async_bulk_commit_group()


def store_strips(
    block: Block[Config], tile: Tile, warp: Int32, warps: int, strips: Iterable[Strip]
) -> None:
    store_boxes(block, tile, warp, warps, pack(block, strips))


def finish_stores() -> None:
    """Before a warp that stored leaves: TMA may still be reading its staging."""
    cute.arch.cp_async_bulk_wait_group(0, read=True)
