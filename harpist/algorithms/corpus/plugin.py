"""The `corpus` command."""

from harpist import Corpus, Job, Outputs, Sparse


def corpus(job: Job, documents: Corpus) -> Outputs:
    """Clean and count a collection of texts once, to train on it many times."""
    if documents.cleaning:
        job.show(f"The most frequent words: {' '.join(documents.vocabulary[:20])}")
    return {
        "counts": Sparse(documents.values, documents.row_ids),
        "documents": documents.per_row(),
        **documents.pipeline(),
        **documents.sizes(job),
    }
