"""Takes a plan through skipping, compiling, auditing and measuring, into a run folder."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from microbench import __version__
from microbench.compiler import dsl
from microbench.compiler.kernel import Kernel
from microbench.compiler.prebuilt import targets
from microbench.core import registry
from microbench.core.errors import MicrobenchError, UnusableError, UsageError
from microbench.core.health_rules import CARDS_AT_ONCE
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import FORMAT_VERSION, Case, CaseResult, RunInfo, Sampling
from microbench.core.registry import all_probes
from microbench.results import coverage, folder
from microbench.runner import own_code, parent, probe_files
from microbench.runner.messages import Done
from microbench.runner.plan import Plan, kernels_of, skip_reason
from microbench.runner.progress import Progress
from microbench.runner.shared_resources import AnyBuilder, SharedResources, Turns, new_builder
from microbench.runner.supervisor import Supervisor

REST_AFTER_REHEARSAL_S = 1.5


class Interrupted(KeyboardInterrupt):
    """Ctrl-C once there is a folder to resume. The message says how."""


def start(
    plan: Plan,
    wanted: str,
    out: Path | None,
    kernels: Path | None,
    progress: Progress,
    shared: SharedResources | None = None,
) -> Path:
    """`shared` is given when other GPUs are measured at the same time."""
    if out:
        folder.require_unused(out)
    with _equipped(wanted, kernels, shared) as (supervisor, builder):
        device, started = supervisor.device, datetime.now(UTC)
        config = plan.resolve(device.arch)
        builder.start(_needed(config.cases, supervisor))
        info = RunInfo(
            format=FORMAT_VERSION,
            tool_version=__version__,
            started=started.isoformat(timespec="seconds"),
            command=plan.command,
            config=config,
            device=device,
            software=supervisor.software | builder.versions,
            probes={case.probe: all_probes()[case.probe].version for case in config.cases},
            declarations=registry.stored(case.probe for case in config.cases),
            code_digest=_code_digest(config.cases, supervisor),
        )
        path = out or default_folder(device.name, started)
        folder.create(path, info)
        _finish(path, supervisor, builder, progress, shared)
    return path


def resume(
    path: Path,
    wanted: str,
    kernels: Path | None,
    progress: Progress,
    shared: SharedResources | None = None,
) -> Path:
    run = folder.read(path)
    if not run.unfinished:
        return path
    # The digest is of every file's probes, and so needs those that have finished too.
    needed = run.info.config.cases if run.info.code_digest else run.unfinished
    for name in {case.probe for case in needed}:
        if name not in all_probes():
            raise UsageError(
                f"{path} needs the probe {name}, and a run's folder holds no code. Give its "
                f"--file again, or install its plug-in. The run began as: {run.info.command}"
            )
        if all_probes()[name].version != run.info.probes.get(name):
            raise UsageError(
                f"The method of {name} has changed since {path} began. Start a new run."
            )
    with _equipped(wanted, kernels, shared) as (supervisor, builder):
        began, found = run.info.device, supervisor.device
        if found.card_id != began.card_id:
            above = path.absolute().parent
            remedy = f"Resume {above}" if parent.is_parent(above) else "Name it with --device"
            raise UsageError(
                f"{path} began on another GPU ({began.name}, card {began.card_id}) than this one "
                f"({found.name}, card {found.card_id}). {remedy}, or start afresh."
            )
        for name, version in (supervisor.software | builder.versions).items():
            if (recorded := run.info.software.get(name, version)) != version:
                raise UsageError(
                    f"{path} began with {name} {recorded}, and this is {version}. "
                    "A run has one set of software: restore it, or start a new run."
                )
        if _code_digest(run.info.config.cases, supervisor) != run.info.code_digest:
            raise probe_files.edited([file.name for file in probe_files.paths()] or ["a probe"])
        builder.start(_needed(run.unfinished, supervisor))
        _finish(path, supervisor, builder, progress, shared)
    return path


@contextmanager
def _equipped(
    wanted: str, kernels: Path | None, shared: SharedResources | None
) -> Iterator[tuple[Supervisor, AnyBuilder]]:
    if kernels:
        targets(kernels)  # A wrong path is said before any GPU is looked for.
    with Supervisor(wanted, shared.halt if shared else None) as supervisor:
        arch = supervisor.device.arch
        with (
            nullcontext(shared.builder(arch, kernels))
            if shared
            else new_builder(arch, kernels) as builder
        ):
            compiler, driver = builder.versions["nvrtc"], supervisor.software["cuda"]
            if int(float(compiler)) > float(driver):
                raise UnusableError(
                    f"Kernels from NVRTC {compiler} do not load on a driver for CUDA {driver}. "
                    f"Build them where the extra cu{int(float(driver))} is installed."
                )
            yield supervisor, builder


def _skip_reason(case: Case, supervisor: Supervisor) -> str | None:
    device = supervisor.device
    if reason := skip_reason(
        case, device.arch, device.shared_per_block, alone=not supervisor.peers
    ):
        return reason
    in_dsl = any(kernel.in_dsl for kernel in kernels_of(case, device.arch))
    return dsl.driver_problem(supervisor.software["cuda"]) if in_dsl else None


def _needed(cases: list[Case], supervisor: Supervisor) -> Iterator[Kernel]:
    for case in cases:
        if not _skip_reason(case, supervisor):
            yield from kernels_of(case, supervisor.device.arch)


def _code_digest(cases: list[Case], supervisor: Supervisor) -> str:
    own = [case for case in cases if probe_files.path_of(case.probe)]
    files = filter(None, {probe_files.path_of(case.probe) for case in own})
    return own_code.digest(files, _needed(own, supervisor))


def default_folder(subject: str, started: datetime) -> Path:
    name = re.sub(r"[^a-z0-9]+", "-", subject.lower().removeprefix("nvidia")).strip("-")
    stem = f"runs/{name}-{started.astimezone():%Y%m%d-%H%M%S}"
    paths = (Path(stem if attempt == 1 else f"{stem}-{attempt}") for attempt in count(1))
    return next(path for path in paths if not path.exists())


def resume_command(path: Path) -> str:
    files = (word for file in probe_files.paths() for word in ("--file", str(file)))
    return shlex.join(["microbench", "run", "--resume", str(path), *files])


@contextmanager
def resumable(path: Path) -> Iterator[None]:
    """Whatever stops a run from here on also says how to finish it."""
    kept = f"Finished cases are kept. To go on: {resume_command(path)}"
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted(kept) from None
    except UnusableError as error:
        raise UnusableError(f"{error} {kept}") from error
    except OSError as error:
        raise MicrobenchError(f"Cannot write to {path}: {error.strerror}. {kept}") from error


def _finish(
    path: Path,
    supervisor: Supervisor,
    builder: AnyBuilder,
    progress: Progress,
    shared: SharedResources | None,
) -> None:
    turns = shared.turns if shared else Turns()
    # Among several cards, it is their parent folder that is resumed.
    with nullcontext() if shared else resumable(path), folder.Appender(path) as appender:
        run = folder.read(path)
        cases, device, sampling = run.unfinished, supervisor.device, run.info.config.sampling
        if parent.lists(path):  # Cases that span the cards wait until each has finished its own.
            if shared and shared.cards > 1:
                _say_what_is_lacking(cases, progress)
            cases = [case for case in cases if not all_probes()[case.probe].spans_cards]
            if not shared and cases != run.unfinished:
                progress.say(f"For the cases between cards, resume {path.resolve().parent}.")
        with progress.running(device, len(run.cases), [*run.cases, *cases]):
            runs = [c for c in cases if not _skip_reason(c, supervisor)]
            progress.say_once(coverage.opening(device, runs), "cyan")
            for case in runs:
                supervisor.prepare(all_probes()[case.probe], case, sampling)
            first_slowing = next((c for c in cases if _slows_later_cases(c, supervisor)), None)
            for case in cases:
                progress.begin(case)
                if all_probes()[case.probe].runs_together:
                    done = _run_together(case, sampling, supervisor, builder, turns)
                else:
                    rehearsed = case is first_slowing
                    done = _run_in_turn(case, sampling, supervisor, builder, turns, rehearsed)
                appender.append(done.result, done.arrays)
                progress.end(done.result)


def _say_what_is_lacking(cases: list[Case], progress: Progress) -> None:
    probes = [all_probes()[name] for name in dict.fromkeys(case.probe for case in cases)]
    lacking = {probe.name: probe.lacking() for probe in probes if probe.spans_cards}
    for reason in filter(None, dict.fromkeys(lacking.values())):
        names = ", ".join(name for name, own in lacking.items() if own == reason)
        progress.say_once(f"To be skipped: {names}. Each {reason}", "yellow")


def _run_in_turn(
    case: Case,
    sampling: Sampling,
    supervisor: Supervisor,
    builder: AnyBuilder,
    turns: Turns,
    rehearsed: bool,
) -> Done:
    # The watchdog starts once the turn has come.
    with turns.take(alone=all_probes()[case.probe].shares_host_link) as waited:
        supervisor.idled |= waited
        if rehearsed:
            # A rehearsal, so that it meets the GPU as the later ones will, and cooled.
            run_case(case, sampling, supervisor, builder)
            time.sleep(REST_AFTER_REHEARSAL_S)
        return run_case(case, sampling, supervisor, builder)


def _run_together(
    case: Case, sampling: Sampling, supervisor: Supervisor, builder: AnyBuilder, turns: Turns
) -> Done:
    if not _skip_reason(case, supervisor):
        # What could make this card late is done while the others still wait for it.
        with suppress(Skip, Failure):  # `run_case` meets these again, and records them.
            builder.build(kernels_of(case, supervisor.device.arch))
        with turns.take(alone=False):
            supervisor.replace_lost_worker()
    with turns.together() as cards:
        supervisor.idled |= cards > 1
        done = run_case(case, sampling, supervisor, builder)
    done.result.details[CARDS_AT_ONCE] = cards
    return done


def _slows_later_cases(case: Case, supervisor: Supervisor) -> bool:
    runs = not _skip_reason(case, supervisor)
    return runs and all_probes()[case.probe].slows_later_cases(case.axes)


def run_case(case: Case, sampling: Sampling, supervisor: Supervisor, *builders: AnyBuilder) -> Done:
    """It takes a builder for each of the supervisor's GPUs."""
    devices, started = [supervisor.device, *supervisor.peers], time.monotonic()
    if reason := _skip_reason(case, supervisor):
        return Done(CaseResult.of(case, "skipped", reason))
    try:
        builds = [b.build(kernels_of(case, d.arch)) for b, d in zip(builders, devices, strict=True)]
    except Skip as skip:
        return Done(CaseResult.of(case, "skipped", str(skip)))
    except Failure as failure:
        return Done(CaseResult.of(case, "failed", str(failure)))
    done = supervisor.measure(all_probes()[case.probe], case, sampling, *(b.cubins for b in builds))
    done.result.audits = [audit.summary for audit in builds[0].audits]
    done.result.emulated |= any(audit.emulated for audit in builds[0].audits)
    done.result.seconds = round(time.monotonic() - started, 3)
    return done
