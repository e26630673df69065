"""Progress on stderr: a bar on a terminal, and a line a case in a log."""

import copy
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from microbench.core.records import Case, CaseResult, Device
from microbench.runner import case_line

COLUMNS = 120
INDENT = "    "


class Progress:
    """Says what a run is doing. With several GPUs or nodes, each gets a `lane` of its own."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        case = Column(ratio=1, no_wrap=True, overflow="ellipsis")
        self._bar = bars.Progress(
            bars.TextColumn("{task.fields[label]}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False, table_column=case),
            console=self._console,
            expand=True,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._label = ""
        self._planned: Sequence[Case] = ()
        self._said = {""}  # Lanes share it.
        self._task = self._bar.add_task("", label="", visible=False)

    def lane(self, label: str) -> Self:
        """Another bar of the same display, for use within `showing`."""
        lane = copy.copy(self)
        lane._label = label
        lane._task = self._bar.add_task("starting", total=None, label=label)
        return lane

    @contextmanager
    def showing(self) -> Iterator[None]:
        with self._bar:
            yield

    @property
    def _prefix(self) -> str:
        return f"{self._label}: " if self._label else ""

    def say(self, text: str, style: str = "") -> None:
        self._console.print(self._prefix + text, style=style, soft_wrap=True)

    def _say_wrapped(self, text: str, style: str) -> None:
        """A terminal wraps lines by itself, and a log does not."""
        if not self._console.is_terminal:
            wrapper = textwrap.TextWrapper(
                COLUMNS - len(self._prefix),
                subsequent_indent=INDENT,
                break_long_words=False,
                break_on_hyphens=False,
            )
            text = "\n".join(map(wrapper.fill, text.splitlines()))
        self.say(text, style)

    def say_once(self, text: str, style: str = "") -> None:
        if text not in self._said:
            self._said.add(text)
            self._say_wrapped(text, style)

    def status(self, text: str, finished: int | None = None, total: int | None = None) -> None:
        self._bar.update(self._task, description=text, completed=finished, total=total)

    @contextmanager
    def running(self, device: Device, finished: int, planned: Sequence[Case]) -> Iterator[None]:
        self._planned, total = planned, len(planned)
        self.say(f"{device.name} ({device.arch.target}): {total - finished} cases to run")
        if device.other_processes:
            self.say("Another process is using this GPU, so figures may be low.", "yellow")
        self._bar.reset(self._task, completed=finished, total=total, visible=True)
        with nullcontext() if self._label else self.showing():
            yield

    def begin(self, case: Case) -> None:
        self._bar.update(self._task, description=case_line.name(case, self._planned, COLUMNS))

    def end(self, result: CaseResult) -> None:
        self._bar.advance(self._task)
        if result.status == "failed" or self._bar.disable:
            task = self._bar.tasks[self._task]
            count = f"[{task.completed}/{task.total}] "
            room = COLUMNS - len(self._prefix + count)
            line = case_line.outcome(result, self._planned, room)
            self._say_wrapped(count + line, "red" if result.status == "failed" else "")
