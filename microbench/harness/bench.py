"""What a probe measures with. It keeps the evidence, and gives no number before a check."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from microbench.compiler.kernel import SPIN, STAMP, Kernel
from microbench.core import limits
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import CaseResult, Limit, Measurement, Sampling, Scalar
from microbench.core.stats import estimate
from microbench.core.units import PER_SECOND, number, size
from microbench.harness.context import Function, Gpu
from microbench.harness.stopwatch import Launch, Stopwatch
from microbench.harness.timing import Timer, Timing

# Left for graphs, library code and the allocator's rounding.
MEMORY_RESERVE = 128 * 2**20
WAKING_LAP_NS, MOST_WAKING_LAPS = 10_000_000, 100
AWAKE = 0.97  # Of the highest clock.
LONGEST_LAUNCH_S = 10.0
# A launch is expected to take up to this many times what it would at the limit.
SLOWDOWN = 4
# Tera-operations a second, where a GPU's limits are not known. Most cards have few fp64 units.
ASSUMED_RATE, ASSUMED_FP64_RATE = 80.0, 1.0


class Bench:
    """What a probe's `measure` is given, for one case.

    A probe loads its kernels with `load`, gets memory from `gpu`, and proves its output right with
    `check_equal` or `check_within`. Only then may it `time` a launch and `record` values, which go
    into `result` with the checks. Raising Skip or Failure ends the case with no number.
    """

    def __init__(
        self,
        gpu: Gpu,
        result: CaseResult,
        cubins: dict[str, str],
        sampling: Sampling,
        extend_watchdog: Callable[[float], None],
    ) -> None:
        self.gpu = gpu
        self.device = gpu.device
        self.result = result
        self.arrays: dict[str, bytes] = {}
        self.rng = np.random.default_rng(sampling.seed)
        self.timer = Timer(sampling, self._stopwatch, gpu.telemetry, extend_watchdog)
        self._cubins = cubins
        self.ranks = [self]  # For a probe that spans cards, a bench on each. This is the first.

    def load(self, kernel: Kernel) -> Function:
        """One of the kernels that the probe declared, to call as `f(blocks, threads, *args)`."""
        return self.gpu.load(kernel, self._cubins[kernel.unit])

    def set_constant(self, kernel: Kernel, name: str, host: NDArray[Any]) -> None:
        """Writes the start of a `__constant__` array of a kernel that has been loaded."""
        self.gpu.set_constant(self._cubins[kernel.unit], name, host)

    def _stopwatch(self, launch: Launch, batch: int) -> Stopwatch:
        return Stopwatch(self.gpu, self.load(STAMP), launch, batch)

    def wake(self, full_mhz: float | None = None) -> float | None:
        """Keeps the GPU busy until it reaches its highest clock, or `full_mhz`, and returns the
        clock that it reached. An idle A100 needs a while, and Hopper returns at once."""
        spin, full = self.load(SPIN), full_mhz or self.device.max_sm_clock_mhz or math.inf
        stopwatch = self._stopwatch(lambda _: spin(self.device.sm_count, 32, WAKING_LAP_NS), 1)
        for _ in range(MOST_WAKING_LAPS):
            stopwatch.start()
            if ((reached := stopwatch.wait().clock_mhz) or 0) >= AWAKE * full:
                break
        return reached

    def require_memory(self, need: float, wanted: float = 0) -> int:
        """Skips the case unless `need` bytes are free. Returns up to `wanted`, as memory allows."""
        free = max(0, self.gpu.free_bytes() - MEMORY_RESERVE)
        if need > free:
            raise Skip(f"needs {size(need)} of GPU memory; {size(free)} is free")
        return int(max(need, min(wanted, free // 2)))

    def require_time(self, operations: float, dtype: str) -> None:
        """Skips the case if one launch of this many operations would take too long even at the
        GPU's limit for `dtype`. Otherwise the watchdog is told to wait for a slow one."""
        limit = limits.compute(self.device, dtype, self.device.max_sm_clock_mhz)
        assumed = ASSUMED_FP64_RATE if dtype == "fp64" else ASSUMED_RATE
        seconds = operations / 1e12 / (limit.value if limit else assumed)
        if seconds > LONGEST_LAUNCH_S:
            raise Skip(
                f"one launch would take {'at least' if limit else 'perhaps'} "
                f"{math.floor(seconds)} s; the limit is {LONGEST_LAUNCH_S:.0f} s"
            )
        # A pilot launches twice.
        self.timer.extend_watchdog(2 * SLOWDOWN * seconds)

    def check_equal(self, what: str, got: ArrayLike, expected: ArrayLike) -> None:
        """Fails the case unless the two are identical. `what` is kept as evidence."""
        got, expected = np.asarray(got), np.asarray(expected)
        if got.shape != expected.shape or got.size == 0:
            raise Failure(f"wrong answer ({what}): shape {got.shape}, not {expected.shape}")
        wrong = np.flatnonzero(got != expected)
        if len(wrong):
            where = f"{len(wrong)} of {got.size} differ; at {wrong[0]}, " if got.size > 1 else ""
            raise Failure(
                f"wrong answer ({what}): {where}got {got.flat[wrong[0]]}, "
                f"not {expected.flat[wrong[0]]}"
            )
        self._passed(what)

    def check_within(self, what: str, error: float, tolerance: float) -> None:
        """Fails the case unless the error is at most the tolerance."""
        if not error <= tolerance:  # NaN fails too.
            raise Failure(f"wrong answer ({what}): error {error:.2g}, over {tolerance:.2g}")
        self._passed(f"{what}: error {error:.2g}, at most {tolerance:.2g}")

    def _passed(self, check: str) -> None:
        if check not in self.result.checks:
            self.result.checks.append(check)

    def _require_check(self) -> None:
        if not self.result.checks:
            raise Failure("the probe did not check its output before measuring")

    def time(self, launch: Launch, rotation: int = 1, sustained: bool = False) -> Timing:
        """Times `launch`, which enqueues the work once. It is given a count of the launches so
        far, by which it can take turns over `rotation` buffers."""
        self._require_check()
        return (self.timer.sustained if sustained else self.timer.burst)(launch, rotation)

    def time_between_checks(
        self,
        launch: Launch,
        poison: Callable[[], object],
        check: Callable[[str], object],
        rotation: int = 1,
        sustained: bool = False,
    ) -> Timing:
        """As `time`. The output is poisoned ahead of each check's launches, so a stale one fails.
        `check` is given the words for when it runs."""
        poison()
        launch(0)
        check("before timing")
        poison()
        timing = self.time(launch, rotation, sustained)
        check("after timing")
        return timing

    def record(self, name: str, samples: Sequence[float], unit: str, **fields: Any) -> Measurement:
        """The median of `samples`. `fields` are further ones of Measurement."""
        self._require_check()
        if len(samples) == 0 or not all(math.isfinite(sample) for sample in samples):
            raise Failure(f"{name} has no finite value")
        samples = [float(f"{sample:.7g}") for sample in samples]
        value, low, high = estimate(samples)
        metric = Measurement(
            name=name, value=value, unit=unit, ci_low=low, ci_high=high, samples=samples, **fields
        )
        if metric.limit and metric.impossible:
            raise Failure(
                f"{name} came to {metric.share_of_limit:.0%} of the physical limit of "
                f"{number(metric.limit.value)} {unit} ({metric.limit.basis}), so the count is wrong"
            )
        self.result.metrics.append(metric)
        return metric

    def record_sampled(
        self, name: str, take: Callable[[], float], unit: str, **fields: Any
    ) -> Measurement:
        """For a kernel that times itself: `take` launches it and returns one sample."""
        self._require_check()
        self.timer.extend_watchdog(self.timer.sampling.budget_s)
        samples, stop = self.timer.settle(take)
        throttle = self.gpu.telemetry.throttle()
        return self.record(name, samples, unit, stop=stop, throttle=throttle, **fields)

    def record_timed(
        self, name: str, timing: Timing, samples: Sequence[float], unit: str, **fields: Any
    ) -> Measurement:
        """A sample for each lap of `timing`, with the clock, power and throttling of those laps."""
        return self.record(
            name,
            samples,
            unit,
            stop=timing.stop,
            sm_clock_mhz=timing.clock_mhz and round(timing.clock_mhz, 1),
            power_w=timing.power_w,
            throttle=timing.throttle,
            throttled_samples=[index for index, why in enumerate(timing.throttles) if why],
            **fields,
        )

    def record_rate(
        self, name: str, timing: Timing, work: float, unit: str, limit: Limit | None, **at: Scalar
    ) -> Measurement:
        """Records work over time. `work` is the bytes or operations of one launch."""
        if unit not in PER_SECOND:
            raise Failure(
                f"record_rate takes {', '.join(PER_SECOND)}. For {unit}, use bench.record"
            )
        rates = [work / seconds / PER_SECOND[unit] for seconds in timing.seconds]
        if timing.swing:
            high, low = (number(work / seconds / PER_SECOND[unit]) for seconds in timing.swing)
            self.note(swing=f"{low} to {high} {unit} during the load")
        return self.record_timed(name, timing, rates, unit, limit=limit, at=at)

    def note(self, **details: Scalar) -> None:
        """Keeps facts about how the case ran, which the report shows as its evidence."""
        self.result.details.update(details)

    def save_array(self, name: str, array: NDArray[Any]) -> None:
        """Stores a matrix in the run folder, beside the case."""
        self._require_check()
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        self.arrays[name] = file.getvalue()
