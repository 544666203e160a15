"""The trees' kernels against plain NumPy twins."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from harpist.algorithms.trees.binning.cuts import Cuts, edges_between
from harpist.algorithms.trees.binning.groupings import Groupings, codes_of
from harpist.algorithms.trees.blocks import Blocks
from harpist.algorithms.trees.ensemble import joined, sums_of
from harpist.algorithms.trees.grower import Grower, Shape
from harpist.algorithms.trees.kernels import gradients
from harpist.algorithms.trees.kernels.frontier import Rules
from harpist.algorithms.trees.kernels.layout import NODE, Binned
from harpist.algorithms.trees.reasons import Reasons
from harpist.kernels.threads import ThreadPool
from harpist.learn.encoder import Features
from harpist.spill import SpillStore

pytestmark = pytest.mark.slow

SIZES = np.array([256, 40, 4, 9, 3, 6, 5])  # Of bins. The last two features may be held sparsely.
ABSENT = 2


def table(seed, rows=2500):
    """Bins with missing cells, and whole gradients and curvatures."""
    random = np.random.default_rng(seed)
    bins = random.integers(1, SIZES, (rows, len(SIZES)))
    bins[:, 5:] = np.where(random.random((rows, 2)) < 0.7, ABSENT, bins[:, 5:])
    bins[random.random(bins.shape) < [0.1, 0, 0.2, 0, 0, 0.05, 0]] = 0
    signal = np.sin(bins / SIZES * 5) @ random.normal(size=len(SIZES)) + bins[:, 2] * bins[:, 6] / 4
    slopes = np.rint(9000 * (signal - signal.mean() + random.normal(size=rows))).astype(np.int64)
    return bins, slopes, random.integers(500, 1500, rows)


def binned(bins, dense):
    by_row = np.zeros((len(bins), 8), np.uint8)
    by_row[:, :dense] = bins[:, :dense]
    rows, features = np.nonzero((bins != ABSENT) & (np.arange(len(SIZES)) >= dense))
    starts = rows.searchsorted(np.arange((len(bins) + 1) * (dense < len(SIZES))))
    entries = starts, features.astype(np.int32), bins[rows, features].astype(np.uint8)
    absent = np.uint8(ABSENT) * (np.arange(len(SIZES)) >= dense)
    return Binned(by_row, by_row[:, :dense].T.copy(), *entries, absent)


def grown(bins, slopes, curvatures, rules, dense=7, threads=1, groups=1):
    blocks = Blocks(ThreadPool(threads), len(bins), SpillStore(10**9), groups * 10**9)
    shape = Shape(SIZES, np.zeros(len(SIZES), np.int64), rules.leaves, rules.is_depth_first)
    grower = Grower(None, binned(bins, dense), blocks, shape)
    grower.sample.words[:] = (slopes << 32) + curvatures
    grower.sample.order[:] = np.arange(len(bins))
    return grower.grow(rules, np.diff(blocks.edges), len(bins), int(grower.sample.words.sum()))


def plain_tree(bins, slopes, curvatures, rules):
    """Try every cut of every leaf, and split the best few leaves in each round."""

    def leaf(rows, parent=None, trust=1.0):
        slope, curvature = slopes[rows].sum(), curvatures[rows].sum()
        prior, smoothing = (0, 0) if parent is None else (parent, rules.smoothing)
        step = (smoothing * prior - slope) / (curvature + rules.l2 + smoothing)
        node = SimpleNamespace(rows=rows, value=prior + trust * (step - prior), gain=0, test=None)
        least = (rules.min_rows - 1) * curvature / len(rows)
        for feature, missing_right in itertools.product(range(len(SIZES)), (1, 0)):
            cells = bins[rows, feature]
            filled = np.unique(cells[cells > 0])
            lefts = np.where(cells == 0, not missing_right, cells <= filled[:, None])
            sides = [(side @ slopes[rows], side @ curvatures[rows]) for side in (lefts, ~lefts)]
            is_allowed = (sides[0][1] > least) & (sides[1][1] > least)
            gains = sum(g**2.0 / np.maximum(h + rules.l2, 1) for g, h in sides)
            gains = (gains - slope**2.0 / (curvature + rules.l2)) * is_allowed
            if len(rows) >= 2 * rules.min_rows and gains.max(initial=0) > node.gain * (1 + 1e-12):
                node.gain, node.test = gains.max(), (feature, lefts[gains.argmax()])
        return node

    nodes, leaves = [leaf(np.arange(len(bins)))], 1
    waiting = [node for node in nodes if node.test]
    while count := min(
        len(waiting), rules.leaves - leaves, (leaves + 1) // 2, 1 + min(7, rules.leaves // 8)
    ):
        waiting.sort(key=lambda node: -node.gain)
        for node in [waiting.pop(0) for _ in range(count)]:
            node.left, trust = len(nodes), node.gain / (node.gain + rules.doubt)
            nodes += [leaf(node.rows[s], node.value, trust) for s in (node.test[1], ~node.test[1])]
            waiting += [child for child in nodes[-2:] if child.test]
        leaves += count
    return nodes


def plain_leaves(nodes, bins):
    leaves = np.zeros(len(bins), int)
    while (at := nodes[leaves])["left"].any():
        cells = bins[np.arange(len(bins)), at["feature"]]
        is_right = np.where(cells == 0, at["missing_right"], cells > at["bin"])
        leaves = np.where(at["left"] > 0, at["left"] + is_right, leaves)
    return leaves


@pytest.mark.parametrize(
    ("seed", "how"),
    [(0, {}), (1, {"dense": 5}), (2, {"threads": 2, "dense": 5}), (3, {"groups": 2})],
)
def test_a_plain_twin_grows_the_same_tree(seed, how):
    bins, slopes, curvatures = table(seed)
    rules = Rules(23, 30, False, 1.0, 0, l2=2000.0, rate=0.5, smoothing=5000.0, doubt=1e6)
    tree, twin = (
        grown(bins, slopes, curvatures, rules, **how),
        plain_tree(bins, slopes, curvatures, rules),
    )
    nodes = tree.nodes.view(NODE)
    assert len(nodes) == len(twin) == 45
    assert nodes["left"].tolist() == [getattr(node, "left", 0) for node in twin]
    assert nodes["rows"].tolist() == [len(node.rows) for node in twin]
    np.testing.assert_allclose(tree.values[:, 0], [node.value / 2 for node in twin], 1e-5, 1e-9)
    leaves = plain_leaves(nodes, bins)
    for number, node in enumerate(twin):
        if nodes["left"][number]:
            assert nodes["feature"][number] == node.test[0]
            assert tree.gains[number] == pytest.approx(node.gain, rel=1e-5)
        else:
            assert np.flatnonzero(leaves == number).tolist() == node.rows.tolist()


def test_a_tree_that_goes_depth_first_ends_with_the_leaves_of_the_twin():
    bins, slopes, curvatures = table(4, 600)
    rules = Rules(600, 8, True, 1.0, 0)
    leaves = plain_leaves(grown(bins, slopes, curvatures, rules).nodes.view(NODE), bins)
    twin = [node for node in plain_tree(bins, slopes, curvatures, rules) if not node.test]
    assert len(twin) == len(set(leaves)) > 40
    assert all(len(set(leaves[node.rows])) == 1 for node in twin)


@pytest.mark.parametrize("dense", [7, 5])
def test_small_trees_and_large_ones_give_each_row_its_leafs_value(dense):
    bins, slopes, curvatures = table(5, 4500)
    rules = [Rules(leaves, 1, False, 0.5, leaves) for leaves in (1, 2, 256, 400)]
    trees = [grown(bins, slopes, curvatures, each) for each in rules]
    assert [len(tree.gains) for tree in trees] == [1, 3, 511, 799]
    values = [tree.values[plain_leaves(tree.nodes.view(NODE), bins), 0] for tree in trees]
    found = sums_of(joined(trees), binned(bins, dense), 2, ThreadPool(2))
    np.testing.assert_array_equal(found, np.array(values, float).reshape(2, 2, -1).sum(axis=0))


def test_reasons_are_the_shapley_values_of_all_subsets_of_the_columns():
    bins, slopes, curvatures = table(6, 400)
    tree = grown(bins, slopes, curvatures, Rules(40, 2, False, 0.5, 1))
    nodes, columns = (
        tree.nodes.view(NODE),
        np.array([0, 1, 2, 2, 3, 4, 5]),
    )  # Two are of one column.

    def expected(row, known, node=0):
        if not (left := nodes["left"][node]):
            return float(tree.values[node, 0])
        _, feature, highest, missing_right, rows = nodes[node].tolist()
        if columns[feature] in known:
            return expected(
                row, known, left + (row[feature] > highest if row[feature] else missing_right)
            )
        return sum(nodes["rows"][n] / rows * expected(row, known, n) for n in (left, left + 1))

    reasons = Reasons(joined([tree]), np.column_stack([columns] * 2), 6, 1)
    found = reasons.of(binned(bins[:3], 5), np.zeros(3, int), ThreadPool(1)).toarray()
    assert reasons.typical()[0] == pytest.approx(expected(bins[0], ()))
    for (row, effects), column in itertools.product(zip(bins, found, strict=False), range(6)):
        others = [other for other in range(6) if other != column]
        subsets = (known for size in range(6) for known in itertools.combinations(others, size))
        shapley = sum(
            (expected(row, (*known, column)) - expected(row, known))
            / (6 * math.comb(5, len(known)))
            for known in subsets
        )
        assert effects[column] == pytest.approx(shapley, abs=1e-9)


@pytest.mark.parametrize("kind", ["LOGISTIC", "SOFTMAX", "SQUARED", "POISSON", "QUANTILE"])
def test_words_are_the_weighted_derivatives_of_each_loss(kind):
    random, rows, team = np.random.default_rng(7), 3001, ThreadPool(1).team
    margins = random.normal(size=(3 if kind == "SOFTMAX" else 1, rows))
    targets = random.integers(2 if kind == "LOGISTIC" else 3, size=rows).astype(float)
    weights = random.choice([0, 0.5, 2], rows).astype(np.float32)
    margin, error, is_first = margins[0], margins[0] - targets, targets == 0
    chance = softmax(margins, axis=0)[0] if kind == "SOFTMAX" else expit(margin)
    slope, mean = (error > 0) - 0.8, np.exp(margin)
    slopes, curvatures, losses = {
        "LOGISTIC": (
            chance - targets,
            chance * (1 - chance),
            np.logaddexp(0, margin) - margin * targets,
        ),
        "SOFTMAX": (
            chance - is_first,
            chance * (1 - chance),
            logsumexp(margins, axis=0)
            - margins[targets.astype(int) % len(margins), np.arange(rows)],
        ),
        "SQUARED": (error, 1, error**2 / 2),
        "POISSON": (
            mean - targets,
            mean,
            mean - targets + targets * np.log((targets + is_first) / mean),
        ),
        "QUANTILE": (slope, abs(slope) * 0.25 / (abs(error) + 0.25), slope * error),
    }[kind]
    keys = random.integers(2**32, size=rows, dtype=np.uint32)
    room = np.zeros(rows), np.zeros(rows, np.int64), np.zeros(rows, np.uint32), np.zeros((1, 2048))
    learner = gradients.Learner(targets, weights, keys, margins, *room)
    loss, edges = gradients.Loss(getattr(gradients, kind), 0.8, 1e3, 2.0**20), np.array([0, rows])
    gradients.normalise(team, learner, edges)
    scales, totals = gradients.Scales(2.0**16, 2.0**15, 0.25), np.zeros((1, 5), np.int64)
    gradients.draw_words(team, learner, loss, scales, gradients.Draw(0, 0.5, 9), edges, totals)

    words = learner.words[drawn := learner.order[: totals[0, 0]]]
    assert weights[drawn].all() and len(drawn) == pytest.approx(np.count_nonzero(weights) / 2, 0.1)
    np.testing.assert_allclose(words >> 32, (slopes * weights)[drawn] * 2**16, 1e-7, 1)
    np.testing.assert_allclose(words % 2**32, (curvatures * weights)[drawn] * 2**15, 1e-7, 1)
    sizes = [(abs(slopes) * weights).sum(), (curvatures * weights).sum()]
    assert totals[0, 1] == words.sum() and totals[0, 2:4] / 2**20 == pytest.approx(sizes, 1e-4)
    whole, rest = gradients.sum_losses(learner, loss, np.arange(rows), weights, 256.0)
    assert (whole + rest / 2**30) / 256 == pytest.approx(losses @ weights, 1e-6)


def test_a_value_is_in_the_bin_after_the_edges_below_it():
    random = np.random.default_rng(8)
    values = np.column_stack([random.normal(size=9000), random.poisson(2, 9000)])
    edges = [edges_between(*np.unique(column, return_counts=True), 255) for column in values.T]
    assert len(edges[0]) == 254 and edges[1].tolist()[:3] == [0.5, 1.5, 2.5]
    values[:5] = np.array([np.nan, 1e300, -1e300, edges[0][15], edges[1][1]])[:, None]
    starts = np.cumsum([0, *map(len, edges)])
    cuts = Cuts(np.arange(2), 2, np.concatenate(edges), starts, np.empty(0, np.int64))
    bins = cuts.bins(Features(values, np.empty((9000, 0), np.int32), None, np.zeros(2), []))[0]
    for found, column, its_edges in zip(bins.T, values.T, edges, strict=True):
        assert (found == np.where(np.isnan(column), 0, 1 + its_edges.searchsorted(column))).all()
    assert np.bincount(bins[:, 0])[2:].min() > 30


def test_rows_share_a_level_if_they_share_its_categories_and_an_unseen_pair_has_the_first():
    random = np.random.default_rng(9)
    categories = random.integers(-2, [5, 30], (900, 2)).astype(np.int32)
    bins = random.integers(9, size=(900, 1), dtype=np.uint8)
    seen = codes_of(categories[:300], bins[:300])
    groupings = Groupings.of(np.array([5, 30]), [(0, 1), (1, 2)], seen)
    levels = groupings.levels(categories, bins) - groupings.firsts[:-1]
    assert (levels[:, :2] == categories + 2).all()
    for found, pair in zip(levels.T[2:], ([0, 1], [1, 2]), strict=True):
        known = sorted({*map(tuple, seen[pair].T)})
        cells = map(tuple, codes_of(categories, bins)[pair].T)
        assert found.tolist() == [known.index(c) + 1 if c in known else 0 for c in cells]
