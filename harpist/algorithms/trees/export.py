"""A model of trees as nodes of an ONNX graph. Its trees test the numbers themselves, not bins."""

import numpy as np

from harpist.algorithms.trees.binning.binner import Binner
from harpist.algorithms.trees.binning.cuts import Cuts
from harpist.algorithms.trees.ensemble import Link
from harpist.algorithms.trees.kernels.binning import CODE_BITS
from harpist.algorithms.trees.kernels.layout import MISSING_BIN, Trees
from harpist.models import Graph, GraphFeatures, Value


def outputs_in_graph(
    graph: Graph, features: GraphFeatures, columns: int, binner: Binner, trees: Trees, link: Link
) -> Value:
    """Give rows x outputs, from features with so many numeric columns."""
    numbers, cuts, outputs = features.numbers, binner.cuts, len(link.centre)
    if len(cuts.ticks):
        is_blank = graph.op("IsNaN", numbers) & np.isin(np.arange(columns), cuts.ticks)
        numbers = graph.op("Where", is_blank, 0.0, numbers)
    looked_up = _looked_up(graph, features._replace(numbers=numbers), binner)
    # The last column is for a tree of one leaf, as an ONNX tree must make a test.
    zeros = graph.op("Expand", 0.0, graph.op("Shape", numbers, end=1))
    matrix = graph.op("Concat", numbers, graph.stacked([*looked_up, zeros]), axis=1)
    places = binner.of_cuts(cuts.columns, columns + np.arange(len(looked_up)))
    margins = _sums(graph, matrix, places, binner, trees, outputs) * float(link.scale)
    margins += np.array(link.centre, float)
    if link.kind == "probability":
        return graph.op("Log", margins / (margins * -1.0 + 1.0) if outputs == 1 else margins)
    return graph.op("Exp", margins) if link.kind == "logarithm" else margins


def _looked_up(graph: Graph, features: GraphFeatures, binner: Binner) -> list[Value]:
    """Give the bins that the levels of categories and pairs have, with NaN for the missing bin."""
    groupings, count = binner.groupings, len(features.categories)
    codes = {
        member: features.categories[member] + 2
        if member < count
        else _bins(graph, features.numbers, binner.cuts, member - count)
        for member in np.unique(groupings.members[groupings.members >= 0]).tolist()
    }
    levels, owners = [], groupings.keys >> 2 * CODE_BITS
    for number, (one, other) in enumerate(groupings.members.tolist()):
        if other < 0:
            levels.append(codes[one])
            continue
        keys = groupings.keys[owners == number] % (1 << 2 * CODE_BITS)
        table = {"keys_tensor": keys, "values_tensor": 1 + np.arange(len(keys)), "default_int64": 0}
        levels.append(graph.op("LabelEncoder", codes[one] * 2**CODE_BITS + codes[other], **table))
    found = []
    for number, _, statistic in binner.lookups.tolist():
        bins = binner.table[slice(*groupings.firsts[number : number + 2]), -1, statistic]
        values = np.where(bins == MISSING_BIN, np.nan, bins).astype(np.float32)
        found.append(graph.op("Gather", values, levels[number]).cast(float))
    return found


def _bins(graph: Graph, numbers: Value, cuts: Cuts, cut: int) -> Value:
    """Bin a column that is a member of a pair. NaN lies above no edge, not even the first."""
    edges = np.append(-np.inf, cuts.edges[cuts.starts[cut] : cuts.starts[cut + 1]])
    is_above = numbers.column([cuts.columns[cut]]) > edges
    return graph.op("ReduceSum", is_above.cast(np.int64), [1], keepdims=0)


def _sums(
    graph: Graph, matrix: Value, places: np.ndarray, binner: Binner, trees: Trees, outputs: int
) -> Value:
    """Add up the trees' values. `places` has each feature's column in the matrix."""
    nodes, roots, count = trees.nodes, trees.roots[:-1], len(trees.roots) - 1
    owners, is_leaf = np.arange(count).repeat(np.diff(trees.roots)), nodes["left"] == 0
    is_test = ~is_leaf
    is_test[roots] = True  # Both ways of a lone leaf's test lead to that leaf.
    tests, leaf_numbers, test_numbers = nodes[is_test], is_leaf.cumsum() - 1, is_test.cumsum() - 1
    is_real, left = tests["left"] > 0, roots[owners[is_test]] + tests["left"]
    columns, limits = np.zeros(len(tests), np.int64), np.zeros(len(tests))
    columns[is_real] = places[tests["feature"][is_real]]
    limits[is_real] = _limits(binner, tests[is_real])
    ensemble = {
        "tree_roots": test_numbers[roots].tolist(),
        "nodes_featureids": columns.tolist(),
        "nodes_modes": np.zeros(len(tests), np.uint8),  # A value of at most the limit is "true".
        "nodes_splits": limits,
        "nodes_missing_value_tracks_true": (1 - tests["missing_right"]).tolist(),
    }
    for way, child in ("true", left), ("false", left + is_real):
        numbers = np.where(is_leaf[child], leaf_numbers[child], test_numbers[child])
        ensemble[f"nodes_{way}leafs"] = is_leaf[child].astype(int).tolist()
        ensemble[f"nodes_{way}nodeids"] = numbers.tolist()

    def added(weights: np.ndarray, targets: int) -> Value:
        leaves = {"leaf_weights": weights, "leaf_targetids": (owners[is_leaf] % targets).tolist()}
        return graph.op("TreeEnsemble", matrix, n_targets=targets, **ensemble, **leaves)

    values = trees.values[is_leaf]
    if values.shape[1] == 1:
        return added(values[:, 0].astype(float), outputs)
    # An ONNX leaf holds one value, so each tree gives its leaf's number, by which to look up all.
    leaves, table = added(np.arange(len(values), dtype=float), count), graph.op("Identity", values)
    leaves = leaves.cast(np.int64)
    first, *rest = (graph.op("Gather", table, leaves.column(n)).cast(float) for n in range(count))
    return sum(rest, first)


def _limits(binner: Binner, tests: np.ndarray) -> np.ndarray:
    """Give the highest value that each test sends left: an edge, or a bin that was looked up."""
    cuts, bins = binner.cuts, tests["bin"]
    cut = binner.of_cuts(np.arange(len(cuts.columns)), np.full(len(binner.lookups), -1))
    cut, limits = cut[tests["feature"]], bins.astype(float)
    cut, bins, is_cut = cut[cut >= 0], bins[cut >= 0], cut >= 0
    place = cuts.starts[cut] + bins - 1
    edges = np.append(cuts.edges, np.inf)[np.where(place < cuts.starts[cut + 1], place, -1)]
    limits[is_cut] = np.where(bins == MISSING_BIN, -np.inf, edges)
    return limits
