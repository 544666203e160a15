"""The report of a model's answers for new rows or texts."""

from collections import Counter
from dataclasses import replace

import numpy as np

from harpist.errors import counted
from harpist.report import (
    Section,
    bars,
    conclusion,
    first_rows,
    joined,
    left_out,
    percent,
    rounded,
)
from harpist.runtime.result import Result

_BARS = 25


def answer_sections(result: Result) -> list[Section]:
    """Sum up what a model answered for new rows or texts.

    Args:
        result: A result with `predictions`, or with `doc_topics`.

    Returns:
        A conclusion, how often each class, cluster or topic was given, and the first rows.
    """
    name = "doc_topics" if "doc_topics" in result else "predictions"
    tables = {file["name"] for file in result.manifest["files"].values() if file["kind"] == "table"}
    columns = result.take(name, np.arange(0)).columns if name in tables else []
    column = next((each for each in ("prediction", "cluster", "topic") if each in columns), None)
    count = int(max(result.metrics.get(each, 0) for each in ("rows", "pairs", "document_count")))
    if not (columns and count):
        return first_rows(result)
    if column is None:
        given = f"The model has given {counted(count, 'row')} their {joined(columns[1:], 3)}."
        return [conclusion(given, "Its own report says how good it is."), *first_rows(result)]
    sizes, numbers = Counter[object](), []
    for batch in result.batches(name):
        if (values := batch[column]).dtype.kind == "f":
            if len(values := values[np.isfinite(values)]):
                numbers.append((values.min(), values.max(), values.sum(), len(values)))
        else:
            kinds, places = np.unique(values, return_inverse=True)
            weights = np.bincount(places, batch["weight"] if name == "doc_topics" else None)
            sizes.update(dict(zip(kinds.tolist(), weights.tolist(), strict=True)))
    drawn, what = [], counted(count, "document" if name == "doc_topics" else "row")
    if numbers:
        lows, highs, sums, counts = np.transpose(numbers)
        spread = (
            f"The predictions for {what} run from {rounded(lows.min())} to {rounded(highs.max())}, "
            f"with a mean of {rounded(sums.sum() / counts.sum())}."
        )
    elif sizes:
        names = [str(kind) for kind, _ in sizes.most_common(_BARS)]
        shares = [size / sizes.total() for _, size in sizes.most_common(_BARS)]
        chart = bars(f"The share of each {column}", names, shares, map(percent, shares))
        drawn = [replace(chart, about=left_out(_BARS, len(sizes), f"{column}s"))]
        spread = (
            f"Among {what}, the commonest {column} is {joined(names[:1], 1)}, with "
            f"{percent(sum(shares[:1]))}."
        )
    else:
        spread = f"None of the {what} got an answer."
    return [conclusion(spread, *_doubts(result.metrics, column)), *drawn, *first_rows(result)]


def list_sections(result: Result) -> list[Section]:
    """Sum up lists of recommended or similar things.

    Args:
        result: A result with `recommendations` or `similar`: a table with `rank` from 1, then the
            column of what is listed, `score`, and perhaps its `name`.

    Returns:
        A conclusion, what is listed most often, and the first rows.
    """
    listed, scores, lists = Counter[tuple[object, str]](), 0.0, 0
    for batch in result.batches("similar" if "similar" in result else "recommendations"):
        column = batch.columns[batch.columns.index("rank") + 1]
        names = batch["name"].tolist() if "name" in batch.columns else [""] * len(batch)
        listed.update(zip(batch[column].tolist(), names, strict=True))
        firsts = batch["score"][batch["rank"] == 1]
        scores, lists = scores + np.nansum(firsts), lists + len(firsts)
    if not lists:
        return [
            conclusion("Every list is empty.", "The job's notes may say why."),
            *first_rows(result),
        ]
    names = [f"{id} {name}".strip() for (id, name), _ in listed.most_common(_BARS)]
    shares = [count / lists for _, count in listed.most_common(_BARS)]
    opening = conclusion(
        f"The job made {counted(lists, 'list')} of {rounded(listed.total() / lists)} entries on "
        f"average, and their first entries have a mean score of {rounded(scores / lists)}.",
        f"They draw on {counted(len(listed), 'different id')}, and the commonest, "
        f"{joined(names[:1], 1)}, is in {percent(shares[0])} of them.",
    )
    chart = bars("The ids that are in the most lists", names, shares, map(percent, shares))
    return [opening, replace(chart, about=left_out(_BARS, len(listed), "ids")), *first_rows(result)]


def _doubts(metrics: dict[str, float], column: str) -> list[str]:
    """Say how far some answers can be trusted."""
    if "accuracy" in metrics:
        score = f"Where the input has the true class, {percent(metrics['accuracy'])} are right."
    elif "rmse" in metrics:
        score = f"Where the input has the truth, the typical error is {rounded(metrics['rmse'])}."
    elif column == "prediction":
        score = "The input has no target to score them by; the model's own report has its scores."
    else:
        score = f"The model's own report describes each {column}."
    unknown, empty = (int(metrics.get(name, 0)) for name in ("unknown", "empty_documents"))
    return [
        score,
        f"Values that training lacked came up {counted(unknown, 'time')}." * bool(unknown),
        f"The model knows no word of {counted(empty, 'document')}." * bool(empty),
    ]
