"""Spreads work over the machine's cores, in processes that share what is already loaded."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

MOST_PROCESSES = 12
Item = TypeVar("Item")
Value = TypeVar("Value")
_work: Callable[[int], Any]  # Set only in a fork.


def _begin(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _do(index: int) -> Any:
    return _work(index)


def forked_map(function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Like `map`. Only the results are pickled. A process that is itself one of a pool does the
    work alone, since the cores are taken."""
    processes = min(len(items), len(os.sched_getaffinity(0)), MOST_PROCESSES)
    if processes < 2 or multiprocessing.parent_process():
        return [function(item) for item in items]
    with ProcessPoolExecutor(
        processes,
        multiprocessing.get_context("fork"),  # Any other way runs the caller's script again.
        initializer=_begin,
        initargs=(lambda index: function(items[index]),),
    ) as pool:
        return list(pool.map(_do, range(len(items))))
