"""A model counts new texts in parts, so that their size does not decide its memory."""

import numpy as np

from harpist.text.new_texts import KnownWords


def test_texts_of_any_length_keep_their_counts():
    texts = ["pear plum pear " * 100_000, "", "x" * 600_000 + " plum", "plum"]
    expected = [[200_000, 100_000], [0, 0], [0, 1], [0, 1]]
    assert KnownWords(["pear", "plum"], None)(texts).toarray().tolist() == expected


def test_long_strange_words_are_forgotten(monkeypatch):
    monkeypatch.setattr("harpist.text.new_texts._REMEMBERED", 1000)
    known = KnownWords(["pear"], None)
    for number in range(20):
        assert np.sum(known([f"pear {number}" + "x" * 40_000])) == 1
    assert len(known._counter._pieces) <= 3
