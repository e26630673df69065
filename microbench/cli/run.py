import shlex
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from microbench.cli import options
from microbench.core.errors import UsageError

if TYPE_CHECKING:
    from microbench.api import Runs
    from microbench.results.folder import Run
    from microbench.runner.plan import Plan

COUNTS = ("ok", "skipped", "failed", "not run")
MOST_VALUES_SHOWN = 12
MOST_VERDICT_LINES = 42
FIRST_CARDS, MOST_PROBLEM_LINES = 16, 5


@click.command("run")
@options.probe_files
@options.suites
@click.option("--probe", "probes", multiple=True, metavar="NAME", help="One probe. Repeatable.")
@click.option("--config", metavar="NAME|FILE", help="A preset or a TOML file.  [default: quick]")
@options.assignments
@options.model
@options.tp
@options.dtype
@options.kv_dtype
@click.option(
    "--device",
    "devices",
    multiple=True,
    metavar="N|UUID|all",
    help="By CUDA's number or by UUID; several as 0,2.  [default: 0]",
)
@click.option(
    "--expect",
    type=click.IntRange(min=1),
    metavar="N",
    help="End with each node's verdict, and fail one with fewer than N cards.",
)
@click.option("--out", type=options.PATH, metavar="DIR", help="[default: runs/DEVICE-TIMESTAMP]")
@click.option("--resume", type=options.PATH, metavar="DIR", help="Finish an interrupted run.")
@click.option("--kernels", type=options.PATH, metavar="DIR", help="Use `microbench build`'s.")
@click.option("--dry-run", is_flag=True, help="List the cases, and run none.")
@click.option(
    "--arch",
    "archs",
    multiple=True,
    metavar="sm_XX",
    help="With --dry-run: plan for this, with no GPU. On Slurm: build for this.",
)
@click.option("--partition", metavar="NAME", help="Run on Slurm, in this partition.")
@click.option("--nodes", multiple=True, metavar="LIST|N|all", help="Slurm: such as 'gpu[01-04]'.")
@click.option("--time", metavar="TIME", help="Slurm: each job's limit, such as 15m.")
@click.option("--wait", metavar="TIME", help="Slurm: give up on a pending job.  [default: 30m]")
@click.option("--gpus-per-node", type=int, metavar="N", help="Slurm: [default: the whole node]")
@click.option("--account", metavar="NAME", help="Slurm: the account to charge.")
@click.option("--sbatch", multiple=True, metavar="NAME=VALUE", help="Slurm: any other option.")
def command(
    files: tuple[Path, ...],
    suites: tuple[str, ...],
    probes: tuple[str, ...],
    config: str | None,
    assignments: tuple[str, ...],
    model: str | None,
    tp: int | None,
    dtype: str | None,
    kv_dtype: str | None,
    devices: tuple[str, ...],
    expect: int | None,
    out: Path | None,
    resume: Path | None,
    kernels: Path | None,
    dry_run: bool,
    archs: tuple[str, ...],
    **cluster: Any,
) -> None:
    """Measure one GPU, several, or a cluster's, and write a run folder with a report for each."""
    from microbench.harness import device
    from microbench.prediction.model_run import ModelRun
    from microbench.report.tables import printable
    from microbench.runner import parent, probe_files
    from microbench.runner.cluster.options import Slurm
    from microbench.runner.config import split_values
    from microbench.runner.plan import Plan

    overrides, wanted = options.overrides(assignments), ",".join(devices)
    archs = tuple(map(str, split_values(archs)))
    cluster["nodes"] = ",".join(cluster["nodes"]) or None
    slurm = Slurm(**cluster, arch=archs) if Slurm(**cluster) != Slurm() else None
    if archs and not (dry_run or slurm):
        raise UsageError(
            "--arch goes with --dry-run or --partition. A run here uses its GPU's architecture."
        )
    if dry_run and resume:
        raise UsageError("--dry-run plans a new run. `microbench show DIR` says what a run lacks.")
    several = bool(slurm or device.is_several(wanted) or (resume and parent.is_parent(resume)))
    if not devices:
        wanted = device.ALL if several else "0"
    elif not several:
        wanted = next(iter(device.names(wanted)), wanted)

    if expect and not several:
        raise UsageError("--expect counts the cards of a node, so it goes with --device all.")
    if slurm and device.names(wanted) != [device.ALL]:
        raise UsageError("A job on Slurm measures every GPU that it is given: leave out --device.")
    asked = ModelRun.of(model, dtype, kv_dtype, tp)
    for note in asked.model.notes if asked else ():
        options.warn(note)
    with probe_files.loaded(files) as own:
        if overrides and not resume:
            _explain_assignments(Plan(suites, probes, config, overrides, own, asked))

        if dry_run:
            from microbench.runner.cluster import campaign
            from microbench.runner.preview import preview

            plan = Plan(suites, probes, config, overrides, own, asked)
            for line in (
                campaign.dry_run(plan, slurm, kernels)
                if slurm
                else (line for arch in archs or [None] for line in preview(plan, arch, wanted))
            ):
                options.echo(printable(line))
            return

        from microbench import api
        from microbench.cli import verdict
        from microbench.report import summary
        from microbench.results import folder

        common: dict[str, Any] = {"probe": probes, "config": config, "set": overrides}
        common |= {"file": files, "out": out, "resume": resume, "kernels": kernels}
        common |= {"model": model, "tp": tp, "dtype": dtype, "kv_dtype": kv_dtype}
        if several:
            runs = api.run_many(suites, devices=wanted, slurm=slurm, **common)
            recorded = (folder.read(each.path) for each in runs._outcomes if each.path)
            request = _request_for_results(recorded, runs.path)
            infos = (folder.read_info(each.path) for each in runs._outcomes if each.path)
            judged = expect or any(info.config.verdict for info in infos)
            judge = partial(verdict.accepts_nodes, runs.path, expect)
            rejected, ending = _verdict(judge, runs.path) if judged else (False, [])
            _summarise(runs, spare=len(request) + len(ending))
            _say(request, ending)
            raise SystemExit(1 if rejected or runs.problems else 0)
        source = api.run(suites, device=wanted, **common)._source
        assert source.run
        path, judged = source.run.path, source.run.info.config.verdict
        request = _request_for_results([source.run], path)
        judge = partial(verdict.accepts_card, source)
        rejected, ending = _verdict(judge, path) if judged else (False, [])
        summary.show(source, shlex.quote(str(path)), spare=1 + len(request) + len(ending))
        options.echo(f"Report: {path / 'report.html'}")
        _say(request, ending)
        if rejected or source.run.with_status("failed"):
            raise SystemExit(1)


def _explain_assignments(plan: "Plan") -> None:
    from microbench.core.records import quoted

    if plan.unused:
        unused = " or ".join(plan.unused)
        options.warn(f"No case has {unused}: no probe takes it with the other values.")
    for axis, values in plan.assigned.items():
        *rest, last = map(quoted, values)
        if len(rest) > MOST_VALUES_SHOWN:
            rest[MOST_VALUES_SHOWN:] = ["..."]
        listed = f"{len(values)} values, {', '.join(rest)} and {last}" if rest else last
        options.warn(f"--set {axis} is taken as {listed}.")


def _request_for_results(runs: "Iterable[Run]", path: Path) -> list[str]:
    """Its lines. A command stays on one, so that it can be copied."""
    from microbench.report import screen
    from microbench.results import coverage

    words, _, command = coverage.closing(runs, path).partition("\n")
    return [*map(str, screen.wrapped(words, screen.width())), command] if words else []


def _verdict(accepts: Callable[[], bool], path: Path) -> tuple[bool, list[str]]:
    """Whether the run is rejected, and the end of what the check prints, where its sum is."""
    from microbench.report import screen, tables

    with tables.held_back(screen.width()) as text:
        rejected = not accepts()
    lines = text.getvalue().splitlines()
    if lines[MOST_VERDICT_LINES:]:
        whole = f"The end of the check follows. In full: microbench check {shlex.quote(str(path))}"
        lines = [tables.printable(whole), *lines[1 - MOST_VERDICT_LINES :]]
    return rejected, lines


def _say(request: list[str], ending: list[str]) -> None:
    for line in request:
        click.echo(line, err=True)
    for line in ending:
        options.echo(line)


def _summarise(runs: "Runs", spare: int) -> None:
    """On one screen, less `spare` lines. If not every GPU has room, those in trouble come first."""
    from microbench.report import screen
    from microbench.report.screen import LINES, Part
    from microbench.report.tables import Table, printable
    from microbench.runner.execute import resume_command

    width, outcomes, path = screen.width(), runs._outcomes, shlex.quote(str(runs.path))
    cards = [each for each in outcomes if each.uuid_start]

    def table(count: int) -> list[screen.Line]:
        chosen = sorted(cards, key=lambda each: not each.problem)[:count]
        rows = [
            (each.name, each.uuid_start, each.device, *map(str, each.counts or [""] * len(COUNTS)))
            for each in cards
            if each in chosen
        ]
        more = [f"and {len(cards) - count} more GPUs"] if cards[count:] else []
        counted = Table(("run", "UUID", "GPU", *COUNTS), rows, COUNTS)
        return [*screen.table_lines(counted, width), *more]

    texts = [f"{each.name}: {each.problem}" for each in outcomes if each.problem]
    problems = [screen.wrapped(text, width, MOST_PROBLEM_LINES, "red") for text in texts]
    whole = sum(not each.problem for each in cards)
    lines = [f"{whole} of {len(cards)} GPUs finished with no failed case."] if cards else []
    if nodes := len(outcomes) - len(cards):
        lines.append(f"{nodes} {'node' if nodes == 1 else 'nodes'} did not finish.")
    if not all(each.finished for each in outcomes):
        lines.append(f"To go on: {resume_command(runs.path)}")
    if len(holders := [each.path for each in outcomes if each.spans_cards]) == 1:
        lines.append(f"Links:    microbench show {shlex.quote(str(holders[0]))}")
    if any(each.path for each in outcomes):
        lines.append(f"Health:   microbench check {path}")
        lines.append(f"Report:   microbench report {path} -o fleet.html")
    counts, troubles = Part(len(cards), table), Part.listed(problems, "problems")
    parts = [counts, troubles, Part.whole([*map(printable, lines)])]
    screen.fit(parts, [(counts, FIRST_CARDS), (troubles, LINES), (counts, LINES)], LINES - spare)
    screen.show(parts)
