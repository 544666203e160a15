"""The model of `lda`, as users load it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Frame, Given, Outputs, Result
from harpist.learn.doubts import doubt
from harpist.models import Description, DocumentModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.algorithms.lda.inference import WholeModel

EMPTY_TEXTS, NO_TOPIC = "Texts with no known word", "They get topic -1."


class TopicModel(DocumentModel):
    """The model of a result of `lda`, which is also its `result.model`.

    Args:
        result: A result of `lda`, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        result.require("lda", package="harpist")
        # Read now, so that the model outlives its files.
        self._corpus = self.corpus
        self._counted = result["topic_word"], result["alpha"], float(result.metrics["beta"])

    @cached_property
    def _whole(self) -> WholeModel:
        """The topics as the kernels take them. Loading a model does not yet import those."""
        from harpist.algorithms.lda.inference import WholeModel
        from harpist.algorithms.lda.priors import Priors

        topic_word, alpha, beta = self._counted
        return WholeModel(topic_word, Priors(alpha, beta))

    def apply(self, rows: object) -> Frame:
        """List the main topics of documents, as `harpist predict` does.

        Args:
            rows: As the `texts` of `transform`.

        Returns:
            The table of `doc_topics.csv`: `id`, `topic` and `weight`, for a document's largest
            topic and any others of at least 0.05. One without a known word has topic -1, with a
            `DataWarning`. The ids are those of a data frame, or else count from 0.
        """
        from harpist.algorithms.lda.inference import main_topics

        rows = list(rows) if isinstance(rows, Iterator) else rows
        counts = self._counts(rows, NO_TOPIC)
        ids = Given(rows, [self.text_column]).ids(self.result.options.get("id_column"))
        return main_topics(self._whole.weights(counts), ids)

    def transform(self, texts: object) -> np.ndarray:
        """Infer the shares of all topics in documents.

        Args:
            texts: A list of texts, a data frame with their column, or a SciPy matrix of counts with
                a column for each word of the vocabulary.

        Returns:
            An array of documents x topics, whose rows sum to 1. A document without a known word
            gets the prior's shares, with a `DataWarning`.
        """
        expected = self._whole.expected_counts(self._counts(texts, "They get the prior's shares."))
        expected += self._whole.alpha
        return expected / expected.sum(axis=1, keepdims=True)

    def files(self, answers: Frame) -> Outputs:
        """Say what `harpist predict` writes.

        Args:
            answers: What `apply` gave.

        Returns:
            Those, as `doc_topics`.
        """
        return {"doc_topics": answers}

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        texts = [" ".join(self._labels()[0].split()[:5])]
        return {
            "apply": {"rows": texts},
            "transform": {"texts": texts},
            **self.example_search(texts),
        }

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            That, with each topic's top words as the legend.
        """
        labels = self._labels()
        return Description(
            f"Finds a text's main topics, among the {len(labels):,} that it has learnt.",
            scores=("coherence_npmi", "perplexity"),
            legend=Frame({"topic": np.arange(len(labels)), "words": labels}),
        )

    def _labels(self) -> list[str]:
        """List each topic's top words, with a stem in its commonest spelling."""
        spelled = dict(zip(self._corpus.vocabulary, self._corpus.spellings or (), strict=False))
        labels = self.result["topic_summary"]["words"]
        return [" ".join(spelled.get(word, word) for word in label.split()) for label in labels]

    def _counts(self, texts: object, effect: str) -> csr_array:
        """Count the known words, in one order wherever they came from, and doubt empty texts."""
        counts = self._corpus.counts_of(texts, self.text_column)
        counts.sort_indices()
        counts.eliminate_zeros()
        doubt(EMPTY_TEXTS, np.count_nonzero(counts.indptr[1:] == counts.indptr[:-1]), effect)
        return counts
