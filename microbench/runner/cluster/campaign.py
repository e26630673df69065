"""A run across nodes: its folder and record, and the kernels that are built once for it."""

import secrets
import shlex
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from microbench.compiler.prebuilt import Prebuilt, targets
from microbench.core import arch
from microbench.core.errors import MicrobenchError, UsageError
from microbench.runner import execute, parent, prebuild, preview, probe_files
from microbench.runner.cluster import node, options, slurm
from microbench.runner.cluster.options import Slurm
from microbench.runner.cluster.watch import Watch
from microbench.runner.parent import JOBS, Outcome, Request
from microbench.runner.plan import Plan
from microbench.runner.progress import Progress

KERNELS, NODES, LOGS = "kernels", "nodes", "slurm"


class Jobs(Struct):
    """The content of `jobs.json`: what was asked of a cluster, and how each node stands."""

    request: Request
    slurm: Slurm
    job_name: str  # No other run has it.
    nodes: dict[str, str]  # What went wrong with each one's last job, if anything.
    kernels: str = ""  # Their folder, once it is whole. A relative path starts at the parent.


def start(
    request: Request,
    given: Slurm,
    out: Path | None,
    kernels: Path | None,
    progress: Progress,
    write_reports: node.WriteReports,
) -> Path:
    asked = options.checked(given)
    _require_kernels(request.plan(), asked, kernels)
    path = out or execute.default_folder(str(asked.partition), datetime.now(UTC))
    _require_plain(path)
    parent.require_unused(path)
    slurm.require()
    nodes = {each.name: "" for each in slurm.choose(asked)}
    record = Jobs(request, asked, f"microbench-{secrets.token_hex(6)}", nodes)
    path.mkdir(parents=True, exist_ok=True)
    with parent.locked(path):
        try:
            _see_through(path, record, kernels, progress, write_reports)
        except slurm.Refusal as refusal:
            # No job was submitted, so the corrected command can use the same folder.
            for name in (KERNELS, NODES, LOGS):
                shutil.rmtree(path / name, ignore_errors=True)
            (path / JOBS).unlink()
            if not out:
                path.rmdir()
            raise UsageError(f"{refusal} Add --dry-run to see what it was asked.") from refusal
    return path


def resume(
    path: Path,
    given: Slurm,
    kernels: Path | None,
    progress: Progress,
    write_reports: node.WriteReports,
) -> Path:
    _require_plain(path)
    with parent.locked(path):
        record = parent.read(path / JOBS, Jobs)
        record.slurm = options.amended(record.slurm, given)
        if kernels:
            _require_serving(record.request.plan(), kernels)
        if not all(each.finished for each in outcomes(path)):
            probe_files.require(record.request.files)
            slurm.require()
            _see_through(path, record, kernels, progress, write_reports)
    return path


def dry_run(plan: Plan, given: Slurm, kernels: Path | None) -> Iterator[str]:
    asked = options.checked(given)
    _require_kernels(plan, asked, kernels)
    slurm.require()
    nodes = slurm.choose(asked)
    for target in targets(kernels) if kernels else asked.arch:
        yield from preview.preview(plan, target, "all")
    for each in nodes:
        command = shlex.join(["sbatch", *slurm.sbatch_options(asked, each)])
        yield f"{each.name}: {command if each.in_service else 'no job. ' + each.condition}"


def outcomes(path: Path) -> list[Outcome]:
    """Each node's cards, after the node itself if something went wrong with it."""
    found = []
    for name, problem in parent.read(path / JOBS, Jobs).nodes.items():
        own = parent.outcomes(path / NODES / name)
        if not (own and all(each.finished for each in own)) and (problem or not own):
            found.append(Outcome(name, problem or parent.NOT_STARTED))
        found += own
    return found


def _require_plain(path: Path) -> None:
    """The logs' path is the one text of the user's that goes into the batch script."""
    text = str(path.absolute())
    if not text.isprintable() or "%" in text or "\\" in text:
        raise UsageError(
            f"Slurm cannot write logs under {text!r}, since it reads % and \\ as patterns and "
            "takes no control characters. Name another folder with --out."
        )


def _require_kernels(plan: Plan, asked: Slurm, kernels: Path | None) -> None:
    if bool(kernels) == bool(asked.arch):
        raise UsageError(
            "Kernels are built once, before any node is seen. Give either the nodes' "
            "architecture, such as --arch sm_90, or --kernels with a `microbench build` folder."
        )
    for name in asked.arch:
        plan.resolve(arch.parse(name))
    if kernels:
        _require_serving(plan, kernels)


def _require_serving(plan: Plan, kernels: Path) -> None:
    """Said now, not after a wait in the queue. Only a node knows which target it needs."""
    refusals = []
    for target in map(arch.parse, targets(kernels)):
        needs = prebuild.needs([plan], target).values()
        try:
            Prebuilt(target, kernels).start(k for each in needs for k in each.kernels.values())
            return
        except UsageError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _build(record: Jobs, folder: Path, progress: Progress) -> None:
    plan = record.request.plan()
    for target in {(each := arch.parse(name)).target: each for name in record.slurm.arch}.values():
        progress.say(f"Building kernels for {target.target}")
        for probe, needs in prebuild.build([plan], target, folder):
            for reason in needs.skipped:
                progress.say(f"  skipped {probe}: {reason}")
            for reason in needs.failed:
                raise MicrobenchError(
                    f"No job was submitted, since {probe} does not build for {target.target}: "
                    f"{reason}. Leave it out with --suite or --probe."
                )


def _see_through(
    path: Path,
    record: Jobs,
    kernels: Path | None,
    progress: Progress,
    write_reports: node.WriteReports,
) -> None:
    home, asked = path.absolute(), record.slurm

    def submit(each: slurm.Node) -> int:
        words = slurm.sbatch_options(asked, each)
        own_request = any(word.startswith(("--gres=", "--gpus")) for word in asked.sbatch)
        gpus = 0 if own_request else asked.gpus_per_node or each.gpus
        folder = home / NODES / each.name
        built, files = home / record.kernels, probe_files.paths()
        task = node.Task(folder, record.request, built, gpus, write_reports, files)
        return slurm.submit(task, record.job_name, words, home / LOGS)

    def note(name: str, problem: str) -> None:
        record.nodes[name] = problem
        parent.write(path / JOBS, record)

    with execute.resumable(path):
        record.kernels = str(kernels.absolute()) if kernels else record.kernels
        parent.write(path / JOBS, record)
        if not record.kernels:
            _build(record, path / KERNELS, progress)
            record.kernels = KERNELS
            parent.write(path / JOBS, record)
        (path / NODES).mkdir(exist_ok=True)
        watch = Watch(record.job_name, asked, path / NODES, path / LOGS, submit, note, progress)
        watch.until_ended(list(record.nodes))
