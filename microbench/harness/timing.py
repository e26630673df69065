"""How long to sample: bursts, sustained load, and the choice between candidates."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from microbench.core.records import Sampling, Stop
from microbench.core.stats import estimate
from microbench.harness.race import Race
from microbench.harness.stopwatch import Lap, Launch, Watch
from microbench.harness.telemetry import POWER_CAP, Telemetry

BURST_S = 0.002
# A rest after each burst, as a multiple of it, keeps the average power far below the cap.
REST = 2.0
LONGEST_REST_S = 0.1
LONGEST_COOLING_S = 0.3
COOLING_STEP_S = 0.01
SUSTAINED_LAP_S = 0.025
POWER_AVERAGE_S = 1.0
LONGEST_BATCH = 2048
FEWEST_SAMPLES = 3
SETTLED_SAMPLES = 9
MOST_SAMPLES = 200
HEAT_S = BURST_S / 4
# A margin for each round of a race: after it, a candidate is dropped if its best lap is this much
# slower than another's worst. Nine laps in ten lie within 0.4% of their median.
HEAT_MARGINS = (1.25, 1.06)
FINAL_MARGINS = (1.06, 1.005, math.inf)
# A race cannot tell closer ones apart, so the first of them wins, and two runs choose alike.
TIE = 1.002


@dataclass
class Timing:
    """The laps of one measurement, each of `batch` launches, and what NVML said during each."""

    batch: int
    stop: Stop = "budget"
    laps: list[Lap] = field(default_factory=list)
    throttles: list[list[str] | None] = field(default_factory=list)
    watts: list[float | None] = field(default_factory=list)
    swing: tuple[float, float] | None = None  # The fastest and slowest lap of a sustained load.

    @property
    def seconds(self) -> list[float]:
        return [lap.seconds for lap in self.laps]

    @property
    def clock_mhz(self) -> float | None:
        return _median([lap.clock_mhz for lap in self.laps])

    @property
    def power_w(self) -> float | None:
        return _median(self.watts)

    @property
    def throttle(self) -> list[str] | None:
        return _any_reasons(self.throttles)

    def interleaved(self, count: int) -> "Timing":
        """`count` samples that each average every count-th lap, and so span the whole load.

        At the power cap the clock swings by a tenth, about once a second, and spends longer high
        than low. The median of plain laps would overstate the work that was done.
        """
        groups = [slice(first, None, count) for first in range(min(count, len(self.laps)))]
        return replace(
            self,
            laps=[_mean_lap(self.laps[group]) for group in groups],
            throttles=[_any_reasons(self.throttles[group]) for group in groups],
            swing=(min(self.seconds), max(self.seconds)),
        )


def _mean_lap(laps: list[Lap]) -> Lap:
    seconds = [lap.seconds for lap in laps]
    clocks = [lap.clock_mhz for lap in laps if lap.clock_mhz]
    clock_mhz = statistics.fmean(clocks, seconds) if len(clocks) == len(laps) else None
    return Lap(statistics.fmean(seconds), clock_mhz)


def _any_reasons(throttles: list[list[str] | None]) -> list[str] | None:
    known = [reasons for reasons in throttles if reasons is not None]
    return sorted({reason for reasons in known for reason in reasons}) if known else None


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


@dataclass
class Timer:
    """Decides how many launches make a lap, how many laps to take, and when to rest between them.

    `burst` times short laps on a rested GPU, `sustained` holds a load for seconds, and `fastest`
    chooses between candidates. Each takes a function that enqueues the work once, and `rotation`,
    the number of buffers that it takes turns over. A Stopwatch does the timing itself.
    """

    sampling: Sampling
    stopwatch: Callable[[Launch, int], Watch]
    telemetry: Telemetry
    # Tells the watchdog how many seconds the next step should take.
    extend_watchdog: Callable[[float], None]
    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    _cooling_left_s: float = LONGEST_COOLING_S

    def settle(self, take: Callable[[], float]) -> tuple[list[float], Stop]:
        """Samples until the median's interval is tight or the budget ends."""
        deadline = self.now() + self.sampling.budget_s
        samples: list[float] = []
        while len(samples) < FEWEST_SAMPLES or (
            self.now() < deadline and len(samples) < MOST_SAMPLES
        ):
            samples.append(take())
            if len(samples) >= SETTLED_SAMPLES and estimate(samples).within(
                self.sampling.tolerance
            ):
                return samples, "converged"
        return samples, "budget"

    def pilot(self, launch: Launch) -> float:
        """The seconds of one launch, roughly. Its first launch loads the code, so is not timed."""
        launch(0)
        stopwatch = self.stopwatch(launch, 1)
        stopwatch.start()
        return stopwatch.wait().seconds

    def burst(self, launch: Launch, rotation: int = 1) -> Timing:
        """Laps of about 2 ms, each followed by a rest, until their median has settled."""
        self._cool_down()
        seconds = self.pilot(launch)
        return self.burst_of(launch, batch_for(seconds, rotation), seconds)

    def burst_of(self, launch: Launch, batch: int, seconds: float) -> Timing:
        """`burst`, for a caller that knows the batch and roughly the seconds of one launch."""
        self._cool_down()
        timing = Timing(batch)
        self.extend_watchdog(self.sampling.budget_s + (FEWEST_SAMPLES + 1) * timing.batch * seconds)
        stopwatch = self.stopwatch(launch, timing.batch)
        self._rested_lap(stopwatch, timing.batch)

        def take() -> float:
            timing.laps.append(self._rested_lap(stopwatch, timing.batch))
            timing.throttles.append(self.telemetry.throttle())
            return timing.laps[-1].seconds

        _, timing.stop = self.settle(take)
        return timing

    def sustained(self, launch: Launch, rotation: int = 1) -> Timing:
        """Work over time, once the first quarter, and NVML's one-second average, have passed."""
        seconds = self.pilot(launch)
        return self.sustained_of(launch, batch_for(seconds, rotation), seconds)

    def sustained_of(self, launch: Launch, batch: int, seconds: float) -> Timing:
        """`sustained`, for a caller that knows the batch and roughly the seconds of one launch."""
        timing = Timing(batch, "duration")
        self.extend_watchdog(
            self.sampling.sustain_s + (FEWEST_SAMPLES + 1) * timing.batch * seconds
        )
        stopwatch = self.stopwatch(launch, timing.batch)
        batches = math.ceil(SUSTAINED_LAP_S / (timing.batch * seconds))
        started = self.now()
        while (elapsed := self.now() - started) < self.sampling.sustain_s or (
            len(timing.laps) < FEWEST_SAMPLES
        ):
            stopwatch.start(batches)
            watts, throttle = self.telemetry.power_w(), self.telemetry.throttle()
            lap = stopwatch.wait()
            if elapsed >= max(POWER_AVERAGE_S, self.sampling.sustain_s / 4):
                timing.laps.append(lap)
                timing.watts.append(watts)
                timing.throttles.append(throttle)
        return timing.interleaved(SETTLED_SAMPLES)

    def fastest(self, candidates: Sequence[Launch], rotation: int = 1) -> Race:
        """Races the candidates. The winner's lucky time is not kept: see `Race.timed`.

        Short heats drop the slow ones, and whole bursts decide between the rest. A burst here is
        the heat's graph several times over, since recording a launch takes longer than running it.
        """
        self._cool_down()
        seconds = self.pilot(candidates[0])
        whole = batch_for(seconds, rotation)
        repeats = round(whole / batch_for(seconds, rotation, HEAT_S))
        batch = rotation * math.ceil(whole / repeats / rotation)
        affordable = max(1, int(4 * self.sampling.budget_s / (whole * seconds)))
        tried = candidates[:affordable]
        most_laps = 1 + len(HEAT_MARGINS) + len(FINAL_MARGINS)
        self.extend_watchdog(most_laps * len(tried) * whole * seconds)
        if len(tried) == 1:
            return Race(0, 1, 0)
        for launch in tried[1:]:
            launch(0)
        watches = [self.stopwatch(launch, batch) for launch in tried]

        def stage(
            entered: Iterable[int], batches: int, margins: Sequence[float]
        ) -> tuple[list[int], dict[int, float]]:
            """Those that are left, and the median lap of each that entered."""
            laps: dict[int, list[float]] = {index: [] for index in entered}
            left, deadline = list(laps), self.now() + self.sampling.budget_s
            for margin in margins:
                for index in left:
                    laps[index].append(self._rested_lap(watches[index], batch, batches).seconds)
                best = min(max(laps[index]) for index in left)
                left = [index for index in left if min(laps[index]) < margin * best]
                if len(left) == 1 or self.now() > deadline:
                    break
            return left, {index: statistics.median(taken) for index, taken in laps.items()}

        left = list(range(len(tried)))
        if repeats > 2:
            left, medians = stage(left, 1, HEAT_MARGINS)
        if len(left) > 1:
            left, medians = stage(left, repeats, FINAL_MARGINS)
        winner = min(i for i in left if medians[i] <= TIE * min(medians[each] for each in left))
        runner_up_s, runner_up = min((each, i) for i, each in medians.items() if i != winner)
        return Race(winner, len(tried), runner_up, runner_up_s)

    def _cool_down(self) -> None:
        """Waits out a power cap that earlier work set off. Some cards never leave it."""
        while self._cooling_left_s > 0 and POWER_CAP in (self.telemetry.throttle() or ()):
            self.sleep(COOLING_STEP_S)
            self._cooling_left_s -= COOLING_STEP_S

    def _rested_lap(self, stopwatch: Watch, batch: int, batches: int = 1) -> Lap:
        stopwatch.start(batches)
        lap = stopwatch.wait()
        self.sleep(min(REST * batches * batch * lap.seconds, LONGEST_REST_S))
        return lap


def batch_for(seconds: float, rotation: int = 1, lap_s: float = BURST_S) -> int:
    """Launches that fill a lap, in whole turns of the rotated buffers."""
    wanted = min(lap_s / seconds, LONGEST_BATCH)
    return rotation * math.ceil(wanted / rotation)
