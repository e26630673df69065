"""The parent folders that `run` writes, as sources: their runs, and the cards that left none."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from microbench.core.errors import UsageError
from microbench.results import folder, run_sets
from microbench.results.run_sets import Named, Unread
from microbench.runner import parent
from microbench.runner.cluster.campaign import KERNELS, LOGS, NODES, Jobs

RECORDS = (parent.CARDS, parent.JOBS)


def expand(
    arguments: Sequence[str], may_be_empty: bool = False
) -> tuple[list[Named], list[Unread]]:
    """The sources, and the cards and nodes that `run` meant to measure and that left no run."""
    paths = {each: Path(os.path.expanduser(each)) for each in arguments}
    whole, parents = _globbed(paths.values()), _all_parents(paths.values())
    beside = {above / name for above in whole for name in (*RECORDS, KERNELS, LOGS)}
    absent = list(dict.fromkeys(each for path in parents for each in _absent(path)))
    empty = {path for path in parents if not folder.runs_under(path)}
    beside |= empty | {above / NODES for above in empty}
    if not (kept := [each for each in arguments if paths[each] not in beside]):
        if may_be_empty:
            return [], absent
        reasons = (f"{name}: {reason}" for name, reason in absent)
        raise UsageError("\n".join([f"{arguments[0]} holds no run.", *reasons]))
    return run_sets.expand(kept), absent


def nodes(arguments: Sequence[str]) -> dict[Path, list[Unread]]:
    """The folder of each node that `run` meant to measure, and what in it left no run."""
    parents = _all_parents([Path(os.path.expanduser(each)) for each in arguments])
    return {node.resolve(): absent for path in parents for node, absent in _nodes(path)}


def missing(node: Path) -> list[str]:
    """A sentence for each of its cards that NVML listed and CUDA did not offer."""
    with suppress(UsageError, OSError):  # `expand` names a damaged record.
        return parent.read(node / parent.CARDS, parent.Cards).missing
    return []


def _nodes(path: Path) -> Iterator[tuple[Path, list[Unread]]]:
    if not (path / parent.JOBS).is_file():
        yield path, _absent(path)
        return
    with suppress(UsageError):  # `expand` names a damaged record.
        for name, problem in parent.read(path / parent.JOBS, Jobs).nodes.items():
            node, unstarted = path / NODES / name, Unread(name, problem or parent.NOT_STARTED)
            yield node, _absent(node) if parent.is_parent(node) else [unstarted]


def _globbed(paths: Collection[Path]) -> list[Path]:
    """`PARENT/*` also names what is kept beside the runs."""
    return [path.parent for path in paths if path.name in RECORDS and path.is_file()]


def _all_parents(paths: Collection[Path]) -> list[Path]:
    return [*_globbed(paths), *(each for path in paths for each in _parents(path))]


def _parents(path: Path, depth: int = folder.DEEPEST) -> Iterator[Path]:
    if parent.is_parent(path):
        yield path
    elif depth > 1 and os.path.isdir(path) and not folder.is_run(path):
        for each in sorted(path.glob("[!.]*")):
            yield from _parents(each, depth - 1)


def _absent(path: Path) -> list[Unread]:
    try:
        return list(_under(path))
    except UsageError as error:
        return [Unread(path.name, str(error))]


def _under(path: Path) -> Iterator[Unread]:
    if (path / parent.JOBS).is_file():
        for node, problem in parent.read(path / parent.JOBS, Jobs).nodes.items():
            if parent.is_parent(path / NODES / node):
                yield from _under(path / NODES / node)
            else:
                yield Unread(node, problem or parent.NOT_STARTED)
        return
    machine = parent.read(path / parent.CARDS, parent.Cards)
    if machine.problems:
        yield Unread(path.resolve().name, machine.problems)
    for card in machine.cards:
        run = path / card.name
        if not folder.is_run(run) and not (run / folder.CASES).exists():
            yield Unread(card.name, card.problem or parent.NOT_STARTED)
