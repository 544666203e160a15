"""The `lda` and `lda-infer` commands."""

from typing import Annotated, Literal

from harpist import Corpus, Documents, Job, Outputs, Range, Result, Sparse, UserError, plugin
from harpist.algorithms.lda.mixtures import mixture_rows
from harpist.algorithms.lda.reading import TrainingCorpus
from harpist.algorithms.lda.report import METRICS, sections
from harpist.algorithms.lda.settings import MAX_TOPICS, LdaSettings, warm_up_of
from harpist.algorithms.lda.topic_model import EMPTY_TEXTS, NO_TOPIC, TopicModel
from harpist.learn.documents import searchable_words
from harpist.learn.report import answer_sections

_USUAL_TOPICS, _USUAL_BETA = (20,), 0.01


@plugin(
    steps="iterations",
    curves_by="topics",
    model=TopicModel,
    predictor="lda-infer",
    report=sections,
    title="Topics",
    metrics=METRICS,
    rows="doc_topics",
    read_rows=mixture_rows,
)
def lda(
    job: Job,
    corpus: Annotated[TrainingCorpus, "texts, ready counts, or a result of `harpist corpus`"],
    *,
    topics: Annotated[
        tuple[int, ...], "the number of topics; give several to compare them", Range(1, MAX_TOPICS)
    ] = _USUAL_TOPICS,
    iterations: Annotated[int, "sweeps over all tokens", Range(0)] = 500,
    warm_up: Annotated[
        int | None,
        "how many of the first sweeps use heavier priors (default: 60, or a third if that is less)",
        Range(0),
    ] = None,
    alpha: Annotated[
        float | None,
        "each topic's prior weight in a document (default: 0.1, or 10 / topics if that is less)",
        Range(1e-6, 1e6),
    ] = None,
    beta: Annotated[float, "each word's prior weight in a topic", Range(1e-6, 1e6)] = _USUAL_BETA,
    fixed_priors: Annotated[bool, "do not learn alpha and beta"] = False,
    sampler: Annotated[
        Literal["auto", "dense", "ftree"], "dense is faster for few topics, and ftree for many"
    ] = "auto",
    sync: Annotated[
        Literal["rotate", "nomad"],
        "how the model passes between workers: in step, or (nomad) as each is ready",
    ] = "rotate",
    stop_early: Annotated[bool, "stop once the topics' coherence no longer improves"] = False,
    test: Annotated[Documents | None, "documents to measure perplexity on"] = None,
    holdout: Annotated[
        float | None,
        "the share of the input to set aside for perplexity (default: 0.1 if --topics has several)",
        Range(0, below=1),
    ] = None,
    forget: Annotated[
        float, "with --update, the share of the past to forget", Range(0, below=1)
    ] = 0.0,
    top_words: Annotated[int, "words to list for each topic", Range(1, 1000)] = 20,
    top_documents: Annotated[int, "documents to list for each topic", Range(1, 1000)] = 10,
    excerpts: Annotated[bool, "store how the top documents begin, for the report"] = True,
    similar: Annotated[bool, "store each document's main words, to find similar ones"] = True,
) -> Outputs:
    """Find the topics of a collection of texts (latent Dirichlet allocation)."""
    from harpist.algorithms.lda import outputs, selection, updating

    counts = list(dict.fromkeys(topics))
    if not counts or (test and holdout):
        raise UserError("give --test or --holdout, not both" if counts else "--topics is empty")
    before = past = None
    if (earlier := corpus.earlier) is not None:
        counts, asked = [int(earlier.metrics["topic_count"])], counts
        if asked not in (counts, list(_USUAL_TOPICS)):
            raise UserError(f"an update keeps the model's {counts[0]:,} topics; leave out --topics")
        if alpha is not None or beta != _USUAL_BETA:
            raise UserError(
                "an update starts from the model's priors; leave out --alpha and --beta"
            )
        before = updating.widened(job, earlier, len(corpus.vocabulary))
        past = updating.faded(job, before, forget)
    elif forget:
        raise UserError("--forget applies only with --update")
    if holdout is None and not test and len(counts) > 1:
        holdout = 0.1
    split = selection.split(job, corpus, holdout or 0, test)
    warm_up = warm_up_of(warm_up, iterations)
    settings = LdaSettings(
        iterations, warm_up, alpha, beta, fixed_priors, sampler, sync, stop_early
    )
    best, compared = selection.best_of(job, split, counts, settings, past)
    files = outputs.of_training(job, corpus, split, best, top_words, top_documents, excerpts)
    if similar:
        files = {**files, **searchable_words(job, corpus, earlier)}
    if before:
        return {**files, "moved": updating.movements(job, before, best.model, corpus.vocabulary)}
    return {**files, **compared}


@plugin(
    report=answer_sections,
    title="The topics of new documents",
    rows="doc_topics",
    read_rows=mixture_rows,
)
def lda_infer(
    job: Job,
    model: Annotated[Result, "a result of `harpist lda`"],
    documents: Annotated[Documents, "texts or counts"],
) -> Outputs:
    """The topics of new documents, by a trained LDA model."""
    from harpist.algorithms.lda import inference
    from harpist.algorithms.lda.model import Model

    model.require("lda", package="harpist")
    documents.use_columns_of(model)
    corpus, shard = Corpus.pipeline_of(model).alike(job, documents), Model.load(job, model)
    if empty := job.allreduce(int((corpus.lengths == 0).sum())):
        job.note(f"{EMPTY_TEXTS}: {empty:,}. {NO_TOPIC}")
    expected = inference.expected_counts(job, corpus, shard)
    weights = inference.weights_of(expected, corpus.lengths, shard.priors.alpha)
    return {
        "doc_topics": inference.main_topics(weights, corpus.documents["id"], corpus.row_ids),
        "documents": corpus.per_row(tokens=corpus.lengths),
        "mixtures": Sparse(weights.astype("float32"), corpus.row_ids),
        "alpha": shard.priors.alpha,
        **corpus.sizes(job),
    }
