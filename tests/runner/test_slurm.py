"""A real Slurm on loopback, with no accounting. Its nodes have fake cards."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from microbench.results import folder
from microbench.runner.cluster import node
from tests.fakes import machine
from tests.fakes import node as fake_node
from tests.runner.test_probe_files import SUITE, write
from tests.runner.test_resume import ROOT, launch

pytestmark = pytest.mark.slow

PATIENCE_S = 120
STEPS = ("--probe", "fake.step", "--set", "index=1,2,3", "--time", "5m", "--arch", "sm_90")
ONE_GPU = (*STEPS, "--gpus-per-node", "1")


@pytest.fixture(scope="module")
def cluster():
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
            pytest.skip(f"needs Slurm's {program}, which .ci/run installs")
    # Not pytest's own folder: munge wants a short path that everyone may search.
    with tempfile.TemporaryDirectory(dir="/tmp") as home, pytest.MonkeyPatch.context() as patch:
        os.chmod(home, 0o755)
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
            patch.delenv(name)
        patch.setenv("SLURM_CONF", f"{home}/slurm/slurm.conf")
        command = [ROOT / "scripts/local-slurm", f"{home}/slurm"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
            try:
                assert script.stdout.readline() == f"export SLURM_CONF={home}/slurm/slurm.conf\n"
                yield
            finally:
                script.terminate()


@pytest.fixture
def cards(cluster, fake_worker, register, tmp_path, monkeypatch):
    register(machine.Step)
    monkeypatch.setattr(node, "Task", fake_node.Task)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    yield lambda **nodes: machine.install(tmp_path / "cards", **nodes)
    slurm("scancel", f"--user={os.getuid()}")
    wait_until(lambda: not queue())


@pytest.fixture
def background(cards):
    """Starts `microbench run` as a process of its own."""
    with ExitStack() as processes:

        def start(*words):
            process = launch(
                *words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            )
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield start


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def other_job(command, *options):
    return slurm("sbatch", "--parsable", "--output=/dev/null", *options, f"--wrap={command}")


def queue():
    return dict(line.split() for line in slurm("squeue", "-h", "-o%A %T").splitlines())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def read_until(process, text):
    assert any(text in line for line in process.stderr)


def job_ids(out):
    return sorted(
        (file.name.partition("_")[0] for file in out.glob("slurm/*_submission.sh")), key=int
    )


def is_whole(run):
    statuses = [case.status for case in folder.read(run).cases]
    return statuses == ["ok"] * 3 and (run / "report.html").exists()


def test_each_node_measures_its_own_links_with_prebuilt_kernels(cli, cards, tmp_path):
    cards(n1=["a", "b"], n2=["c"])
    links = ("--probe", "link.all_gather", "--set", "largest=64", *STEPS[4:])
    where = ("--partition", "gpu", "--nodes", "n1,n2", "--gpus-per-node", "1")
    assert cli("run", *links, *where, "--out", tmp_path / "out").exit_code == 0
    runs = map(folder.read, folder.runs_under(tmp_path / "out"))
    assert {run.name: [len(case.cards) for case in run.cases] for run in runs} == {
        "n1-gpu0": [2, 2],
        "n1-gpu1": [0, 0],
        "n2-gpu0": [0, 0],
    }


def test_a_node_runs_a_users_file_whatever_sbatch_variables_are_set(
    cli, cards, tmp_path, monkeypatch
):
    cards(n1=["a"])
    for name, value in {"OUTPUT": "/dev/null", "WAIT": "1", "ARRAY_INX": "0-3"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    mine, out = write(tmp_path / "private place", more=SUITE), tmp_path / "out"
    where = ("--partition", "gpu", "--nodes", "n1", "--time", "5m", "--arch", "sm_90")
    result = cli("run", "--file", mine, *where, "--gpus-per-node", "1", "--out", out)
    assert result.exit_code == 0, result.output
    assert "mine.least" in cli("show", out / "nodes/n1/n1-gpu0", "--all").stdout
    assert len(list(out.glob("slurm/*_log.out"))) == 1
    assert not [file for file in out.rglob("*.json*") if "private place" in file.read_text()]


def test_good_and_bad_nodes_are_each_accounted_for(cli, cards, tmp_path, monkeypatch):
    cards(n1=["a", "b"], n2=[], n3=["c"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SBATCH_PARTITION", "not this one")
    monkeypatch.setenv("SQUEUE_PARTITION", "urgent")
    text = """it's "$(touch planted)" #1; `touch planted`"""
    out = Path(text)
    where = ("--partition", "gpu", "--nodes", "n[1-3] n5,n1", "--out", out)
    result = cli("run", *STEPS, *where, "--sbatch", f"comment={text}\\")

    assert result.exit_code == 1
    runs = sorted(out.glob("nodes/*/*-gpu?"))
    assert [run.name for run in runs if is_whole(run)] == ["n1-gpu0", "n1-gpu1", "n3-gpu0"]
    problems = dict(re.findall(r" (n\d): (.*?)(?= n\d: |$)", " ".join(result.stdout.split())))
    assert list(problems) == ["n2", "n3", "n5"]
    assert "ended as failed" in problems["n2"]
    assert "The driver offers no GPU" in problems["n2"]
    assert "Slurm gave the job 2 GPUs, and CUDA sees 1" in problems["n3"]
    assert "bad fan" in problems["n5"]
    job = slurm("scontrol", "show", "job", job_ids(out)[0])
    assert f"Comment={text}\\" in job
    assert "gpu:2" in job
    assert not (tmp_path / "planted").exists()
    assert (out / "kernels/sm_90a/kernels.json").exists()


def test_what_slurm_lacks_or_refuses_is_one_message(cli, cards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words, message in {
        "--partition gpus --nodes n1": "Did you mean 'gpu'?",
        "--partition gpu --nodes n[1-6]": "gpu has no node n6",
        "--partition gpu --nodes n[1-": "is not a list",
        "--partition gpu --nodes 5": "gpu has 4 in service",
        "--partition gpu --nodes 2 --sbatch qso=1": "sbatch refused the job: unrecognized option",
        "--partition gpu --nodes 2 --sbatch constraint": "Invalid feature specification",
    }.items():
        result = cli("run", *STEPS, *words.split())
        assert (result.exit_code, result.stderr.count(message)) == (2, 1)
    planned = cli("run", *STEPS, "--partition", "gpu", "--nodes", "ALL", "--dry-run").stdout
    assert "3 cases would run on sm_90a" in planned
    assert planned.count("--gres=gpu:2 --exclusive") == 4
    assert not list(tmp_path.glob("runs/*"))


def test_a_job_that_never_starts_is_given_up_with_slurms_reason(cli, cards, tmp_path):
    bystander = other_job("true", "--hold")
    where = ("--partition", "gpu", "--nodes", "n4", "--out", tmp_path / "out")
    result = cli("run", *STEPS, *where, "--wait", "1s", "--sbatch", "begin=now+1hour")
    assert result.exit_code == 1
    assert "never started: after --wait 1s it was still pending (BeginTime)" in result.stdout
    assert queue() == {bystander: "PENDING"}


def test_a_pre_empted_job_goes_on_whether_requeued_or_cancelled(cards, background, tmp_path):
    cards(n1=[{"name": "a", "fault": "gate"}], n2=[{"name": "b", "fault": "gate"}])
    commands = {}
    for name, partition in (("n1", "gpu"), ("n2", "scavenge")):
        where = ("--partition", partition, "--nodes", name, "--out", tmp_path / name)
        commands[name] = background(*ONE_GPU, *where)
    for name, gate in (("n1", "a.gate"), ("n2", "b.gate")):
        wait_until((tmp_path / gate).exists)
        other_job("true", "--partition=urgent", f"--nodelist={name}", "--exclusive")

    for name, process in commands.items():
        process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0
        assert is_whole(tmp_path / name / f"nodes/{name}/{name}-gpu0")
    (requeued,) = job_ids(tmp_path / "n1")
    assert "Restarts=1" in slurm("scontrol", "show", "job", requeued)
    cancelled, _ = job_ids(tmp_path / "n2")
    assert "JobState=PREEMPTED" in slurm("scontrol", "show", "job", cancelled)
    assert Counter(step[0] for step in machine.steps(tmp_path)) == {"a": 3, "b": 3}


def test_a_lost_command_is_taken_up_and_ctrl_c_cancels_our_jobs_only(
    cli, cards, background, tmp_path
):
    cards(n1=[{"name": "a", "fault": "gate"}])
    out = tmp_path / "out"
    bystander = other_job("sleep 600", "--job-name=microbench", "--nodelist=n4")
    lost = background(*ONE_GPU, "--partition", "gpu", "--nodes", "n1", "--out", out)
    wait_until((tmp_path / "a.gate").exists)
    lost.kill()
    lost.wait()

    (ours,) = job_ids(out)
    second = background("--resume", out)
    read_until(second, f"job {ours} is still running")
    second.send_signal(signal.SIGINT)
    assert f"--resume {out}" in second.stderr.read()
    assert second.wait() == 130
    assert queue().get(ours, "COMPLETING") == "COMPLETING"
    assert len(folder.read(out / "nodes/n1/n1-gpu0").cases) == 1

    assert cli("run", "--resume", out).exit_code == 0
    assert is_whole(out / "nodes/n1/n1-gpu0")
    assert (len(job_ids(out)), queue()) == (2, {bystander: "RUNNING"})


def test_a_node_that_goes_down_is_reported_with_its_reason(cards, background, tmp_path):
    cards(n3=[{"name": "a", "fault": "gate"}])
    where = ("--partition", "gpu", "--nodes", "n3", "--out", tmp_path / "out")
    process = background(*ONE_GPU, *where, "--sbatch", "no-requeue")
    wait_until((tmp_path / "a.gate").exists)
    slurm("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=lost power")
    try:
        summary, _ = process.communicate(timeout=PATIENCE_S)
    finally:
        slurm("scontrol", "update", "NodeName=n3", "State=RESUME")
    assert process.returncode == 1
    assert "ended as node fail" in summary
    assert "Slurm has the node as down (lost power)" in summary
    assert "n3-gpu0: It has not finished" in summary
