"""The stress suite's probes on a few chunks of memory, with a fault planted among their kernels.

They run on a real GPU and on the fake one alike.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.harness.probe import Axis
from microbench.suites.stress import load, region
from microbench.suites.stress.load import Product
from microbench.suites.stress.memory import Memory
from microbench.suites.stress.region import Region
from microbench.suites.stress.soak import Soak

FLIP = Kernel(str(Path(__file__).with_name("stress.cu")), "flip_once")
CHUNKS, WORD, BIT = 4, 100, 1 << 17
LAUNCH = 3 * CHUNKS + 2  # In the fourth lap, long after the reference was checked.
MEMORY_FAULTS = ("none", "flip", "alias", "lost_write", "unread")
SOAK_FAULTS = ("none", "wrong_product", "lost_product", "flip")


def flipper(bench, when):
    flip, launches = bench.load(FLIP), bench.gpu.zeros(1, np.uint64)
    return lambda words: flip(1, 1, words, WORD, BIT, launches, when)


def few_chunks(bench):
    free = region.RESERVE_BYTES + CHUNKS * region.CHUNK_BYTES
    return patch.object(bench.gpu, "free_bytes", lambda: free)


class PlantedMemory(Memory):
    axes = (Axis("patterns", (2,)), Axis("fault", MEMORY_FAULTS))

    def kernels(self, axes, arch):
        return [*super().kernels(axes, arch), FLIP]

    def measure(self, axes, bench):
        fault, flip, writes = axes["fault"], flipper(bench, 3), []

        class Faulty(Region):
            def write(self):
                writes.append(None)
                if fault == "alias":
                    self.chunks[3] = self.chunks[1]
                if not (fault == "lost_write" and len(writes) == 2):
                    super().write()
                if fault == "flip":
                    flip(self.chunks[2])

            def check(self):
                if not (fault == "unread" and len(writes) == 2):
                    super().check()

        with few_chunks(bench), patch.object(region, "Region", Faulty):
            super().measure(axes, bench)


class PlantedSoak(Soak):
    axes = (Axis("seconds", (1,)), Axis("fault", SOAK_FAULTS))

    def kernels(self, axes, arch):
        return [*super().kernels(axes, arch), FLIP]

    def measure(self, axes, bench):
        fault, flip, rounds = axes["fault"], flipper(bench, LAUNCH), []

        class FaultyProduct(Product):
            def __init__(self, operands, multiply):
                super().__init__(operands, multiply)

                def faulty(turn):
                    rounds.append(None)
                    if not (fault == "lost_product" and len(rounds) % CHUNKS == 2):
                        multiply(turn)
                    if fault == "wrong_product":
                        flip(self._output)

                self._multiply = faulty

        class FaultyRegion(Region):
            def check_and_invert(self, chunk):
                super().check_and_invert(chunk)
                if fault == "flip":
                    flip(self.chunks[chunk])

        with (
            few_chunks(bench),
            patch.object(load, "Product", FaultyProduct),
            patch.object(region, "Region", FaultyRegion),
        ):
            super().measure(axes, bench)


def expected_reason(probe, fault):
    """A regular expression. Sizes are read now, since the fake GPU's are smaller."""
    chunk, words = region.CHUNK_BYTES, region.CHUNK_BYTES // 8
    row, column = divmod(4 * WORD, load.GEMM.n)
    one, bit, onset = r"1 of [\d,]+", f"in bits {BIT:#018x}$", r"^errors under load, first after .*"
    return {
        ("memory", "flip"): f": {one} words .* at offset {2 * chunk + 8 * WORD:#x}, {bit}",
        ("memory", "alias"): f": {4 * words:,} of .* {chunk:#x} to offset {2 * chunk - 8:#x},",
        ("memory", "lost_write"): f": {CHUNKS * words:,} of .* from offset 0x0 .* 0x{'f' * 16}$",
        ("memory", "unread"): f"got {3 * CHUNKS * words}, not {4 * CHUNKS * words}$",
        ("soak", "wrong_product"): f"{onset}: {one} .* at row {row}, column {column}, {bit}",
        ("soak", "lost_product"): f"{onset} to row {load.GEMM.m - 1}, column {load.GEMM.n - 4},",
        ("soak", "flip"): f"{onset}: {one} words .* at offset {chunk + 8 * WORD:#x}, {bit}",
    }.get((probe, fault), "^$")


CASES = [*(("memory", each) for each in MEMORY_FAULTS), *(("soak", each) for each in SOAK_FAULTS)]
