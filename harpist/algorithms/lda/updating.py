"""What an update starts from, and how far it moved each topic."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from harpist import Frame, Job, Result, UserError
from harpist.algorithms.lda.model import Model
from harpist.kernels.dealing import uniform_draws
from harpist.learn.nearest import largest_in_columns

_RISING_WORDS, _SHOWN_TOPICS = 8, 5


def widened(job: Job, earlier: Result, words: int) -> Model:
    """Load a model, and give it empty rows for the words that have joined its vocabulary."""
    model, owners = Model.load(job, earlier), np.arange(words) % job.size
    mine, counts = np.flatnonzero(owners == job.rank), csr_array(model.word_topic)
    counts.resize((len(mine), len(model.totals)))
    job.note(
        f"Updating a model of {len(model.totals):,} topics and {model.totals.sum():,} tokens. "
        f"New words: {words - len(model.owners):,}."
    )
    return replace(model, word_topic=counts, words=mine, owners=owners)


def faded(job: Job, model: Model, forget: float) -> Model:
    """Drop this share of the counts, rounding at random in a way that no worker count changes."""
    counts = model.word_topic.copy()
    words = np.repeat(model.words, np.diff(counts.indptr))
    draws = uniform_draws(job.seed, words, counts.indices)
    counts.data = np.floor(counts.data * (1 - forget) + draws).astype(np.int32)
    counts.eliminate_zeros()
    totals = job.allreduce(counts.sum(axis=0, dtype=np.int64))
    if not totals.any():
        raise UserError(f"--forget {forget} leaves nothing of the model; train a new one instead")
    return replace(model, word_topic=counts, totals=totals)


def movements(job: Job, before: Model, after: Model, vocabulary: list[str]) -> Frame:
    """Show and list the topics by the Hellinger distance that their words' shares have moved."""
    old = before.rows(job, after.words).multiply(1 / np.maximum(before.totals, 1)).tocsr()
    new = after.word_topic.multiply(1 / np.maximum(after.totals, 1)).tocsr()
    distances = np.sqrt(job.allreduce((new.sqrt() - old.sqrt()).power(2).sum(axis=0)) / 2)
    rising = largest_in_columns(job, csr_array(new - old), after.words, _RISING_WORDS).ids
    order = np.argsort(-distances, kind="stable")
    words = [" ".join(vocabulary[id] for id in ids if id >= 0) for ids in rising[order]]
    moved = Frame({"topic": order, "distance": distances[order], "rising_words": words})
    job.show("The topics that moved most:")
    job.show(moved[:_SHOWN_TOPICS])
    return moved
