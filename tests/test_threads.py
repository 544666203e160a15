"""Handing out work to a worker's threads."""

import threading

import numpy as np
import pytest

from harpist.kernels import helper, kernel
from harpist.kernels.threads import ThreadPool, spread


@helper
def _step(number, before, after, poison):
    if number == poison:
        raise ValueError
    after[number] = before[number - 1] + number


@kernel
def _shift(team, cells, rounds, poison):
    for round in range(rounds):
        spread(team, cells.shape[1], _step, (cells[round % 2], cells[1 - round % 2], poison))


@pytest.mark.parametrize("threads", [1, 2, 64])
def test_each_round_of_a_kernels_tasks_sees_all_of_the_round_before(threads):
    expected, pool = np.zeros(7, np.int64), ThreadPool(threads)
    for _ in range(2000):
        expected = np.roll(expected, 1) + np.arange(7)

    def shifted(*_):
        _shift(pool.team, cells := np.zeros((2, 7), np.int64), 2000, -1)
        return cells[0].tolist()

    with pytest.raises(RuntimeError, match="a task of `spread`"):
        _shift(pool.team, np.zeros((2, 7), np.int64), 1, 3)
    assert [shifted(), *pool.each(shifted, range(3))] == [expected.tolist()] * 4


def test_work_on_a_pool_may_use_the_pool():
    pool = ThreadPool(2)
    sums = pool.each(lambda _, n: sum(pool.stream(abs, range(-n, 0))), range(9))
    assert sums == [n * (n + 1) // 2 for n in range(9)]


def test_the_first_shares_error_is_raised_once_no_work_is_running():
    second_has_failed = threading.Event()

    def fail(number, _):
        second_has_failed.set() if number else second_has_failed.wait(10)
        raise ValueError(number)

    with pytest.raises(ValueError, match="0"):
        ThreadPool(2).each(fail, range(2))


def test_a_stream_takes_only_a_few_items_ahead():
    items = iter(range(100))
    assert next(ThreadPool(3).stream(str, items)) == "0"
    assert next(items) == 7


def test_runs_cover_a_range_and_none_is_too_short():
    pool = ThreadPool(4)
    assert pool.runs(lambda run: (run.start, run.stop), 10, least=3) == [(0, 3), (3, 6), (6, 10)]
    assert pool.runs(lambda run: run, 0) == [slice(0, 0)]
