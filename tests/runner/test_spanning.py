"""Cases that span cards, through the real command, threads and workers around fake cards."""

import os
import signal

import pytest

from microbench.harness import device
from microbench.results import folder
from microbench.runner import spanning
from microbench.runner.plan import ONE_CARD
from tests.fakes import machine
from tests.fakes.machine import uuid_of
from tests.runner.test_cards import cards as cards
from tests.runner.test_resume import is_running, launch, wait_until

CONFIG = """
sampling = { budget_s = 0.01, timeout_s = 3 }
[[sweep]]
probe = ["link.all_reduce", "link.all_gather"]
largest = 64
[[sweep]]
probe = "fake.step"
"""


@pytest.fixture
def options(tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    return "--config", tmp_path / "c.toml", "--out", tmp_path / "out"


def link_cases(path):
    return [case for case in folder.read(path).cases if case.suite == "link"]


def ids(names):
    return [device.card_id(uuid_of(name)) for name in names]


@pytest.mark.slow
def test_they_run_once_for_the_chosen_whole_cards_of_any_architecture(cli, cards, options):
    slice_, ampere = {"device": {"mig": True}}, {"device": {"capability": [8, 0]}}
    cards({"name": "s"} | slice_, "a", "unasked", {"name": "b"} | ampere)
    out = options[-1]
    done = cli("run", "--device", "0,1,3", *options)
    assert (done.exit_code, f"microbench show {out}/gpu1" in done.stdout) == (0, True)
    assert [(c.status, c.cards) for c in link_cases(out / "gpu1")] == [("ok", ids("ab"))] * 3
    assert [each.card_id for each in folder.read(out / "gpu1").info.peers] == ids("b")
    assert {case.reason for case in link_cases(out / "gpu3")} == {spanning.ELSEWHERE}
    assert {case.reason for case in link_cases(out / "gpu0")} == {spanning.SLICE}
    assert "link.all_reduce.peak" in cli("show", out / "gpu1", "--format=csv").stdout


@pytest.mark.parametrize("wanted", ["0", pytest.param("all", marks=pytest.mark.slow)])
def test_one_card_skips_them_and_says_why(cli, cards, tmp_path, wanted):
    cards("a")
    planned = cli("run", "--suite", "link", "--device", wanted, "--dry-run").stdout
    assert planned.count(ONE_CARD) == 5
    done = cli("run", "--suite", "link", "--device", wanted, "--out", tmp_path / "out")
    assert (done.exit_code, ONE_CARD in done.stderr) == (0, True)
    (info,) = tmp_path.rglob(folder.INFO)
    assert [case.reason for case in link_cases(info.parent)] == [ONE_CARD] * 5


@pytest.mark.slow
def test_missing_nccl_is_said_once_before_any_case(cli, cards, options, monkeypatch):
    monkeypatch.setattr("microbench.suites.link.nccl.absence", lambda: "needs NCCL")
    cards(*"ab")
    said = cli("run", "--device", "all", *options).stderr
    notice = "To be skipped: link.all_reduce, link.all_gather. Each needs NCCL"
    assert (said.count(notice), said.index(notice) < said.index("fake.step")) == (1, True)


@pytest.mark.slow
def test_a_hung_collective_costs_one_case_and_fails_the_node(cli, cards, options, monkeypatch):
    monkeypatch.setattr("microbench.runner.supervisor.ESTIMATE_MARGIN", 0)
    cards({"name": "a", "nccl": {"hang": "allReduce"}}, "b")
    assert cli("run", "--device", "all", *options).exit_code == 1
    assert [(c.probe, c.reason[:4]) for c in link_cases(options[-1] / "gpu0")] == [
        ("link.state", ""),
        ("link.all_reduce", "hung"),
        ("link.all_gather", ""),
    ]
    done = cli("check", options[-1])
    assert (done.exit_code, "a case of link.all_reduce failed" in done.stdout) == (1, True)


@pytest.mark.slow
def test_ctrl_c_ends_the_worker_and_a_resume_needs_the_same_cards(cli, cards, options, tmp_path):
    cards({"name": "a", "nccl": {"gate": "allGather"}}, "b", "c")
    out, gate = options[-1], tmp_path / "nccl.gate"
    with launch(
        *("--device", "all", *options),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(gate.exists)
        assert len(machine.steps(tmp_path)) == 3
        os.kill(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=20)
    assert (process.returncode, errors.endswith(f"--resume {out}\n")) == (130, True)
    assert not is_running(int(gate.read_text()))

    assert f"resume {out}." in cli("run", "--resume", out / "gpu0").stderr
    cards("a", "b")
    assert "began with cannot be used" in cli("run", "--resume", out).stdout
    cards("c", "b", "a")
    assert cli("run", "--resume", out).exit_code == 0
    assert [(c.status, c.cards) for c in link_cases(out / "gpu0")] == [("ok", ids("abc"))] * 3


@pytest.mark.slow
def test_a_bad_card_is_left_out_and_all_are_measured_when_it_is_back(cli, cards, options):
    cards({"name": "a", "fault": "closed"}, "b", "c")
    out = options[-1]
    assert cli("run", "--device", "all", *options).exit_code == 1
    assert link_cases(out / "gpu1")[-1].cards == ids("bc")
    cards(*"abc")
    assert cli("run", "--resume", out).exit_code == 0
    assert link_cases(out / "gpu0")[-1].cards == ids("abc")
    assert "links between 3 cards" in cli("check", out).stdout


@pytest.mark.slow
def test_a_card_that_only_nvml_lists_fails_the_node_until_it_is_back(cli, cards, tmp_path):
    cards(*"ab")
    (tmp_path / "b.lost").touch()
    out, step = tmp_path / "out", ("--probe", "fake.step")
    assert cli("run", "--device", "0,0", *step, "--out", tmp_path / "chosen").exit_code == 0
    done = cli("run", "--device", "all", *step, "--out", out)
    assert (done.exit_code, "NVML lists b." in done.stdout) == (1, True)
    done = cli("check", out)
    assert done.exit_code == 1
    assert "FAIL  node out: 1 card, and 1 that CUDA does not offer" in done.stdout
    (tmp_path / "b.lost").unlink()
    assert cli("run", "--resume", out).exit_code == 0
    assert folder.is_run(out / "gpu1")
