"""Real runs of healthy cards pass, in any host and however little of them was run."""

import tarfile

import pytest
from msgspec.structs import replace

from microbench.core.health_rules import LINK_GENERATION
from microbench.core.registry import all_probes
from microbench.health import card, check
from microbench.results import folder, sources
from microbench.suites.gemm.cute import Cute
from tests import recordings
from tests.fakes import fleet


@pytest.fixture(scope="module")
def other_h100(tmp_path_factory):
    parent = tmp_path_factory.mktemp("recording")
    with tarfile.open(recordings.HERE / "h100-format-1.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    return folder.read(parent / "run")


def troubles(run):
    (assessed,) = check.of_cards([card.of_run(run)])
    return [(each.key, each.outcome) for each in getattr(assessed, "troubles", [])]


def test_every_real_run_passes(cli, other_h100):
    done = cli("check", other_h100.path, *sources.recorded())
    assert (done.exit_code, done.stdout.count("PASS")) == (0, 1 + len(sources.recorded()))


@pytest.mark.parametrize("path", sources.recorded(), ids=lambda path: path.name)
def test_a_recorded_run_has_each_probes_present_method(path):
    """Otherwise new runs would not be held to it."""
    run = folder.read(path)
    assert run.info.probes == {name: all_probes()[name].version for name in run.info.probes}


@pytest.mark.parametrize(("version", "outcome"), [(1, None), (Cute.version, "fail")])
def test_a_card_is_not_blamed_for_the_slower_kernels_of_release_0_1(tmp_path, version, outcome):
    full = sources.recorded_run("H100")
    cases = [
        replace(case, metrics=[fleet.scaled(each, 215 / 832) for each in case.metrics])
        for case in full.with_status("ok")
        if case.axes.get("dtype") == "nvfp4_bf16"
    ]
    info = replace(fleet.with_cases(full, cases).info, probes={"gemm.cute": version})
    found = dict(troubles(folder.Run(tmp_path, info, cases)))
    assert found.get("gemm.nvfp4_bf16.peak") == outcome


@pytest.mark.parametrize("name", ["NVIDIA H100 80GB HBM3", "NVIDIA H800"])
def test_no_case_of_a_healthy_card_is_a_trouble_when_run_alone(other_h100, name):
    info = replace(other_h100.info, device=replace(other_h100.info.device, name=name))
    run = folder.Run(other_h100.path, info, other_h100.cases)
    alone = [case for case in run.cases if case.suite in ("bandwidth", "mma", "gemm")]
    assert [each for case in alone for each in troubles(fleet.with_cases(run, [case]))] == []


@pytest.mark.parametrize(
    ("name", "probe", "speed", "key"),
    [
        ("NVIDIA H100 80GB HBM3", "bandwidth.shared", 0.5, "bandwidth.shared_conflicted"),
        ("NVIDIA H100 80GB HBM3", "mma.sync", 0.5, "mma.mma_sync.bf16.per_clock"),
        ("NVIDIA H800", "bandwidth.l1", 0.3, "bandwidth.l1"),
        ("NVIDIA H800", "bandwidth.l2", 0.2, "bandwidth.l2"),
        ("NVIDIA H800", "latency.chase", 0.3, "latency.dram"),
    ],
)
def test_a_gross_shortfall_fails_with_a_recorded_run_or_without(
    other_h100, name, probe, speed, key
):
    def checked(speed):
        cases = [
            replace(case, metrics=[fleet.scaled(each, speed) for each in case.metrics])
            if case.probe == probe
            else case
            for case in other_h100.cases
            if case.probe in (probe, "bandwidth.dram")
        ]
        info = fleet.with_cases(other_h100, cases).info
        info = replace(info, device=replace(info.device, name=name))
        return dict(troubles(folder.Run(other_h100.path, info, cases)))

    assert checked(1) == {}
    assert checked(speed)[key] == "fail"


@pytest.mark.parametrize(
    ("generation", "rate", "outcome"),
    [(5, 40, None), (4, 25, None), (5, 25, "warn"), (5, 12, "fail")],
)
def test_a_host_is_held_to_its_own_link(other_h100, generation, rate, outcome):
    cases = [
        replace(
            case,
            metrics=[replace(case.metrics[0], value=rate)],
            details={LINK_GENERATION: generation},
        )
        for case in other_h100.cases
        if case.probe == "bandwidth.host"
    ]
    device = replace(other_h100.info.device, pcie_generation=generation)
    run = fleet.with_cases(other_h100, cases)
    found = dict(troubles(folder.Run(run.path, replace(run.info, device=device), cases)))
    assert found.get("bandwidth.host_to_device") == outcome
    assert bool(found) == bool(outcome)
