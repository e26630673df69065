"""What the cards of one machine share while they are measured together, a thread each."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from microbench.compiler.builder import Build, Builder
from microbench.compiler.kernel import Kernel
from microbench.compiler.prebuilt import Prebuilt
from microbench.core.arch import Arch


def new_builder(arch: Arch, kernels: Path | None, workers: int = 1) -> Builder | Prebuilt:
    return Prebuilt(arch, kernels) if kernels else Builder(arch, spare_cores=workers)


class SharedBuilder:
    """Compiles and audits each kernel once, for every card of an architecture."""

    def __init__(self, builder: Builder | Prebuilt) -> None:
        self.versions = builder.versions
        self._builder = builder
        self._lock = threading.Lock()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._builds: dict[str, Build] = {}

    def start(self, kernels: Iterable[Kernel]) -> None:
        with self._lock:
            self._builder.start(kernels)

    def build(self, kernels: list[Kernel]) -> Build:
        """All of `kernels` have been started."""
        key = repr(kernels)
        with self._lock:
            lock = self._locks[key]
        with lock:
            if key not in self._builds:
                self._builds[key] = self._builder.build(kernels)
            return self._builds[key]


AnyBuilder = Builder | Prebuilt | SharedBuilder


class Turns:
    """Cases run side by side, except that some run alone, and some on every card together.

    A case that needs the host link runs alone. Any other case may upload its data, so all of them
    wait, not only those that time the link.
    """

    def __init__(self, cards: int = 1) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._claims = 0  # Cases that run alone or together, or wait to run alone. They go first.
        self._cards = cards  # Those that may still have a case to run.
        self._gathered = 0  # The cards that wait to start together.
        self._starts: list[int] = []  # How many cards there were at each such start.

    @contextmanager
    def take(self, alone: bool) -> Iterator[bool]:
        """Gives whether it had to wait."""

        def free() -> bool:
            return not (self._running if alone else self._claims)

        with self._changed:
            self._claims += alone
            waited = not free()
            self._changed.wait_for(free)
            self._running += 1
        try:
            yield waited
        finally:
            with self._changed:
                self._running -= 1
                self._claims -= alone
                self._changed.notify_all()

    @contextmanager
    def together(self) -> Iterator[int]:
        """Waits until every card has come here or has left, and gives how many came."""
        with self._changed:
            start = len(self._starts)
            self._gathered += 1
            self._start_if_all_are_here()
            self._changed.wait_for(lambda: len(self._starts) > start)
        try:
            yield self._starts[start]
        finally:
            with self._changed:
                self._running -= 1
                self._claims -= 1
                self._changed.notify_all()

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """Holds all of one card's work. However that ends, the others no longer wait for it."""
        try:
            yield
        finally:
            with self._changed:
                self._cards -= 1
                self._start_if_all_are_here()

    def _start_if_all_are_here(self) -> None:
        if self._gathered and self._gathered == self._cards:
            # Their turns are all taken now, or one that ends at once could slip its next case in.
            self._running += self._gathered
            self._claims += self._gathered
            self._starts.append(self._gathered)
            self._gathered = 0
            self._changed.notify_all()


class SharedResources:
    """The builders, the turns, and the signal to stop, for all of the cards."""

    def __init__(self, cards: int) -> None:
        self.halt = threading.Event()
        self.turns = Turns(cards)
        self.cards = cards
        self._lock = threading.Lock()
        self._builders: dict[str, SharedBuilder] = {}
        self._open = ExitStack()

    def builder(self, arch: Arch, kernels: Path | None) -> SharedBuilder:
        with self._lock:
            if self.halt.is_set():
                raise KeyboardInterrupt
            if arch.target not in self._builders:
                builder = new_builder(arch, kernels, self.cards)
                self._open.push(builder)
                self._builders[arch.target] = SharedBuilder(builder)
            return self._builders[arch.target]

    def close(self) -> None:
        """Also ends any card's thread that waits for its worker or for a kernel."""
        self.halt.set()
        with self._lock:
            self._open.close()
