"""From accumulators to D: each warp stages its own rows as bf16, and stores them by TMA.

A strip is 16 rows, held as mma.sync holds them. wgmma and `tcgen05.ld.16x256b` give the same
layout: value 4j + 2h + c of lane l is at row l // 4 + 8h and column 8j + 2(l % 4) + c.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cutlass import Float32, Int32, cute

from . import ptx
from .block import Block
from .config import Config

STRIP_ROWS = 16
BF16_BYTES = 2
MATRIX_BYTES = 16  # A row of one of stmatrix's 8 × 8 matrices.


class Strip(NamedTuple):
    row: Int32  # In D.
    column: Int32
    values: Sequence[Float32]


def store_strips(block: Block[Config], warp: Int32, warps: int, strips: Iterable[Strip]) -> None:
    """For `warp` of the `warps` that share the staging area. It returns before D is written."""
    config, lane = block.config, cute.arch.lane_idx()
    pitch, own_bytes = config.store_columns * BF16_BYTES, config.staging_bytes // warps
    buffers = own_bytes // (STRIP_ROWS * pitch)
    staging = block.address(config.staging_offset + warp * own_bytes)
    offset = lane % STRIP_ROWS * pitch + lane // STRIP_ROWS * MATRIX_BYTES
    # TMA's swizzle: the bits that count 128-byte lines flip those that count 16 bytes.
    offset ^= (offset >> 7 & pitch // MATRIX_BYTES - 1) << 4

    per_box = config.store_columns // 2
    boxes = (
        (strip.row, strip.column + 2 * first, strip.values[first : first + per_box])
        for strip in strips
        for first in range(0, len(strip.values), per_box)
    )
    for index, (row, column, values) in enumerate(boxes):
        buffer = staging + index % buffers * STRIP_ROWS * pitch
        if config.scaled:
            values = [value * block.alpha for value in values]
        pairs = [ptx.pack_bf16(*values[i : i + 2]) for i in range(0, per_box, 2)]
        if index == 0 or index >= buffers:
            cute.arch.cp_async_bulk_wait_group(buffers - 1 if index else 0, read=True)
            cute.arch.sync_warp()
        for i in range(len(pairs) // 4):
            ptx.store_matrices(buffer + (offset ^ 2 * i * MATRIX_BYTES), pairs[4 * i : 4 * i + 4])
        cute.arch.fence_view_async_shared()
        cute.arch.sync_warp()
        with cute.arch.elect_one():
            ptx.store_box(block.d, column, row, buffer)
            cute.arch.cp_async_bulk_commit_group()


def finish_stores() -> None:
    """Before a warp that stored leaves: TMA may still be reading its staging."""
    cute.arch.cp_async_bulk_wait_group(0, read=True)
