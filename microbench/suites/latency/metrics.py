"""What the latency suite's numbers mean."""

from functools import partial
from typing import Any

from microbench.core.declarations import Metric
from microbench.core.health_rules import Health
from microbench.suites.quantities import FOOTPRINT, LIGHT_LOAD, QUEUED, latency, undirected

LEVELS = {"l1": "L1", "l2": "L2", "l2_far": "Far L2", "dram": "DRAM"}
_LATENCIES = {level: f"{name} latency" for level, name in LEVELS.items()} | {
    "l2": "Near L2 latency",  # Where there are two partitions, the first step is the near one's.
    "shared": "Shared memory latency",
    "shared_atomic": "Shared atomic latency",
    "atomic": "Global atomic latency",
    "constant": "Constant memory latency",
    "constant_miss": "Constant latency, all 64 KiB",
}
# The slowest in the catalogue is an RTX 5090, at 44, 360 and 936. An L2 whose two partitions show
# as one step takes longer.
_MOST_CYCLES = {"l1": 45, "l2": 500, "dram": 1100}
_LOADED = "DRAM latency under load"
loaded = partial(latency, spread=QUEUED)

METRICS = (
    *(
        latency(f"latency.{name}", title, health=Health(worst_healthy=_MOST_CYCLES.get(name)))
        for name, title in _LATENCIES.items()
    ),
    *(
        latency(
            f"latency.{name}_ns",
            title,
            unit="ns",
            headline=name in ("l1", "l2", "dram"),
            restates=f"latency.{name}",
        )
        for name, title in _LATENCIES.items()
    ),
    loaded("latency.dram_loaded", _LOADED),
    loaded("latency.dram_loaded_ns", _LOADED, unit="ns", restates="latency.dram_loaded"),
    undirected("capacity.l1", "L1 capacity", "bytes", headline=True),
    undirected("capacity.l2_near", "Near L2 capacity", "bytes"),
    undirected("capacity.l2", "L2 capacity", "bytes", headline=True),
    latency("latency.chase", "Pointer chase", x=FOOTPRINT),
    latency("latency.chase_ns", "Pointer chase", unit="ns", x=FOOTPRINT),
    latency("latency.chase_tma", "Pointer chase through TMA", x=FOOTPRINT),
    loaded("latency.loaded", _LOADED, unit="ns", x=("bandwidth", "GB/s")),
)


def recorded(**fields: Any) -> tuple[Metric, ...]:
    """Every probe of the suite records a hop in both units."""
    return (
        latency("latency", "Latency", health=LIGHT_LOAD, **fields),
        latency("latency_ns", "Latency", unit="ns", health=LIGHT_LOAD, **fields),
    )
