"""What the user's columns do in a model of trees: how much each matters, and which way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from harpist import Frame
from harpist.algorithms.trees.binning.binner import Binner
from harpist.algorithms.trees.kernels.layout import Trees
from harpist.learn.decisions import Decision
from harpist.learn.encoder import Encoder, Features

_LISTED_INDICES = 1000  # Of a sparse table.
_LEADING, _VALUES, _ROWS = 6, 16, 128  # The columns whose effects are found, at what and on what.
_CATEGORIES = 24  # As many as a day has hours.


def importance(encoder: Encoder, binner: Binner, trees: Trees, gains: np.ndarray) -> Frame:
    """Rank the columns by how much their splits lowered the loss. A pair's two share alike."""
    names, sources = encoder.sources()[0], binner.sources(encoder)
    by_feature = np.bincount(trees.nodes["feature"], gains, len(sources))[: len(sources)]
    sizes = np.bincount(sources.ravel(), by_feature.repeat(2), len(names))
    order = np.argsort(-sizes, kind="stable")[: None if encoder.layouts else _LISTED_INDICES]
    return Frame(
        {"column": [names[n] for n in order], "importance": sizes[order] / (sizes.sum() or 1)}
    )


def column_effects(
    encoder: Encoder,
    decision: Decision,
    ranked: Frame,
    sample: Features,
    outputs: Callable[[Features], np.ndarray],
) -> Frame:
    """Find how far the mean prediction moves if all rows get one value of a leading column.

    For classes, that is the probability of the positive one or, among many, of the first.
    """
    rows, found = sample[:: -(-len(sample) // _ROWS)], []

    def means(features: Features) -> np.ndarray:
        predicted = outputs(features)
        if classes := decision.target.classes:
            predicted = decision.probabilities(predicted)[
                :, decision.positive * (len(classes) == 2)
            ]
        return predicted.reshape(-1, len(rows)).mean(axis=1)

    [usual] = means(rows)
    for name in ranked["column"][ranked["importance"] > 0][:_LEADING] if encoder.layouts else ():
        for part, tried in _variants(encoder, name, sample, rows):
            if tried:
                effects = means(Features.concatenate([*tried.values()])) - usual
                found += [(part, *pair) for pair in zip(tried, effects.tolist(), strict=True)]
    return Frame(
        {name: [row[n] for row in found] for n, name in enumerate(["column", "value", "effect"])}
    )


def _variants(
    encoder: Encoder, name: str, sample: Features, rows: Features
) -> Iterator[tuple[str, dict[str, Features]]]:
    """Yield a column, and a date's seasons too, with the rows as typical values would make them."""
    texts = encoder.texts
    if name in (numeric := [*encoder.numbers.names, *texts.durations, *texts.dates]):
        values = _typical(sample.numbers[:, column := numeric.index(name)])
        tried = {v: replace(rows, numbers=_with(rows.numbers, column, v)) for v in values}
        yield name, {repr(value).removesuffix(".0"): each for value, each in tried.items()}
    for column, (source, part, labels) in enumerate(texts.category_columns()):
        if source == name:
            codes = sample.categories[:, column]
            sizes = np.bincount(codes[codes >= 0])
            common = np.argsort(-sizes, kind="stable")[: min(_CATEGORIES, np.count_nonzero(sizes))]
            changed = {labels[c]: _with(rows.categories, column, c) for c in np.sort(common)}
            yield part, {label: replace(rows, categories=it) for label, it in changed.items()}


def _typical(cells: np.ndarray) -> list[float]:
    """Spread some values over a column. Each weighs the root of its count, as zeros may abound."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(values) <= _VALUES:
        return values.tolist()
    totals = np.cumsum(np.sqrt(counts))
    places = totals.searchsorted((np.arange(_VALUES) + 0.5) * totals[-1] / _VALUES)
    return values[np.union1d(places, np.flatnonzero(counts > len(cells) / _VALUES))].tolist()


def _with(matrix: np.ndarray, column: int, value: float) -> np.ndarray:
    """Copy a matrix, with one value in all of a column."""
    (changed := matrix.copy())[:, column] = value
    return changed
