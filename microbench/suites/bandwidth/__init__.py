"""How fast each level of memory moves data."""

from microbench.core import ratings
from microbench.core.declarations import Suite, Wording
from microbench.suites.bandwidth import findings
from microbench.suites.bandwidth.caches import L1, L2
from microbench.suites.bandwidth.dram import Dram
from microbench.suites.bandwidth.host import HostTransfer
from microbench.suites.bandwidth.metrics import METRICS
from microbench.suites.bandwidth.overview import ROWS
from microbench.suites.bandwidth.scaling import Scaling
from microbench.suites.bandwidth.shared import Shared
from microbench.suites.bandwidth.working_set import WorkingSet

METHOD = (
    "For DRAM, every SM moves its own part of buffers many times the size of the L2; a copy and a "
    "triad count bytes read plus bytes written. The limit is the memory bus's width times its "
    "clock. For the caches, each SM reads a working set round and round. Sums prove what was read, "
    "and everything written is checked. SMs that read the same data at once can get more than the "
    "L2 gives to private data, so both are shown."
)

SUITE = Suite(
    "bandwidth",
    probes=(L1, L2, Dram, HostTransfer, Scaling, Shared, WorkingSet),
    metrics=METRICS,
    overview=ROWS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    key_figures=(
        ("bandwidth.dram_read", "bandwidth.dram_stream", "bandwidth.dram_copy", ratings.DRAM),
        ("bandwidth.l2",),
    ),
    title="Bandwidth",
    method=METHOD,
    order=20,
    wording=Wording(in_bytes=("footprint", "transfer")),
)
