"""The data that ranks send, and the exact check of what each receives: see kernels/link/data.cu."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.outcomes import Failure
from microbench.harness import peers
from microbench.harness.bench import Bench
from microbench.harness.context import POISON, DeviceArray

WORD = 4  # Bytes.
THREADS, BLOCKS_PER_SM = 256, 8
KERNELS = FILL_WORDS, FILL_ADDENDS, COUNT_WORDS, COUNT_SUMS = [
    Kernel("link/data.cu", name)
    for name in ("fill_words", "fill_addends", "count_words", "count_sums")
]


class Arrival(NamedTuple):
    """What one rank should receive."""

    rank: Bench
    words: DeviceArray
    counter: Kernel  # Counts the words that are right.
    pattern: tuple[int, ...]  # Its arguments after the words and their count.
    what: str  # For the message of a failure.


def buffers(bench: Bench, count: int) -> tuple[list[DeviceArray], list[DeviceArray]]:
    """`count` words on each rank to send from, and as many to receive into."""
    sent, received = [], []
    for rank in bench.ranks:
        with rank.gpu.selected():
            rank.require_memory(2 * count * WORD)
            sent.append(rank.gpu.empty(count, np.uint32))
            received.append(rank.gpu.empty(count, np.uint32))
    return sent, received


def launch(rank: Bench, kernel: Kernel, words: DeviceArray, *arguments: object) -> None:
    with rank.gpu.selected():
        blocks = BLOCKS_PER_SM * rank.device.sm_count
        rank.load(kernel)(blocks, THREADS, words, len(words), *arguments)


@contextmanager
def checking(bench: Bench, arrivals: Sequence[Arrival]) -> Iterator[None]:
    """Spoils the words that are to arrive, and fails the case unless all are right afterwards."""
    for each in arrivals:
        with each.rank.gpu.selected():
            each.rank.gpu.fill(each.words, POISON)
    peers.wait(bench.ranks)
    yield
    peers.wait(bench.ranks)
    for each in arrivals:
        with each.rank.gpu.selected():
            tally = each.rank.gpu.zeros(1, np.uint64)
            launch(each.rank, each.counter, each.words, *each.pattern, tally)
            right, count = int(tally.get()[0]), len(each.words)
        try:
            bench.check_equal("every word that each rank received is exact", right, count)
        except Failure:
            raise Failure(
                f"wrong answer ({each.what}): {count - right} of {count} words differ"
            ) from None
