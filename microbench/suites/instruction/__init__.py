"""What single instructions, barriers, fences and launches cost."""

from microbench.core.declarations import Suite
from microbench.suites.instruction import findings
from microbench.suites.instruction.barriers import Barrier, ClusterBarrier
from microbench.suites.instruction.chains import BankConflicts, Op
from microbench.suites.instruction.fences import Fence
from microbench.suites.instruction.launch import GraphLaunch, HostLaunch
from microbench.suites.instruction.metrics import METRICS

METHOD = (
    "Each instruction runs in chains in which every step takes the result of the one before. One "
    "warp with one chain gives the latency, and 16 warps with 8 chains each give the rate of an "
    "SM. Both are in the SM's own cycles, so the clock does not bear on them. The machine code is "
    "read to count the instructions, and every chain's result is compared with a CPU's. Barriers "
    "and fences follow each other on an idle GPU, so these are their least costs. A launch is of "
    "a kernel that does nothing; its cost from the host depends on the CPU and the driver."
)

SUITE = Suite(
    "instruction",
    probes=(Op, BankConflicts, Barrier, ClusterBarrier, Fence, HostLaunch, GraphLaunch),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    title="Instructions",
    method=METHOD,
    order=55,
)
