"""`reduce_scatter`, `sort_rows`, `pull` with a default, and large values, against NumPy."""

import functools
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from workers import on_workers

from harpist import CollectiveError, Table


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@on_workers
def test_reduce_scatter_gives_each_worker_its_block_of_the_sum(job, folder):
    random = np.random.default_rng(0)
    for shape in [(0,), (2,), (7, 3), (4, 0), (3001, 2, 5)]:
        for dtype in ("f8", "f4", "i8", "i2", "c16"):
            everyone = random.integers(-9, 9, (job.size, *shape)).astype(dtype)
            expected = np.array_split(everyone.sum(axis=0, dtype=dtype), job.size)[job.rank]
            mine = np.asfortranarray(everyone[job.rank])
            assert_same(found := job.reduce_scatter(mine), expected)
            assert not np.shares_memory(found, mine)
    with patch("harpist.collective.transport.PIECE_BYTES", 64):
        expected = np.array_split(np.arange(99.0) * job.size, job.size)[job.rank]
        assert_same(job.reduce_scatter(np.arange(99.0)), expected)


@on_workers(counts=(2, 3))
def test_reduce_scatter_refuses_unequal_shapes_and_sums_that_overflow(job, folder):
    for wrong in (np.ones(4 + job.rank), 1.0, ["a", "b"]):
        with pytest.raises(CollectiveError, match="reduce_scatter takes an array of numbers"):
            job.reduce_scatter(wrong)
    with pytest.raises(CollectiveError, match="does not fit in int8"):
        job.reduce_scatter(np.array([100], np.int8))


@on_workers
def test_sort_rows_is_a_stable_sort_in_even_shares(job, folder):
    random = np.random.default_rng(1)
    for count in (0, 1, 4, 3000):
        whole = random.integers(-50, 50, count)
        gaps = np.where(whole % 7, whole / 3, np.nan)
        texts = whole.astype(str)
        for keys in (whole, whole * 0, gaps, texts, texts.astype(object), whole.astype("M8[D]")):
            cuts = np.sort(random.integers(0, count + 1, job.size - 1))
            mine = np.split(np.arange(count), cuts)[job.rank]
            matrix = scipy.sparse.csr_array(mine[:, None] * [1.0, 0.0])
            found, rows, listed, matrix = job.sort_rows(keys[mine], mine, mine.tolist(), matrix)
            expected = np.array_split(np.argsort(keys, kind="stable"), job.size)[job.rank]
            assert_same(found, keys[expected])
            assert rows.tolist() == listed == matrix.toarray()[:, 0].tolist() == expected.tolist()


@on_workers(counts=(2, 3))
def test_sort_rows_takes_keys_of_differing_types_if_they_compare(job, folder):
    def everyone(keys):
        return [key for share in job.allgather(job.sort_rows(keys)[0].tolist()) for key in share]

    assert everyone([] if job.rank else ["b", "aa", "a"]) == ["a", "aa", "b"]
    large = [2**63 + 1, 2**63]
    assert everyone([5] if job.rank else large) == [5] * (job.size - 1) + large[::-1]
    with pytest.raises(CollectiveError, match="cannot compare numbers"):
        job.sort_rows(["a"] if job.rank else [1])
    with pytest.raises(CollectiveError, match="of one length"):
        job.sort_rows([1, 2], np.ones(2 + job.rank))


@on_workers
def test_pull_gives_its_default_for_ids_that_nobody_holds(job, folder):
    for count in (1, 10, 20_000):
        held = np.arange(0, count, 2)[job.rank :: job.size]
        rows = np.stack([held, -held], axis=1)
        source = Table.from_rows(held, rows) if len(held) else Table()
        wanted = np.arange(job.rank, count + 5)
        for default in (0, np.nan, np.array([7, 8])):
            pulled = job.pull(wanted, source, default=default)
            is_held = (wanted % 2 == 0) & (wanted < count)
            assert_same(pulled.ids, wanted)
            assert_same(pulled.rows, np.where(is_held[:, None], wanted[:, None] * [1, -1], default))
        with pytest.raises(CollectiveError, match="no worker holds"):
            job.pull(wanted, source)
    words = Table("concat")
    words.add(job.rank, "held")
    assert [data for _, data in job.pull([0, -1], words, default=None)] == [None, "held"]
    if job.size > 1:
        with pytest.raises(CollectiveError, match="several workers hold id 1"):
            job.pull([1, 2], Table.from_rows([1], [1]), default=0)


@on_workers
def test_a_function_combines_large_arrays_in_order_and_on_no_single_worker(job, folder):
    everyone = np.random.default_rng(2).integers(-3, 4, (job.size, 2, 40_000))
    calls = []

    def compose(first, second):
        calls.append(1)
        first[1] = first[1] * second[0] + second[1]
        first[0] *= second[0]
        return first

    mine = everyone[job.rank].copy()
    found = job.allreduce(mine, compose)
    assert len(calls) <= (job.size - 1).bit_length()
    assert_same(mine, everyone[job.rank])
    assert_same(found, expected := functools.reduce(compose, everyone.copy()))
    on_root = job.reduce(mine, 0, compose)
    assert on_root is None if job.rank else (on_root == expected).all()
    if job.size > 1:
        with pytest.raises(CollectiveError, match="ZeroDivisionError"):
            job.allreduce(mine, lambda first, second: 1 / 0)


@on_workers(counts=(3, 5))
def test_allgather_of_arrays_sends_nothing_from_python(job, folder):
    def value(rank):
        return np.arange(9001 * rank, dtype=np.int8), np.full((3000, 2), rank / 2)

    with patch("harpist.collective.transport.Transfer", None):
        everyone = job.allgather(value(job.rank))
    for rank, arrays in enumerate(everyone):
        for found, expected in zip(arrays, value(rank), strict=True):
            assert_same(found, expected)
            assert found.flags.aligned
            assert found.flags.writeable
