"""Agrees on one vocabulary: words are regrouped by a hash, pruned by their owners, and gathered."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist.collective import Table
from harpist.collective.routing import by_rank
from harpist.errors import UserError, listing
from harpist.runtime.job.job import Job
from harpist.text.counts.passes import column_totals
from harpist.text.options import CorpusOptions

_SHOWN = 6  # Of the words that a rule dropped.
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
    job: Job, words: list[str], counts: csr_array, options: CorpusOptions, is_quiet: bool = False
) -> list[str]:
    """Choose the words to keep, most frequent first.

    `counts` has a column for each of `words`, which are those that this worker met.
    """
    columns = column_totals(counts, len(words), job.threads)
    owned = _owned(job, WordCounts(words, *columns).take(np.flatnonzero(columns[0])))
    kept, dropped = _pruned(owned, job.allreduce(counts.shape[0]), options)
    _, ranked = _commonest(job, kept, options.max_words + _SHOWN)
    found = job.allreduce(len(owned.words))
    vocabulary = ranked[: options.max_words]
    rules = {rule: _commonest(job, words) for rule, words in dropped.items()}
    beyond = found - sum(count for count, _ in rules.values()) - len(vocabulary)
    rules[f"--max-words {options.max_words}"] = beyond, ranked[options.max_words :]
    reasons = ", ".join(
        f"{n:,} by {rule} ({listing(shown)})" for rule, (n, shown) in rules.items() if n
    )
    if not found:
        raise UserError(
            "no word is left after cleaning, which drops stop words, short words and words with "
            "digits. See --stop-words, --min-length and --keep-digits."
        )
    if not vocabulary:
        raise UserError(f"pruning dropped all {found:,} words: {reasons}. Loosen that.")
    if reasons and not is_quiet:
        job.note(f"Of {found:,} distinct words, dropped {reasons}.")
    return vocabulary


def note_dropped(
    job: Job, words: list[str], occurrences: np.ndarray, dropped: dict[str, list[int]]
) -> None:
    """Show the commonest words that each rule of cleaning dropped, given by their positions."""
    everything, reasons = WordCounts(words, occurrences, occurrences), []
    for rule in sorted(job.allreduce(set(dropped), set.union)):
        mine = everything.take(np.array(dropped.get(rule, []), np.intp))
        count, shown = _commonest(job, _owned(job, mine))
        reasons.append(f"{count:,} {rule}: {listing(shown)}")
    if reasons:
        job.note(
            f"Cleaning dropped these different words, the commonest first: {'; '.join(reasons)}."
        )


def _owned(job: Job, mine: WordCounts) -> WordCounts:
    """Send each word's counts to the worker that its hash picks, and add them up there."""
    if job.size == 1:
        return mine
    table = Table(combiner=_merged)
    owners = np.array([zlib.crc32(word.encode()) % job.size for word in mine.words], np.int64)
    for rank, rows in ({job.rank: owners[:0]} | dict(by_rank(owners))).items():
        table.add(rank, mine.take(rows))
    return job.regroup(table)[job.rank]


def _commonest(job: Job, owned: WordCounts, count: int = _SHOWN) -> tuple[int, list[str]]:
    """Count all workers' words, and list so many of the commonest."""
    least = np.sort(owned.occurrences)[-count:][:1].sum()
    best = _ranked(owned.take(np.flatnonzero(owned.occurrences >= least)))[:count]
    if job.size > 1:
        best = job.allreduce(best, lambda first, second: sorted([*first, *second])[:count])
    return job.allreduce(len(owned.words)), [word for _, word in best]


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
) -> tuple[WordCounts, dict[str, WordCounts]]:
    """Return the words that pass the pruning rules, and those that each rule dropped."""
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
        dropped[rule] = counts.take(np.flatnonzero(is_kept & fails))
        is_kept &= ~fails
    return counts.take(np.flatnonzero(is_kept)), dropped


def _ranked(counts: WordCounts) -> list[tuple[int, str]]:
    """Return pairs of a negated count and a word, which sort from the most frequent down."""
    return sorted(zip((-counts.occurrences).tolist(), counts.words, strict=True))
