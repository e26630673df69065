"""Runs the cases that span a machine's cards: once, after each card has finished its own.

Every card's plan lists them. One card's run holds the results, and the others say so.
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from microbench.core.errors import UnusableError
from microbench.core.records import CaseResult
from microbench.results import coverage, folder
from microbench.results.folder import Run
from microbench.runner import execute
from microbench.runner.plan import ONE_CARD, kernels_of
from microbench.runner.progress import Progress
from microbench.runner.shared_resources import SharedResources
from microbench.runner.supervisor import Supervisor

ELSEWHERE = "spans the cards, so it runs once, and the run of another card holds the result"
SLICE = "needs whole GPUs, and this is a MIG slice"


def choose(runs: list[Run], progress: Progress) -> tuple[Run | None, list[Run]]:
    """The run that is to hold the results, if any are due, and those of the cards to span.

    `runs` are of the cards that can be used. The others' cases are marked as skipped here, first,
    so that a resume finds the same holder.
    """
    whole = [run for run in runs if not run.info.device.mig]
    # A card that joins on a resume has the most to do, and so measures all the cards afresh.
    holder = max(whole, key=lambda run: len(run.unfinished), default=None)
    if holder and not (holder.unfinished and (whole[1:] or _begun_with(holder))):
        holder = None
    for run in runs:
        if run is not holder and run.unfinished:
            reason = SLICE if run.info.device.mig else ELSEWHERE if holder else ONE_CARD
            if reason != ELSEWHERE:
                suites = ", ".join(dict.fromkeys(case.suite for case in run.unfinished))
                progress.say(f"{run.name}: skipped {suites}, which {reason}.")
            with folder.Appender(run.path) as appender:
                for case in run.unfinished:
                    appender.append(CaseResult.of(case, "skipped", reason), {})
    return holder, whole


def _begun_with(run: Run) -> list[str]:
    return next((case.cards for case in run.cases if case.cards), [])


def measure(
    holder: Run,
    spanned: list[Run],
    uuids: Mapping[str, str],
    kernels: Path | None,
    progress: Progress,
    shared: SharedResources,
) -> None:
    """`uuids` has the UUID of each `card_id`."""
    devices = {run.info.device.card_id: run.info.device for run in spanned}
    ranks = _begun_with(holder) or list(devices)
    if not devices.keys() >= set(ranks):
        raise UnusableError(
            "A GPU that the cases between cards began with cannot be used. Check `nvidia-smi -L`."
        )
    peers = [devices[card] for card in ranks if card != holder.info.device.card_id]
    folder.write_info(holder.path, structs.replace(holder.info, peers=peers))
    cases, sampling = holder.unfinished, holder.info.config.sampling
    builders = [shared.builder(devices[card].arch, kernels) for card in ranks]
    for card, builder in zip(ranks, builders, strict=True):
        builder.start(each for case in cases for each in kernels_of(case, devices[card].arch))
    with (
        Supervisor([uuids[card] for card in ranks], shared.halt) as supervisor,
        folder.Appender(holder.path) as appender,
    ):
        progress.say(f"{len(ranks)} GPUs together: {len(cases)} cases to run")
        progress.say_once(coverage.opening(supervisor.device, cases), "cyan")
        progress.status("", 0, len(cases))
        for case in cases:
            progress.begin(case)
            done = execute.run_case(case, sampling, supervisor, *builders)
            done.result.cards = ranks
            appender.append(done.result, done.arrays)
            progress.end(done.result)
    progress.status("done")
