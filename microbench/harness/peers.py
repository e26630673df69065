"""For probes that span GPUs: access between them, and a stopwatch over all of their streams."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from microbench.compiler.kernel import HOLD
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu

ALREADY_ENABLED = 704  # cudaErrorPeerAccessAlreadyEnabled
LONGEST_HOLD_NS = 500_000_000


def each(ranks: Sequence[Bench]) -> Iterator[Bench]:
    """Every rank in turn, with its GPU current."""
    for rank in ranks:
        with rank.gpu.selected():
            yield rank


def wait(ranks: Sequence[Bench]) -> None:
    """One GPU's stream does not wait for another's, so the host orders their work."""
    for rank in each(ranks):
        rank.gpu.wait()


@contextmanager
def access(one: Gpu, other: Gpu) -> Iterator[bool]:
    """Lets two GPUs reach each other's memory, if they can, and gives whether they do.

    It ends with the block, since without an NVSwitch a GPU can have only eight peers at a time.
    """
    from cupy.cuda import runtime

    ways = [(one, other), (other, one)] if one.ordinal != other.ordinal else []
    able = all(runtime.deviceCanAccessPeer(gpu.ordinal, peer.ordinal) for gpu, peer in ways)

    def disable(gpu: Gpu, peer: Gpu) -> None:
        with gpu.selected():
            runtime.deviceDisablePeerAccess(peer.ordinal)

    with ExitStack() as enabled:
        for gpu, peer in ways if able else ():
            try:
                with gpu.selected():
                    runtime.deviceEnablePeerAccess(peer.ordinal)
                enabled.callback(disable, gpu, peer)
            except runtime.CUDARuntimeError as error:
                if error.status != ALREADY_ENABLED:  # NCCL has, and still needs it.
                    raise
        yield able


class JointStopwatch:
    """Times work that is enqueued on several GPUs, by events on each. The slowest counts.

    A graph cannot be used, as one thread that launches NCCL's graphs on several GPUs can deadlock.
    With `held`, the streams wait until the host has enqueued the whole lap, which keeps the host's
    time out of it. `held` turns false if enqueueing ever waits for a GPU.
    """

    def __init__(self, ranks: Sequence[Bench], held: bool) -> None:
        self._ranks, self.held = ranks, held
        self._holds = [rank.load(HOLD) for rank in each(ranks)]
        self._flags = ranks[0].gpu.pinned(8).view(np.uint32)  # Go ahead, and gave up waiting.

    def lap(self, enqueue: Callable[[], None], batch: int) -> float:
        """The seconds of one `enqueue`, which must have run before: loading code needs the GPU."""
        from cupy.cuda import get_elapsed_time

        wait(self._ranks)
        self._flags[:] = 0
        try:
            for hold, _ in zip(self._holds, each(self._ranks), strict=True) if self.held else ():
                hold(1, 1, self._flags.ctypes.data, LONGEST_HOLD_NS)
            starts = self._events()
            for _ in range(batch):
                enqueue()
            ends = self._events()
        finally:
            self._flags[0] = 1
        wait(self._ranks)
        if self._flags[1]:
            self.held = False
            return self.lap(enqueue, batch)
        spans = zip(starts, ends, each(self._ranks), strict=True)
        return float(max(get_elapsed_time(start, end) for start, end, _ in spans)) / 1e3 / batch

    def _events(self) -> list[Any]:
        from cupy.cuda import Event

        events = []
        for rank in each(self._ranks):
            events.append(Event())
            events[-1].record(rank.gpu.stream)
        return events
