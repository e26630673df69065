"""The gate against real runs: whatever is halved must trip it, and healthy cards must not."""

import random
import tarfile
from dataclasses import replace as with_fields

import pytest
from msgspec.structs import replace

from microbench.comparison import compare, gate
from microbench.core.records import CaseResult
from microbench.results import folder, sources
from tests.fakes.fleet import with_cases
from tests.recordings import HERE


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """A quick run of another H100 than the recorded one."""
    into = tmp_path_factory.mktemp("format-1")
    with tarfile.open(HERE / "h100-format-1.tar.xz") as archive:
        archive.extractall(into, filter="data")
    return folder.read(into / "run")


def failures(base, later, percent=3):
    return gate.check(compare([sources.from_run(base), sources.from_run(later)]), percent).failures


def slowed(run, case, value, factor=2):
    scale = 1 / factor if run.meaning(case, value).better == "higher" else factor
    bounds = {
        end: at and at * scale for end in ("ci_low", "ci_high") for at in [getattr(value, end)]
    }
    samples = [sample * scale for sample in value.samples]
    return replace(value, value=value.value * scale, samples=samples, **bounds)


def with_changed(run, case, changed):
    return with_fields(run, cases=[changed if each is case else each for each in run.cases])


def directed(run, case):
    return [each for each in case.metrics if each.value and run.meaning(case, each).better]


def test_halving_any_one_value_of_any_case_trips_it(quick):
    rng, missed, tried = random.Random(1), [], 0
    for case in quick.with_status("ok"):
        alone, values = with_cases(quick, [case]), directed(quick, case)
        for value in values if len(values) < 5 else rng.sample(values, 4):
            metrics = [slowed(quick, case, m) if m is value else m for m in case.metrics]
            tried += 1
            if not failures(alone, with_changed(alone, case, replace(case, metrics=metrics))):
                missed.append((case.id, value.name, value.at))
    assert (missed, tried > 400) == ([], True)


@pytest.mark.parametrize("probe", ["gemm.cublaslt", "copy.tma", "mma.wgmma", "bandwidth.host"])
def test_a_halved_best_case_is_not_hidden_by_the_next_best(quick, probe):
    suite = with_cases(quick, [case for case in quick.cases if case.probe == probe])
    best = max(suite.with_status("ok"), key=lambda case: max(m.value for m in case.metrics))
    halved = [slowed(quick, best, each) for each in directed(quick, best)]
    assert failures(suite, with_changed(suite, best, replace(best, metrics=halved)))


def test_a_halved_case_trips_it_however_unsettled(quick):
    case = next(each for each in quick.cases if each.probe == "copy.tma")
    (value,) = case.metrics
    half = value.value / 2
    wild = replace(value, value=half, ci_low=1, ci_high=4 * half, samples=[half], stop="budget")
    alone = with_cases(quick, [case])
    assert failures(alone, with_changed(alone, case, replace(case, metrics=[wild])))


@pytest.mark.parametrize(
    ("lose", "reason"),
    [
        (lambda case: CaseResult.of(case, "skipped", "no DSL"), "skipped: no DSL"),
        (lambda case: replace(case, emulated=True), "now emulated"),
        (lambda case: replace(case, metrics=case.metrics[:1]), "no longer records time"),
    ],
)
def test_a_case_behind_no_finding_that_lost_a_number_trips_it(quick, lose, reason):
    products = with_cases(quick, [each for each in quick.cases if each.probe == "gemm.cublaslt"])
    small = next(each for each in products.with_status("ok") if each.axes["m"] == 16)
    (failure,) = failures(products, with_changed(products, small, lose(small)))
    assert small.id in failure
    assert reason in failure


def test_two_healthy_cards_pass_either_way_and_it_says_that_they_are_two(quick):
    pair = [sources.from_run(quick), sources.resolve("H100")]
    for runs in (pair, pair[::-1]):
        comparison = compare(runs)
        _, found, doubts = gate.check(comparison, 3)
        assert found == []
        assert "different cards" in doubts[0]
        assert "spread between cards" in comparison.verdict[-1]


@pytest.mark.parametrize(
    ("probe", "factor"),
    [("instruction.fence", 1417 / 1276), ("bandwidth.host", 55.5 / 50.6)],
)
def test_what_healthy_h100s_have_differed_by_passes_and_half_as_much_time_again_does_not(
    probe, factor
):
    full = sources.resolve("H100").run
    cases = [case for case in full.with_status("ok") if case.probe == probe]
    base = with_cases(full, [each for each in cases if each.axes.get("scope") in (None, "system")])

    def slower(by):
        return with_fields(
            base,
            cases=[
                replace(case, metrics=[slowed(base, case, each, by) for each in case.metrics])
                for case in base.cases
            ],
        )

    assert failures(base, slower(factor)) == []
    assert failures(base, slower(1.5))


def test_a_dip_that_only_a_denser_run_of_the_card_shows_is_a_doubt():
    full = sources.resolve("H100").run
    (dense,) = (c for c in full.cases if c.id.startswith("bandwidth.working_set/data=shared"))
    dip = next(each for each in dense.metrics if each.at["footprint"] == 2_686_976)
    around = [each for each in dense.metrics if each.value > 1.2 * dip.value]
    coarse = replace(dense, axes=dense.axes | {"density": 2}, metrics=around)
    runs = [sources.from_run(with_cases(full, [case])) for case in (coarse, dense)]
    _, found, doubts = gate.check(compare(runs), 3)
    assert found == []
    assert any("the baseline has no such point" in each for each in doubts)


@pytest.mark.parametrize("probe", ["latency.chase", "bandwidth.working_set", "bandwidth.scaling"])
def test_a_halved_curve_of_another_card_and_density_trips_it(quick, probe):
    full = sources.resolve("H100").run
    full = with_cases(full, [case for case in full.cases if case.probe == probe])
    case = next(each for each in quick.cases if each.probe == probe)
    halved = replace(case, metrics=[slowed(quick, case, each) for each in case.metrics])
    assert failures(full, with_cases(quick, [halved]))


@pytest.mark.parametrize(("unit", "factor"), [("ms/token", 1.2), ("tokens/s", 0.8), ("J/op", 1.2)])
def test_an_undeclared_time_or_rate_has_its_direction(quick, unit, factor):
    def run_with(value):
        measured = quick.cases[0].metrics[0]
        step = replace(measured, name="step", unit=unit, at={}, value=value, samples=[value] * 9)
        step = replace(step, ci_low=value, ci_high=value)
        return with_cases(quick, [replace(quick.cases[0], probe="mine.model", metrics=[step])])

    assert failures(run_with(10), run_with(10 * factor))
    assert not failures(run_with(10), run_with(10 / factor))
