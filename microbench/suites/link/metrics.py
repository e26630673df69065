"""What the link suite's numbers mean."""

from collections.abc import Iterator
from functools import partial

from microbench.core.declarations import Metric
from microbench.suites.quantities import HOST

COLLECTIVES = {
    "all_reduce": "All-reduce",
    "all_gather": "All-gather",
    "all_to_all": "All-to-all",
    "reduce_scatter": "Reduce-scatter",
    "broadcast": "Broadcast",
    "reduce": "Reduce",
    "gather": "Gather",
    "scatter": "Scatter",
    "send_receive": "Send and receive",
}
MEASURED = ("all_reduce", "all_gather", "all_to_all")  # The rest are only imported.
MESSAGE = ("message", "bytes")

# Between nodes the network sets the rate, so figures over other counts of them get no ratio.
ONE_NODE: dict[str, tuple[str, ...]] = {"nodes": ("1",)}
# Nor do those over other counts of ranks. No count is usual, so one must be stated to match.
_figure = partial(
    Metric,
    comparable_on=("ranks", "nodes"),
    assumes={"ranks": (), **ONE_NODE},
    spread=HOST,
)
_rate = partial(_figure, unit="GB/s", better="higher")
_time = partial(_figure, unit="µs", better="lower")


def _collective(name: str, title: str) -> Iterator[Metric]:
    key = f"link.{name}"
    rate, time = (partial(kind, runnable=name in MEASURED) for kind in (_rate, _time))
    peak = partial(rate, comparable_on=("ranks", "nodes", "message"))
    yield peak(f"{key}.peak", f"{title}, bus bandwidth", headline=name == "all_reduce")
    yield peak(f"{key}.algorithm_peak", f"{title}, algorithm bandwidth")
    yield time(f"{key}.latency", f"{title}, small message")
    yield rate(f"{key}.bus_bandwidth", f"{title}, bus bandwidth", x=MESSAGE)
    yield rate(f"{key}.algorithm_bandwidth", f"{title}, algorithm bandwidth", x=MESSAGE)
    yield time(f"{key}.time", f"{title}, time", x=MESSAGE)


# A pair's figures do not depend on how many other cards there are.
_pair_rate = partial(_rate, comparable_on=("nodes",), assumes=ONE_NODE)
_load_time = partial(_time, unit="ns", comparable_on=("nodes",), assumes=ONE_NODE)

METRICS = (
    *(metric for name, title in COLLECTIVES.items() for metric in _collective(name, title)),
    _pair_rate("link.peer.peak", "Peer copy, fastest pair", headline=True),
    _pair_rate("link.peer.slowest", "Peer copy, slowest pair"),
    _pair_rate("link.peer.duplex", "Peer copy each way, both at once"),
    _load_time("link.peer.latency", "Latency of a load from a peer"),
    _load_time(
        "link.host.latency", "Latency of a load from the host", comparable_on=(), runnable=False
    ),
)

# What the probes record.
PAIR_VALUES = (
    _pair_rate("bandwidth", "Copy, one way"),
    _pair_rate("duplex", "Copy each way, both at once"),
    _load_time("latency", "Latency of a load"),
)
COLLECTIVE_VALUES = (
    _rate("bus_bandwidth", "Bus bandwidth"),
    _rate("algorithm_bandwidth", "Algorithm bandwidth"),
    _time("time", "Time"),
)
