"""A ring of buffers between warps that fill them and warps that drain them."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from cutlass import Boolean, Int32, Uint32, const_expr, cute, select_

from . import ptx

MBARRIER_BYTES = 8


class Cursor(NamedTuple):
    """A place in a ring, for loops that have no time to divide a count by the number of slots."""

    slot: Int32
    parity: Uint32  # Of the lap.

    @classmethod
    def start(cls) -> "Cursor":
        return cls(Int32(0), Uint32(0))


Use: TypeAlias = Uint32 | Cursor


@dataclass(frozen=True)
class Ring:
    """Each slot has a barrier that says "full" and one that says "empty".

    Each side names a use of the ring by how many went before it, or by a Cursor.
    """

    barriers: Int32
    slots: int

    @property
    def end(self) -> Int32:
        """The first address past its barriers."""
        return self.barriers + 2 * self.slots * MBARRIER_BYTES

    def _cursor(self, use: Use) -> Cursor:
        if isinstance(use, Cursor):
            return use
        count, slots = Uint32(use), Uint32(self.slots)
        return Cursor(Int32(count % slots), count // slots & 1)

    def after(self, use: Cursor) -> Cursor:
        wraps = use.slot == self.slots - 1
        slot, parity = select_(wraps, Int32(0), use.slot + 1), use.parity ^ Uint32(wraps)
        return Cursor(Int32(slot), parity)

    def slot(self, use: Use) -> Int32:
        return self._cursor(use).slot

    def full(self, use: Use) -> Int32:
        return self.barriers + self.slot(use) * MBARRIER_BYTES

    def empty(self, use: Use) -> Int32:
        return self.full(use) + self.slots * MBARRIER_BYTES

    def init(self, fillers: int, drainers: int) -> None:
        """By one thread. The counts are the arrivals that make a slot full, and empty."""
        for slot in range(self.slots):
            ptx.barrier_init(self.full(slot), fillers)
            ptx.barrier_init(self.empty(slot), drainers)

    def is_full(self, use: Use) -> Boolean:
        return ptx.barrier_has_passed(self.full(use), self._cursor(use).parity)

    def wait_full(self, use: Use) -> None:
        ptx.barrier_wait(self.full(use), self._cursor(use).parity)

    def wait_empty(self, use: Use) -> None:
        # A new barrier passes a wait for the phase before its first, so the first lap never waits.
        ptx.barrier_wait(self.empty(use), self._cursor(use).parity ^ 1)

    @cute.jit
    def release(self, use: Use, cluster: int = 1, when: Boolean | bool = True) -> None:
        """One arrival for this warp, in each block of the cluster: any may write here next."""
        if (cute.arch.lane_idx() < cluster) & when:
            if const_expr(cluster == 1):
                ptx.barrier_arrive(self.empty(use))
            else:
                ptx.barrier_arrive_in(cute.arch.lane_idx(), self.empty(use))


def sync_blocks(cluster: int) -> None:
    """After barriers are made, and before a block leaves: others may still arrive on them."""
    if cluster == 1:
        cute.arch.sync_threads()
    else:
        cute.arch.cluster_arrive()
        cute.arch.cluster_wait()
