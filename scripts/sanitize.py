#!/usr/bin/env python3
"""Runs each of our kernels once under compute-sanitizer, at small sizes. It needs a GPU.

    scripts/sanitize.py [--tool memcheck|racecheck|synccheck] [SUITE|PROBE]...

Probes size their work from the L2 and the free memory, so they are shown a GPU with little of
either. Outputs are still checked. The exit code is 1 if anything is found, or a case does not fit.
"""

import argparse
import os
import subprocess
import sys

import numpy as np
from msgspec.structs import replace

from microbench.compiler.builder import Builder
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import CaseResult, Sampling
from microbench.core.registry import all_probes, suites
from microbench.core.units import MIB
from microbench.harness.bench import MEMORY_RESERVE, Bench
from microbench.harness.context import Gpu
from microbench.harness.race import Race
from microbench.harness.stopwatch import SM_SLOTS, Lap
from microbench.harness.timing import Timer, Timing
from microbench.runner.plan import Plan, kernels_of, skip_reason
from microbench.suites.bandwidth.sequence import Sequence
from microbench.suites.stress import load, region
from microbench.suites.topology import locality

# Ragged in every dimension, and one for each set of tile configurations.
GEMM = {"m": [5, 13, 40, 100, 300], "n": 264, "k": 1184, "mode": "burst", "cache": "hot"}
# The emulation builds its larger tiles only for products that fill the GPU with them.
WIDE_NVFP4 = GEMM | {"dtype": "nvfp4", "m": [100, 190, 250], "n": 8200, "k": 4128}
EXPERTS = {"experts": 6, "top_k": 2, "n": 264, "k": 1184, "tokens": [6, 99, 702]}
SKEWED = EXPERTS | {"routing": "skewed"}
SEQUENCES = {"batch": 5, "kv_len": 777, "lengths": "ragged"}
# Hopper runs the kernels of other cards only when asked.
PORTABLE = {"backend": "cute_mma_sync"}
SMALL_SHAPES = {
    "gemm.cublaslt": [GEMM],
    "gemm.cute": [GEMM, WIDE_NVFP4, GEMM | PORTABLE | {"dtype": ["bf16", "nvfp4_bf16"]}],
    "attention.decode": [SEQUENCES],
    "attention.mla": [SEQUENCES],
    "moe.grouped": [SKEWED, SKEWED | PORTABLE | {"dtype": ["bf16", "nvfp4"]}],
    "moe.library": [EXPERTS],
    "link.peer": [{"transfer": 4 * MIB}],
} | {f"link.{name}": [{"largest": MIB}] for name in ("all_reduce", "all_gather", "all_to_all")}
# The stress suite has no axes for its sizes, since a user should test all that there is.
SMALL_STRESS = {"stress.memory": {"patterns": 1}, "stress.soak": {"seconds": 2}}
region.CHUNK_BYTES, region.RESERVE_BYTES = 4 * MIB, MEMORY_RESERVE + 148 * MIB
load.GEMM = load.GEMM._replace(m=512, n=512, k=512)


class Once(Timer):
    """Launches, and times nothing."""

    def burst(self, launch, rotation=1):
        launch(0)
        return Timing(1, laps=[Lap(1.0, 1000.0)], throttles=[None])

    sustained = burst

    def settle(self, take):
        return [take()], "budget"

    def fastest(self, candidates, rotation=1):
        for launch in candidates:
            launch(0)
        return Race(0, len(candidates), 0)


class SmallGpu(Gpu):
    def __init__(self):
        super().__init__("0")
        self.device = replace(self.device, l2_bytes=4 * MIB)

    def free_bytes(self):
        return MEMORY_RESERVE + 160 * MIB

    def empty(self, *arguments):
        # Within a block that the pool has split, an overrun would go unseen.
        self._cupy.get_default_memory_pool().free_all_blocks()
        return super().empty(*arguments)


def launch_locality(axes, bench):
    """The probe itself would skip: the sanitizer's delays hide the L2's partitions."""
    lists = np.arange(SM_SLOTS * locality.WARPS * locality.TILES, dtype=np.uint32)
    data = Sequence.filled(bench, len(lists) * locality.TILE_BYTES // 8)
    for op in ("read", "write"):
        locality.Locality()._time(bench, op, "near", data, lists.reshape(SM_SLOTS, -1))


def distinct_cases(name, device):
    """The cases of `quick` that each bring a kernel that no earlier one has."""
    probes = [each for each in all_probes() if name in (each, each.partition(".")[0])]
    if not probes:
        sys.exit(f"{name} is neither a suite nor a probe.")
    plans = [Plan(probes=p, overrides=shape) for p in probes for shape in SMALL_SHAPES.get(p, [{}])]
    seen = set()
    for case in (case for plan in plans for case in plan.resolve(device.arch).cases):
        runs = not skip_reason(case, device.arch, device.shared_per_block)
        if runs and case.probe in probes:
            kernels = {(case.probe, k.unit, k.name) for k in kernels_of(case, device.arch)}
            if not kernels <= seen:
                seen |= kernels
                yield case


def launch_all(name):
    gpu, faults = SmallGpu(), 0
    cases = list(distinct_cases(name, gpu.device))
    with Builder(gpu.device.arch) as builder:
        builder.start(kernel for case in cases for kernel in kernels_of(case, gpu.device.arch))
        for case in cases:
            outcome = "ran"
            try:
                cubins = builder.build(kernels_of(case, gpu.device.arch)).cubins
                bench = Bench(gpu, CaseResult.of(case, "ok"), cubins, Sampling(), lambda _: None)
                bench.timer = Once(**vars(bench.timer))
                probe = all_probes()[case.probe]
                measure = launch_locality if probe.name == locality.Locality.name else probe.measure
                measure(case.axes | SMALL_STRESS.get(case.probe, {}), bench)
                gpu.wait()
            except Skip as skip:
                outcome = f"skipped: {skip}"
                if "GPU memory" in outcome:
                    outcome, faults = f"NOT CHECKED, for want of a small shape: {skip}", faults + 1
            except Failure as failure:
                outcome, faults = f"FAILED: {failure}", faults + 1
            print(f"{case.id}: {outcome}", flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="SUITE|PROBE", default=suites())
    parser.add_argument("--tool", default="memcheck")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return any([launch_all(name) for name in options.names])  # noqa: C419 (run them all)
    sanitizer = ["compute-sanitizer", "--tool", options.tool, "--error-exitcode", "1"]
    # Probes ask for cluster sizes that may be refused, and cuBLASLt's kernels are not ours.
    sanitizer += ["--report-api-errors", "no", "--kernel-name-exclude", "regex=nvjet|xmma|cutlass"]
    # The sanitizer makes each spawn of nvdisasm a fork, which stops OpenBLAS's threads in the
    # middle of a reference product, and that then waits for ever.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [*sanitizer, sys.executable, __file__, "--inside", *options.names]
    return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(int(main()))
