"""What the models of documents share: reading new texts, and finding similar documents."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist.io.data.frame import Frame
from harpist.learn.documents import Search
from harpist.learn.doubts import doubt
from harpist.models.model import Model
from harpist.text.corpus import Corpus

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class DocumentModel(Model):
    """A model with `similar`, if its plugin returned the files of `searchable_words`.

    Args:
        result: The result of the training job.
    """

    @cached_property
    def corpus(self) -> Corpus:
        """The vocabulary and the cleaning rules."""
        return Corpus.pipeline_of(self.result)

    @property
    def text_column(self) -> str:
        """The column of a data frame that holds the texts."""
        return self.result.options.get("text_column") or "text"

    @cached_property
    def search(self) -> Search:
        """The training documents, which are read when they are first searched."""
        return Search(self.result)

    def similar(self, texts: object, top: int = 10) -> Frame:
        """Find the training documents that are nearest to new ones.

        Args:
            texts: The new documents, as `apply` takes them.
            top: The most documents to list for each, from 1 to 1,000.

        Returns:
            `query`, which counts the new documents from 0, `rank` from 1, a training document's
            `id`, and the cosine as `score`. A text with no known word has no row, and gives a
            `DataWarning`.
        """
        found, _ = self.nearest(texts, top)
        ids = self.search.ids[found["row"]]
        return Frame(
            {"query": found["query"], "rank": found["rank"], "id": ids, "score": found["score"]}
        )

    def nearest(self, texts: object, top: int) -> tuple[Frame, np.ndarray]:
        """Do what `similar` does, but give rows of `search_documents` in place of ids.

        Args:
            texts: As for `similar`.
            top: As for `similar`.

        Returns:
            What `Search.nearest` gives, and the numbers of the queries that found nothing.
        """
        search, queries = self.search, self.queries(texts)
        found = search.nearest(queries, top)
        lonely = np.setdiff1d(np.arange(queries.shape[0]), found["query"])
        doubt(
            "Documents that are empty, or like none in training", len(lonely), "They get no rows."
        )
        return found, lonely

    def queries(self, texts: object) -> np.ndarray | csr_array:
        """Turn new documents into what `similar` compares.

        Args:
            texts: As for `similar`.

        Returns:
            Their counts of words. A model that stored `searchable_vectors` gives vectors instead.
        """
        counts, unknown = self.corpus.counts_and_unknown(texts, self.text_column)
        known = counts.sum(axis=1)
        strange = np.count_nonzero((unknown > 2 * known) & (known > 0))
        doubt("Texts whose words are mostly unknown", strange, "Their scores count only the rest.")
        return counts

    def example_search(self, texts: Sequence[object]) -> dict[str, dict[str, object]]:
        """Make the part of `example_calls` that offers `similar`.

        Args:
            texts: Documents that the model knows.

        Returns:
            That call, or nothing if the result stored no documents.
        """
        return {"similar": {"texts": texts, "top": 3}} if "search_rows" in self.result else {}
