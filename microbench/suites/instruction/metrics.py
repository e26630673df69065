"""What the instruction suite's numbers mean."""

from collections.abc import Iterator
from functools import partial

from microbench.core.arch import Feature
from microbench.core.declarations import Metric, Spread
from microbench.core.health_rules import Health
from microbench.suites.instruction.arithmetic import ARITHMETIC
from microbench.suites.instruction.exchange import EXCHANGES
from microbench.suites.instruction.functions import CONVERSIONS, FUNCTIONS
from microbench.suites.quantities import latency, undirected

OPERATIONS = {op.name: op for op in (*ARITHMETIC, *FUNCTIONS, *CONVERSIONS, *EXCHANGES)}
WAYS = (1, 2, 4, 8, 16, 32)
BARRIERS = ("syncthreads", "mbarrier")
CLUSTER_BARRIERS = {
    "release": ("cluster_barrier", "Cluster barrier"),
    "relaxed": ("cluster_barrier_relaxed", "Relaxed cluster barrier"),
}
FENCES = {
    "block": "Block fence",
    "device": "Device fence",
    "system": "System fence",
    "async_proxy": "Async proxy fence",
}

# Within an SM, cycles depend on neither the clock nor the card.
in_sm = partial(latency, spread=Spread(run=0.01, card=0.03))
per_clock = partial(in_sm, unit="results/clk/SM", better="higher")
# Beyond it they depend on where the SMs lie, and on the ratio of their clock to the L2's. Relaxed
# barriers have taken from 52 to 77 cycles on healthy cards.
across_chip = partial(latency, spread=Spread(run=0.05, card=0.3), health=Health(0.3, 0.5))
# A system fence is steady within a process, and has differed by 11% between two on one card.
to_system = partial(across_chip, spread=Spread(run=0.15, card=0.3))
# The driver bears on these, and on those from the host so do the CPU, its load and any virtual
# machine. A slow host is no fault of the card, so they warn late and never fail.
in_graph = partial(
    undirected, unit="µs", better="lower", spread=Spread(run=0.08, card=0.3), health=Health(0.5, 1)
)
HOST_SPREAD, HOST_HEALTH = Spread(run=0.4, card=0.65), Health(0.85, 1, part="link")
from_host = partial(in_graph, spread=HOST_SPREAD, health=HOST_HEALTH)

LATENCY, PER_CLOCK = in_sm("latency", "Latency"), per_clock("per_clock", "Results a clock")
BETWEEN_SMS, ANY_FENCE = across_chip("latency", "Latency"), to_system("latency", "Latency")
PER_LAUNCH, ROUND_TRIP = from_host("per_launch", "Launch"), from_host("round_trip", "Round trip")
GAP = in_graph("gap", "Gap")


def _pair(name: str, title: str, timed: str, needs: Feature | None = None) -> Iterator[Metric]:
    yield in_sm(f"instruction.{name}.latency", f"{timed} latency", needs=needs)
    yield per_clock(f"instruction.{name}.per_clock", f"{title} per clock", needs=needs)


def _metrics() -> Iterator[Metric]:
    for op in OPERATIONS.values():
        yield from _pair(op.name, op.title, op.title + op.latency_includes, *op.needs)
    for ways in WAYS:
        conflict = f"{ways}-way conflict" if ways > 1 else "no conflict"
        title = f"Shared load ({conflict})"
        yield from _pair(f"shared_{ways}way", title, title)
    yield in_sm("instruction.bank_conflicts.latency", "Shared load latency", x=("ways", "count"))
    yield per_clock("instruction.bank_conflicts.per_clock", "Shared loads", x=("ways", "count"))
    for kind in BARRIERS:
        barrier = partial(in_sm, f"instruction.{kind}.latency", f"{kind} latency")
        yield barrier(comparable_on=("warps",))
        yield barrier(x=("warps", "count"))
    for name, title in CLUSTER_BARRIERS.values():
        barrier = partial(across_chip, f"instruction.{name}.latency", f"{title} latency")
        yield barrier(comparable_on=("cluster",), needs=Feature.CLUSTERS)
        yield barrier(x=("cluster", "count"), needs=Feature.CLUSTERS)
    yield in_sm("instruction.fence_block.latency", FENCES["block"])
    yield across_chip("instruction.fence_device.latency", FENCES["device"])
    yield to_system("instruction.fence_system.latency", FENCES["system"], health=HOST_HEALTH)
    yield in_sm("instruction.fence_async_proxy.latency", FENCES["async_proxy"], needs=Feature.TMA)
    yield from_host("launch.host", "Launch from the host")
    yield from_host("launch.round_trip", "Launch and wait")
    yield in_graph("launch.graph_gap", "Gap between kernels in a graph")
    yield in_graph(
        "launch.dependent_gap", "Gap with dependent launch", needs=Feature.DEPENDENT_LAUNCH
    )


METRICS = tuple(_metrics())
