"""Sampling, on a fake GPU whose clock only its kernels and our sleeping advance."""

import re
from functools import partial
from itertools import count

import numpy as np
import pytest
from msgspec.structs import replace

from microbench.core.outcomes import Failure, Skip
from microbench.core.records import Limit, Sampling
from microbench.harness.stopwatch import read_stamps
from tests.fakes.devices import H100
from tests.fakes.gpu import FakeGpu, FakeTelemetry, bench_on


def checked_bench(**gpu):
    bench = bench_on(FakeGpu(**gpu))
    bench.check_equal("a check", 1, 1)
    return bench


def test_the_clock_is_cycles_over_time_on_each_sm_that_was_stamped_twice():
    stamps = np.zeros((2, 4, 2), np.int64)
    stamps[:, 0] = [(5000, 1000), (8000, 3000)]
    stamps[:, 1] = [(90_000, 1000), (93_400, 3000)]
    stamps[1, 2] = (77, 3000)
    assert read_stamps(stamps, launches=4) == pytest.approx((500e-9, 1600))


def test_a_short_kernel_is_batched_and_a_steady_one_stops_early():
    bench = checked_bench(clock_mhz=1755)
    timing = bench.time(lambda _: bench.gpu.spend(10e-6))
    assert (timing.stop, len(timing.laps), timing.power_w) == ("converged", 9, None)
    assert timing.batch == pytest.approx(200, abs=1)
    assert timing.seconds == pytest.approx([10e-6] * 9)
    assert timing.clock_mhz == pytest.approx(1755)


def test_every_rotated_buffer_gets_the_same_turns():
    bench, turns = checked_bench(), []
    timing = bench.time(lambda turn: (turns.append(turn % 7), bench.gpu.spend(0.3e-3)), rotation=7)
    assert set(np.bincount(turns[-timing.batch :])) == {timing.batch // 7}


def test_samples_that_never_settle_end_on_time_and_say_so():
    bench, rng = checked_bench(), np.random.default_rng(0)
    timing = bench.time(lambda _: bench.gpu.spend(rng.uniform(2e-3, 9e-3)))
    assert bench.record_rate("rate", timing, 1e9, "GB/s", None).stop == "budget"
    assert bench.gpu.seconds - 1 < Sampling().budget_s + 0.1


def test_a_card_that_is_always_throttled_ends_on_time_with_labelled_samples():
    bench = checked_bench(telemetry=FakeTelemetry(reasons=["power cap"]))
    for _ in range(5):
        timing = bench.time(lambda _: bench.gpu.spend(2e-3))
    metric = bench.record_rate("rate", timing, 1e9, "GB/s", None)
    assert (metric.value, metric.throttle) == (500, ["power cap"])
    assert metric.throttled_samples == list(range(9))
    assert bench.gpu.seconds - 1 < 0.7


def test_a_sustained_rate_is_that_of_the_settled_card():
    bench = checked_bench()
    gpu = bench.gpu
    timing = bench.time(lambda _: gpu.spend(1e-3 if gpu.seconds < 2 else 1.25e-3), sustained=True)
    assert gpu.seconds - 1 >= 3
    assert timing.seconds == pytest.approx([1.25e-3] * len(timing.laps))
    assert (timing.stop, timing.power_w) == ("duration", 650)


def test_a_sustained_rate_is_work_over_time_when_the_clock_swings():
    bench = checked_bench()

    def launch(_):
        # The rate is 1000 for six tenths of each second, which is what a median would give.
        dip = max(0, 1 - abs(bench.gpu.seconds % 1 - 0.5) / 0.2)
        bench.gpu.spend(1 / (1000 - 200 * dip))

    metric = bench.record_rate("rate", bench.time(launch, sustained=True), 1e9, "GB/s", None)
    assert metric.value == pytest.approx(1000 - 0.4 * 200 / 2, rel=0.005)
    assert re.fullmatch(r"8[01]\d\S* to 1000 GB/s during the load", bench.result.details["swing"])


def test_nvml_that_says_nothing_gives_null():
    bench = checked_bench(telemetry=FakeTelemetry(watts=None, reasons=None))
    timing = bench.time(lambda _: bench.gpu.spend(0.1), sustained=True)
    assert (timing.power_w, timing.throttle) == (None, None)


def test_tuning_finds_the_fastest_despite_one_lucky_lap():
    bench, lucky = checked_bench(), iter([2.1e-3, 1.95e-3])
    spend = bench.gpu.spend
    candidates = [
        lambda _: spend(3e-3),
        lambda _: spend(next(lucky, 2.1e-3)),
        lambda _: spend(2.05e-3),
    ]
    assert bench.timer.fastest(candidates)[:2] == (2, 3)


@pytest.mark.parametrize("seed", range(12))
def test_a_race_picks_within_the_noise_of_the_best_despite_a_stall(seed):
    bench, rng = checked_bench(), np.random.default_rng(seed)
    rotation = int(rng.integers(1, 8))
    seconds = 10 ** rng.uniform(-4.7, -2.5) * (1 + rng.choice([0.01, 0.05, 1], 8) * rng.random(8))
    made, speed, laps = bench.timer.stopwatch, [1.0], count()
    stalled = 1 + np.argmin(seconds)  # The first lap of the best one, after the pilot's.

    def noisy(launch, batch):
        watch = made(launch, batch)
        start = watch.start

        def start_noisily(batches=1):
            speed[0] = rng.normal(1, 0.0015) + 0.04 * (next(laps) == stalled)
            start(batches)

        watch.start = start_noisily
        return watch

    bench.timer.stopwatch = noisy
    candidates = [lambda _, each=each: bench.gpu.spend(each * speed[0]) for each in seconds]
    winner, tried, *_ = bench.timer.fastest(candidates, rotation)
    assert tried == 8
    assert seconds[winner] < 1.004 * min(seconds)


@pytest.mark.parametrize(("lead", "winner"), [(0.001, 0), (0.003, 1)])
def test_of_candidates_that_tie_the_first_wins(lead, winner):
    bench = checked_bench()
    candidates = [lambda _, each=each: bench.gpu.spend(each * 1e-4) for each in (1 + lead, 1)]
    assert bench.timer.fastest(candidates)[:2] == (winner, 2)


def test_whole_bursts_decide_a_race_and_slow_candidates_get_none():
    bench, turns = checked_bench(), [[], [], []]
    busy, sleep = [0.0], bench.timer.sleep
    bench.timer.sleep = lambda seconds: (busy.__setitem__(0, 0.0), sleep(seconds))

    def launch(index, rested, throttled, turn):
        turns[index].append(turn % 5)
        seconds = rested if busy[0] < 0.6e-3 else throttled
        busy[0] += seconds
        bench.gpu.spend(seconds)

    speeds = [(10e-6, 11e-6), (10.3e-6, 10.3e-6), (20e-6, 20e-6)]
    candidates = [partial(launch, index, *each) for index, each in enumerate(speeds)]
    assert bench.timer.fastest(candidates, rotation=5)[:2] == (1, 3)
    assert len(turns[2]) < 60
    assert len(set(np.bincount(turns[1][1:]))) == 1


@pytest.mark.parametrize(
    ("capability", "dtype", "fits", "said"),
    [((9, 0), "bf16", 1e16, "at least 18 s"), ((15, 0), "fp64", 9e12, "perhaps 18 s")],
)
def test_a_long_launch_extends_the_watchdog_and_a_longer_one_is_skipped(
    capability, dtype, fits, said
):
    bench, allowed = checked_bench(device=replace(H100, capability=capability)), []
    bench.timer.extend_watchdog = allowed.append
    bench.require_time(fits, dtype)
    assert allowed[0] > 2 * 9
    with pytest.raises(Skip, match=f"one launch would take {said}; the limit is 10 s"):
        bench.require_time(2 * fits, dtype)


def test_slow_launches_get_fewer_candidates_and_a_longer_watchdog():
    bench, allowed = checked_bench(), []
    bench.timer.extend_watchdog = allowed.append
    slow = [lambda _: bench.gpu.spend(8)] * 8
    assert bench.timer.fastest(slow)[:2] == (0, 1)
    assert len(bench.time(slow[0]).laps) == 3
    assert allowed[-1] >= 4 * 8


@pytest.mark.parametrize(
    ("got", "expected"), [([1, 2], [1, 3]), ([np.nan], [np.nan]), ([1], [1, 1]), ([], [])]
)
def test_a_check_fails_on_a_difference_a_nan_or_nothing_to_compare(got, expected):
    with pytest.raises(Failure, match="wrong answer"):
        bench_on(FakeGpu()).check_equal("it", got, expected)


def test_nan_is_within_no_tolerance():
    with pytest.raises(Failure):
        bench_on(FakeGpu()).check_within("it", np.nan, 1)


def test_only_a_confirmed_limit_refuses_a_value():
    bench = checked_bench()
    bench.record("rate", [101.9], "GB/s", limit=Limit(value=100, basis="", confirmed=True))
    bench.record("rate", [150], "GB/s", limit=Limit(value=100, basis="", confirmed=False))
    with pytest.raises(Failure, match="103% of the physical limit"):
        bench.record("rate", [103], "GB/s", limit=Limit(value=100, basis="", confirmed=True))
    assert [metric.value for metric in bench.result.metrics] == [101.9, 150]


@pytest.mark.parametrize(("clock_mhz", "waited"), [(1980, 0.01), (1095, 1.0)])
def test_a_card_below_its_clock_is_kept_busy_for_up_to_a_second(clock_mhz, waited):
    bench = checked_bench(clock_mhz=clock_mhz)
    bench.wake()
    assert bench.gpu.seconds - 1 == pytest.approx(waited)
