"""A ring of buffers between warps that fill them and warps that drain them."""

from dataclasses import dataclass

from cutlass import Int32, Uint32, const_expr, cute

from . import ptx

MBARRIER_BYTES = 8


@dataclass(frozen=True)
class Ring:
    """Each slot has a barrier that says "full" and one that says "empty".

    Both sides count their uses of the ring in a `step`, from which slot and phase follow.
    """

    barriers: Int32
    slots: int

    @property
    def end(self) -> Int32:
        """The first address past its barriers."""
        return self.barriers + 2 * self.slots * MBARRIER_BYTES

    def slot(self, step: Uint32) -> Int32:
        return Int32(Uint32(step) % Uint32(self.slots))

    def _lap(self, step: Uint32) -> Uint32:
        return Uint32(step) // Uint32(self.slots)

    def full(self, step: Uint32) -> Int32:
        return self.barriers + self.slot(step) * MBARRIER_BYTES

    def empty(self, step: Uint32) -> Int32:
        return self.full(step) + self.slots * MBARRIER_BYTES

    def init(self, fillers: int, drainers: int) -> None:
        """By one thread. The counts are the arrivals that make a slot full, and empty."""
        for slot in range(self.slots):
            ptx.barrier_init(self.full(slot), fillers)
            ptx.barrier_init(self.empty(slot), drainers)

    def wait_full(self, step: Uint32) -> None:
        ptx.barrier_wait(self.full(step), self._lap(step) & 1)

    def wait_empty(self, step: Uint32) -> None:
        # A new barrier passes a wait for the phase before its first, so the first lap never waits.
        ptx.barrier_wait(self.empty(step), (self._lap(step) & 1) ^ 1)

    @cute.jit
    def release(self, step: Uint32, cluster: int = 1) -> None:
        """One arrival for this warp, in each block of the cluster: any may write here next."""
        if cute.arch.lane_idx() < cluster:
            if const_expr(cluster == 1):
                ptx.barrier_arrive(self.empty(step))
            else:
                ptx.barrier_arrive_in(cute.arch.lane_idx(), self.empty(step))


def sync_blocks(cluster: int) -> None:
    """After barriers are made, and before a block leaves: others may still arrive on them."""
    if cluster == 1:
        cute.arch.sync_threads()
    else:
        cute.arch.cluster_arrive()
        cute.arch.cluster_wait()
