"""Slurm's commands. None needs accounting, which submitit's own job states do (they use sacct)."""

import contextlib
import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from microbench.core import extras
from microbench.core.errors import UnusableError, UsageError, unknown
from microbench.runner.cluster.options import Slurm, seconds

COMMANDS = ("sbatch", "squeue", "sinfo", "scancel", "scontrol", "srun")
COMMAND_TIMEOUT_S = 120
# These would filter what the commands see, or make them ask questions.
HIDDEN_VARIABLES = ("SQUEUE_", "SINFO_", "SCANCEL_")
# sbatch reads options from SBATCH_ variables, and prefers them to a script's. These only say who
# may run where. Any other would change what a job is given, or how it is started and followed.
OBEYED_VARIABLES = tuple(
    f"SBATCH_{name}" for name in ("ACCOUNT", "CONSTRAINT", "QOS", "RESERVATION", "WCKEY")
)
MOST_NODES = 10_000
CPUS_PER_GPU = 2  # A worker, and its supervisor and the driver's threads.
ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
)
OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval")


@dataclass(frozen=True)
class Node:
    name: str
    state: str
    reason: str
    gpus: int  # 0 where Slurm does not count them.

    @property
    def in_service(self) -> bool:
        return not self.state.startswith(OUT_OF_SERVICE)

    @property
    def condition(self) -> str:
        reason = "" if self.reason in ("", "none") else f" ({self.reason})"
        return f"Slurm has the node as {self.state}{reason}."


@dataclass(frozen=True)
class Job:
    id: int
    node: str
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Refusal(UsageError):
    """sbatch would not take a job."""


def require() -> None:
    if not find_spec("submitit"):
        raise UnusableError(f"A run on Slurm needs submitit. {extras.remedy('slurm')}")
    for command in COMMANDS:
        if not shutil.which(command):
            raise UnusableError(
                f"Slurm's {command} is not on the PATH. Run this on a login node, or load the "
                "site's Slurm module. For this machine's own GPUs, use --device all alone."
            )


def _ask(*command: str) -> list[str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN_VARIABLES)}
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=COMMAND_TIMEOUT_S,
            start_new_session=True,  # A second Ctrl-C must not stop scancel.
        )
    except subprocess.TimeoutExpired:
        raise UnusableError(f"{command[0]} gave no answer. Try `scontrol ping`.") from None
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise UnusableError(f"{command[0]} failed: {said}. Try `scontrol ping`.")
    return done.stdout.splitlines()


def gpu_count(gres: str) -> int:
    """Of text such as `gpu:h100:8(S:0-1),shard:64`."""
    kinds = (each.split(":") for each in re.sub(r"\(.*?\)", "", gres).split(","))
    return sum(int(k[-1]) if k[-1].isdecimal() else 1 for k in kinds if k[0] == "gpu")


def nodes(partition: str) -> dict[str, Node]:
    found: dict[str, dict[str, Node]] = {}
    for line in _ask("sinfo", "--all", "--noheader", "--Node", "--format=%R|%N|%T|%G|%E"):
        if line.count("|") >= 4:
            within, name, state, gres, reason = (part.strip() for part in line.split("|", 4))
            found.setdefault(within, {})[name] = Node(name, state, reason, gpu_count(gres))
    if partition not in found:
        raise unknown("partition", partition, found)
    return found[partition]


def choose(options: Slurm) -> list[Node]:
    """Jobs are pinned to nodes, so that no node is measured twice and a run finds its cards."""
    wanted, partition = str(options.nodes), str(options.partition)
    offered = nodes(partition)
    with_gpus = [node for node in offered.values() if node.gpus] or list(offered.values())
    if wanted.lower() == "all":
        return with_gpus
    if wanted.isdecimal():
        usable = [node for node in with_gpus if node.in_service]
        if len(wanted) > 9 or not 1 <= int(wanted) <= len(usable):
            raise UsageError(
                f"--nodes {wanted} cannot be met: {partition} has {len(usable)} in service."
            )
        return sorted(usable, key=lambda node: node.state != "idle")[: int(wanted)]
    names = _expand(wanted)
    if strangers := [name for name in names if name not in offered]:
        raise UsageError(
            f"The partition {partition} has no node {', '.join(strangers[:5])}. "
            f"`sinfo -p {partition}` lists its nodes."
        )
    return [offered[name] for name in names]


def _expand(node_list: str) -> list[str]:
    names: list[str] = []
    # With a slash, scontrol would take it for a file.
    if re.fullmatch(r"\w(?:[\w.,-]|\[[\d,-]+\])*", node_list):
        with contextlib.suppress(UnusableError):
            names = _ask("scontrol", "show", "hostnames", node_list)
    if not 0 < len(names) <= MOST_NODES:
        raise UsageError(
            f"--nodes {node_list} is not a list of up to {MOST_NODES:,} nodes such as "
            "'gpu[01-04]', a count, or all."
        )
    return list(dict.fromkeys(names))


def sbatch_options(options: Slurm, node: Node) -> list[str]:
    given = {option.partition("=")[0] for option in options.sbatch}

    def unless(rivals: str, option: str) -> list[str]:
        return [] if any(re.fullmatch(f"--(?:{rivals})", name) for name in given) else [option]

    gpus = options.gpus_per_node or node.gpus
    words = unless("gres|gpus.*", f"--gres=gpu:{gpus}") if gpus else []
    if options.gpus_per_node:
        words += unless("cpus-per-.*", f"--cpus-per-task={CPUS_PER_GPU * gpus}")
    else:
        words += unless("exclusive|oversubscribe", "--exclusive")
        words += unless("mem|mem-per-.*", "--mem=0")
    return [
        f"--partition={options.partition}",
        f"--nodelist={node.name}",
        f"--time={math.ceil(seconds('--time', options.time) / 60)}",
        *([f"--account={options.account}"] if options.account else []),
        *words,
        *unless("no-requeue|requeue", "--requeue"),
        # One whose value was forgotten takes the next word for it, so these go last.
        *sorted(options.sbatch, key=lambda option: "=" not in option),
    ]


def _without_option_variables() -> list[str]:
    """The start of a command that runs without them."""
    names = (name for name in os.environ if name.startswith("SBATCH_") or name == "SLURM_HINT")
    hidden = [word for name in names if name not in OBEYED_VARIABLES for word in ("-u", name)]
    return ["/usr/bin/env", *hidden]


def submit(task: Callable[[], None], name: str, options: list[str], logs: Path) -> int:
    """Returns the job's id."""
    import submitit

    class Executor(submitit.SlurmExecutor):
        def _make_submission_command(self, submission_file_path: Path) -> list[str]:
            # As arguments, users' text is parsed by no shell, and wins over SBATCH_ variables.
            # If an option took the script for its value, sbatch would wait for one on stdin.
            words = ["sbatch", f"--job-name={name}", *options, "--", str(submission_file_path)]
            return [*_without_option_variables(), *words]

    # With -P, a checkout in the current folder does not shadow the installed package.
    executor = Executor(logs, python=f"{shlex.quote(sys.executable)} -P")
    # With no srun, the one task has all of the job's CPUs and GPUs on any Slurm version.
    executor.update_parameters(job_name=name, use_srun=False, stderr_to_stdout=True, wckey=None)
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # submitit also prints the refusal.
            return int(executor.submit(task).job_id)
    except RuntimeError as error:
        lines = (line.removeprefix("sbatch: ") for line in str(error).splitlines())
        said = "; ".join(line.removeprefix("error: ").rstrip(".") for line in lines if line)
        raise Refusal(f"sbatch refused the job: {said}.") from error


def log(logs: Path, job_id: int) -> Path:
    return logs / f"{job_id}_0_log.out"


def jobs(name: str) -> dict[str, Job]:
    """Each node's newest job of this name. Slurm forgets a job some minutes after it ends."""
    listing = _ask("squeue", "--all", "--noheader", "--states=all", *_ours(name), "-o%A|%n|%T|%r")
    rows = (line.split("|", 3) for line in listing if line.count("|") >= 3)
    found = [Job(int(number), node, state, reason) for number, node, state, reason in rows]
    return {job.node: job for job in sorted(found, key=lambda job: (not job.ended, job.id))}


def cancel(name: str, job_id: int | None = None) -> None:
    """By our name, which also finds a job whose id Ctrl-C kept sbatch from telling."""
    _ask("scancel", *_ours(name), *([] if job_id is None else [str(job_id)]))


def _ours(name: str) -> list[str]:
    return [f"--name={name}", f"--user={os.getuid()}"]
