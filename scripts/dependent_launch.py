#!/usr/bin/env python3
"""Measures what dependent launch adds to our GEMM kernels' speed, on a preset's shapes.

It needs a GPU from sm_90 on. Each case's winner is timed as it is, and with plain launches.
"""

import argparse
import statistics
from collections import defaultdict
from unittest import mock

from microbench.compiler.builder import Builder
from microbench.core.records import CaseResult, Sampling
from microbench.harness import context
from microbench.harness.bench import Bench
from microbench.runner.plan import Plan, kernels_of, skip_reason
from microbench.suites.gemm.cute import Cute
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands, cold_copies

SAMPLING = Sampling(budget_s=0.012)


def times(bench, axes):
    """Microseconds with dependent launch, and without."""
    gemm = Gemm.of(axes)
    copies = cold_copies(gemm.weight_bytes, bench.device.l2_bytes)
    probe = Cute()
    operands = Operands(bench, gemm, copies, probe.reorders_weights(axes, bench.device.arch))
    with probe.candidates(operands, False) as candidates:
        operands.fill("normal")
        winner = bench.timer.fastest([each.launch for each in candidates], copies).winner
        launch = candidates[winner].launch
        early = bench.timer.burst(launch, copies)
        with mock.patch.object(context, "driver_can_launch_early", return_value=False):
            plain = bench.timer.burst(launch, copies)
    return [1e6 * statistics.median(each.seconds) for each in (early, plain)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--config", default="layers")
    gpu = context.Gpu("0")
    arch = gpu.device.arch
    plan = Plan(probes=Cute.name, config_name=parser.parse_args().config)
    cases = [case for case in plan.resolve(arch).cases if case.probe == Cute.name]
    cases = [case for case in cases if not skip_reason(case, arch, gpu.device.shared_per_block)]
    found = defaultdict(list)
    with Builder(arch) as builder:
        builder.start(kernel for case in cases for kernel in kernels_of(case, arch))
        for case in cases:
            cubins = builder.build(kernels_of(case, arch)).cubins
            bench = Bench(gpu, CaseResult.of(case, "ok"), cubins, SAMPLING, lambda _: None)
            early, plain = times(bench, case.axes)
            found[case.axes["dtype"]].append((early, plain))
            print(f"{case.id}: {early:.2f} µs, and {plain:.2f} with plain launches")
    for dtype, pairs in found.items():
        gains = [plain / early for early, plain in pairs]
        saved = statistics.median(plain - early for early, plain in pairs)
        mean = statistics.geometric_mean(gains)
        print(f"{dtype}: {mean:.3f}× in the mean, {max(gains):.3f}× at most; {saved:.2f} µs saved")


if __name__ == "__main__":
    main()
