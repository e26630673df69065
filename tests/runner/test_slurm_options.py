"""What is asked of Slurm, and what is refused before Slurm is looked for."""

import sys

import pytest

from microbench import Slurm
from microbench.runner.cluster import options, slurm

NEEDED = "--partition gpu --nodes n1 --time 5 --arch sm_90"


@pytest.mark.parametrize(
    ("given", "seconds"),
    {
        **{15: 900, "15": 900, "15m": 900, " 15 Min ": 900, "15 minutes": 900, "90s": 90},
        **{"1h30m": 5400, "1.5h": 5400, "2 hours": 7200, "1d": 86400},
        # Slurm's own forms.
        **{"1:30": 90, "1:30:00": 5400, "1-2": 93600, "1-2:03": 93780, "1-2:03:04": 93784},
    }.items(),
)
def test_times_as_people_write_them(given, seconds):
    assert options.seconds("--time", given) == seconds


@pytest.mark.parametrize(
    ("gres", "count"),
    {
        **{"(null)": 0, "gpu:8": 8, "gpu:h100:8(S:0-1)": 8, "gpu:a100:2(S:0,2),gpu:t4:1": 3},
        **{"gpu:1g.10gb:7,shard:64,mps:100": 7, "gpumem:80G": 0, "gpu": 1},
    }.items(),
)
def test_a_nodes_gpus_are_counted_from_its_gres(gres, count):
    assert slurm.gpu_count(gres) == count


@pytest.mark.parametrize(
    ("more", "gpus", "asked"),
    [
        ({}, 8, "--gres=gpu:8 --exclusive --mem=0 --requeue"),
        ({"account": "a"}, 0, "--account=a --exclusive --mem=0 --requeue"),
        ({"gpus_per_node": 2}, 8, "--gres=gpu:2 --cpus-per-task=4 --requeue"),
        (
            {"sbatch": {"exclusive": True, "mem": "9G"}},
            0,
            "--requeue --mem=9G --exclusive",
        ),
        (
            {"sbatch": ["--gpus 4", "Mem_Per_GPU = 9G", "no-requeue"]},
            8,
            "--exclusive --gpus=4 --mem-per-gpu=9G --no-requeue",
        ),
    ],
)
def test_a_job_takes_the_whole_node_unless_told_otherwise(more, gpus, asked):
    given = options.checked(Slurm(partition="p", nodes=1, time="61s", **more))
    words = slurm.sbatch_options(given, slurm.Node("n1", "idle", "", gpus))
    assert " ".join(words) == f"--partition=p --nodelist=n1 --time=2 {asked}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--partition gpu", "needs --nodes and --time"),
        ("--nodes 4 --time 5", "needs --partition"),
        ("--partition gpu --nodes n1 --time 5", "such as --arch sm_90, or --kernels"),
        ("--partition gpu --nodes n1 --time 5 --kernels nowhere", "holds no kernels"),
        (f"{NEEDED} --arch hopper", "Unknown architecture"),
        (f"{NEEDED} --time soon", "--time soon is not a length of time"),
        (f"{NEEDED} --time 0", "--time 0 is not a length of time"),
        (f"{NEEDED} --wait 999d", "--wait 999d is not a length of time"),
        (f"{NEEDED} --gpus-per-node 0", "1 or more"),
        (f"{NEEDED} --device 0", "leave out --device"),
        (f"{NEEDED} --device 0 --dry-run", "leave out --device"),
        (f"{NEEDED} --sbatch -C", "by its long name"),
        (f"{NEEDED} --sbatch time=5", "Give --time"),
        (f"{NEEDED} --sbatch wrap=true", "Leave it out"),
        (f"{NEEDED} --out 100%j", "Name another folder"),
        (f"{NEEDED} --out a\nb", "Name another folder"),
        (f"{NEEDED} --suite gem", "Did you mean 'gemm'?"),
    ],
)
def test_a_mistake_gets_one_message_and_no_folder(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    result = cli("run", "--probe", "bandwidth.host", *arguments.split(" "))
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_a_missing_slurm_or_extra_is_named_with_its_remedy(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    no_slurm = cli("run", *NEEDED.split())
    monkeypatch.setitem(sys.modules, "submitit", None)
    no_extra = cli("run", *NEEDED.split())
    assert (no_slurm.exit_code, no_extra.exit_code) == (3, 3)
    assert "sbatch is not on the PATH. Run this on a login node" in no_slurm.stderr
    assert "[slurm]" in no_extra.stderr


@pytest.mark.parametrize("nodes", ["n1,n[3,5]", "n1 n[3,5]", ["n1", "n[3,5]"]])
def test_nodes_as_text_or_a_list(nodes):
    assert options.checked(Slurm(partition="p", nodes=nodes, time=5)).nodes == "n1,n[3,5]"


def test_sbatch_sees_only_the_variables_that_say_who_may_run_where(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\nenv >{tmp_path}/seen\necho Submitted batch job 7")
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "srun").symlink_to("sbatch")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for name in ("OUTPUT", "WAIT", "ARRAY_INX", "EXPORT", "GPUS", "MEM_PER_CPU", "ACCOUNT", "QOS"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    assert slurm.submit(print, "job", [], tmp_path / "logs") == 7
    seen = [line for line in (tmp_path / "seen").read_text().split() if line.startswith("SBATCH_")]
    assert sorted(seen) == ["SBATCH_ACCOUNT=1", "SBATCH_QOS=1"]
