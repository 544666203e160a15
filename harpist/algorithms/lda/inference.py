"""The topics of documents that the model was not trained on.

Each document's mixture is fitted by EM with the topics held fixed. Nothing in that is random
and no document affects another, so one gets the same answer alone as in any batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Corpus, Frame, Job, UserError
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.priors import Priors
from harpist.kernels import helper, kernel
from harpist.kernels.dealing import cut_by_weight, uniform_draws
from harpist.kernels.threads import ThreadPool
from harpist.kernels.words import at, put

_MOST_ROUNDS, _SETTLED = 100, 1e-3  # EM stops once less than this share of the tokens moved.
_CHUNK_CELLS, _FEWEST_DOCUMENTS = 1 << 22, 64
_MAIN_WEIGHT = 0.05  # A document's main topics are its largest, and any others with this much.
_NEGLIGIBLE = 1e-3  # A topic with a smaller share of a document's tokens is left out.


class _Matrix(NamedTuple):
    """The arrays of a CSR matrix, in the types that the kernel takes."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class WholeModel:
    """All of a model's counts in one process, from a matrix of topics x words."""

    def __init__(self, topic_word: csr_array, priors: Priors) -> None:
        counts = topic_word.T.tocsr()
        counts.sort_indices()
        scale = 1 / (counts.sum(axis=0, dtype=np.int64) + counts.shape[0] * priors.beta)
        self.alpha, self._fixed = priors.alpha, (_matrix(counts, counts.indices), *priors, scale)

    def expected_counts(self, counts: csr_array) -> np.ndarray:
        """Estimate each document's tokens of each topic."""
        seen, topics = _matrix(counts, counts.indices), len(self.alpha)
        nothing = seen._replace(offsets=np.zeros_like(seen.offsets))
        expected = np.zeros((counts.shape[0], topics))
        _fit(seen, nothing, *self._fixed, expected, *np.empty((2, topics)))
        return expected

    def weights(self, counts: csr_array) -> csr_array:
        """Estimate each document's shares of the topics, leaving out negligible topics."""
        step = max(1, _CHUNK_CELLS // len(self.alpha))
        chunks = (counts[first : first + step] for first in range(0, counts.shape[0] or 1, step))
        expected = vstack([_pruned(self.expected_counts(it)) for it in chunks], format="csr")
        return weights_of(expected, counts.sum(axis=1, dtype=np.float64), self.alpha)


def expected_counts(job: Job, corpus: Corpus, model: Model) -> csr_array:
    """Estimate each document's tokens of each topic, leaving out negligible topics."""
    fits = _fit_chunks(job, model, corpus.values, corpus.values[:, :0])
    return vstack([counts for counts, _ in fits], format="csr")


def weights_of(counts: csr_array, lengths: np.ndarray, alpha: np.ndarray) -> csr_array:
    """Compute the posterior mean share of each topic that a document has tokens of."""
    wholes = np.repeat(lengths + alpha.sum(), np.diff(counts.indptr))
    shares = (counts.data + alpha[counts.indices]) / wholes
    return csr_array((shares, counts.indices, counts.indptr), shape=counts.shape)


def main_topics(weights: csr_array, ids: np.ndarray, order: np.ndarray | None = None) -> Frame:
    """Make `doc_topics.csv`, in which an empty document has one row, with topic -1."""
    sizes = np.diff(weights.indptr)
    empty, starts = np.flatnonzero(sizes == 0), weights.indptr[:-1][sizes > 0]
    largest = np.maximum.reduceat(weights.data, starts)
    cells = np.flatnonzero(
        weights.data >= np.repeat(np.minimum(largest, _MAIN_WEIGHT), sizes[sizes > 0])
    )
    rows = np.append(np.searchsorted(weights.indptr, cells, side="right") - 1, empty)
    columns = {
        "id": ids[rows],
        "topic": np.append(weights.indices[cells], np.full(len(empty), -1)),
        "weight": np.append(weights.data[cells], np.zeros(len(empty))),
    }
    table = Frame(columns, order=None if order is None else order[rows])
    return table[np.lexsort((-columns["weight"], rows))]


def split_tokens(job: Job, corpus: Corpus) -> tuple[csr_array, csr_array]:
    """Split the counts into two random halves, in a way that no worker count changes."""
    counts = corpus.values
    entries = np.repeat(np.arange(counts.nnz), counts.data)
    documents = np.repeat(corpus.row_ids, np.diff(counts.indptr))[entries]
    repeats = np.arange(len(entries)) - (counts.data.cumsum() - counts.data)[entries]
    is_seen = uniform_draws(job.seed, documents, counts.indices[entries], repeats) < 0.5
    seen = counts.copy()
    seen.data = np.bincount(entries[is_seen], minlength=counts.nnz).astype(np.int32)
    seen.eliminate_zeros()
    if not job.allreduce(len(entries) - int(is_seen.sum())):
        raise UserError(
            "the documents for measuring perplexity have too few words that the model knows"
        )
    return seen, counts - seen


def perplexity(job: Job, model: Model, seen: csr_array, hidden: csr_array) -> float:
    """Measure perplexity: fit mixtures to the `seen` tokens, and predict the `hidden` ones."""
    mine = sum(log_probability for _, log_probability in _fit_chunks(job, model, seen, hidden))
    total, tokens = job.allreduce((float(mine), hidden.sum(dtype=np.int64)))
    return float(np.exp(-total / tokens))


def _fit_chunks(
    job: Job, model: Model, seen: csr_array, hidden: csr_array
) -> Iterator[tuple[csr_array, float]]:
    """Yield each chunk of documents' expected counts, and its hidden tokens' log-probability.

    A worker fetches the model's rows for a few chunks' words at a time, and its threads fit them.
    """
    topics, scale = len(model.totals), model.scale
    entries = np.diff(seen.indptr).astype(np.int64) + np.diff(hidden.indptr)
    cost = topics + entries * min(topics, 64)
    wanted = max(
        1 + int(cost.sum()) // _CHUNK_CELLS, min(job.threads, len(cost) // _FEWEST_DOCUMENTS)
    )
    chunks = job.allreduce(wanted, "max")
    edges = np.searchsorted(cut_by_weight(cost, chunks), np.arange(chunks + 1))

    def fetch(chunk: int) -> tuple[list[csr_array], np.ndarray, csr_array]:
        parts = [matrix[edges[chunk] : edges[chunk + 1]] for matrix in (seen, hidden)]
        is_used = np.zeros(len(model.owners), bool)
        is_used[parts[0].indices] = is_used[parts[1].indices] = True
        return parts, is_used, model.rows(job, np.flatnonzero(is_used))

    def fit(fetched: tuple[list[csr_array], np.ndarray, csr_array]) -> tuple[csr_array, float]:
        parts, is_used, rows = fetched
        rows.sort_indices()
        counts, places = np.zeros((parts[0].shape[0], topics)), is_used.cumsum() - 1
        seen_here, hidden_here = (_matrix(part, places[part.indices]) for part in parts)
        fixed = _matrix(rows, rows.indices), *model.priors, scale
        log_probability = _fit(seen_here, hidden_here, *fixed, counts, *np.empty((2, topics)))
        return _pruned(counts), log_probability

    return ThreadPool(job.threads).stream(fit, map(fetch, range(chunks)))


def _pruned(counts: np.ndarray) -> csr_array:
    """Drop each document's negligible topics."""
    floor = np.minimum(_NEGLIGIBLE * counts.sum(axis=1), counts.max(axis=1))
    return csr_array(np.where(counts >= floor[:, np.newaxis], counts, 0))


def _matrix(matrix: csr_array, columns: np.ndarray) -> _Matrix:
    """Convert a matrix for the kernel, with `columns` in place of its column indices."""
    return _Matrix(
        matrix.indptr.astype(np.int64), columns.astype(np.int32), matrix.data.astype(float)
    )


@kernel
def _fit(
    seen: _Matrix,
    hidden: _Matrix,
    word_topic: _Matrix,
    alpha: np.ndarray,
    beta: float,
    scale: np.ndarray,
    expected: np.ndarray,
    weights: np.ndarray,
    word_terms: np.ndarray,
) -> float:
    """Fit each document's mixture by EM, and return the hidden tokens' log-probability.

    `expected` is documents x topics. It starts as zeros, and gets the expected counts. `weights`
    and `word_terms` are scratch space, with a cell for each topic.
    """
    log_probability = 0.0
    for document in range(len(expected)):
        counts = expected[document]
        for _ in range(_MOST_ROUNDS):
            smoothing, prior_term = beta * _weigh(counts, alpha, scale, weights), 0.0
            word_terms[:] = 0.0
            for entry in range(seen.offsets[document], seen.offsets[document + 1]):
                word = seen.columns[entry]
                share = seen.values[entry] / (smoothing + _dot(word_topic, word, weights))
                prior_term += share * beta
                for cell in range(word_topic.offsets[word], word_topic.offsets[word + 1]):
                    topic = at(word_topic.columns, cell)
                    put(
                        word_terms,
                        topic,
                        at(word_terms, topic) + share * at(word_topic.values, cell),
                    )
            moved = tokens = 0.0
            for topic in range(len(counts)):
                count = weights[topic] * (word_terms[topic] + prior_term)
                moved, tokens = moved + abs(count - counts[topic]), tokens + count
                counts[topic] = count
            if moved <= _SETTLED * tokens:
                break
        smoothing = beta * _weigh(counts, alpha, scale, weights)
        for entry in range(hidden.offsets[document], hidden.offsets[document + 1]):
            probability = smoothing + _dot(word_topic, hidden.columns[entry], weights)
            log_probability += hidden.values[entry] * np.log(probability)
    return log_probability


@helper
def _weigh(counts: np.ndarray, alpha: np.ndarray, scale: np.ndarray, weights: np.ndarray) -> float:
    """Set `weights` to each topic's share of the document times its scale; return their sum."""
    whole = total = 0.0
    for topic in range(len(counts)):
        whole += counts[topic] + alpha[topic]
    for topic in range(len(counts)):
        weights[topic] = (counts[topic] + alpha[topic]) / whole * scale[topic]
        total += weights[topic]
    return total


@helper
def _dot(matrix: _Matrix, row: int, vector: np.ndarray) -> float:
    """Multiply one row of a sparse matrix by a dense vector."""
    total = 0.0
    for cell in range(matrix.offsets[row], matrix.offsets[row + 1]):
        total += at(matrix.values, cell) * at(vector, at(matrix.columns, cell))
    return total
