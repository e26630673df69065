"""A GPU made of NumPy arrays, Python functions for kernels, and a clock that they advance."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from microbench.core.records import CaseResult, Sampling
from microbench.harness.bench import Bench
from microbench.harness.context import POISON
from tests.fakes.devices import H100


class FakeArray(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self):
        return np.array(self)


class FakeTelemetry:
    def __init__(self, watts=650.0, reasons=(), processes=1):
        self.power_w = lambda: watts
        self.throttle = lambda: None if reasons is None else list(reasons)
        self.processes = lambda: processes
        self.cpus = set


class FakeGpu:
    """`kernels` maps a kernel's name to a function of its arguments."""

    def __init__(self, device=H100, kernels=None, free=2**33, clock_mhz=1500, telemetry=None):
        self.device = device
        self.telemetry = telemetry or FakeTelemetry()
        self.software = {"driver": "580.1", "cuda": "13.0", "cupy": "14", "cublaslt": "13.1.0"}
        self.stream = SimpleNamespace(ptr=0)
        self.can_launch_early = tuple(device.capability) >= (9, 0)
        self.kernels = {"stamp": self._stamp, "spin": lambda ns: self.spend(ns / 1e9)} | (
            kernels or {}
        )
        self.clock_mhz = clock_mhz
        self.seconds = 1.0
        self.free_bytes = lambda: free

    def spend(self, seconds):
        self.seconds += seconds

    def _stamp(self, by_sm, slots, keep_first):
        if not (keep_first and by_sm[0, 1]):
            now = (round(self.seconds * self.clock_mhz * 1e6), round(self.seconds * 1e9))
            by_sm[: self.device.sm_count] = now

    def load(self, kernel, cubin):
        return lambda blocks, threads, *arguments: self.kernels[kernel.name](*arguments)

    def empty(self, shape, dtype=np.uint8):
        array = np.empty(shape, dtype).view(FakeArray)
        self.fill(array, POISON)
        return array

    def zeros(self, shape, dtype=np.uint8):
        return np.zeros(shape, dtype).view(FakeArray)

    def upload(self, host):
        return np.array(host, order="C").view(FakeArray)

    def fill(self, array, byte):
        array.view(np.uint8)[...] = byte

    def copy(self, target, source):
        target[...] = source

    def capture(self, enqueue):
        return enqueue


def bench_on(gpu, probe="fake.work", axes=None, sampling=None):
    """A bench whose waiting and time budgets run on the fake GPU's clock."""
    result = CaseResult(probe=probe, axes=axes or {}, status="ok")
    bench = Bench(gpu, result, defaultdict(str), sampling or Sampling(), lambda seconds: None)
    bench.timer.now, bench.timer.sleep = lambda: gpu.seconds, gpu.spend
    return bench
