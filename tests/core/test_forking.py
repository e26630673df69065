import os

import pytest

from microbench.core.forking import forked_map


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})


def test_results_come_in_order_from_other_processes_though_the_items_cannot_be_pickled():
    items = [lambda n=n: n * n for n in range(7)]
    squares, pids = zip(*forked_map(lambda item: (item(), os.getpid()), items), strict=True)
    assert squares == (0, 1, 4, 9, 16, 25, 36)
    assert os.getpid() not in pids


def test_a_fork_does_its_own_work_alone():
    def alone(_):
        return forked_map(lambda _: os.getpid(), [1, 2]) == [os.getpid()] * 2

    assert forked_map(alone, [1, 2]) == [True, True]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        forked_map(lambda n: 1 / n, [1, 0])
