"""The matrix products of a mixture-of-experts layer, each as one grouped call."""

from microbench.core.declarations import Suite
from microbench.suites.moe import findings
from microbench.suites.moe.cublaslt import Cublaslt
from microbench.suites.moe.cute import Cute
from microbench.suites.moe.metrics import METRICS

METHOD = (
    "Each case multiplies every expert's weights by the rows that were routed to it, in one call, "
    "on normally distributed data. The sizes of the groups are in GPU memory, and reading them is "
    "inside the time. The bandwidth counts only the weights of experts that have a row, which "
    "rotate through copies so that they come from DRAM. The throughput counts 2·n·k operations for "
    "each routed row, and none for padding. Every output is checked exactly on small "
    "integers that differ for each expert. The backend cute is our own kernels, and cublaslt is "
    "NVIDIA's grouped call. Its batched call needs equal groups that the host knows, so it is "
    "shown beside the peaks and never sets one."
)

SUITE = Suite(
    "moe",
    probes=(Cute, Cublaslt),
    metrics=METRICS,
    tuned=("algorithm",),
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    shares_of_roof=findings.shares_of_roof,
    advice=f"{__name__}.advice:advice",
    title="Expert layers",
    method=METHOD,
    order=80,
)
