"""Kernels and threads count the words that the plain rules find."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from harpist.tasks import mapped
from harpist.text import CorpusOptions
from harpist.text.cleaning import Cleaning
from harpist.text.counts import passes
from harpist.text.splitting.counter import WordCounter
from harpist.text.splitting.words import WordFinder

BITS = [*"as1__-.:/@'+#&;é", "www.", "://", "n't", "++", "lt", "@a.", "x" * 50]
PIECES = st.lists(st.sampled_from(BITS), max_size=8).map(lambda bits: f"a{''.join(bits)}1")
RULES = [Cleaning.of(CorpusOptions(tokenized=is_so, stop_words="none")) for is_so in (False, True)]


@given(st.lists(PIECES, min_size=1, max_size=10), st.sampled_from(RULES))
def test_the_kernel_splits_plain_pieces_as_the_patterns_do(pieces, rules):
    counter = WordCounter(rules, keeps_order=True)
    found = [counter.words[column] for column in counter([" ".join(pieces).encode()]).indices]
    assert found == [word for piece in pieces for word in WordFinder(rules).words(piece.encode())]


def test_threads_share_one_counter():
    numbers = np.random.default_rng(0).integers(5000, size=(40, 300))
    counter = WordCounter(RULES[0], keeps_order=True)
    rows = mapped(counter, [[" ".join(map(str, row)).encode()] for row in numbers], 3)
    assert [[int(counter.words[c]) for c in row.indices] for row in rows] == numbers.tolist()


def test_passes_in_runs_of_rows_equal_those_over_a_dense_matrix(monkeypatch):
    monkeypatch.setattr(passes, "_RUN_ENTRIES", 7)
    random = np.random.default_rng(0)
    dense, places = random.poisson(0.7, (60, 6)).astype(np.int32), np.int32([3, -1, 0, 2, 1, -1])
    moved = passes.renumbered(csr_array(dense), places, 4, 3)
    passes.sort_rows(moved, 3)
    assert moved.indices.tolist() == dense[:, [2, 4, 3, 0]].nonzero()[1].tolist()
    np.testing.assert_array_equal(moved.toarray(), dense[:, [2, 4, 3, 0]])
    totals = passes.column_totals(csr_array(dense), 6, 3)
    np.testing.assert_array_equal(totals, [dense.sum(0), (dense > 0).sum(0)])
