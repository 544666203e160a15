"""Finds pairs of words that mostly occur together, and joins them into one word."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.runtime.job.job import Job

_FEWEST = 5  # Documents that have a phrase.
_LEAST_NPMI = 0.5  # 0 is chance, and 1 is two words that only ever occur together.
MAX_PHRASES = 50_000


def find(job: Job, tokens: csr_array, places: np.ndarray, vocabulary: Sequence[str]) -> list[str]:
    """List the phrases of all workers' documents, each as two words with a space between.

    A row of `tokens` has a document's words in order. `places` has the place of each of its columns
    in the vocabulary, or -1 for a word that is dropped, and so parts its neighbours.
    """
    width, words = len(vocabulary), places[tokens.indices].astype(np.int64)
    singles = job.allreduce(np.bincount(words[words >= 0], minlength=width))
    firsts, keys = _pairs(tokens, words, width)
    documents = np.searchsorted(tokens.indptr, firsts, side="right")
    order = np.lexsort((documents, keys))
    keys, documents = keys[order], documents[order]
    is_new = (np.diff(keys, prepend=-1) != 0) | (np.diff(documents, prepend=-1) != 0)
    mine = np.column_stack([np.ones(len(keys), np.int64), is_new])
    pairs = job.regroup(Table.from_rows(keys, mine))
    (left, right), (counts, spread) = np.divmod(pairs.ids, width), pairs.rows.reshape(-1, 2).T
    total = singles.sum() + 1.0
    npmi = np.log(counts * total / (singles[left] * 1.0 * singles[right])) / np.log(total / counts)
    is_kept = (spread >= _FEWEST) & (npmi >= _LEAST_NPMI) & (left != right)
    found = job.allreduce(_commonest(np.column_stack([-counts, left, right])[is_kept]), _commonest)
    return [f"{vocabulary[a]} {vocabulary[b]}" for _, a, b in found.tolist()]


def _commonest(*lists: np.ndarray) -> np.ndarray:
    """Join rows of a negated count and two words, and keep the lowest, in order."""
    rows = np.concatenate(lists)
    return rows[np.lexsort(rows.T[::-1])[:MAX_PHRASES]]


def joined(
    tokens: csr_array, words: list[str | None], phrases: Sequence[str]
) -> tuple[csr_array, list[str | None]]:
    """Count the tokens with each phrase as one word. Return the counts and their columns' words.

    `words` has each column's word, or None if it is dropped. Of overlapping phrases the first wins.
    """
    numbers = {word: n for n, word in enumerate(dict.fromkeys(filter(None, words)))}
    known = [pair for pair in (p.split(" ") for p in phrases) if all(w in numbers for w in pair)]
    wanted = np.array([numbers[a] * len(numbers) + numbers[b] for a, b in known], np.int64)
    ids = np.array([numbers.get(word or "", -1) for word in words], np.int64)[tokens.indices]
    firsts, keys = _pairs(tokens, ids, len(numbers))
    is_phrase = np.isin(keys, wanted)
    firsts, keys = firsts[is_phrase], keys[is_phrase]
    # In a run of overlapping phrases, every second one is taken.
    run_starts = np.maximum.accumulate(np.where(np.diff(firsts, prepend=-2) > 1, firsts, 0))
    is_taken = (firsts - run_starts) % 2 == 0
    order = np.argsort(wanted)
    ids[firsts[is_taken]] = len(numbers) + order[np.searchsorted(wanted[order], keys[is_taken])]
    ids[firsts[is_taken] + 1] = -1
    names: list[str | None] = [*numbers, *map("_".join, known), None]
    columns = np.where(ids < 0, len(names) - 1, ids).astype(np.int32)
    counts = csr_array((tokens.data, columns, tokens.indptr), (tokens.shape[0], len(names)))
    counts.sum_duplicates()
    return counts, names


def _pairs(tokens: csr_array, words: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Find where two kept words follow each other in a document, and number each such pair."""
    is_pair = np.append((words[:-1] >= 0) & (words[1:] >= 0), False)[: len(words)]
    is_pair[tokens.indptr[1:][np.diff(tokens.indptr) > 0] - 1] = False
    firsts = np.flatnonzero(is_pair)
    return firsts, words[firsts] * width + words[firsts + 1]
