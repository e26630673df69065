"""How this very chip is laid out: its GPCs and its L2 partitions."""

from microbench.core.declarations import Suite
from microbench.suites.topology import findings
from microbench.suites.topology.clusters import Clusters
from microbench.suites.topology.flag import Flag
from microbench.suites.topology.locality import Locality
from microbench.suites.topology.map import Map
from microbench.suites.topology.metrics import METRICS

METHOD = (
    "One SM at a time, on an idle chip, times atomics to hundreds of addresses; an atomic must go "
    "to the L2 slice that owns its address. SMs that find the same addresses near form a "
    "partition, and the crossing is what a far address costs over a near one. Cluster launches "
    "show logical GPCs; lone TPCs are placed by their latency signature and cycle counter. Two "
    "partitions are not two dies, unless the catalogue says that the part has two. A published "
    "crossing under load comes from another method: it is context, not the same quantity."
)

SUITE = Suite(
    "topology",
    probes=(Clusters, Flag, Locality, Map),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    title="Topology",
    method=METHOD,
    order=30,
)
