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
        if tried := list(_variants(encoder, name, sample, rows)):
            effects = means(Features.concatenate([features for _, features in tried])) - usual
            found += [(name, *pair) for pair in zip(dict(tried), effects.tolist(), strict=True)]
    return Frame(
        {name: [row[n] for row in found] for n, name in enumerate(["column", "value", "effect"])}
    )


def _variants(
    encoder: Encoder, name: str, sample: Features, rows: Features
) -> Iterator[tuple[str, Features]]:
    """Yield typical values of a column, each with the rows as they would be with that value."""
    texts = encoder.texts
    if name in (numeric := [*encoder.numbers.names, *texts.durations, *texts.dates]):
        cells = sample.numbers[:, column := numeric.index(name)]
        cells = np.sort(cells[~np.isnan(cells)])
        places = ((np.arange(_VALUES) + 0.5) * len(cells) / _VALUES).astype(np.intp)
        for value in np.unique(cells[places] if len(cells) else cells).tolist():
            (numbers := rows.numbers.copy())[:, column] = value
            yield repr(value).removesuffix(".0"), replace(rows, numbers=numbers)
    elif name in texts.categories:
        codes = sample.categories[:, column := [*texts.categories].index(name)]
        sizes = np.bincount(codes[codes >= 0])
        for code in np.argsort(-sizes, kind="stable")[: min(_VALUES, np.count_nonzero(sizes))]:
            (categories := rows.categories.copy())[:, column] = code
            yield texts.categories[name][code], replace(rows, categories=categories)
