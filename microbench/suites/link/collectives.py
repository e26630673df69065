"""NCCL's collectives over all the cards, with sizes and rates as nccl-tests defines them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from microbench.compiler.kernel import Kernel
from microbench.core.outcomes import Skip
from microbench.core.records import Axes
from microbench.core.units import GIB, size
from microbench.harness.bench import Bench
from microbench.harness.context import DeviceArray
from microbench.harness.peers import JointStopwatch
from microbench.harness.probe import Axis
from microbench.results.catalogue import all_reduce
from microbench.suites.link import data, nccl
from microbench.suites.link.data import WORD, Arrival
from microbench.suites.link.metrics import COLLECTIVE_VALUES
from microbench.suites.link.probe import SLOWEST_RATE, LinkLoad, checked_laps

# For the watchdog: making the communicators, and the connections that NCCL makes on first use.
START_S, CONNECT_S = 20, 5
ALIGNED_WORDS = 4  # Each rank's block is a multiple of 16 bytes.


class Rank(NamedTuple):
    """One rank's part in one call."""

    number: int
    ranks: int
    communicator: Any
    sent: DeviceArray
    received: DeviceArray
    stream: int

    @property
    def pointers(self) -> tuple[int, int]:
        return self.sent.data.ptr, self.received.data.ptr

    @property
    def block(self) -> int:
        """The words that it receives from each rank."""
        return len(self.received) // self.ranks


class Collective(LinkLoad):
    """One case covers every size, so that a collective that hangs is waited for only once."""

    metrics = COLLECTIVE_VALUES
    axes = (
        Axis("smallest", (8,), least=WORD, most=16 * GIB),
        Axis("largest", (GIB,), least=WORD, most=16 * GIB),
    )
    counter: ClassVar[Kernel] = data.COUNT_WORDS
    conditions: ClassVar[Axes] = {"dtype": "fp32"}

    def invalid(self, axes: Axes) -> str | None:
        is_reversed = int(axes["smallest"]) > int(axes["largest"])
        return "smallest must not be above largest" if is_reversed else None

    def lacking(self) -> str | None:
        return nccl.absence()

    def bus_factor(self, ranks: int) -> float:
        return (ranks - 1) / ranks

    def words(self, message: int, ranks: int) -> int:
        """That each rank receives: the message, less what does not divide between the ranks."""
        return message // WORD - message // WORD % (ranks * ALIGNED_WORDS)

    def fill(self, bench: Bench, rank: Rank, salt: int) -> None:
        data.launch(bench, data.FILL_WORDS, rank.sent, rank.number, salt)

    @abstractmethod
    def call(self, rank: Rank, library: Any) -> None:
        """Makes one rank's calls, inside a group."""

    @abstractmethod
    def pattern(self, rank: Rank) -> tuple[int, ...]:
        """What tells `counter` the words that the rank should receive, but for the salt."""

    @nccl.errors_explained()
    def transfer(self, axes: Axes, bench: Bench) -> None:
        library, count = nccl.library(), len(bench.ranks)
        every = (self.words(message, count) for message in _messages(axes))
        if not (sizes := list(dict.fromkeys(filter(None, every)))):
            raise Skip(f"needs at least {ALIGNED_WORDS * WORD} bytes for each rank")
        bench.note(nccl=nccl.version())
        if nccl.settings():
            bench.note(nccl_settings=nccl.settings())
        bench.timer.extend_watchdog(START_S)
        communicators = nccl.communicators(tuple(each.gpu.ordinal for each in bench.ranks))
        sent, received = data.buffers(bench, sizes[-1])
        stopwatch, ranks = JointStopwatch(bench.ranks, held=True), list[Rank]()

        def enqueue() -> None:
            # One thread drives every GPU, so no rank's call may wait for the next one's.
            library.groupStart()
            for rank in ranks:
                self.call(rank, library)
            library.groupEnd()

        for words in sizes:
            ranks[:] = (
                Rank(n, count, communicators[n], sent[n][:words], received[n][:words], stream)
                for n, stream in enumerate(each.gpu.stream.ptr for each in bench.ranks)
            )
            arrivals = []
            for own, rank in zip(bench.ranks, ranks, strict=True):
                self.fill(own, rank, words)
                what = f"{size(words * WORD)} on rank {rank.number}"
                pattern = (*self.pattern(rank), words)
                arrivals.append(Arrival(own, rank.received, self.counter, pattern, what))
            first_s = CONNECT_S + words * WORD / SLOWEST_RATE
            laps, stop = checked_laps(bench, stopwatch, enqueue, arrivals, first_s)
            rates = [words * WORD / seconds / 1e9 for seconds in laps]
            at: Axes = {"ranks": count, "message": words * WORD}
            for name, samples, unit in (
                ("bus_bandwidth", [rate * self.bus_factor(count) for rate in rates], "GB/s"),
                ("algorithm_bandwidth", rates, "GB/s"),
                ("time", [seconds * 1e6 for seconds in laps], "µs"),
            ):
                bench.record(name, samples, unit, at=at, stop=stop)
        # The first value stands for the case in a log, and should be that of the largest size.
        bench.result.metrics.sort(key=lambda each: -int(each.at["message"]))
        bench.note(includes_host_time=not stopwatch.held)


def _messages(axes: Axes) -> Iterator[int]:
    message, largest = int(axes["smallest"]), int(axes["largest"])
    while message < largest:
        yield message
        message *= 2
    yield largest


class AllReduce(Collective):
    """NCCL's all-reduce: every rank gets the sum of all ranks' fp32 values, out of place.

    A message is one rank's buffer. Bus bandwidth is 2(n − 1)/n of it over the time.
    """

    name = "link.all_reduce"
    counter = data.COUNT_SUMS
    conditions = Collective.conditions | {"op": "sum"}

    def bus_factor(self, ranks: int) -> float:
        return all_reduce.bus_factor(ranks)

    def words(self, message: int, ranks: int) -> int:
        return message // WORD

    def fill(self, bench: Bench, rank: Rank, salt: int) -> None:
        data.launch(bench, data.FILL_ADDENDS, rank.sent, rank.number, rank.ranks, salt)

    def call(self, rank: Rank, library: Any) -> None:
        kind = library.NCCL_FLOAT32, library.NCCL_SUM
        rank.communicator.allReduce(*rank.pointers, len(rank.sent), *kind, rank.stream)

    def pattern(self, rank: Rank) -> tuple[int, ...]:
        return (rank.ranks,)


class AllGather(Collective):
    """NCCL's all-gather: every rank gets one block from each, out of place.

    A message is all that one rank then holds. Bus bandwidth is (n − 1)/n of it over the time.
    """

    name = "link.all_gather"

    def call(self, rank: Rank, library: Any) -> None:
        rank.communicator.allGather(*rank.pointers, rank.block, library.NCCL_FLOAT32, rank.stream)

    def pattern(self, rank: Rank) -> tuple[int, ...]:
        return rank.block, 0, 0


class AllToAll(Collective):
    """Every rank sends another block to each, by NCCL's sends and receives in one group.

    A message is all that one rank sends. Bus bandwidth is (n − 1)/n of it over the time.
    """

    name = "link.all_to_all"

    def call(self, rank: Rank, library: Any) -> None:
        (sent, received), block = rank.pointers, rank.block
        for peer in range(rank.ranks):
            offset, rest = peer * block * WORD, (block, library.NCCL_FLOAT32, peer, rank.stream)
            rank.communicator.send(sent + offset, *rest)
            rank.communicator.recv(received + offset, *rest)

    def pattern(self, rank: Rank) -> tuple[int, ...]:
        return rank.block, 0, rank.number * rank.block


COLLECTIVES = (AllReduce, AllGather, AllToAll)
