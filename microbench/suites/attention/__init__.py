"""Attention: prefill, which is bound by arithmetic, and paged decode, which is bound by DRAM."""

from microbench.core.declarations import Suite
from microbench.suites.attention import findings
from microbench.suites.attention.decode import Decode, Mla
from microbench.suites.attention.metrics import METRICS
from microbench.suites.attention.overview import ROWS
from microbench.suites.attention.prefill import Prefill

METHOD = (
    "Prefill runs through cuDNN, with the fastest of its engines, and counts 2·(d_qk + d_v) "
    "operations for each score that the mask keeps. Decode reads a paged KV cache through a "
    "shuffled page table, with our own kernel or cuDNN's, and counts the bytes of the keys and "
    "values that it attends to, once. A small cache takes turns with others, so that each comes "
    "from DRAM. Outputs are compared with float64 on the CPU."
)

SUITE = Suite(
    "attention",
    probes=(Decode, Mla, Prefill),
    metrics=METRICS,
    overview=ROWS,
    tuned=("algorithm",),
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    shares_of_roof=findings.shares_of_roof,
    advice=f"{__name__}.advice:advice",
    key_figures=(
        ("attention.prefill.bf16.peak", "attention.prefill.bf16.standard"),
        ("attention.decode.bf16.peak", "attention.decode.bf16.standard"),
    ),
    title="Attention",
    method=METHOD,
    order=70,
)
