from itertools import combinations

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch
from microbench.core.records import Axes
from microbench.core.units import GIB, KIB, MIB
from microbench.harness import peers
from microbench.harness.bench import Bench
from microbench.harness.context import DeviceArray
from microbench.harness.peers import JointStopwatch
from microbench.harness.probe import Axis
from microbench.suites.link import data, routes
from microbench.suites.link.data import WORD, Arrival
from microbench.suites.link.metrics import PAIR_VALUES
from microbench.suites.link.probe import SLOWEST_RATE, LinkLoad, checked_laps

CHASE = Kernel("link/chase.cu", "chase", loop={"LDG": 1})
HOPS, CHAIN_WORDS = 1024, 2 * MIB // WORD
# A copy that is this much faster than its route took NVLinks that a sandbox hides from NVML.
HIDDEN_LINK = 1.5
NODE_WORDS = 128 // WORD  # A node has a cache line to itself.


class Peer(LinkLoad):
    """Copies from each card to each other, one pair at a time, and loads from each other's memory.

    It counts the bytes of one copy by the sender's copy engines: one way, and then each way while
    both run. Without peer access, the driver takes a copy through the host, and no load can be
    made. Given one card, it copies to itself, which is a test of the code and of no link.
    """

    name = "link.peer"
    metrics = PAIR_VALUES
    axes = (Axis("transfer", (256 * MIB,), least=KIB, most=4 * GIB),)

    def invalid(self, axes: Axes) -> str | None:
        return f"transfer must be a multiple of {WORD}" if int(axes["transfer"]) % WORD else None

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        return [*super().kernels(axes, arch), CHASE]

    def transfer(self, axes: Axes, bench: Bench) -> None:
        pairs, ranks = _Pairs(bench, int(axes["transfer"])), bench.ranks
        for one, other in list(combinations(range(len(ranks)), 2)) or [(0, 0)]:
            ways = list(dict.fromkeys([(one, other), (other, one)]))
            with peers.access(ranks[one].gpu, ranks[other].gpu) as direct:
                for way in ways:
                    pairs.copy("bandwidth", [way], direct)
                    if direct:
                        pairs.load(*way)
                pairs.copy("duplex", ways, direct)


class _Pairs:
    """Every rank's buffers, and what is measured of a pair."""

    def __init__(self, bench: Bench, transfer: int) -> None:
        self._bench, self._transfer = bench, transfer
        self._sent, self._received = data.buffers(bench, transfer // WORD)
        nodes = bench.rng.permutation(np.arange(NODE_WORDS, CHAIN_WORDS, NODE_WORDS))[:HOPS]
        chain = np.zeros(CHAIN_WORDS, np.uint32)
        chain[[0, *nodes[:-1]]] = nodes
        self._last_node = nodes[-1]
        self._chains: list[DeviceArray] = []
        for number, rank in enumerate(peers.each(bench.ranks)):
            data.launch(rank, data.FILL_WORDS, self._sent[number], number, transfer)
            self._chains.append(rank.gpu.upload(chain))

    def _place(self, sender: int, receiver: int, direct: bool) -> Axes:
        route = routes.name(self._bench.result.wiring, sender, receiver)
        return {"sender": sender, "receiver": receiver, "route": route, "peer_access": direct}

    def copy(self, name: str, ways: list[tuple[int, int]], direct: bool) -> None:
        """Times a copy along each of `ways` at once."""
        bench, ranks, size = self._bench, self._bench.ranks, self._transfer

        def enqueue() -> None:
            for sender, receiver in ways:
                with ranks[sender].gpu.selected():
                    target, source = self._received[receiver], self._sent[sender]
                    ranks[sender].gpu.transfer(target.data.ptr, source.data.ptr, size)

        arrivals = [
            Arrival(
                ranks[receiver],
                self._received[receiver],
                data.COUNT_WORDS,
                (size // WORD, sender, 0, size),
                f"the copy from rank {sender} to rank {receiver}",
            )
            for sender, receiver in ways
        ]
        # The driver may wait for a GPU while it enqueues a copy through the host.
        stopwatch = JointStopwatch([ranks[sender] for sender, _ in ways], held=direct)
        laps, stop = checked_laps(bench, stopwatch, enqueue, arrivals, size / SLOWEST_RATE)
        limit = routes.limit([rank.device for rank in ranks], bench.result.wiring, *ways[0])
        rates = [size / seconds / 1e9 for seconds in laps]
        if limit and min(rates) > HIDDEN_LINK * limit.value:
            limit = None
        bench.record(name, rates, "GB/s", at=self._place(*ways[0], direct), stop=stop, limit=limit)

    def load(self, sender: int, receiver: int) -> None:
        """Times loads by the receiver from the sender's memory."""
        bench, reader = self._bench, self._bench.ranks[receiver]

        def take() -> float:
            reader.load(CHASE)(1, 1, np.uint64(self._chains[sender].data.ptr), HOPS, outcome)
            place, nanoseconds = outcome.get()
            bench.check_equal("each chain of loads ended at its last node", place, self._last_node)
            return float(nanoseconds) / HOPS

        with reader.gpu.selected():
            outcome = reader.gpu.empty(2, np.uint64)
            take()  # It fills the TLBs and the sender's L2.
            bench.record_sampled("latency", take, "ns", at=self._place(sender, receiver, True))
