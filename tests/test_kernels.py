"""What the algorithms' kernels share."""

import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harpist.kernels.dealing import cut_by_weight, deal_by_weight, uniform_draws
from harpist.kernels.interner import Interner
from harpist.kernels.statistics import ColumnSummary
from harpist.kernels.threads import ThreadPool


@given(st.lists(st.lists(st.binary(max_size=20), max_size=30), max_size=4))
def test_texts_are_numbered_as_by_a_dict(batches):
    interner, numbers = Interner(), {}
    for texts in [
        *batches,
        [b"%d" % (n % 5000) * (n % 7) for n in range(6000 * (len(batches) == 4))],
    ]:
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        data = np.frombuffer(bytearray(b"".join(texts) + b"12345678"), np.uint8)
        found = interner.number(data, np.stack([ends[:-1], ends[1:]], axis=1))
        assert found.tolist() == [numbers.setdefault(text, len(numbers)) for text in texts]
    assert interner.texts() == list(numbers)


def test_skewed_weights_are_dealt_evenly_in_count_and_weight():
    weights = np.random.default_rng(0).permutation(10**6 // np.arange(5, 10_005))
    for parts in (1, 3, 8, 16):
        dealt = deal_by_weight(weights, parts)
        sizes, loads = np.bincount(dealt), np.bincount(dealt, weights)
        assert np.ptp(sizes) <= 2 and loads.max() < 1.03 * loads.mean()
    assert sorted(deal_by_weight(np.ones(2), 5)) == [0, 1]


def test_runs_are_cut_by_weight():
    assert cut_by_weight(np.array([6, 1, 1, 2, 2, 3, 3]), 3).tolist() == [0, 1, 1, 1, 1, 2, 2]


def test_uniform_draws_are_even_and_follow_from_their_keys():
    keys = np.arange(100_000)
    assert np.ptp(np.histogram(uniform_draws(0, keys), 10, (0, 1))[0]) < 500
    assert (
        uniform_draws(0, keys)[77] == uniform_draws(0, keys[77:78])[0] != uniform_draws(1, keys)[77]
    )


def test_every_block_is_visited_once_and_never_by_two_threads():
    together = threading.Barrier(3, timeout=10)
    rounds = list(ThreadPool(3).rounds(lambda *block: (together.wait(), block)[1]))
    assert all(sorted(group for _, group in blocks) == [0, 1, 2] for blocks in rounds)
    assert len({block for blocks in rounds for block in blocks}) == 9


def test_a_column_summary_takes_rows_after_another_librarys_sums():
    sums = np.array([[1.0, 3, 4, 10, 2, 0, 2], [0] * 7]).T  # Of the columns (1, 3) and (NaN, NaN).
    summary = ColumnSummary.from_sums(2, np.array([2, 0]), sums).add(np.array([[8.0, 5.0]]))
    found = summary.statistics(2)
    assert (found["mean"].tolist(), found["variance"][0]) == ([4, 5], 13)
    assert (found["minimum"].tolist(), found["missing"].tolist()) == ([1, 5], [0, 2])
