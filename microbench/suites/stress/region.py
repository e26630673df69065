"""Nearly all of the GPU's free memory, holding a pattern that depends on the address."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.outcomes import Skip
from microbench.core.units import GIB, MIB, size
from microbench.harness.bench import Bench
from microbench.harness.context import DeviceArray
from microbench.suites.stress.tally import WORD_BYTES, Tally

FILE = "stress/check.cu"
WRITE = Kernel(FILE, "write_pattern")
CHECK = Kernel(FILE, "check_pattern", loop={r"LDG\.E\.128": 4})
CHECK_AND_INVERT = Kernel(FILE, "check_and_invert", loop={r"LDG\.E\.128": 4, r"STG\.E\.128": 4})
BLOCKS_PER_SM, THREADS = 16, 256
CHUNK_BYTES = GIB
# Left for graphs, for code that loads late, and for a display.
RESERVE_BYTES = 512 * MIB
ALL_BITS = 2**64 - 1


class Pattern(NamedTuple):
    """Word i is `(first + i × step) ^ flip`, modulo 2⁶⁴. By default, that is its own index."""

    first: int = 0
    step: int = 1
    flip: int = 0

    @classmethod
    def random(cls, bench: Bench) -> "Pattern":
        first, step = bench.rng.integers(2**64, size=2, dtype=np.uint64).tolist()
        return cls(first, step | 1)

    @property
    def inverse(self) -> "Pattern":
        return self._replace(flip=self.flip ^ ALL_BITS)


class Region:
    """Equal chunks, whose words are numbered as one sequence."""

    def __init__(self, bench: Bench) -> None:
        self.chunks: list[DeviceArray] = []
        self._bench, self._tally = bench, Tally.allocate(bench)
        self._pattern = bench.gpu.zeros(len(Pattern._fields), np.uint64)
        self._write, self._check, self._invert = map(bench.load, (WRITE, CHECK, CHECK_AND_INVERT))

    @property
    def bytes(self) -> int:
        return len(self.chunks) * CHUNK_BYTES

    @property
    def words(self) -> int:
        return self.bytes // WORD_BYTES

    def use(self, pattern: Pattern) -> None:
        """Later launches write or expect this pattern, also those that a graph replays."""
        self._bench.gpu.copy(self._pattern, self._bench.gpu.upload(np.array(pattern, np.uint64)))

    def _arguments(self, chunk: int) -> tuple[int, int, DeviceArray, int, int, DeviceArray]:
        blocks, words = BLOCKS_PER_SM * self._bench.device.sm_count, CHUNK_BYTES // WORD_BYTES
        return blocks, THREADS, self.chunks[chunk], words // 2, chunk * words, self._pattern

    def write(self) -> None:
        for chunk in range(len(self.chunks)):
            self._write(*self._arguments(chunk))

    def check(self) -> None:
        """In the order of `write`, so that the L2 holds only what is read last."""
        for chunk in range(len(self.chunks)):
            self._check(*self._arguments(chunk), self._tally)

    def check_and_invert(self, chunk: int) -> None:
        self._invert(*self._arguments(chunk), self._tally)

    def tally(self) -> Tally:
        return Tally.read(self._tally)

    def faults(self) -> Iterator[str]:
        if (tally := self.tally()).wrong:
            ends = (f"offset {WORD_BYTES * index:#x}" for index in (tally.lowest, tally.highest))
            yield tally.fault(f"words read from {size(self.bytes)} of memory", *ends)


@contextmanager
def claimed(bench: Bench) -> Iterator[Region]:
    """The memory goes back to the driver afterwards, where later cases' libraries look for it."""
    gpu, region = bench.gpu, Region(bench)
    gpu.release_memory()
    # An integrated GPU's memory is the host's too.
    reserve = gpu.free_bytes() // 2 if bench.device.integrated else RESERVE_BYTES
    try:
        with suppress(Skip):  # Not all that is free need be in one piece.
            for _ in range((gpu.free_bytes() - reserve) // CHUNK_BYTES):
                region.chunks.append(gpu.empty(CHUNK_BYTES))
                bench.timer.extend_watchdog(0)
        if not region.chunks:
            need, free = size(CHUNK_BYTES + reserve), size(gpu.free_bytes())
            raise Skip(f"needs {need} of GPU memory; {free} is free")
        yield region
    finally:
        region.chunks.clear()
        gpu.release_memory()
