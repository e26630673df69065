"""The kinds of metric that several suites declare, each with its spread and health margins."""

from functools import partial

from microbench.core.declarations import Metric, Spread
from microbench.core.health_rules import Health

STEADY = Spread(run=0.01, card=0.07)  # Latencies and DRAM rates.
CACHE = Spread(run=0.03, card=0.07)
COMPUTE = Spread(run=0.02, card=0.10)  # Power sets the clock, and cards differ in their draw.
QUEUED = Spread(run=0.03, card=0.10)  # Latencies under load, which follow the queues.
ENERGY = Spread(run=0.05, card=0.12)  # Power follows temperature, and NVML reads it coarsely.
HOST = Spread(run=0.15, card=0.35)  # Transfers share the host with whatever else runs there.

# Healthy cards of one model differ by up to 6%, and by 9% where power sets the clock.
COMPUTE_HEALTH = Health(warn=0.11, fail=0.14)
# Healthy hosts have given one model 37 to 55 GB/s, and another socket's memory gives less.
HOST_HEALTH = Health(warn=0.35, fail=0.6, part="link")
# For what a probe records while the tensor cores are idle.
LIGHT_LOAD = Health(light_load=True)

# Zeros and other regular data draw less power than random data, which flatters a rate.
RANDOM_FILL: dict[str, tuple[str, ...]] = {"fill": ("normal", "random", "randn", "gaussian")}
FOOTPRINT, IN_FLIGHT = ("footprint", "bytes"), ("in_flight", "bytes")

undirected = partial(Metric, comparable_on=())
latency = partial(undirected, unit="cycles", better="lower", spread=STEADY)
bandwidth = partial(undirected, unit="GB/s", better="higher", spread=CACHE, assumes=RANDOM_FILL)
compute_rate = partial(
    Metric,
    better="higher",
    comparable_on=("m", "n", "k"),
    spread=COMPUTE,
    health=COMPUTE_HEALTH,
    assumes=RANDOM_FILL,
    implementation=("backend", "operands"),
    libraries=("cublas",),
)
