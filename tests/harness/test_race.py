"""Which candidate's timing a case keeps."""

import numpy as np
import pytest

from microbench.harness.race import Race
from microbench.harness.stopwatch import Lap
from microbench.harness.timing import Timing
from tests.harness.test_timing import checked_bench


def outcome(*paces):
    """Each pace is a candidate's milliseconds in the race, and then in its own timing."""
    bench, timed = checked_bench(), []
    launches = [
        lambda _, pace=pace: bench.gpu.spend(pace[bool(timed)] * 1e-3) for pace in map(tuple, paces)
    ]

    def checked_timing(index):
        timed.append(index)
        bench.check_equal(f"the output of {index}", 1, 1)
        return bench.time(launches[index])

    race, timing = bench.timer.fastest(launches).timed(checked_timing, bench.result.checks)
    assert bench.result.checks == ["a check", f"the output of {race.winner}"]
    return race, timing.seconds[0] * 1e3, timed


def test_a_winner_that_slows_gives_way_to_the_runner_up():
    race, milliseconds, timed = outcome((3, 3), (2.41, 2.41), (2.38, 2.75))
    assert (timed, milliseconds) == ([2, 1], pytest.approx(2.41))
    assert str(race) == "number 2 of 3 timed, since number 3 won and then slowed"


@pytest.mark.parametrize("paces", [[(2, 2.05), (2.02, 2.02)], [(2, 2.5), (3, 3)], [(2, 9)]])
def test_a_winner_that_is_not_clearly_behind_any_rival_is_timed_once(paces):
    race, _, timed = outcome(*paces)
    assert (timed, str(race)) == ([0], f"number 1 of {len(paces)} timed")


def test_where_both_slow_the_winner_stays_and_makes_the_last_outputs():
    race, milliseconds, timed = outcome((2, 2.2), (2.02, 2.3))
    assert (race.winner, timed, milliseconds) == (0, [0, 1, 0], pytest.approx(2.2))


def test_a_winner_that_stays_and_then_slows_again_gives_way():
    laps = iter([1.035, 1.04, 1.15, 1.041])
    race, timing = Race(0, 2, 1, 1.01).timed(lambda _: Timing(1, laps=[Lap(next(laps), None)]), [])
    assert (race.winner, timing.seconds) == (1, [1.041])


@pytest.mark.parametrize("seed", range(12))
def test_one_erratic_candidate_costs_at_most_the_margin(seed):
    rng = np.random.default_rng(seed)
    paces = 10 ** rng.uniform(-1.5, 0.5) * (
        1 + rng.choice([0.02, 0.2], (6, 1)) * rng.random((6, 1))
    )
    paces = paces.repeat(2, axis=1)
    paces[paces[:, 0].argmin(), 1] *= rng.uniform(1, 1.2)
    race, milliseconds, timed = outcome(*paces)
    assert milliseconds == pytest.approx(paces[race.winner, 1], rel=1e-3)
    assert milliseconds < 1.025 * paces[:, 1].min()
    assert timed[-1] == race.winner


def test_candidates_keep_their_numbers_when_others_were_refused():
    assert Race(1, 3, 2, 0.5).renumbered([0, 2, 5]) == Race(2, 3, 5, 0.5)
