"""The model of `lda`, as users load it."""

import numpy as np

from harpist import Corpus, Result


class TopicModel:
    """The model of a result of `lda`, which is also its `result.model`.

    Args:
        result: A result of `lda`, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        result.require("lda", package="harpist")
        self._corpus = Corpus.pipeline_of(result)
        self._column = result.options.get("text_column")
        self._alpha, self._beta = result["alpha"], float(result.metrics["beta"])
        counts = result["topic_word"].T.tocsr()
        counts.sort_indices()
        self._scale = 1 / (counts.sum(axis=0, dtype=np.int64) + counts.shape[0] * self._beta)
        self._words = (
            counts.indptr.astype(np.int64),
            counts.indices.astype(np.int32),
            counts.data.astype(float),
        )

    def transform(self, texts: object) -> np.ndarray:
        """Infer the topics of documents, as `harpist predict` does.

        Args:
            texts: A list of texts, a data frame with their column, or a SciPy matrix of counts with
                a column for each word of the vocabulary.

        Returns:
            An array of documents x topics, whose rows sum to 1. A document without a known word
            gets the prior's shares.
        """
        from harpist.algorithms.lda.inference import mixtures

        counts = self._corpus.counts_of(texts, self._column)
        return mixtures(counts, self._words, self._alpha, self._beta, self._scale)

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        words = self._corpus.spellings or self._corpus.vocabulary
        return {"transform": {"texts": [" ".join(words[:5])]}}
