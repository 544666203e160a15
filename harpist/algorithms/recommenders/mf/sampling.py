"""The stages of `mf --solver gibbs`, from parsed ratings to a model."""

import numpy as np
from scipy.sparse import coo_array

from harpist import Job, Numbering
from harpist.algorithms.recommenders.comparison import NO_COMPARISON, Candidate, best_of
from harpist.algorithms.recommenders.evaluation import with_their_users
from harpist.algorithms.recommenders.fitted import Rows, Trained
from harpist.algorithms.recommenders.ids import cut_evenly
from harpist.algorithms.recommenders.mf.gibbs import FEATURES, Gibbs
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.pairs import Halves, Triples, rows_of
from harpist.algorithms.recommenders.reading import Parsed, Scale
from harpist.algorithms.recommenders.solvers import LANES
from harpist.kernels.memory import padded
from harpist.learn.metrics import NumberTally
from harpist.spill import SpillStore

_ROW_COST = 50  # Drawing a row takes about as long as this many of its ratings do.
_RATING_BYTES, _SCORED_EVERY = 50, 10


def sample(
    job: Job,
    parsed: Parsed,
    test: Parsed | None,
    users: Numbering,
    items: Numbering,
    settings: MfSettings,
) -> Trained:
    """Choose among the ranks, if there are several, and run the chain."""
    triples, scale = Triples.of(parsed, users, items), parsed.scale
    parsed.chunks.clear()
    _require_memory(job, triples, len(users), len(items), max(c.rank for c in settings.candidates))
    edges = [cut_evenly(job, ids, job.size, _ROW_COST) for ids in (users, items)]
    own_users = np.arange(*edges[0][job.rank : job.rank + 2])
    sweeps = settings.epochs or (200 if items.counts.sum() < 1e6 else 60)

    def halves_of(ratings: Triples) -> Halves:
        values = scale.standardised(ratings.values)
        return Halves.of(job, rows_of(job, edges[0], *ratings[:2], values, len(items)), *edges)

    [chosen, *others], compared = settings.candidates, NO_COMPARISON
    if others:
        kept, held_out = triples.split(job)
        part, held_out = halves_of(kept), with_their_users(job, held_out, own_users, len(users))

        def error(candidate: Candidate) -> float:
            chain = Gibbs(job, part, candidate.rank)
            for sweep in job.steps(sweeps):
                chain.sweep(sweep)
            return _rmse(job, *chain.rows(scale), held_out, scale)

        chosen, compared = best_of(job, settings.candidates, error, "held_out_rmse")

    tests = None
    if test is not None:
        tests = Triples.of(test, users, items)
        strangers = tests.where(tests.users == len(users))
        mine = with_their_users(job, tests, own_users, len(users))
        tests = Triples(*map(np.concatenate, zip(mine, strangers, strict=True)))
    chain = Gibbs(job, halves_of(triples), chosen.rank)
    state = job.state(
        users=chain.saved(0), items=chain.saved(1), priors=(chain.noise, chain.strengths)
    )
    chain.noise, chain.strengths = state.priors
    for sweep in job.steps(sweeps, "sweeps"):
        job.report(train_rmse=chain.sweep(sweep) * scale.deviation)
        state.priors = chain.noise, chain.strengths
        if tests is not None and (sweep + 1) % _SCORED_EVERY == 0:
            job.report(test_rmse=_rmse(job, *chain.rows(scale), tests, scale))

    rows, triples = chain.rows(scale), with_their_users(job, triples, own_users, len(users))
    errors = {"train_rmse": _rmse(job, *rows, triples, scale)}
    errors |= {} if tests is None else {"test_rmse": _rmse(job, *rows, tests, scale)}
    places = triples.users - edges[0][job.rank], triples.items
    rated = coo_array((np.ones(len(triples.users), bool), places), (len(own_users), len(items)))
    return Trained(*rows, [SpillStore().keep((rated.tocsr(), own_users))], errors, compared)


def _rmse(job: Job, users: Rows, items: Rows, ratings: Triples, scale: Scale) -> float:
    """Score the clipped predictions of ratings whose users are this worker's, or unknown."""
    items, first = items.everyones(job), int(users.numbers[:1].sum())
    p, q = (
        np.vstack([side.factors, np.zeros((1, side.factors.shape[1]), "f4")])
        for side in (users, items)
    )
    user_biases, item_biases = np.append(users.biases, 0), np.append(items.biases, 0)
    tally = NumberTally(scale.mean)
    for start in range(0, len(ratings.users), 1 << 14):
        user, item, value = (column[start : start + (1 << 14)] for column in ratings)
        user = np.minimum(user - first, len(users.numbers))
        scores = (
            scale.mean
            + user_biases[user]
            + item_biases[item]
            + np.einsum("ij,ij->i", p[user], q[item])
        )
        tally.add(value, scores.clip(scale.lowest, scale.highest))
    return tally.scores(job).model["rmse"]


def _require_memory(job: Job, triples: Triples, users: int, items: int, rank: int) -> None:
    """Check for room for this worker's ratings, its rows with their features, and what it pulls."""
    ratings, width = job.allreduce(len(triples.users)) / job.size, padded(rank + 1, LANES)
    pulled = (min(users, ratings) + min(items, ratings)) * max(width, FEATURES)
    own = (users + items) / job.size * (4 * width + 3 * FEATURES)
    job.require_memory(
        _RATING_BYTES * ratings + 4 * (own + pulled),
        f"Gibbs sampling at rank {rank}",
        "Use --solver sgd, a lower --rank, or more machines.",
    )
