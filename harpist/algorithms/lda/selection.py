"""Trains a model for each number of topics, scores it, and keeps the best."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Corpus, Documents, Job, Outputs, Snapshot, Table, UserError
from harpist.algorithms.lda import coherence, inference
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.priors import Priors, log_likelihood
from harpist.algorithms.lda.sampling.training import train
from harpist.algorithms.lda.settings import LdaSettings
from harpist.learn.selection import Comparison
from harpist.learn.splits import at_random

_FEWEST_A_TOPIC = 2  # Documents, and words. With fewer, the run warns.


class Split(NamedTuple):
    """The documents to train on, and those to measure perplexity on."""

    training: Corpus
    is_held_out: np.ndarray  # For each document of the input.
    halves: tuple[csr_array, csr_array] | None  # The test documents' seen and hidden tokens.


class Fit(NamedTuple):
    """A trained model and its scores. New topics are numbered from the largest down."""

    model: Model
    doc_topic: csr_array  # A row for each training document.
    coherence: coherence.Coherence
    scores: dict[str, float]


def split(job: Job, corpus: Corpus, holdout: float, test: Documents | None) -> Split:
    """Set aside a share `holdout` of the corpus for perplexity, or else use `test` if given."""
    is_held_out = at_random(job.seed, holdout, corpus.row_ids)
    if not holdout:
        halves = inference.split_tokens(job, corpus.alike(job, test)) if test else None
        return Split(corpus, is_held_out, halves)
    held, documents, tokens = job.allreduce(
        (is_held_out.sum(), len(corpus), corpus.lengths[~is_held_out].sum())
    )
    if not held or not tokens:
        raise UserError(
            f"--holdout {holdout} of {documents:,} documents leaves none to "
            f"{'train' if held else 'test'} on; change it, or pass --holdout 0"
        )
    job.note(f"Holding out {held:,} of {documents:,} documents to measure perplexity.")
    return Split(
        corpus[~is_held_out], is_held_out, inference.split_tokens(job, corpus[is_held_out])
    )


def best_of(
    job: Job, split: Split, counts: list[int], settings: LdaSettings, past: Model | None
) -> tuple[Fit, Outputs]:
    """Train with each number of topics, and return the most coherent fit and any comparison.

    Perplexity does not decide, because it nearly always favours more topics.
    """
    if past is None:
        _warn_of_small_corpus(job, split.training, max(counts))
    comparison = Comparison[Fit]("coherence_npmi", highest=True)
    for topics in counts:
        fit = _fit(job, split, topics, settings, past, is_last=topics == counts[-1])
        comparison.add({"topics": topics}, fit.scores, fit)
        del fit
    return comparison.best, comparison.conclude(job, "has the highest NPMI coherence")


def _warn_of_small_corpus(job: Job, corpus: Corpus, topics: int) -> None:
    """Warn if the corpus has too few documents or words to tell this many topics apart."""
    documents, words = job.allreduce(int((corpus.lengths > 0).sum())), len(corpus.vocabulary)
    if topics > 1 and min(documents, words) < _FEWEST_A_TOPIC * topics:
        job.note(
            f"Too few {'documents' if documents <= words else 'words'} for {topics:,} topics: "
            f"there are {documents:,} documents to train on, with {words:,} different words. Many "
            "topics will be empty, or will copy one document. Add documents, or pass --topics "
            f"{max(1, min(documents, words) // _FEWEST_A_TOPIC)} or fewer."
        )


def _fit(
    job: Job, split: Split, topics: int, settings: LdaSettings, past: Model | None, is_last: bool
) -> Fit:
    """Train and score one model."""
    chain, state = train(job, split.training, topics, settings, past)
    priors = Priors(state.alpha, state.beta)
    scores = {"log_likelihood": log_likelihood(job, chain.tally(), priors)}
    model, doc_topic = chain.model(priors), chain.doc_topic()
    if past is None:
        model, doc_topic = _by_size(model, doc_topic)
    state.assignments = None if is_last else _compact(chain.assignments())
    del chain

    coherences = coherence.measure(job, split.training, model)
    scores["coherence_umass"], scores["coherence_npmi"] = map(coherence.mean, coherences)
    if split.halves:
        scores["perplexity"] = inference.perplexity(job, model, *split.halves)
    return Fit(model, doc_topic, coherences, scores)


def _compact(assignments: Table) -> Snapshot:
    """Keep a finished chain for the checkpoints of later ones, without an id for each token."""
    first, topics = int(assignments.ids[:1].sum()), assignments.rows
    return Snapshot(lambda: Table.from_rows(first + np.arange(len(topics)), topics), lambda _: None)


def _by_size(model: Model, doc_topic: csr_array) -> tuple[Model, csr_array]:
    """Renumber the topics from the largest down. Both matrices change in place."""
    order = np.argsort(-model.totals, kind="stable")
    numbers = np.argsort(order).astype(np.int32)
    for counts in (model.word_topic, doc_topic):
        counts.indices[:] = numbers[counts.indices]
        counts.has_sorted_indices = False
        counts.sort_indices()
    priors = Priors(model.priors.alpha[order], model.priors.beta)
    return replace(model, totals=model.totals[order], priors=priors), doc_topic
