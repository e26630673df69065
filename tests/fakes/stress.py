"""A GPU for the stress suite, with small sizes, whose speed and sensors follow a script."""

from dataclasses import dataclass

import numpy as np

from microbench.core.outcomes import Failure, Skip
from microbench.harness.telemetry import MemoryErrors
from microbench.suites.stress import load, region, soak
from tests.fakes.cublaslt import FakeLt, gemm_kernels
from tests.fakes.devices import H100
from tests.fakes.gpu import FakeGpu, bench_on

CHUNK_BYTES = 4096
TERA = 500  # So that the tiny products have rates of a real size.


@dataclass
class Script:
    """Each function takes the seconds since the GPU was opened."""

    speed: object = lambda seconds: 1 - 0.04 * min(1, seconds / 60)
    reasons: object = lambda seconds: ["power cap"]
    errors: object = lambda seconds: MemoryErrors(3, 0, 1)
    degrees: object = lambda seconds: round(75 - 40 * np.exp(-seconds / 30))


class StressGpu(FakeGpu):
    def __init__(self, script, device=H100, chunks=4):
        free = region.RESERVE_BYTES + chunks * CHUNK_BYTES
        super().__init__(device, gemm_kernels() | KERNELS, free)
        self.script, told = script, self.telemetry
        told.throttle = lambda: script.reasons(self.seconds)
        told.memory_errors = lambda: script.errors(self.seconds)
        told.temperature_c = lambda: script.degrees(self.seconds)
        told.memory_temperature_c = lambda: None

    def spend(self, seconds):
        super().spend(seconds / self.script.speed(self.seconds))

    def release_memory(self):
        pass

    wait = release_memory


def _expected(pairs, origin, pattern):
    indices = np.arange(origin, origin + 2 * pairs, dtype=np.uint64)
    return (pattern[0] + indices * pattern[1]) ^ pattern[2]


def _compare(got, expected, origin, tally):
    wrong = np.flatnonzero(got != expected).astype(np.uint64) + np.uint64(origin)
    tally[:2] += np.array([len(got), len(wrong)], np.uint64)
    tally[2] |= np.bitwise_or.reduce(np.asarray(got ^ expected))
    tally[3:] = np.maximum(tally[3:], [(~wrong).max(initial=0), wrong.max(initial=0)])


def write_pattern(words, pairs, origin, pattern):
    words.view(np.uint64)[:] = _expected(pairs, origin, pattern)


def check_pattern(words, pairs, origin, pattern, tally):
    _compare(words.view(np.uint64), _expected(pairs, origin, pattern), origin, tally)


def check_and_invert(words, pairs, origin, pattern, tally):
    check_pattern(words, pairs, origin, pattern, tally)
    words.view(np.uint64)[:] = ~_expected(pairs, origin, pattern)


def check_and_spoil(output, pairs, reference, tally):
    _compare(output.view(np.uint64)[: 2 * pairs], reference.view(np.uint64), 0, tally)
    output[:] = ~reference


def flip_once(words, index, bits, launches, when):
    launches += 1
    if launches[0] == when:
        words.view(np.uint64)[index] ^= np.uint64(bits)


KERNELS = {
    kernel.__name__: kernel
    for kernel in (write_pattern, check_pattern, check_and_invert, check_and_spoil, flip_once)
}


def measure(monkeypatch, probe, script=None, device=H100, chunks=4, **axes):
    """The bench after one case, whose result is as a worker would leave it."""
    monkeypatch.setattr(region, "CHUNK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(load, "GEMM", load.GEMM._replace(m=32, n=32, k=32))
    monkeypatch.setattr(soak, "PER_SECOND", {"TFLOP/s": TERA})
    gpu = StressGpu(script or Script(), device, chunks)
    FakeLt(gpu, monkeypatch)
    bench = bench_on(gpu, probe.name, axes)
    try:
        probe().measure(axes, bench)
    except (Failure, Skip) as error:
        bench.result.status = "failed" if isinstance(error, Failure) else "skipped"
        bench.result.reason, bench.result.metrics = str(error), []
    return bench
