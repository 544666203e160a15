"""Runs a chain: the warm-up, learning the priors, and when to stop."""

from types import SimpleNamespace

import numpy as np

from harpist import Corpus, Job, Snapshot
from harpist.algorithms.lda import coherence, priors
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.priors import Priors, WarmUp
from harpist.algorithms.lda.sampling.chain import Chain
from harpist.algorithms.lda.settings import LdaSettings

_CHECK_EVERY = 10  # Sweeps between checks of the likelihood, the priors and coherence.


def train(
    job: Job, corpus: Corpus, topics: int, settings: LdaSettings, past: Model | None = None
) -> tuple[Chain, SimpleNamespace]:
    """Run all sweeps, and return the chain and the job's state, which has `alpha` and `beta`."""
    chain = Chain(job, corpus, topics, settings.sampler, settings.sync, past)
    first = Priors(np.full(topics, settings.alpha or min(0.1, 10 / topics)), settings.beta)
    if past:
        first = past.priors
    state = job.state(
        assignments=Snapshot(chain.assignments, chain.assign),
        alpha=first.alpha,
        beta=first.beta,
        coherences=[],
    )
    warm_up = WarmUp.of(job, corpus, topics, settings.warm_up)
    done = 0
    for sweep in job.steps(settings.iterations, "sweeps"):
        current = Priors(state.alpha, state.beta)
        to_check = (settings.iterations - 1 - sweep) % _CHECK_EVERY
        if done <= sweep:  # Nomads run ahead of the steps, as far as the next check.
            done = sweep + min(1 + to_check, chain.sweeps_at_once)
            chain.sweep(*(warm_up.priors(current, each) for each in range(sweep, done)))
        if to_check:
            continue
        tally, is_warm = chain.tally(), sweep >= settings.warm_up
        if is_warm and not settings.fixed_priors:
            state.alpha, state.beta = current = priors.improved(job, tally, current)
        job.report(topics=topics, log_likelihood=priors.log_likelihood(job, tally, current))
        if is_warm and settings.stop_early:
            npmi = coherence.mean(coherence.measure(job, corpus, chain.model(current)).npmi)
            state.coherences.append(npmi)
            job.report(coherence_npmi=npmi)
            if coherence.has_levelled_off(state.coherences):
                job.note(f"With {topics} topics, coherence levelled off after {sweep + 1} sweeps.")
                break
    return chain, state
