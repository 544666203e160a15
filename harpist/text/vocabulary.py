"""Agrees on one vocabulary: words are regrouped by a hash, pruned by their owners, and gathered."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.errors import UserError
from harpist.runtime.job.job import Job
from harpist.text.options import CorpusOptions

_SMALL_CORPUS = 100  # With fewer documents, by default no word is too rare or too common.


class WordCounts(NamedTuple):
    """Some words, and how often and how widely each occurs."""

    words: list[str]
    occurrences: np.ndarray
    documents: np.ndarray  # How many hold each word.

    def take(self, rows: np.ndarray) -> "WordCounts":
        """Return the words at these positions, with their counts."""
        return WordCounts(
            [self.words[row] for row in rows.tolist()], self.occurrences[rows], self.documents[rows]
        )


def build_vocabulary(
    job: Job, words: list[str], counts: csr_array, options: CorpusOptions
) -> list[str]:
    """Choose the words to keep, most frequent first.

    `counts` has a column for each of `words`, which are those that this worker met.
    """
    columns = counts.sum(axis=0, dtype=np.int64), np.bincount(counts.indices, minlength=len(words))
    mine, table = WordCounts(words, *columns), Table(combiner=_merged)
    owners = np.array([zlib.crc32(word.encode()) % job.size for word in words], np.int64)
    for rank in range(job.size):
        table.add(rank, mine.take(np.flatnonzero(owners == rank)))
    owned = job.regroup(table)[job.rank]

    kept, dropped = _pruned(owned, job.allreduce(counts.shape[0]), options)
    dropped = dict(zip(dropped, job.allreduce(tuple(dropped.values())), strict=True))
    found = job.allreduce(len(owned.words))
    ranked = sorted(
        each for share in job.allgather(_ranked(kept)[: options.max_words]) for each in share
    )
    vocabulary = [word for _, word in ranked[: options.max_words]]
    dropped[f"--max-words {options.max_words}"] = found - sum(dropped.values()) - len(vocabulary)
    reasons = ", ".join(f"{count:,} by {rule}" for rule, count in dropped.items() if count)
    if not found:
        raise UserError(
            "no word is left after cleaning, which drops stop words, short words and words with "
            "digits. See --stop-words, --min-length and --keep-digits."
        )
    if not vocabulary:
        raise UserError(f"pruning dropped all {found:,} words: {reasons}. Loosen that.")
    if reasons:
        job.note(f"Of {found:,} distinct words, dropped {reasons}.")
    return vocabulary


def _merged(first: WordCounts, second: WordCounts) -> WordCounts:
    """Add two sets of counts, whose words may differ."""
    rows = {word: row for row, word in enumerate(first.words)}
    places = [rows.setdefault(word, len(rows)) for word in second.words]
    occurrences, documents = np.zeros((2, len(rows)), np.int64)
    for counts, its_rows in ((first, slice(len(first.words))), (second, places)):
        occurrences[its_rows] += counts.occurrences
        documents[its_rows] += counts.documents
    return WordCounts(list(rows), occurrences, documents)


def _pruned(
    counts: WordCounts, documents: int, options: CorpusOptions
) -> tuple[WordCounts, dict[str, int]]:
    """Return the words that pass the pruning rules, and how many each rule dropped."""
    is_small = documents < _SMALL_CORPUS
    least = options.min_documents or (1 if is_small else 3)
    share = options.max_share or (1 if is_small else 0.7)
    count, spread = counts.occurrences, counts.documents
    rules = {
        f"--min-count {options.min_count}": count < options.min_count,
        f"--min-documents {least}": spread < least,
        f"--max-share {share}": spread / documents > share,
        f"--min-tfidf {options.min_tfidf}": count / spread * np.log(documents / spread)
        < options.min_tfidf,
    }
    is_kept, dropped = np.ones(len(count), bool), {}
    for rule, fails in rules.items():
        dropped[rule] = int((is_kept & fails).sum())
        is_kept &= ~fails
    return counts.take(np.flatnonzero(is_kept)), dropped


def _ranked(counts: WordCounts) -> list[tuple[int, str]]:
    """Return pairs of a negated count and a word, which sort from the most frequent down."""
    return sorted(zip((-counts.occurrences).tolist(), counts.words, strict=True))
