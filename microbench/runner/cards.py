"""Measures several cards of this machine at once, into a run folder each."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from microbench.compiler.prebuilt import targets
from microbench.core import user_code
from microbench.core.errors import MicrobenchError, UnusableError, UsageError
from microbench.core.waiting import result_of
from microbench.harness import device
from microbench.results import folder
from microbench.runner import execute, parent, probe_files, spanning
from microbench.runner.messages import Visible
from microbench.runner.parent import CARDS, CardEntry, Cards, Request
from microbench.runner.progress import Progress
from microbench.runner.shared_resources import SharedResources
from microbench.runner.supervisor import visible_gpus

UUID_START = 8


def start(
    request: Request, wanted: str, out: Path | None, kernels: Path | None, progress: Progress
) -> Path:
    if out:
        parent.require_unused(out)
    if kernels:
        targets(kernels)  # A wrong path is said before any GPU is looked for.
    visible = visible_gpus()
    # Whoever names some cards has not asked for the rest.
    missing = visible.missing if device.ALL in device.names(wanted) else []
    uuids, record = visible.uuids, Cards(request, missing=missing)
    enrol(record, uuids, device.select_several(wanted, uuids))
    path = out or execute.default_folder("gpus", datetime.now(UTC))
    path.mkdir(parents=True, exist_ok=True)
    with execute.resumable(path), parent.locked(path):
        errors = measure(path, record, uuids, kernels, progress)
    if len(errors) == len(record.cards) and os.listdir(path) == [CARDS]:
        # Nothing was measured, so the same command can be given again.
        (path / CARDS).unlink()
        if not out:
            path.rmdir()
        raise _as_one(errors)
    return path


def resume(path: Path, kernels: Path | None, progress: Progress) -> Path:
    if kernels:
        targets(kernels)
    with parent.locked(path):
        if not all(outcome.finished for outcome in parent.outcomes(path)):
            record = parent.read(path / CARDS, Cards)
            probe_files.require(record.request.files)
            visible = visible_gpus()
            if record.missing:  # All cards were asked for, and one may have come back.
                _account_for_missing(record, visible)
            with execute.resumable(path):
                measure(path, record, visible.uuids, kernels, progress)
    return path


def _account_for_missing(record: Cards, visible: Visible) -> None:
    """Only a card that appears clears the record: hiding a lost one from a resume does not."""
    before = len(record.cards)
    enrol(record, visible.uuids, range(len(visible.uuids)))
    lacking = len(record.missing) - (len(record.cards) - before)
    record.missing = visible.missing or record.missing[: max(0, lacking)]


def enrol(record: Cards, uuids: list[str], numbers: Iterable[int], prefix: str = "") -> None:
    """Adds those of the cards that the record lacks."""
    for number in numbers:
        card_id = device.card_id(uuids[number])
        if all(card.card_id != card_id for card in record.cards):
            stem, taken = f"{prefix}gpu{number}", {card.name for card in record.cards}
            names = (stem if attempt == 1 else f"{stem}-{attempt}" for attempt in count(1))
            name = next(name for name in names if name not in taken)
            record.cards.append(CardEntry(name, card_id, uuids[number][:UUID_START]))


def measure(
    path: Path, record: Cards, uuids: list[str], kernels: Path | None, progress: Progress
) -> dict[str, MicrobenchError]:
    """Starts or finishes each card's run. What stops a card is recorded and returned."""
    plan, by_id = record.request.plan(), {device.card_id(uuid): uuid for uuid in uuids}
    parent.write(path / CARDS, record)
    finished = {outcome.name for outcome in parent.outcomes(path) if outcome.finished}
    cards = [card for card in record.cards if card.name not in finished]
    shared, recording = SharedResources(len(cards)), threading.Lock()
    errors: dict[str, MicrobenchError] = {}

    def note(card: CardEntry, problem: str) -> None:
        with recording:
            card.problem = problem
            parent.write(path / CARDS, record)

    @contextmanager
    def noting_errors(card: CardEntry, lane: Progress) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not shared.halt.is_set():
                errors[card.name] = _explained(error, path / card.name)
                lane.say(str(errors[card.name]), "red")
                lane.status("stopped")
                note(card, str(errors[card.name]))

    def take_through(card: CardEntry, lane: Progress) -> None:
        run, uuid = path / card.name, by_id.get(card.card_id)
        with shared.turns.taking_part(), noting_errors(card, lane):
            note(card, "")
            if uuid is None:
                raise UnusableError(
                    f"The GPU whose UUID starts {card.uuid_start} is not visible here. "
                    "Check `nvidia-smi -L` and CUDA_VISIBLE_DEVICES."
                )
            if folder.is_run(run):
                execute.resume(run, uuid, kernels, lane, shared)
            else:
                (run / f"{folder.INFO}.partial").unlink(missing_ok=True)  # Left by a kill.
                execute.start(plan, uuid, run, kernels, lane, shared)
            lane.status("done")

    def span_cards() -> None:
        usable = {c.name: c for c in record.cards if c.card_id in by_id and c.name not in errors}
        holder, spanned = spanning.choose([folder.read(path / n) for n in usable], progress)
        if holder:
            with noting_errors(usable[holder.path.name], lane := progress.lane("together")):
                spanning.measure(holder, spanned, by_id, kernels, lane, shared)

    if len(cards) > (cores := len(os.sched_getaffinity(0))):
        progress.say(f"{len(cards)} GPUs share {cores} CPU cores, so figures may be low.", "yellow")
    with progress.showing(), ThreadPoolExecutor(len(cards) or 1) as threads:
        try:
            for card in [threads.submit(take_through, c, progress.lane(c.name)) for c in cards]:
                result_of(card)
            span_cards()
        finally:
            shared.close()
    return errors


def _explained(error: Exception, run: Path) -> MicrobenchError:
    if explained := user_code.explain(error, probe_files.sources(probe_files.paths())):
        return UsageError(explained)
    if isinstance(error, MicrobenchError):
        return error
    if isinstance(error, OSError):
        return MicrobenchError(f"Cannot write to {run}: {error.strerror}.")
    return MicrobenchError(f"{type(error).__name__}: {error}")


def _as_one(errors: dict[str, MicrobenchError]) -> MicrobenchError:
    first = next(iter(errors.values()))
    if len({str(error) for error in errors.values()}) == 1:
        return first
    lines = (f"{name}: {error}" for name, error in sorted(errors.items()))
    return type(first)("\n".join(["No GPU could be measured.", *lines]))
