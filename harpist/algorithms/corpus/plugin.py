"""The `corpus` command."""

from harpist import Corpus, Job, Outputs, Sparse, plugin


@plugin(title="A corpus")
def corpus(job: Job, documents: Corpus) -> Outputs:
    """Clean and count a collection of texts once, to train on it many times."""
    pipeline = documents.pipeline()
    if pipeline["pipeline"]:  # Ready counts have none, and are in no order of frequency.
        job.show(f"The most frequent words: {' '.join(documents.vocabulary[:20])}")
    return {
        "counts": Sparse(documents.values, documents.row_ids),
        "documents": documents.per_row(),
        **pipeline,
        **documents.sizes(job),
    }
