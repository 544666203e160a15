"""The two kernels draw from the right distribution, and keep their counts whole."""

import itertools
from collections import Counter
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln
from workers import on_workers

import harpist
from harpist import Corpus, Frame
from harpist.algorithms.lda.priors import Priors, improved, log_likelihood
from harpist.algorithms.lda.sampling import dense
from harpist.algorithms.lda.sampling.chain import Chain
from harpist.algorithms.lda.sampling.sampler import LANES
from harpist.kernels.random import INCREMENT, MULTIPLIER, seeds
from harpist.learn.sharing import grid

SAMPLERS = ("dense", "ftree")


def share(job, counts):
    rows = np.array_split(np.arange(len(counts)), job.size)[job.rank]
    words = list(map(str, range(counts.shape[1])))
    values = csr_array(counts[rows].astype(np.int32))
    return Corpus(values, Frame({"id": rows}, order=rows), words, None)


def tokens_of(counts):
    """Each token's document and word, in the order of `Chain.assignments`."""
    return np.divmod(np.repeat(np.arange(counts.size), counts.reshape(-1)), counts.shape[1])


def recount(counts, assigned, topics):
    doc_topic, word_topic = (np.zeros((size, topics), int) for size in counts.shape)
    for matrix, rows in zip((doc_topic, word_topic), tokens_of(counts), strict=True):
        np.add.at(matrix, (rows, assigned), 1)
    return doc_topic, word_topic


def log_joint(doc_topic, word_topic, alpha, beta):
    def evidence(rows, prior):
        cells = (gammaln(rows + prior) - gammaln(prior)).sum()
        return cells - (gammaln(rows.sum(1) + prior.sum()) - gammaln(prior.sum())).sum()

    return evidence(doc_topic, alpha) + evidence(word_topic.T, np.full(len(word_topic), beta))


def resampler(chain, priors):
    """One worker's tokens, and a function that takes them through the kernel once."""
    tokens, blocks = chain._layout.tokens, chain._word_topic[0]
    [visit], totals = chain._layout.visits, chain._totals.local

    def resample(seed):
        blocks[0] = chain._sampler.visit(visit, blocks[0], totals, priors, np.full((1, 1), seed))

    return tokens, resample


# Three topics matter, in different vectors and different nodes of the tree.
TINY, LIKELY = np.array([[2, 1], [0, 1]]), [0, 9, 18]
TINY_PRIORS = Priors(np.where(np.isin(np.arange(19), LIKELY), 0.3 + np.arange(19) / 20, 1e-6), 0.5)


def distance_from_the_posterior(visits):
    states = list(itertools.product(LIKELY, repeat=TINY.sum()))
    exact = np.exp([log_joint(*recount(TINY, list(s), 19), *TINY_PRIORS) for s in states])
    found = np.array([visits[state] for state in states]) / visits.total()
    return (np.abs(found - exact / exact.sum()).sum() + 1 - found.sum()) / 2


@on_workers(counts=(1,))
def test_long_run_frequencies_match_the_exact_posterior(job, folder):
    for sampler in SAMPLERS:
        chain, visits = Chain(job, share(job, TINY), 19, sampler), Counter()
        tokens, resample = resampler(chain, TINY_PRIORS)
        order = np.argsort(chain._layout.serial_numbers())
        for seed in seeds(np.random.default_rng(0), 80_000):
            resample(seed)
            visits[tuple(tokens.topics[order].tolist())] += 1
        assert distance_from_the_posterior(visits) < 0.018, sampler


def test_that_check_catches_a_token_left_in_its_topics_total():
    """By the exact long-run frequencies of a sweep, with the fault and without."""
    (documents, words), (alpha, beta) = tokens_of(TINY), TINY_PRIORS
    states = list(itertools.product(LIKELY, repeat=TINY.sum()))
    for left_in, (least, most) in {1: (0.02, 1), 0: (0, 1e-9)}.items():
        sweep = np.eye(len(states))
        for token, (d, w) in enumerate(zip(documents, words, strict=True)):
            moves = np.zeros_like(sweep)
            for row, state in enumerate(states):
                doc_topic, word_topic = recount(TINY, list(state), 19)
                own = np.arange(19) == state[token]
                weights = (doc_topic[d] - own + alpha) * (word_topic[w] - own + beta)
                weights /= word_topic.sum(0) - own * (1 - left_in) + 2 * beta
                for topic in LIKELY:
                    moved = states.index((*state[:token], topic, *state[token + 1 :]))
                    moves[row, moved] = weights[topic] / weights[LIKELY].sum()
            sweep = sweep @ moves
        visits = Counter(dict(zip(states, np.linalg.matrix_power(sweep, 999)[0], strict=True)))
        assert least <= distance_from_the_posterior(visits) < most


@on_workers(counts=(1,))
def test_a_batched_dense_sweep_matches_its_numpy_twin(job, folder):
    for topics, mean in {5: 5, 37: 1, 300: 1}.items():  # The first batches fill several vectors.
        counts = np.random.default_rng(0).poisson(mean, (30, 40))
        priors = Priors(np.linspace(0.05, 0.5, topics), 0.1)
        chain = Chain(job, share(job, counts), topics, "dense")
        tokens, resample = resampler(chain, priors)
        words, expected = chain._layout.slices[0].members[tokens.rows], tokens.topics.astype(int)
        doc_topic, word_topic = recount(counts, chain.assignments().rows[:, 0], topics)
        by_lane = np.argsort(np.arange(topics) % LANES, kind="stable")
        state, size = 7, 1 + len(words) // dense._TOKENS_A_BATCH
        for batch in np.split(np.arange(len(words)), np.arange(size, len(words), size)):
            d, w = tokens.documents[batch], words[batch]
            np.add.at(doc_topic, (d, expected[batch]), -1)
            np.add.at(word_topic, (w, expected[batch]), -1)
            weights = (
                (doc_topic[d] + priors.alpha) * (word_topic[w] + 0.1) / (word_topic.sum(0) + 4)
            )
            for token, ends in zip(batch, weights[:, by_lane].cumsum(1), strict=True):
                state = (state * MULTIPLIER + INCREMENT) % 2**64
                expected[token] = by_lane[np.searchsorted(ends, (state >> 40) / 2**24 * ends[-1])]
            np.add.at(doc_topic, (d, expected[batch]), 1)
            np.add.at(word_topic, (w, expected[batch]), 1)
        resample(np.uint64(7))
        assert size > 1 and (tokens.topics == expected).mean() > 0.99  # Float32 rounds otherwise.


@on_workers(counts=(1, 2))
def test_extreme_draws_stay_in_bounds(job, folder):
    def before(state):
        return (state - INCREMENT) * pow(MULTIPLIER, -1, 2**64) % 2**64

    starts = [s for draw in (0, 2**64 - 1) for s in (before(draw), before(before(draw)))]
    counts = np.random.default_rng(0).poisson(2, (3, 9))
    with harpist.connect(job.comm.Split(job.rank)) as alone:  # At two workers, indices are checked.
        for sampler, topics, prior in itertools.product(SAMPLERS, (1, 7, 16, 65), (1e-6, 1e6)):
            chain = Chain(alone, share(alone, counts), topics, sampler)
            tokens, resample = resampler(chain, Priors(np.full(topics, prior), prior))
            for state in starts * 3:
                resample(np.uint64(state))
                assert tokens.topics.max() < topics
            expected = recount(counts, chain.assignments().rows[:, 0], topics)[0]
            np.testing.assert_array_equal(chain.doc_topic().toarray(), expected)


@on_workers
def test_counts_and_likelihood_equal_a_recount(job, folder):
    counts = np.random.default_rng(0).poisson(8 / np.arange(1, 61), (23, 60))
    counts[4], long = 0, counts.copy()
    long[7, 3] = 70_000  # More than 16 bits hold.
    cases = [(counts, 21, 1), (counts, 1, 1), (counts[:2], 3, 3), (counts, 300, 2), (long, 2, 1)]
    for (corpus, topics, threads), sampler in itertools.product(cases, SAMPLERS):
        priors = Priors(np.linspace(0.1, 0.2, topics), 0.05)
        with harpist.connect(job.comm, threads=threads) as threaded:
            mine = share(threaded, corpus)
            with patch.object(grid, "_FEWEST_EXAMPLES", 1):  # So that threads share out these few.
                chain = Chain(threaded, mine, topics, sampler)
            for _ in threaded.steps(3):
                chain.sweep(priors)
            doc_topic, word_topic = recount(
                corpus, job.allgather(chain.assignments()).rows[:, 0], topics
            )
            model, found = chain.model(priors), log_likelihood(threaded, chain.tally(), priors)
        np.testing.assert_array_equal(chain.doc_topic().toarray(), doc_topic[mine.row_ids])
        np.testing.assert_array_equal(model.word_topic.toarray(), word_topic[model.words])
        np.testing.assert_array_equal(model.totals, word_topic.sum(0))
        assert np.isclose(found, log_joint(doc_topic, word_topic, *priors) / corpus.sum(), 1e-9)


@on_workers(counts=(1, 3))
def test_learned_priors_maximise_the_likelihood_of_the_counts(job, folder):
    counts, priors = np.random.default_rng(0).poisson(0.5, (40, 50)), Priors(np.full(4, 0.1), 0.01)
    chain = Chain(job, share(job, counts), 4, "dense")
    for _ in job.steps(5):
        chain.sweep(priors)
    for _ in range(40):
        priors = improved(job, chain.tally(), priors)
    matrices = recount(counts, job.allgather(chain.assignments()).rows[:, 0], 4)
    alpha, beta = priors
    for factors in [*(1 + 0.02 * np.eye(5)), *(1 - 0.02 * np.eye(5))]:
        nearby = log_joint(*matrices, alpha * factors[:4], beta * factors[4])
        assert nearby < log_joint(*matrices, alpha, beta)
