"""Tensor memory (TMEM): 128 lanes of 512 columns of 32 bits. An address is lane << 16 | column.

`group` is how many blocks work as one: 1, or 2 for a pair.
"""

from cutlass import Float32, Int16, Int32

from .epilogue import STRIP_ROWS
from .ptx import asm

COLUMNS, LANE, WARP_LANES = 512, 1 << 16, 32


def allocate(slot: Int32, group: int) -> None:
    """All of it, by one warp of each block of the group. The address goes to `slot`."""
    asm(f"tcgen05.alloc.cta_group::{group}.sync.aligned.shared::cta.b32 [$0], {COLUMNS};", slot)
    asm(f"tcgen05.relinquish_alloc_permit.cta_group::{group}.sync.aligned;")


def allocated(slot: Int32) -> Int32:
    return asm("ld.shared.b32 $0, [$1];", slot, gives=[Int32])[0]


def free(address: Int32, group: int) -> None:
    asm(f"tcgen05.dealloc.cta_group::{group}.sync.aligned.b32 $0, {COLUMNS};", address)


def fence_before_sync() -> None:
    """Barriers order tcgen05 instructions only between these two fences."""
    asm("tcgen05.fence::before_thread_sync;")


def fence_after_sync() -> None:
    asm("tcgen05.fence::after_thread_sync;")


def commit(barrier: Int32, group: int, blocks: Int32 | None) -> None:
    """One arrival when this thread's MMAs and copies so far are complete: in this block, or in
    every block of the cluster whose bit is set in `blocks`."""
    arrive = f"tcgen05.commit.cta_group::{group}.mbarrier::arrive::one.shared::cluster"
    if blocks is None:
        asm(f"{arrive}.b64 [$0];", barrier)
    else:
        asm(f"{arrive}.multicast::cluster.b64 [$0], $1;", barrier, Int16(blocks))


def load_strips(address: Int32, strips: int, columns: int) -> list[list[Float32]]:
    """The wait is in the same statement, so that no use of the values can come before it."""
    each, code = columns // 2, ""
    for strip in range(strips):
        values = ", ".join(f"${strip * each + i}" for i in range(each))
        source = f"${strips * each + strip}"
        code += f"tcgen05.ld.sync.aligned.16x256b.x{columns // 8}.b32 {{{values}}}, [{source}];\n"
    sources = [address + strip * STRIP_ROWS * LANE for strip in range(strips)]
    loaded = asm(f"{code}tcgen05.wait::ld.sync.aligned;", *sources, gives=[Float32] * strips * each)
    return [loaded[strip * each : (strip + 1) * each] for strip in range(strips)]
