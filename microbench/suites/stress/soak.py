import math
from collections.abc import Iterator

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch
from microbench.core.outcomes import Failure
from microbench.core.records import Axes
from microbench.core.units import PER_SECOND, number
from microbench.harness.bench import Bench
from microbench.harness.probe import Axis, Probe
from microbench.harness.timing import SETTLED_SAMPLES
from microbench.suites.gemm import matrix
from microbench.suites.stress import load, metrics, region, timeline
from microbench.suites.stress.ecc import ErrorCounts
from microbench.suites.stress.load import Load
from microbench.suites.stress.timeline import Timeline

LONGEST_S = 4 * 3600


class Soak(Probe):
    """Minutes of tensor and memory load on every card at once, with every output checked.

    Its rate counts 2·m·n·k for each product, over a time that includes the checks and the sweeps
    of memory. It is that of the second half, when the card is warm.
    """

    name = "stress.soak"
    axes = (Axis("seconds", (180,), least=2, most=LONGEST_S),)
    metrics = metrics.OF_SOAK
    runs_together = True

    def is_sustained(self, axes: Axes) -> bool:
        return True

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        own = [region.WRITE, region.CHECK_AND_INVERT, load.CHECK_AND_SPOIL]
        return [*matrix.kernels(block_scaled=False), *own]

    def measure(self, axes: Axes, bench: Bench) -> None:
        errors = ErrorCounts(bench)
        with load.prepared(bench) as work:
            laps = np.array(list(_laps(work, bench, int(axes["seconds"]))), timeline.LAP)
            errors.close()
            bench.save_array(timeline.ARRAY, laps)
            products = len(laps) * work.rounds
            bench.note(products=products, wrong_words=work.wrong_words())
            if faults := [*work.product.faults(), *work.memory.faults(), *errors.faults()]:
                raise Failure(f"errors under load{_onset(laps)}: {'; '.join(faults)}")
            bench.check_equal(
                "every bit of every product equals the reference",
                work.product.tally().checked,
                products * work.product.words,
            )
            bench.check_equal(
                "every word of memory held its pattern in every lap",
                work.memory.tally().checked,
                len(laps) * work.memory.words,
            )
            _record_rate(laps, bench)
            bench.record(metrics.TESTED.key, [work.memory.bytes], metrics.TESTED.unit)
        _record_strain(laps, bench)
        errors.record()


def _laps(work: Load, bench: Bench, seconds: int) -> Iterator[tuple[float, ...]]:
    """It goes on after an error, to count them all and to keep the other cards' load the same."""
    telemetry, elapsed, wrong = bench.gpu.telemetry, 0.0, 0
    while elapsed < seconds:
        work.start()
        sensors = telemetry.power_w(), telemetry.temperature_c(), telemetry.memory_temperature_c()
        reasons = timeline.bits_of(telemetry.throttle())
        lap = work.wait()
        bench.timer.extend_watchdog(work.rounds * lap.seconds)
        elapsed += work.rounds * lap.seconds
        earlier, wrong = wrong, work.wrong_words()
        rate = load.GEMM.operations / lap.seconds / PER_SECOND[metrics.RATE.unit]
        known = (each or math.nan for each in (lap.clock_mhz, *sensors))
        yield elapsed, rate, *known, reasons, wrong - earlier


def _onset(laps: Timeline) -> str:
    if not len(spoilt := laps[laps["wrong_words"] > 0]):
        return ""
    seconds, degrees = spoilt[0]["end_s"], spoilt[0]["temperature"]
    heat = "" if math.isnan(degrees) else f" at {degrees:.0f} °C"
    return f", first after {number(seconds, 3)} s{heat}"


def _record_rate(laps: Timeline, bench: Bench) -> None:
    end = laps["end_s"][-1]
    # Each sample is a mean of stretches from all over the second half, since the clock swings.
    edges = np.linspace(end / 2, end, SETTLED_SAMPLES**2 + 1)
    samples = timeline.means(laps, "rate", edges).reshape(-1, SETTLED_SAMPLES).mean(axis=0)
    clock, power = (timeline.means(laps, name, edges[[0, -1]])[0] for name in ("clock", "power"))
    bench.record(
        metrics.RATE.key,
        samples.tolist(),
        metrics.RATE.unit,
        stop="duration",
        sm_clock_mhz=None if math.isnan(clock) else round(float(clock), 1),
        power_w=None if math.isnan(power) else round(float(power), 1),
        throttle=timeline.lasting_reasons(laps),
    )


def _record_strain(laps: Timeline, bench: Bench) -> None:
    values = [(metrics.SAG, timeline.sag(laps))]
    for metric, reasons in metrics.THROTTLED:
        values.append((metric, timeline.percent_throttled(laps, reasons)))
    for metric in (metrics.TEMPERATURE, metrics.MEMORY_TEMPERATURE):
        values.append((metric, float(np.fmax.reduce(laps[metric.key]))))
    for metric, value in values:
        if value is not None and not math.isnan(value):
            bench.record(metric.key, [round(value, 2)], metric.unit)
