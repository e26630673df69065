"""Whether a card stays right, and stays fast, with all its memory in use and for minutes."""

from microbench.core.declarations import Suite
from microbench.suites.stress import findings
from microbench.suites.stress.memory import Memory
from microbench.suites.stress.metrics import METRICS
from microbench.suites.stress.soak import Soak

METHOD = (
    "The pattern test fills nearly all free memory with words that depend on their address, and "
    "only then reads any back; each pattern is followed by its inverse. The soak alternates a bf16 "
    "product of 8192³ with a sweep that checks and inverts the next gibibyte of that memory. The "
    "GPU compares every bit of every product with a reference that was made and checked before "
    "the load. Its rate counts the products over the whole time, sweeps and checks included, so "
    "it is lower than a GEMM's. With several cards, all are soaked at once."
)

SUITE = Suite(
    "stress",
    probes=(Memory, Soak),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    title="Memory test and soak",
    method=METHOD,
    order=99,
    advice=f"{__name__}.advice:advice",
    untested=findings.untested,
    charts_a_node=True,
)
