"""A real process is stopped in the middle of a run, which is then finished."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from microbench.results import folder
from tests.fakes.probes import Work

pytestmark = pytest.mark.usefixtures("fake_worker")
ROOT = Path(__file__).parents[2]
SWEEP = '[[sweep]]\nprobe = "fake.work"\npoints = [{index=1}, {index=2}, {fault="gate"}, {index=4}]'


def launch(*words, **options):
    command = [sys.executable, "-m", "tests.fakes.cli", "run", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes, **options)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def stalled(tmp_path, monkeypatch):
    """A run with two cases finished and the third under way."""
    monkeypatch.setenv("FAKE_GATE", str(tmp_path / "gate"))
    (tmp_path / "c.toml").write_text(SWEEP)
    with launch(
        *("--config", tmp_path / "c.toml", "--out", tmp_path / "run"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until((tmp_path / "gate").exists)
        yield process
        process.kill()


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_finished_cases_survive_and_the_run_resumes(cli, stalled, tmp_path, stop, code):
    out = tmp_path / "run"
    os.kill(stalled.pid, stop)
    _, errors = stalled.communicate(timeout=20)
    assert stalled.returncode == code
    assert stop == signal.SIGKILL or f"microbench run --resume {out}" in errors
    wait_until(lambda: not is_running(int((tmp_path / "gate").read_text())))

    before = (out / "cases.jsonl").read_bytes()
    (out / "cases.jsonl").write_bytes(before + before[:40])
    assert "2 of 4 cases have not run" in cli("show", out).stdout
    assert cli("run", "--resume", out).exit_code == 0
    run = folder.read(out)
    assert [case.id for case in run.with_status("ok")] == [
        case.id for case in run.info.config.cases
    ]
    assert (out / "cases.jsonl").read_bytes().startswith(before)
    assert run.array(run.cases[3], "matrix")[0, 0] == 4


def test_resuming_is_refused_where_it_would_mix_things(cli, stalled, tmp_path, monkeypatch):
    out = tmp_path / "run"

    def refusal(*more):
        result = cli("run", "--resume", out, *more)
        assert result.exit_code == 2
        assert len(folder.read(out).cases) == 2
        return result.stderr

    assert "Another microbench is writing" in refusal()
    stalled.kill()
    stalled.wait()
    assert "keeps its own plan" in refusal("--set", "index=9")
    with monkeypatch.context() as changed:
        changed.setenv("FAKE_DEVICE", '{"card_id": "second"}')
        assert "began on another GPU" in refusal()
    with monkeypatch.context() as changed:
        changed.setattr(Work, "version", 2)
        assert "method of fake.work has changed" in refusal()
    (out / "run.json").write_text((out / "run.json").read_text().replace("580.1", "570.9"))
    assert "began with driver 570.9, and this is 580.1" in refusal()


@pytest.mark.slow
def test_a_full_disk_keeps_whole_cases_and_says_how_to_go_on(cli, tmp_path):
    words = ("--probe", "fake.work", "--set", f"index={','.join(map(str, range(1, 31)))}")
    assert cli("run", *words[:2], "--out", tmp_path / "fills the kernel cache").exit_code == 0
    out = tmp_path / "run"
    process = launch(
        *(*words, "--out", out),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    assert f"Cannot write to {out}" in errors
    assert f"--resume {out}" in errors
    assert not (out / "cases.jsonl").read_bytes().endswith(b"\n")
    assert 5 < len(folder.read(out).cases) < 30

    assert cli("run", "--resume", out).exit_code == 0
    assert [case.axes["index"] for case in folder.read(out).with_status("ok")] == [*range(1, 31)]


def test_a_scheduler_that_ends_the_worker_first_leaves_no_failed_case(stalled, tmp_path):
    worker = int((tmp_path / "gate").read_text())
    os.kill(worker, signal.SIGTERM)
    wait_until(lambda: not is_running(worker))
    time.sleep(0.3)
    stalled.terminate()
    stalled.wait()
    assert [case.status for case in folder.read(tmp_path / "run").cases] == ["ok", "ok"]
