"""An encoder as the first part of a graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import NumberedColumns
from harpist.io.parsing.numbers import MISSING as USUAL_MARKS
from harpist.learn.encoder import Encoder
from harpist.learn.encoder.categories import UNKNOWN
from harpist.learn.spelling import spelled
from harpist.models.export.dates import encoded_date
from harpist.models.export.graph import Graph, Value

_TRUTHS = {"true": "1", "false": "0", "1": "true", "0": "false"}


class GraphFeatures(NamedTuple):
    """What `Features` is to rows, as tensors of a graph.

    Attributes:
        numbers: Rows x the numeric features, as doubles with NaN for missing cells.
        categories: For each column of `Features.categories`, a vector of int64 with the same codes.
    """

    numbers: Value
    categories: list[Value]


def encoded(graph: Graph, encoder: Encoder) -> GraphFeatures:
    """Add an input for each column that an encoder needs, and the nodes that encode them.

    It raises `UserError` for a column of prose.

    Args:
        graph: A graph without inputs.
        encoder: The model's encoder.

    Returns:
        The features.
    """
    texts, numbers = encoder.texts, encoder.numbers
    if texts.prose:
        raise UserError(
            f"ONNX cannot express a column of prose: {listing([*map(repr, texts.prose)])}. "
            "Leave it out of training with --exclude, or use `harpist serve`."
        )
    if not texts.names and NumberedColumns(len(numbers.names)) == numbers.names:
        about = "numbers, with NaN for a missing cell" + "; 0 where absent" * (not encoder.layouts)
        matrix = graph.input("rows", float, about, len(numbers.names))
        if numbers.unused:
            matrix = graph.op("Where", numbers.is_used, matrix, np.nan)
        return GraphFeatures(_checked(graph, matrix, numbers.marks), [])
    needed = {*encoder.needed}
    cells = {name: _input(graph, encoder, name) for name in encoder.inputs if name in needed}
    first = next(iter(cells.values()))
    gaps = graph.op("Expand", np.nan, graph.op("Shape", first))
    plain = [cells.get(name, gaps) for name in numbers.names]
    times = [cells[name] for name in texts.durations]
    categories = [_codes(graph, encoder, name, cells[name]) for name in texts.categories]
    for name, rule in texts.dates.items():
        trend, seasons = encoded_date(
            graph, _stripped(graph, cells[name]), name, rule, numbers.missing
        )
        times.append(trend)
        categories += seasons
    matrix = graph.stacked([*plain, *times, gaps]).column(np.arange(len(encoder.means)))
    return GraphFeatures(_checked(graph, matrix, numbers.marks), categories)


def _input(graph: Graph, encoder: Encoder, name: str) -> Value:
    """Add the input of one column, and say what it takes."""
    texts = encoder.texts
    if name in texts.categories:
        return graph.input(name, object, "categories")
    if name in texts.dates:
        return graph.input(name, object, "dates, like 2024-01-31 or 2024-01-31 08:30:00")
    if name in texts.durations:
        return graph.input(name, float, "seconds")
    is_percent = (encoder.numbers.units or {}).get(name) == "%"
    return graph.input(name, float, "per cents, with 10 for 10%" if is_percent else "numbers")


def _checked(graph: Graph, numbers: Value, marks: Sequence[float]) -> Value:
    """Turn the numbers that stand for a missing cell into NaN, and refuse infinite ones."""
    for mark in sorted({*marks}):
        numbers = graph.op("Where", graph.op("Equal", numbers, float(mark)), np.nan, numbers)
    return graph.unless(graph.op("IsInf", numbers), "the numbers must be finite", numbers)


def _codes(graph: Graph, encoder: Encoder, name: str, cells: Value) -> Value:
    """Look up a column's categories. The encoder itself says what each listed spelling means."""
    texts, missing = encoder.texts, encoder.numbers.missing
    words = [*texts.categories[name], *missing, *sorted(USUAL_MARKS)]
    spellings = [*dict.fromkeys(each for word in words for each in _spellings(word))]
    codes = texts.numbers(name, spellings, missing, are_typed=True)
    return graph.op(
        "LabelEncoder",
        _stripped(graph, cells) if texts.is_forgiving else cells,
        keys_strings=[text for text, code in zip(spellings, codes, strict=True) if code != UNKNOWN],
        values_int64s=codes[codes != UNKNOWN].tolist(),
        default_int64=UNKNOWN,
    )


def _spellings(text: str) -> Iterator[str]:
    """Yield the usual ways to write a value: ONNX cannot fold letter case, or drop idle zeros."""
    plain = spelled(text)
    for form in (text, plain, _TRUTHS.get(plain, plain)):
        yield from (form, form.lower(), form.upper(), form.title(), form.capitalize())
        if form.lstrip("-").isdecimal():
            yield from (f"{form}.0", f"{form}.00")
    if plain[4:5] == "-":  # Perhaps a timestamp.
        yield from (plain.replace(" ", "T"), f"{plain} 00:00:00", f"{plain}T00:00:00")


def _stripped(graph: Graph, cells: Value) -> Value:
    """Drop the spaces around each text."""
    pieces = graph.op("StringSplit", cells, maxsplit=0)  # It has no column if all are blank.
    blanks = graph.stacked([graph.op("Expand", "", graph.op("Shape", cells))])
    return graph.op("Concat", pieces, blanks, axis=1).column(0)
