"""Which way to bring data into shared memory, and how much must be in flight."""

from microbench.core.declarations import Suite, Wording
from microbench.suites.copy import findings
from microbench.suites.copy.bulk import Bulk
from microbench.suites.copy.dsmem import Dsmem
from microbench.suites.copy.dsmem_latency import DsmemLatency
from microbench.suites.copy.latency import Latency
from microbench.suites.copy.ldgsts import Ldgsts
from microbench.suites.copy.metrics import METRICS
from microbench.suites.copy.multicast import Multicast
from microbench.suites.copy.paged import Paged
from microbench.suites.copy.plain import Plain
from microbench.suites.copy.tma import Tma
from microbench.suites.copy.tma_store import TmaStore

METHOD = (
    "At each size, every path moves the same bytes from the same buffer, with its blocks resident "
    "together on every SM. One launch compares every word that reaches shared memory; the timed "
    "launches run the same code without comparing. Bytes in flight are blocks × stages × tile on "
    "one SM, and a curve shows the best configuration tried at each size. Latency runs from the "
    "first copy of a tile to the arrival of its last, one tile at a time. Multicast and separate "
    "loads count a byte once for each block that receives it."
)

SUITE = Suite(
    "copy",
    probes=(Latency, Bulk, Dsmem, DsmemLatency, Ldgsts, Multicast, Paged, Plain, Tma, TmaStore),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    title="Copies into shared memory",
    method=METHOD,
    order=40,
    wording=Wording(in_bytes=("in_flight", "tile", "page", "pitch")),
)
