"""SGD's kernels against plain NumPy twins, its losses against finite differences, and the store."""

import itertools
import os
import weakref

import numpy as np
import pytest
import scipy.sparse
from workers import on_workers

from harpist import UserError
from harpist.algorithms.recommenders.mf.biases import prior_counts
from harpist.algorithms.recommenders.mf.blocks import Blocks
from harpist.algorithms.recommenders.mf.kernels import RATING, Factors, kernels_for
from harpist.algorithms.sgd.linear import kernels as linear
from harpist.algorithms.sgd.linear.losses import BUILT_IN
from harpist.spill import SpillStore, read_ahead


@on_workers(counts=(2,))
def test_factorisation_steps_match_their_twin(job, folder):
    random = np.random.default_rng(0)
    for width, non_negative in ((8, True), (40, False)):
        block = np.empty(300, RATING)
        block["user"], block["item"] = random.integers([[7], [5]], size=(2, 300))
        block["value"] = random.normal(size=300)
        users, items = (
            Factors(
                *(random.uniform(-0.3 * (n > 4), 0.3, (rows, n)).astype("f4") for n in (width, 4))
            )
            for rows in (7, 5)
        )
        (p, a), (q, b) = ([array.astype(float) for array in side] for side in (users, items))
        errors = []
        for u, i, value in block.tolist():
            errors.append(error := value - a[u, 0] - b[i, 0] - p[u] @ q[i])
            s, t = 0.02 * a[u, 2], 0.02 * b[i, 2]
            p[u], q[i] = (
                p[u] + s * (error * q[i] - (0.1 + a[u, 1]) * p[u]),
                q[i] + t * (error * p[u] - (0.1 + b[i, 1]) * q[i]),
            )
            if non_negative:
                p[u], q[i] = p[u].clip(0), q[i].clip(0)
            for extras in (a[u], b[i]):
                extras[0] += 0.02 * extras[2] * (extras[3] * error - (1 - extras[3]) * extras[0])
        kernels = kernels_for(width, non_negative)
        assert kernels.descend(block, users, items, 0.02, 0.1) == pytest.approx(
            np.dot(errors, errors)
        )
        for found, expected in zip((*users, *items), (p, a, q, b), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)
        u, i = block["user"], block["item"]
        misses = (a[u, 0] + b[i, 0] + (p[u] * q[i]).sum(1)).clip(-0.2, 0.3) - block["value"]
        assert kernels.measure(block, users, items, -0.2, 0.3) == pytest.approx(misses @ misses)


@on_workers(counts=(2,))
def test_linear_steps_match_their_twin(job, folder):
    random = np.random.default_rng(0)
    dense = random.normal(size=(200, 16)).astype("f4")
    sparse = scipy.sparse.random_array((200, 9), density=0.2, rng=0, dtype="f4", format="csr")
    rows = np.hstack([dense, sparse.toarray(), np.ones((200, 1))])
    for loss, outputs in itertools.product(BUILT_IN.values(), (1, 3)):
        targets = random.integers(max(2, outputs), size=200).astype("f4")
        aims = np.tile(targets[:, None], outputs)
        if loss.classifies:
            aims = np.where(aims == (np.arange(3) if outputs > 1 else 1), 1.0, -1.0)
        chunk = linear.Chunk(dense, sparse.indptr, sparse.indices, sparse.data, targets)
        weights, twin, total = np.zeros((outputs, 26)), np.zeros((outputs, 26)), 0
        for row, aim in zip(rows, aims, strict=True):
            values, slopes = np.transpose([*map(loss.function, twin @ row, aim)])
            twin -= min(0.03, 0.5 / (row @ row)) * np.outer(slopes, row)
            total += values.sum()
        kernels = linear.kernels_for(loss)
        assert kernels.descend(
            chunk, 0, 200, weights, weights, linear.Step(0.03, 0.5)
        ) == pytest.approx(total)
        np.testing.assert_allclose(weights, twin, atol=1e-6)
        margins = rows @ weights.T
        found, score = kernels.measure(chunk, weights)
        assert found == pytest.approx(np.vectorize(loss.function)(margins, aims)[0].sum())
        if loss.classifies:
            assert (
                score
                == ((margins.argmax(1) if outputs > 1 else margins[:, 0] > 0) == targets).sum()
            )
        else:
            assert score == pytest.approx(((margins.max(1) - targets) ** 2).sum())


def test_the_penalty_is_the_proximal_step():
    weights, units = np.array([[-2.0, 0.1, 3.0, 5.0]]), np.array([1.0, 1.0, 2.0, 0.0])
    linear.penalise(weights, units, 0.5, 0.25)
    assert weights.tolist() == [[-1.5 / 1.25, 0, 1, 5]]


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_slope_matches_finite_differences(name):
    function = BUILT_IN[name].function
    for prediction, target in itertools.product([-800, -3.3, -0.2, 0.0, 0.7, 12, 800], [-1, 1]):
        above, below = (function(prediction + step, target)[0] for step in (1e-5, -1e-5))
        assert function(prediction, target)[1] == pytest.approx((above - below) / 2e-5, abs=1e-4)


def test_what_is_spilled_comes_back_and_has_no_name_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    store, values = (
        SpillStore.within("4kB"),
        [(np.arange(n * 40), np.empty(0, "f4")) for n in range(6)],
    )
    kept = [store.keep(value) for value in values]
    assert [bool(each.spaces) for each in kept] == [False] * 3 + [True] * 3
    assert not os.listdir(tmp_path)
    for found, expected in zip(read_ahead(kept), values, strict=True):
        assert [array.tolist() for array in found] == [array.tolist() for array in expected]


def test_an_empty_view_does_not_keep_its_base_in_memory():
    base = np.arange(9)
    kept, alive = SpillStore(0).keep(base[:0]), weakref.ref(base)
    del base
    assert alive() is None and len(kept.get()) == 0


def test_a_bad_size_or_spill_folder_is_explained(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="a size like 512MB"):
        SpillStore.within("256")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(UserError, match=r"cannot spill to .*absent.*Set TMPDIR"):
        SpillStore(0).keep(np.ones(3))


@on_workers(counts=(1, 3))
def test_the_prior_counts_of_biases_follow_their_planted_variance(job, folder):
    random = np.random.default_rng(0)
    user_biases = random.normal(0, 0.4**0.5, 5000)
    block, mine = np.empty(60_000, RATING), np.random.default_rng(job.rank)
    block["user"], block["item"] = mine.integers([[5000], [300]], size=(2, len(block)))
    block["value"] = user_biases[block["user"]] + mine.normal(0, 0.6**0.5, len(block))
    found = prior_counts(job, Blocks(np.array([[0, len(block)]]), block, []))
    assert found.users == pytest.approx(0.6 / 0.4, rel=0.1) and found.items > 200
    assert prior_counts(job, Blocks(np.zeros((1, 2), int), block, [])) == (3, 3)
