"""The parent folder of several runs. Its record says what was asked, and of which cards."""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from microbench.core.errors import MicrobenchError, UsageError
from microbench.core.files import write_whole
from microbench.prediction.model_run import ModelRun
from microbench.results import folder
from microbench.runner import config, probe_files
from microbench.runner.plan import DEFAULT_CONFIG, Plan
from microbench.runner.probe_files import ProbeFile

CARDS, JOBS = folder.CARDS, folder.JOBS
UNEXPLAINED = NOT_STARTED, NOT_FINISHED = "It has not started.", "It has not finished."
Record = TypeVar("Record", bound=Struct)


class Request(Struct):
    """A plan that can be stored, so that a card that never started can start later."""

    suites: list[str]
    probes: list[str]
    config: str  # Empty if none was named.
    config_text: str  # Empty for a preset.
    overrides: dict[str, list[str]]
    files: list[ProbeFile] = []
    model: ModelRun | None = None

    @classmethod
    def of(
        cls,
        suites: str | Sequence[str],
        probes: str | Sequence[str],
        config_name: str | Path | None,
        overrides: Mapping[str, object] | None,
        files: Sequence[ProbeFile] = (),
        model: ModelRun | None = None,
    ) -> Self:
        def words(given: object) -> list[str]:
            return [str(value) for value in config.split_values(given)]

        # Mistakes are said before any work.
        Plan(suites, probes, config_name, overrides, files, model)
        file = config.load(config_name or DEFAULT_CONFIG)
        values = {
            axis: [str(value) for value in config.listed(given)]
            for axis, given in (overrides or {}).items()
        }
        name = file.name if config_name else ""
        return cls(words(suites), words(probes), name, file.text, values, list(files), model)

    def plan(self) -> Plan:
        probe_files.require(self.files)
        if not self.config_text and self.config in ("", *config.presets()):
            return Plan(
                self.suites, self.probes, self.config, self.overrides, self.files, self.model
            )
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, Path(self.config).name)
            write_whole(file, self.config_text.encode("utf-8-sig"))
            return Plan(self.suites, self.probes, file, self.overrides, self.files, self.model)


class CardEntry(Struct):
    """A GPU that is to be measured, and where its run goes."""

    name: str  # Of its run folder.
    card_id: str
    uuid_start: str  # Enough to find it in `nvidia-smi -L`.
    problem: str = ""  # What stopped its last attempt.


class Cards(Struct):
    """The content of `cards.json`: what was asked of one machine, and of which of its GPUs."""

    request: Request
    cards: list[CardEntry] = []
    problem: str = ""  # Of the machine as a whole.
    missing: list[str] = []  # A sentence for each card that NVML lists and CUDA does not offer.

    @property
    def problems(self) -> str:
        return " ".join(filter(None, (self.problem, *self.missing)))


@dataclass(frozen=True)
class Outcome:
    """How a card's run stands, or why a node has none."""

    name: str
    problem: str = ""  # Empty if every case has run and none failed.
    uuid_start: str = ""
    path: Path | None = None
    device: str = ""
    counts: tuple[int, int, int, int] | None = None  # Ok, skipped, failed and not run.
    spans_cards: bool = False  # Whether it holds results of several cards together.

    @property
    def finished(self) -> bool:
        return self.counts is not None and not self.counts[-1]


def is_parent(path: Path) -> bool:
    return os.path.isfile(path / CARDS) or os.path.isfile(path / JOBS)


def lists(run: Path) -> bool:
    """Whether this is the run of one of a machine's cards, in their parent folder."""
    run = run.resolve()
    file = run.with_name(CARDS)
    with suppress(UsageError, OSError):
        return any(card.name == run.name for card in read(file, Cards).cards)
    return False


def require_unused(path: Path) -> None:
    if is_parent(path):
        raise UsageError(
            f"{path} already exists. Name a new folder, or finish its runs with --resume {path}."
        )
    folder.require_unused(path)


def read(path: Path, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{path} is damaged ({error}). Resume each run folder beside it, or start afresh."
        ) from error


def write(path: Path, record: Struct) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another microbench is writing to {path}.") from None
        except OSError:
            pass  # Cluster file systems are often mounted without locks.
        yield
    finally:
        os.close(descriptor)


def outcomes(path: Path) -> list[Outcome]:
    """Of the cards of one machine, from what is on disk."""
    if not (path / CARDS).exists():
        return []
    record = read(path / CARDS, Cards)
    machine = [Outcome(path.name, record.problems)] if record.problems else []
    return machine + [_outcome(card, path / card.name) for card in record.cards]


def is_settled(path: Path) -> bool:
    """Whether each card has finished, or has said why not."""
    found = outcomes(path)
    return bool(found) and not any(each.problem.startswith(UNEXPLAINED) for each in found)


def _outcome(card: CardEntry, path: Path) -> Outcome:
    if not folder.is_run(path):
        return Outcome(card.name, card.problem or NOT_STARTED, card.uuid_start)
    try:
        run = folder.read(path)
    except MicrobenchError as error:
        return Outcome(card.name, str(error), card.uuid_start)
    ok, skipped, failed = (run.with_status(status) for status in ("ok", "skipped", "failed"))
    problems = []
    if left := len(run.unfinished):
        problems.append(card.problem or NOT_FINISHED)
    if failed:
        which = "1 case failed:" if len(failed) == 1 else f"{len(failed)} cases failed. The first:"
        problems.append(f"{which} {failed[0].id}: {failed[0].reason}")
    counts = (len(ok), len(skipped), len(failed), left)
    problem, spans_cards = " ".join(problems), any(case.cards for case in ok)
    device = run.info.device.name
    return Outcome(card.name, problem, card.uuid_start, path, device, counts, spans_cards)
