"""Agrees on one vocabulary: words are regrouped by a hash, pruned by their owners, and gathered."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from harpist.collective import Table
from harpist.errors import UserError
from harpist.runtime.job.job import Job
from harpist.text.options import CorpusOptions

_SMALL_CORPUS = 100  # Documents. Below that, how many hold a word says too little to prune by.


class Tally(NamedTuple):
    words: list[str]
    counts: np.ndarray  # A row a word: its occurrences, and the documents that hold it.

    def take(self, rows: np.ndarray) -> "Tally":
        return Tally([self.words[row] for row in rows.tolist()], self.counts[rows])


def build_vocabulary(job: Job, words: list[str], counts: Any, options: CorpusOptions) -> list[str]:
    """The words to keep, most frequent first. `counts` has a column for each of this worker's."""
    columns = counts.sum(axis=0, dtype=np.int64), np.bincount(counts.indices, minlength=len(words))
    mine, table = Tally(words, np.stack(columns, axis=1)), Table(combiner=_merged)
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
    account = ", ".join(f"{count:,} by {rule}" for rule, count in dropped.items() if count)
    if not found:
        raise UserError(
            "no word is left after cleaning, which drops stop words, short words and words with "
            "digits. See --stop-words, --min-length and --keep-digits."
        )
    if not vocabulary:
        raise UserError(f"pruning dropped all {found:,} words: {account}. Loosen that.")
    if account:
        job.note(f"Of {found:,} distinct words, dropped {account}.")
    return vocabulary


def _merged(first: Tally, second: Tally) -> Tally:
    rows = {word: row for row, word in enumerate(first.words)}
    places = [rows.setdefault(word, len(rows)) for word in second.words]
    counts = np.zeros((len(rows), 2), np.int64)
    counts[: len(first.words)] = first.counts
    counts[places] += second.counts
    return Tally(list(rows), counts)


def _pruned(tally: Tally, documents: int, options: CorpusOptions) -> tuple[Tally, dict[str, int]]:
    """What is left, and how many words each rule dropped."""
    is_small = documents < _SMALL_CORPUS
    least = options.min_documents or (1 if is_small else 3)
    share = options.max_share or (1 if is_small else 0.7)
    count, spread = tally.counts.T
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
    return tally.take(np.flatnonzero(is_kept)), dropped


def _ranked(tally: Tally) -> list[tuple[int, str]]:
    return sorted(zip((-tally.counts[:, 0]).tolist(), tally.words, strict=True))
