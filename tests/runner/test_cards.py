"""Several fake cards at once, through the real command, threads and workers."""

import os
import signal
import threading
import time
from collections import Counter

import pytest

import microbench
from microbench.compiler import sass, toolchain
from microbench.core import registry
from microbench.core.declarations import Suite
from microbench.core.errors import UsageError
from microbench.harness import device
from microbench.results import folder
from microbench.runner.shared_resources import Turns
from tests.fakes import machine
from tests.fakes.machine import uuid_of
from tests.fakes.probes import Work
from tests.planted.probe import kernel_for
from tests.runner.test_resume import is_running, launch, wait_until

pytestmark = pytest.mark.slow  # Most start worker processes.

STEPS = ("--probe", "fake.step", "--set", "index=1,2,3")


@pytest.fixture
def cards(fake_worker, register, tmp_path, monkeypatch):
    register(machine.Step)
    register(machine.Link)
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    return lambda *listed: machine.install(tmp_path / "cards", here=listed)


def statuses(path):
    return [case.status for case in folder.read(path).cases]


@pytest.mark.parametrize(
    ("given", "numbers"),
    [
        ("all", [0, 1, 2]),
        (" ALL ", [0, 1, 2]),
        ("2,0", [0, 2]),
        ("0 2", [0, 2]),
        ("0; 2,", [0, 2]),
        ("1-2", [1, 2]),
        ("0,2-1", [0, 1, 2]),
        (f"1,GPU-{uuid_of('b')[:8].upper()},{uuid_of('b')}", [1]),
    ],
)
def test_lists_of_devices_as_people_write_them(given, numbers):
    assert device.is_several(given)
    assert device.select_several(given, [*map(uuid_of, "abc")]) == numbers


@pytest.mark.parametrize("given", ["0", "0,", "12345678-0000", f"GPU-{uuid_of('a')}"])
def test_one_device_is_not_several(given):
    assert not device.is_several(given)


def test_cards_run_at_once_and_compile_once_an_architecture(cli, cards, tmp_path, monkeypatch):
    ampere = {"device": {"capability": [8, 0]}}
    cards(*({"name": n, "fault": "meet"} | (ampere if n == "c" else {}) for n in "abc"))
    monkeypatch.setenv("MICROBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Work, "kernels", lambda *_: [kernel_for("none")])
    work, compile_source, audit = [], toolchain.compile_source, sass.audit

    def compiled(source, options):
        work.append((source.name, options[0]))
        return compile_source(source, options)

    monkeypatch.setattr(toolchain, "compile_source", compiled)
    monkeypatch.setattr(sass, "audit", lambda *given: work.append("audit") or audit(*given))
    out = tmp_path / "my runs"
    result = cli("run", "--device", "all", *STEPS, "--out", out)

    assert result.exit_code == 0
    assert Counter(work) == {"audit": 2} | {
        (name, f"-arch={target}"): 1
        for name in ("stamp.cu", "faults.cu")
        for target in ("sm_90a", "sm_80")
    }
    for number, name in enumerate("abc"):
        run = folder.read(out / f"gpu{number}")
        assert run.info.device.card_id == device.card_id(uuid_of(name))
        assert [(case.status, len(case.audits)) for case in run.cases] == [("ok", 1)] * 3
        assert f"gpu{number}: [3/3]" in result.stderr
        last_case = max((each / "cases.jsonl").stat().st_mtime for each in out.glob("gpu?"))
        assert (run.path / "results.csv").stat().st_mtime >= last_case
        assert (run.path / "report.html").exists()
    assert "3 of 3 GPUs finished" in result.stdout
    assert f"microbench check '{out}'" in result.stdout
    assert f"microbench report '{out}' -o" in result.stdout


def test_bad_cards_stop_no_other_and_are_finished_later(cli, cards, tmp_path):
    faults = {"a": None, "b": "closed", "c": "lost", "d": "wrong"}
    cards(*({"name": name, "fault": fault} for name, fault in faults.items()))
    config, out = tmp_path / "mine.toml", tmp_path / "out"
    config.write_text('[[sweep]]\nprobe = "fake.step"\nindex = [1, 2, 3]')
    result = cli("run", "--device", "0-3", "--config", config, "--out", out)
    assert result.exit_code == 1
    assert statuses(out / "gpu0") == ["ok"] * 3
    assert statuses(out / "gpu3") == ["ok", "failed", "ok"]
    for said in (
        "gpu1: Card b cannot be opened",
        "gpu2: The GPU that this run began on is gone",
        "gpu3: 1 case failed: fake.step/fault=none,index=2,ms=0: wrong answer",
        "1 of 4 GPUs finished",
        f"microbench run --resume {out}\n",
    ):
        assert said in result.stdout
    assert f"--resume {out}" in cli("run", "--device", "all", "--out", out).stderr

    config.unlink()
    cards("d", "b", "a")
    runs = microbench.run_many(resume=out, progress=False)
    assert statuses(out / "gpu1") == ["ok"] * 3
    assert folder.read(out / "gpu1").info.config == folder.read(out / "gpu0").info.config
    assert f"UUID starts {uuid_of('c')[:8]} is not visible" in runs.problems["gpu2"]
    assert list(runs.problems) == ["gpu2", "gpu3"]
    assert list(runs.results["gpu1"].measurements["value"]) == [1000] * 3


def test_the_host_link_is_taken_in_turns_longer_than_the_watchdogs(cli, cards, tmp_path):
    cards(*"abcd")
    (tmp_path / "c.toml").write_text(
        "sampling.timeout_s = 3\n"
        '[[sweep]]\nprobe = "fake.link"\nms = 1100\n'
        '[[sweep]]\nprobe = "fake.step"\nindex = [3, 4, 5]\nms = 20\n'
    )
    result = cli("run", "--device", "all", "--config", tmp_path / "c.toml", "--out", tmp_path / "o")
    assert result.exit_code == 0
    steps = machine.steps(tmp_path)
    links = [step for step in steps if step[1] == "fake.link"]
    assert (len(links), len(steps)) == (4, 16)
    for link in links:
        assert [step for step in steps if step[3] < link[4] and link[3] < step[4]] == [link]


def test_a_case_that_runs_alone_waits_for_those_under_way_and_then_goes_first():
    turns, order = Turns(), []

    def take(alone):
        with turns.take(alone) as waited:
            order.append((alone, waited))

    threads = [threading.Thread(target=take, args=[alone]) for alone in (True, False)]
    with turns.take(alone=False), turns.take(alone=False) as waited:
        threads[0].start()
        wait_until(lambda: turns._claims)
        threads[1].start()
        time.sleep(0.1)
        assert (order, waited) == ([], False)
    for thread in threads:
        thread.join()
    assert [alone for alone, _ in order] == [True, False]
    assert order[0] == (True, True)


def test_ctrl_c_stops_every_card_and_resume_finds_each_by_its_id(cli, cards, tmp_path):
    cards(*({"name": name, "fault": "gate"} for name in "ab"), "unasked")
    out, gates = tmp_path / "out", [tmp_path / f"{name}.gate" for name in "ab"]
    with launch(
        *("--device", "0", "--device", "1", *STEPS, "--out", out),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: all(gate.exists() for gate in gates))
        assert "Another microbench is writing" in cli("run", "--resume", out).stderr
        os.kill(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=20)
    assert process.returncode == 130
    assert errors.endswith(f"microbench run --resume {out}\n")
    assert "Traceback" not in errors
    assert not any(is_running(int(gate.read_text())) for gate in gates)
    assert [statuses(out / name) for name in ("gpu0", "gpu1")] == [["ok"], ["ok"]]

    cards("unasked", "b", "a")
    assert cli("run", "--resume", out).exit_code == 0
    assert [statuses(run) for run in out.glob("gpu*")] == [["ok"] * 3] * 2
    assert Counter(step[0] for step in machine.steps(tmp_path)) == {"a": 3, "b": 3}


def test_all_of_one_card_gives_a_parent_folder_too(cli, cards, tmp_path, monkeypatch):
    cards("a")
    monkeypatch.chdir(tmp_path)
    assert cli("run", "--device", "all", "--probe", "fake.step").exit_code == 0
    (run,) = tmp_path.glob("runs/gpus-*/gpu0")
    assert statuses(run) == ["ok"]
    for refused in ({"device": "all"}, {"resume": run.parent}):
        with pytest.raises(UsageError, match="run_many"):
            microbench.run(**refused)
    assert "leave out --device" in cli("run", "--resume", run.parent, "--device", "0").stderr
    assert "did not begin on Slurm" in cli("run", "--resume", run.parent, "--time", "5").stderr


def test_with_no_usable_card_there_is_one_message_and_no_folder(cli, cards, tmp_path, monkeypatch):
    cards(*({"name": name, "fault": "closed"} for name in "ab"))
    monkeypatch.chdir(tmp_path)
    missing = cli("run", "--device", "0,2", *STEPS)
    assert missing.exit_code == 2
    assert "--device 2 does not name one GPU" in missing.stderr
    closed = cli("run", "--device", "all", *STEPS)
    assert closed.exit_code == 3
    assert "No GPU could be measured.\ngpu0: Card a cannot be opened.\ngpu1:" in closed.stderr
    assert not list(tmp_path.glob("runs/*"))


def test_a_dry_run_lists_the_cases_once_for_each_kind_of_card(cli, cards):
    cards("a", {"name": "b", "device": {"name": "B200", "capability": [10, 0]}}, "c")
    result = cli(
        "run", "--device", "all", "--probe", "fake.work", "--set=fault=feature", "--dry-run"
    )
    assert [line for line in result.stdout.splitlines() if "fake.work" not in line] == [
        "0 cases would run on sm_90a, and 1 be skipped.",
        "  gpu0: NVIDIA H100 80GB HBM3",
        "  gpu2: NVIDIA H100 80GB HBM3",
        "1 cases would run on sm_100a, and 0 be skipped.",
        "  gpu1: B200",
    ]


def test_the_real_worker_says_why_it_can_list_no_gpu(cli, no_driver):
    result = cli("run", "--device", "all")
    assert result.exit_code == 3
    assert "No NVIDIA driver" in result.stderr


@pytest.mark.parametrize("devices", ["0", "all"])
def test_first_contact_is_said_once_before_and_once_after(
    cli, cards, tmp_path, devices, monkeypatch
):
    monkeypatch.setitem(registry.built_in(), "fake", Suite("fake", [machine.Step]))
    cards(*"ab")
    said = cli("run", "--device", devices, *STEPS, "--out", tmp_path / "out").stderr
    before, _, after = said.partition("[3/3]")
    assert before.count("meeting sm_90a for the first time") == 1
    assert "show: fake.step." in before
    assert after.endswith(f"microbench bundle {tmp_path / 'out'} -o microbench-sm_90a.zip\n")


def test_resuming_one_card_on_another_points_to_their_folder(cli, cards, tmp_path):
    cards("a", "b")
    assert cli("run", *STEPS, "--device", "all", "--out", tmp_path / "node").exit_code == 0
    (tmp_path / "node/gpu1" / folder.CASES).write_text("")
    done = cli("run", "--resume", tmp_path / "node/gpu1")
    assert (done.exit_code, f"Resume {tmp_path / 'node'}, or" in done.stderr) == (2, True)
