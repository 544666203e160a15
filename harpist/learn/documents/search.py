"""Finds the training documents that are nearest to new ones, by TF-IDF or by their own vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Dense, Sparse, widened
from harpist.learn.nearest import Index
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.corpus import Corpus
from harpist.text.weighting import rarity_among, tf_idf

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_LISTED = 1000
# A document is stored as its heaviest words, at five bytes each. On 20 Newsgroups, the nearest by
# these has the query's label as often as the nearest by all words.
_MOST_WORDS = 100
# A search is exact unless its words occur in more documents than this, added up. Then the rarest
# words pick some candidates, which get their exact cosines.
_BUDGET, _CANDIDATES = 500_000, 50
_BATCH = 1 << 12


def searchable_words(job: Job, corpus: Corpus, earlier: Result | None = None) -> dict[str, object]:
    """Make the files that `Search` reads, from counts of words. All workers must call this.

    Args:
        job: The running job.
        corpus: This worker's documents.
        earlier: A result whose documents are to be found too, unless a new one has their id. Its
            vocabulary must be the start of the corpus's.

    Returns:
        The files, for the plugin to return.
    """
    from scipy.sparse import vstack

    counts, documents = corpus.values, corpus.documents
    holding = np.zeros(counts.shape[1], np.int64)
    np.add.at(holding, counts.indices, 1)
    total, holding = job.allreduce((len(corpus), holding))
    parts = []
    if earlier is not None and (old := _carried_over(job, earlier, documents, total)):
        parts, documents = [widened(old[0], len(holding))], Frame.concatenate([documents, old[1]])
        total, before = job.allreduce(len(documents)), earlier["search_frequencies"]
        # A document that was replaced still counts here, as only some of its words were stored.
        holding = (holding + np.pad(before, (0, len(holding) - len(before)))).clip(0, total)
    rows = _heaviest(counts, rarity_among(total, holding))
    rows = vstack([rows, *parts], "csr") if parts else rows
    return {
        "search_rows": Sparse(rows, np.asarray(documents.order)),
        "search_documents": documents,
        "search_frequencies": holding,
    }


def searchable_vectors(documents: Frame, vectors: np.ndarray) -> dict[str, object]:
    """Make the files that `Search` reads, from vectors.

    Args:
        documents: This worker's ids and kept columns, with their row ids as its `order`.
        vectors: A unit vector for each, or zeros for one that is never to be found.

    Returns:
        The files, for the plugin to return.
    """
    rows = Dense(vectors.astype(np.float16), np.asarray(documents.order))
    return {"search_rows": rows, "search_documents": documents}


class Search:
    """The documents of a result, ready to be searched. Many threads may use it at once.

    Args:
        result: A result with the files of `searchable_words` or `searchable_vectors`.

    Attributes:
        ids: The id of each row of the result's `search_documents`.
    """

    def __init__(self, result: Result) -> None:
        if "search_rows" not in result:
            flag = "similar" in result.options
            raise UserError(
                "this model cannot find similar documents, because it stored none: it was made "
                + ("with --no-similar." if flag else "by an earlier release.")
                + " Train it again."
            )
        rows = result["search_rows"]
        self.ids = np.concatenate([batch["id"] for batch in result.batches("search_documents")])
        if isinstance(rows, np.ndarray):
            rows = rows.astype(np.float32)
            rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-9)[:, None]
        else:
            self._rarity = rarity_among(len(self.ids), result["search_frequencies"])
            rows = self._weighted(rows)
        self._index = Index(rows)

    def nearest(self, queries: np.ndarray | csr_array, top: int) -> Frame:
        """Find each query's nearest documents, of those with which it has a positive cosine.

        Args:
            queries: Rows like those that were stored: counts of words, or unit vectors.
            top: The most documents to list for each, from 1 to 1,000.

        Returns:
            `query` and `row`, which count from 0, `rank` from 1, and the cosine as `score`. Of
            equal scores, the earlier row comes first.
        """
        if (
            isinstance(top, bool)
            or not isinstance(top, int | np.integer)
            or not 0 < top <= MOST_LISTED
        ):
            raise UserError(f"top must be a whole number from 1 to {MOST_LISTED:,}, not {top!r}")
        firsts = range(0, queries.shape[0] or 1, _BATCH)
        return Frame.concatenate([self._ranked(queries[n : n + _BATCH], n, top) for n in firsts])

    def _ranked(self, queries: np.ndarray | csr_array, first: int, top: int) -> Frame:
        """Search for a batch of queries, which are numbered on from `first`."""
        if not isinstance(queries, np.ndarray):
            queries = self._weighted(_heaviest(queries, self._rarity))
        links = self._index.nearest(queries, max(top, _CANDIDATES), budget=_BUDGET)
        numbers = np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))
        scores = links.data.astype(np.float64).round(5).clip(0, 1)
        ranks = 1 + np.arange(links.nnz) - links.indptr[numbers]
        best = np.lexsort((links.indices, -scores, numbers))[is_listed := ranks <= top]
        found = {"query": first + numbers[best], "rank": ranks[is_listed]}
        return Frame(found | {"row": links.indices[best], "score": scores[best]})

    def _weighted(self, counts: csr_array) -> csr_array:
        """Turn counts into unit rows of TF-IDF, in single precision."""
        from scipy.sparse import csr_array

        weights = np.empty(counts.nnz, np.float32)
        for first in range(0, counts.shape[0], _BATCH):
            batch, start = counts[first : first + _BATCH], counts.indptr[first]
            weights[start : start + batch.nnz] = tf_idf(batch, self._rarity).data
        return csr_array((weights, counts.indices, counts.indptr), counts.shape)


def _heaviest(counts: csr_array, rarity: np.ndarray) -> csr_array:
    """Keep each row's words of the highest TF-IDF, with their counts as bytes."""
    from scipy.sparse import csr_array

    small = np.empty(counts.nnz, np.uint8)
    np.clip(counts.data, 0, 255, out=small, casting="unsafe")
    rows = csr_array((small, counts.indices.copy(), counts.indptr.copy()), counts.shape)
    rows.eliminate_zeros()
    rows.sort_indices()
    for row in np.flatnonzero(np.diff(rows.indptr) > _MOST_WORDS):
        cells = slice(*rows.indptr[row : row + 2])
        weights = (1 + np.log(rows.data[cells], dtype=float)) * rarity[rows.indices[cells]]
        rows.data[cells][np.argsort(-weights, kind="stable")[_MOST_WORDS:]] = 0
    rows.eliminate_zeros()
    return rows


def _carried_over(
    job: Job, earlier: Result, new: Frame, count: int
) -> tuple[csr_array, Frame] | None:
    """Read this worker's share of the earlier rows and documents, to follow `count` new ones."""
    if "search_rows" not in earlier:
        job.note(
            "The earlier model stored no documents, so only the new ones can be found as similar."
        )
        return None
    total = sum(len(batch) for batch in earlier.batches("search_documents"))
    rows = np.array_split(np.arange(total), job.size)[job.rank]
    old = earlier.take("search_documents", rows)
    if job.allreduce(int(any(len(it) and not it["id"].dtype.hasobject for it in (old, new)))):
        job.note("Without a column of ids, only the new documents can be found as similar.")
        return None
    replaced = job.allreduce(set(new["id"].tolist()), set.union)
    is_kept = np.array([id not in replaced for id in old["id"].tolist()], bool)
    blank = np.full(len(old), "", object)
    table = Frame({name: old[name] if name in old.columns else blank for name in new}, count + rows)
    return earlier.take("search_rows", rows[is_kept]), table[is_kept]
