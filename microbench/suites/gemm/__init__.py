"""Matrix products, from one row to past the ridge of the roofline."""

from microbench.core.declarations import Suite, Wording
from microbench.suites.gemm import findings
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.cute import Cute
from microbench.suites.gemm.metrics import METRICS
from microbench.suites.gemm.overview import ROWS
from microbench.suites.gemm.quantise import Quantise

METHOD = (
    "Each case computes D = A·Bᵀ on normally distributed data, with the fastest of the algorithms "
    "that its backend offers, timed afresh. Every output is first checked exactly on small "
    "integers. A burst lasts about 2 ms and is followed by a rest; a sustained rate is the work "
    "done over seconds of load. Cold weights rotate through copies that total four times "
    "the L2. A roofline counts each operand and its scales once. Its roof is the DRAM read rate of "
    "the same run and the tensor limit at the clock of the fastest case; a point's share is taken "
    "at that point's own clock. The backend cublaslt is NVIDIA's library, and cute is our own "
    "kernels. Emulated NVFP4 expands packed operands to bf16 inside the timed region, so its roof "
    "is that of bf16. Where a case's details say so, its NVFP4 weights were reordered once before "
    "timing, at the same size, as a server does when it loads a model."
)

SUITE = Suite(
    "gemm",
    probes=(Cublaslt, Cute, Quantise),
    metrics=METRICS,
    overview=ROWS,
    tuned=("algorithm",),
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    tables=f"{__name__}.against_library:tables",
    shares_of_roof=findings.shares_of_roof,
    advice=f"{__name__}.advice:advice",
    key_figures=(
        ("gemm.bf16.peak", "spec.bf16"),
        ("gemm.fp8.peak", "gemm.fp8.row_scaled", "spec.fp8"),
        ("gemm.nvfp4.peak", "gemm.nvfp4_bf16.peak", "spec.nvfp4"),
    ),
    title="GEMM",
    method=METHOD,
    order=60,
    wording=Wording(
        usual={"fill": "normal", "accumulate": "full", "cache": "hot", "mode": "burst"},
        unnamed=("backend", "mode"),
        shapes=(("m", "n", "k"),),
    ),
)
