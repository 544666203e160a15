"""The `corpus` command."""

from harpist import Corpus, Dense, Job, Outputs, Sparse, plugin
from harpist.algorithms.corpus.report import sections


@plugin(report=sections, title="A corpus")
def corpus(job: Job, documents: Corpus) -> Outputs:
    """Clean and count a collection of texts once, to train on it many times."""
    pipeline, unknown = documents.pipeline(), documents.unknown
    if pipeline["pipeline"]:  # Ready counts have none, and are in no order of frequency.
        job.show(f"The most frequent words: {' '.join(documents.vocabulary[:20])}")
    return {
        "counts": Sparse(documents.values, documents.row_ids),
        "documents": documents.per_row(),
        **({} if unknown is None else {"unknown": Dense(unknown[:, None], documents.row_ids)}),
        **pipeline,
        **documents.sizes(job),
    }
