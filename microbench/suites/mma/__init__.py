"""Tensor cores, tensor memory and plain FMA, timed at the instruction."""

from microbench.core.declarations import Suite
from microbench.suites.mma import findings
from microbench.suites.mma.fma import Fma
from microbench.suites.mma.metrics import METRICS
from microbench.suites.mma.sustained import Sustained
from microbench.suites.mma.sync import MmaSync
from microbench.suites.mma.tcgen05 import Tcgen05
from microbench.suites.mma.tmem import Tmem
from microbench.suites.mma.tmem_sharing import TmemSharing
from microbench.suites.mma.wgmma import Wgmma

METHOD = (
    "Each case runs one instruction in a loop, with its operands already in registers, shared "
    "memory or tensor memory, and one block on every SM. The same binary first multiplies small "
    "integers, and every accumulator must equal the CPU's product; the audit counts the "
    "instructions in the loop. Latency is from issue to result, with nothing else in flight. Rates "
    "per clock use each SM's own cycle counter. The whole chip's rate is on random data, in bursts "
    "of about 2 ms. SS has A in shared memory, RS in registers and TS in tensor memory. The "
    "figures show dense instructions with their widest accumulator."
)

SUITE = Suite(
    "mma",
    probes=(Fma, Sustained, MmaSync, Tcgen05, Tmem, TmemSharing, Wgmma),
    metrics=METRICS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    title="Tensor cores",
    method=METHOD,
    order=50,
)
