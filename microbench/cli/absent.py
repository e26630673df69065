"""The cards and nodes that `run` meant to measure, and that left no run folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from microbench.analysis.many import Unread
from microbench.errors import UsageError
from microbench.results import folder
from microbench.runner import parent
from microbench.runner.cluster.campaign import NODES, Jobs


def among(arguments: Sequence[str]) -> list[Unread]:
    found: list[Unread] = []
    for path in dict.fromkeys(Path(os.path.expanduser(each)) for each in arguments):
        try:
            found += _under(path) if parent.is_parent(path) else ()
        except UsageError as error:
            found.append(Unread(path.name, str(error)))
    return found


def _under(path: Path) -> Iterator[Unread]:
    if (path / parent.JOBS).is_file():
        for node, problem in parent.read(path / parent.JOBS, Jobs).nodes.items():
            if parent.is_parent(path / NODES / node):
                yield from _under(path / NODES / node)
            else:
                yield Unread(node, problem or parent.NOT_STARTED)
        return
    machine = parent.read(path / parent.CARDS, parent.Cards)
    if machine.problem:
        yield Unread(path.resolve().name, machine.problem)
    for card in machine.cards:
        run = path / card.name
        if not folder.is_run(run) and not (run / folder.CASES).exists():
            yield Unread(card.name, card.problem or parent.NOT_STARTED)
