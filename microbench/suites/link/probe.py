"""What the probes of this suite share, and the one that only reads the links' state."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

from microbench.compiler.kernel import HOLD, Kernel
from microbench.core.arch import Arch
from microbench.core.declarations import Metric
from microbench.core.outcomes import Skip
from microbench.core.records import Axes, Case, Stop, Wiring
from microbench.harness import peers, wiring
from microbench.harness.bench import Bench
from microbench.harness.peers import JointStopwatch
from microbench.harness.probe import Probe
from microbench.harness.timing import BURST_S, FEWEST_SAMPLES
from microbench.suites.link import data

# A held stream takes only so many launches before the host has to wait for it.
LONGEST_BATCH = 32
SLOWEST_RATE = 1e9  # Bytes a second, for the watchdog, until something has been timed.
READING_S = 1  # For the watchdog too: NVML is asked some hundreds of things about each card.


def _wiring(bench: Bench) -> list[Wiring]:
    bench.timer.extend_watchdog(READING_S * len(bench.ranks))
    return wiring.read([rank.gpu.telemetry for rank in bench.ranks])


class State(Probe):
    """Each card's NVLinks and routes, from NVML, before any load is put on them.

    It is kept even if a transfer then hangs, so that the link at fault can be named.
    """

    name = "link.state"
    metrics = (Metric("active", "Active NVLinks", "count"),)
    spans_cards = True

    def measure(self, axes: Axes, bench: Bench) -> None:
        cards = {rank.device.card_id for rank in bench.ranks}
        bench.check_equal("each rank is another card", len(cards), len(bench.ranks))
        bench.result.wiring = _wiring(bench)
        for rank, own in enumerate(bench.result.wiring):
            if own.active is not None:
                bench.record("active", [own.active], "count", at={"rank": rank})
        if not bench.result.metrics:
            raise Skip("needs NVML, which does not know these cards")


class LinkLoad(Probe):
    """Moves data between the cards. It keeps their links' state after that, with the errors that
    were counted meanwhile."""

    spans_cards = True
    supporting_cases = (Case(probe=State.name, axes={}),)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        return [HOLD, *data.KERNELS]

    def measure(self, axes: Axes, bench: Bench) -> None:
        before = bench.result.wiring = _wiring(bench)
        for rank in peers.each(bench.ranks):
            rank.wake()
        try:
            self.transfer(axes, bench)
        finally:
            bench.result.wiring = list(map(Wiring.since, _wiring(bench), before))

    @abstractmethod
    def transfer(self, axes: Axes, bench: Bench) -> None:
        """Checks, times and records the transfers."""


def checked_laps(
    bench: Bench,
    stopwatch: JointStopwatch,
    enqueue: Callable[[], None],
    arrivals: Sequence[data.Arrival],
    first_s: float,
) -> tuple[list[float], Stop]:
    """The seconds of one `enqueue`, from each lap. What arrives is checked before the laps, and
    again after them. `first_s` is how long the first transfer may be expected to take."""
    bench.timer.extend_watchdog(first_s)
    with data.checking(bench, arrivals):
        enqueue()
    with data.checking(bench, arrivals):
        seconds = stopwatch.lap(enqueue, 1)
        batch = min(math.ceil(BURST_S / seconds), LONGEST_BATCH)
        bench.timer.extend_watchdog(bench.timer.sampling.budget_s + FEWEST_SAMPLES * seconds)
        return bench.timer.settle(lambda: stopwatch.lap(enqueue, batch))
