import numpy as np
import pytest

from microbench.suites.stress import timeline


@pytest.mark.parametrize("seed", range(20))
def test_means_equal_those_of_a_fine_grid_whatever_the_laps_and_gaps(seed):
    rng = np.random.default_rng(seed)
    ticks = rng.integers(1, 200, 60)  # Hundredths of a second.
    laps = np.zeros(len(ticks), timeline.LAP)
    laps["end_s"], laps["power"] = np.cumsum(ticks) / 100, rng.uniform(100, 700, len(ticks))
    laps["power"][::7] = np.nan
    laps["reasons"] = rng.choice([-1, 0, 0x04, 0x24], len(ticks))
    fine, cuts = np.repeat(laps, ticks), np.linspace(0, ticks.sum(), 6).astype(int)

    expected = [np.nanmean(part["power"]) for part in np.split(fine, cuts[1:-1])]
    assert timeline.means(laps, "power", cuts / 100) == pytest.approx(expected, rel=1e-5)
    hot = 100 * np.mean(fine["reasons"][fine["reasons"] >= 0] == 0x24)
    assert timeline.percent_throttled(laps, ["thermal"]) == pytest.approx(hot)
