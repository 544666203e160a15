"""A model's files, and what the command shows of it."""

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Corpus, Frame, Job, Outputs, Sparse
from harpist.algorithms.lda.inference import expected_counts, main_topics, weights_of
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.reading import TrainingCorpus
from harpist.algorithms.lda.selection import Fit, Split
from harpist.learn.nearest import Ranking, largest_in_columns

_LABEL_WORDS, _SHOWN_TOPICS = 10, 100


def of_training(
    job: Job,
    corpus: TrainingCorpus,
    split: Split,
    fit: Fit,
    top_words: int,
    top_documents: int,
    keeps_excerpts: bool,
) -> Outputs:
    """Show the topics of a trained model, and return its files and metrics."""
    model, is_held_out = fit.model, split.is_held_out
    counts = expected = fit.doc_topic
    if split.training is not corpus:
        # A held-out document has no counts in the model, but its topics are inferred.
        order = np.argsort(np.argsort(is_held_out, kind="stable"))
        inferred = expected_counts(job, corpus[is_held_out], model)
        expected = vstack([counts, inferred], format="csr")[order]
        counts = vstack([counts, csr_array(inferred.shape, dtype=np.int32)], format="csr")[order]
    weights = weights_of(expected, corpus.lengths, model.priors.alpha)

    words = largest_in_columns(job, model.word_topic, model.words, max(top_words, _LABEL_WORDS))
    best = largest_in_columns(job, weights, corpus.row_ids, top_documents)
    summary = _summary(corpus, fit, words)
    job.show(Frame({name: summary[name][:_SHOWN_TOPICS] for name in ("topic", "share", "words")}))
    if len(summary) > _SHOWN_TOPICS:
        job.show(f"... and {len(summary) - _SHOWN_TOPICS:,} smaller topics")
    return {
        "topics": _topic_words(corpus, model, Ranking(*(a[:, :top_words] for a in words))),
        "topic_summary": summary,
        "doc_topics": main_topics(weights, corpus.documents["id"], corpus.row_ids),
        "top_documents": _top_documents(job, corpus, best),
        **(corpus.excerpts(job, [] if job.rank else best.ids) if keeps_excerpts else {}),
        "documents": corpus.per_row(tokens=corpus.lengths, held_out=is_held_out),
        "topic_word": Sparse(model.word_topic, model.words, is_transposed=True),
        "doc_topic": Sparse(counts, corpus.row_ids),
        "mixtures": Sparse(weights.astype(np.float32), corpus.row_ids),
        "alpha": model.priors.alpha,
        **(corpus.groups.shares(job, expected, "topic") if corpus.groups else {}),
        **corpus.pipeline(),
        **fit.scores,
        "beta": model.priors.beta,
        "topic_count": len(summary),
        **corpus.sizes(job),
    }


def _topic_words(corpus: Corpus, model: Model, ranking: Ranking) -> Frame:
    """Make `topics.csv`: each topic's top words and their probabilities."""
    topics, places = np.nonzero(ranking.ids >= 0)
    words = np.array(corpus.vocabulary, object)[ranking.ids[topics, places]]
    weights = (ranking.values[topics, places] + model.priors.beta) * model.scale[topics]
    return Frame({"topic": topics, "rank": places + 1, "word": words, "weight": weights})


def _top_documents(job: Job, corpus: Corpus, ranking: Ranking) -> Frame:
    """Make this worker's rows of `top_documents.csv`."""
    topics, places = np.nonzero(ranking.ids >= 0)
    row_ids = ranking.ids[topics, places]
    mine = np.flatnonzero(np.isin(row_ids, corpus.row_ids))
    ids = corpus.documents["id"][np.searchsorted(corpus.row_ids, row_ids[mine])]
    weights = ranking.values[topics, places][mine]
    return Frame(
        {"topic": topics[mine], "rank": places[mine] + 1, "id": ids, "weight": weights}, order=mine
    )


def _summary(corpus: Corpus, fit: Fit, words: Ranking) -> Frame:
    """Make `topic_summary.csv`, with a row for each topic."""
    totals, labels = fit.model.totals, words.ids[:, :_LABEL_WORDS].tolist()
    return Frame(
        {
            "topic": np.arange(len(totals)),
            "tokens": totals,
            "share": totals / totals.sum(),
            "alpha": fit.model.priors.alpha,
            "coherence_umass": fit.coherence.umass,
            "coherence_npmi": fit.coherence.npmi,
            "words": [" ".join(corpus.vocabulary[id] for id in ids if id >= 0) for ids in labels],
        }
    )
