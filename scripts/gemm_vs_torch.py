#!/usr/bin/env python3
"""Races our tuned cuBLASLt GEMM against torch's at 8192³. It needs a GPU and torch.

Both read the same operands and write the same output, and both pass the same check. They are
timed in interleaved bursts, after tuning has ended.
"""

import statistics

import torch

from microbench.compiler.builder import Builder
from microbench.compiler.kernel import STAMP
from microbench.core.records import CaseResult, Sampling
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands

SIZE = 8192
ROUNDS = 7
TORCH_TYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
    "int32": torch.int32,
}


def torch_launch(operands):
    a, b, d = (
        torch.from_dlpack(matrix.values[0]).view(TORCH_TYPES[matrix.element]).view(SIZE, SIZE)
        for matrix in (operands.a, operands.b, operands.d)
    )
    if operands.gemm.dtype == "fp8":
        one = torch.ones((), device="cuda")
        return lambda _: torch._scaled_mm(a, b.T, one, one, out_dtype=d.dtype, out=d)
    multiply = torch._int_mm if operands.gemm.dtype == "int8" else torch.mm
    return lambda _: multiply(a, b.T, out=d)


def race(bench, gemm):
    """The median rate of each side."""
    operands = Operands(bench, gemm)
    operands.fill("normal")
    with Cublaslt().candidates(operands, fast_accumulate=False) as candidates:
        winner = bench.timer.fastest([candidate.launch for candidate in candidates]).winner
        sides = {"ours": candidates[winner].launch}
        if gemm.dtype != "nvfp4":
            sides["torch"] = torch_launch(operands)
        for launch in sides.values():
            operands.poison_output()
            launch(0)
            operands.check_sampled("before timing", fast_accumulate=False)
        seconds = {side: [] for side in sides}
        for _ in range(ROUNDS):
            for side, launch in sides.items():
                seconds[side] += bench.time(launch).seconds
    return {
        side: gemm.operations / statistics.median(laps) / 1e12 for side, laps in seconds.items()
    }


def main():
    gpu = Gpu("0")
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.cuda.set_stream(torch.cuda.ExternalStream(gpu.stream.ptr))
    with Builder(gpu.device.arch) as builder:
        build = builder.build([STAMP, *Cublaslt().kernels({"dtype": "nvfp4"}, gpu.device.arch)])
    result = CaseResult(probe=Cublaslt.name, axes={}, status="ok")
    bench = Bench(gpu, result, build.cubins, Sampling(), lambda seconds: None)

    print(f"{gpu.device.name}, cuBLASLt {gpu.software['cublaslt']}, torch {torch.__version__}")
    print(f"{'dtype':6} {'ours':>8} {'peer':>8} {'ratio':>6}  peer (rates in T/s)")
    ours = {}
    for dtype in ("bf16", "nvfp4", "fp16", "tf32", "fp8", "int8"):
        rates = race(bench, Gemm(dtype, SIZE, SIZE, SIZE))
        ours[dtype] = rates["ours"]
        name, peer = ("torch", rates["torch"]) if "torch" in rates else ("our bf16", ours["bf16"])
        print(f"{dtype:6} {ours[dtype]:8.1f} {peer:8.1f} {ours[dtype] / peer:6.3f}  {name}")


if __name__ == "__main__":
    main()
