"""How long one access to each level of memory takes."""

from microbench.core.declarations import Suite, Wording
from microbench.suites.latency import findings
from microbench.suites.latency.atomic import Atomic
from microbench.suites.latency.chase import Chase
from microbench.suites.latency.constant import Constant
from microbench.suites.latency.loaded import Loaded
from microbench.suites.latency.metrics import METRICS
from microbench.suites.latency.shared import Shared

METHOD = (
    "One thread follows a random cycle of pointers, one to a cache line, so that each load waits "
    "for the last. Where the walk ends proves its length. Levels are the plateaus of the curve, "
    "and a capacity is the footprint at which the latency has gone a tenth of the way to the next "
    "level. Nanoseconds come from the clock measured during the same walk: devices are compared "
    "on those."
)

SUITE = Suite(
    "latency",
    probes=(Atomic, Chase, Constant, Loaded, Shared),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    key_figures=(("latency.dram_ns", "latency.dram"),),
    title="Latency",
    method=METHOD,
    order=10,
    wording=Wording(in_bytes=("footprint", "in_flight")),
)
