import random

import pytest

from microbench.comparison import compare, gate
from microbench.core.errors import UsageError
from microbench.results.sources import from_run, resolve
from tests.fakes.runs import dram, gemm, write_run
from tests.fakes.sources import case, run, steady, without_result

# A key, its unit, and how far two runs of one card differ on it.
KINDS = [
    ("future.dram", "GB/s", 0.01),
    ("future.cache", "GB/s", 0.03),
    ("future.tensor", "TFLOP/s", 0.02),
    ("future.wait", "cycles", 0.01),
]


def outcome(base, other):
    return compare([run("a", base), run("b", other)]).rows[0].pairing(1).outcome


def sampled(rng, key, unit, centre):
    return case(key, [rng.gauss(centre, centre * 0.004) for _ in range(15)], unit)


@pytest.mark.parametrize(("key", "unit", "spread"), KINDS)
def test_two_runs_of_one_card_pass_and_a_planted_slowdown_fails(key, unit, spread):
    rng = random.Random(3)
    for _ in range(30):
        base = run("a", sampled(rng, key, unit, 100))
        again = run("b", sampled(rng, key, unit, 100 * (1 + rng.uniform(-0.8, 0.8) * spread)))
        slowed = run("b", sampled(rng, key, unit, 105 if unit == "cycles" else 100 / 1.05))
        assert gate.check(compare([base, again]), 2).failures == []
        assert len(gate.check(compare([base, slowed]), 3).failures) == 1


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (110, "GB/s", "faster"),
        (90, "GB/s", "slower"),
        (101, "GB/s", "same"),
        (110, "ns", "slower"),
        (90, "ns", "faster"),
        (200, "bytes", "differs"),
    ],
)
def test_outcomes(value, unit, expected):
    assert outcome(steady("x.y", 100, unit), steady("x.y", value, unit)) == expected


@pytest.mark.parametrize("samples", [[70, 80, 85, 90, 95, 110, 120], [90]])
def test_a_drop_that_fails_the_test_is_unclear_and_reported(samples):
    comparison = compare([run("a", steady("x.y", 100)), run("b", case("x.y", samples))])
    assert comparison.row("x.y").pairing(1).outcome == "unclear"
    _, failures, doubts = gate.check(comparison, 2)
    assert (failures, len(doubts)) == ([], 1)


def test_samples_on_two_levels_are_judged_by_the_near_side_of_their_interval():
    two_levels = case("x.y", [93.9] * 4 + [94] * 7 + [100] * 10)
    assert outcome(steady("x.y", 100), two_levels) == "unclear"
    assert outcome(two_levels, steady("x.y", 100)) == "unclear"
    assert outcome(two_levels, steady("x.y", 90)) == "slower"


def test_scattered_samples_cannot_show_sameness():
    assert outcome(steady("x.y", 100), case("x.y", [70, 80, 90, 100, 110, 120, 130])) == "unclear"


def test_a_slowdown_under_the_threshold_passes():
    comparison = compare([run("a", steady("x.y", 100)), run("b", steady("x.y", 95))])
    assert gate.check(comparison, 5).failures
    assert not gate.check(comparison, 6).failures
    assert "b is slower at x.y (-5.0%)." in comparison.verdict


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (run("b", without_result("x.y")), "failed: it hung"),
        (run("b", without_result("x.y", "skipped")), "skipped"),
        (run("b", unfinished=[steady("x.y", 1)]), "ended before"),
        (run("b", steady("x.y", 100, emulated=True)), "now emulated"),
    ],
)
def test_a_finding_that_the_candidate_lost_fails(candidate, reason):
    [failure] = gate.check(compare([run("a", steady("x.y", 100)), candidate]), 50).failures
    assert "x.y" in failure
    assert reason in failure


def test_a_failed_case_behind_no_finding_fails_too():
    base = run("a", steady("x.y", 100), steady("x.z", 100))
    del base.findings[1]
    candidate = run("b", steady("x.y", 100), without_result("x.z"))
    assert "name=x.z" in gate.check(compare([base, candidate]), 2).failures[0]


def test_what_the_candidate_never_planned_is_reported_and_passes():
    base = run("a", steady("x.y", 100), steady("x.z", 100))
    assert gate.check(compare([base, run("b", steady("x.y", 100))]), 2) == (
        2,
        [],
        ["b did not measure x.z."],
    )


def test_what_only_a_third_run_has_is_not_missed_in_the_second():
    alike = [run(name, steady("x.y", 100)) for name in "ab"]
    wider = run("c", steady("x.y", 100), steady("x.z", 100))
    assert gate.check(compare([*alike, wider]), 2) == (2, [], [])


def test_two_runs_of_one_other_card_are_not_called_different_cards():
    runs = [run(name, steady("x.y", 100), card=card) for name, card in ("a1", "b2", "c2")]
    (doubt,) = gate.check(compare(runs), 2).doubts
    assert doubt.startswith("b and c are of other cards than a,")


def test_a_changed_probe_makes_a_change_unclear_and_differences_are_listed():
    base = run("a", steady("x.y", 100, sm_clock_mhz=1980))
    other = run("b", steady("x.y", 80, sm_clock_mhz=1500), version=2, driver="590")
    comparison = compare([base, other])
    assert "changed its method" in comparison.row("x.y").pairing(1).reason
    assert {aspect.name: aspect.values for aspect in comparison.differences} == {
        "driver": ["580", "590"],
        "probe future.probe": ["version 1", "version 2"],
        "median SM clock under load": ["1980 MHz", "1500 MHz"],
    }


def test_runs_of_one_name_are_told_apart():
    assert compare([run("a", steady("x.y", 1))] * 2).names == ["a (1)", "a (2)"]


@pytest.mark.parametrize(
    ("other", "percent", "message"),
    [
        (resolve("B200"), 2, "B200 is not a run"),
        (run("b", steady("x.z", 1)), 2, "no finding in common"),
        (run("b", steady("x.y", 1)), float("nan"), "threshold"),
    ],
)
def test_a_gate_that_would_test_nothing_is_refused(other, percent, message):
    with pytest.raises(UsageError, match=message):
        gate.check(compare([run("a", steady("x.y", 1)), other]), percent)


def sweep(path, decode=47.0, dtypes=("bf16", "fp8"), largest=True):
    results = [dram(3200)]
    for dtype in dtypes:
        results += [gemm(decode, dtype=dtype, m=16), gemm(800, dtype=dtype)][: 1 + largest]
    for each in results:
        each.metrics[0].samples *= 3
    return from_run(write_run(path, results))


def test_a_slowdown_in_a_shape_behind_no_finding_fails_and_is_in_the_verdict(tmp_path):
    base = sweep(tmp_path / "a")
    comparison = compare([base, sweep(tmp_path / "b", decode=47 * 0.95)])
    assert [",m=16," in failure for failure in gate.check(comparison, 3).failures] == [True, True]
    assert "Behind the findings, b is slower" in comparison.verdict[1]
    assert not gate.check(compare([base, sweep(tmp_path / "c", decode=47 * 0.97)]), 2).failures


def test_a_narrower_run_loses_nothing_by_sharing_the_dram_case(tmp_path):
    comparison = compare([sweep(tmp_path / "a"), sweep(tmp_path / "b", dtypes=["bf16"])])
    assert gate.check(comparison, 2).failures == []


def test_an_interrupted_runs_smaller_shape_is_no_change_of_speed(tmp_path):
    whole, part = sweep(tmp_path / "a"), sweep(tmp_path / "b", largest=False)
    part.run.info.config.cases = whole.run.info.config.cases
    assert compare([part, whole]).row("gemm.bf16.peak").pairing(1).outcome == "unclear"


@pytest.mark.parametrize(("value", "expected"), [(775, "unclear"), (700, "slower")])
def test_a_small_change_with_another_winner_of_the_tuning_is_unclear(tmp_path, value, expected):
    results = [gemm(800), gemm(value)]
    for each, algorithm in zip(results, "ab", strict=True):
        each.details, each.metrics[0].samples = (
            {"algorithm": algorithm},
            each.metrics[0].samples * 3,
        )
    runs = [from_run(write_run(tmp_path / each.details["algorithm"], [each])) for each in results]
    assert compare(runs).row("gemm.bf16.peak").pairing(1).outcome == expected


def test_another_part_of_the_same_name_is_another_device_with_no_borrowed_ratings():
    usual, larger = (run(name, steady("x.y", 100), device="NVIDIA H100") for name in "ab")
    larger.run.info.device.memory_bytes, larger.run.info.device.memory_bus_bits = 93 * 2**30, 6144
    comparison = compare([usual, larger])
    assert not comparison.one_device
    assert [bool(cell) for cell in comparison.row("spec.dram_bandwidth").cells] == [True, False]
