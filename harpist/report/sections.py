"""A section of a report, and the kinds that any plugin can use without writing JavaScript."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.frame import Frame


@dataclass(frozen=True)
class Section:
    """A part of a report. The functions beside it make the usual ones.

    Attributes:
        kind: The name of the JavaScript function that draws it, and its id in the page.
        title: Its heading.
        data: What that function is given: numbers, text, arrays, and lists and dicts of them. Text
            is cut at 300 characters; ASCII `bytes` become text of any length.
        script: For a kind of your own, a JavaScript file that sets `SECTIONS.<kind>` to a function
            from the data to DOM nodes.
        about: A sentence or two below the heading.
    """

    kind: str
    title: str
    data: Mapping[str, object]
    script: Path | None = None
    about: str = ""


class Chart(NamedTuple):
    """Some lines between two axes, for `charts`.

    Attributes:
        caption: What it shows, such as "Recall, by threshold".
        lines: By its name, each line's rows of x and y. One named "ideal" is dashed.
        marks: Pairs of an x and a label, each drawn as a line across.
        about: A sentence or two below it.
    """

    caption: str
    lines: Mapping[str, ArrayLike]
    marks: Sequence[tuple[object, str]] = ()
    about: str = ""


def conclusion(*sentences: str) -> Section:
    """What the reader should take from the result. It opens the page, wherever it is listed.

    Args:
        *sentences: Two or three: how good the result is against its baseline, whether it converged
            or overfits, and what to try next. Empty ones are dropped. A flag or a command between
            backticks is set as code.

    Returns:
        The section.
    """
    whole = [each.encode(errors="replace") for each in sentences if each]  # Bytes are never cut.
    return Section("conclusion", "", {"sentences": whole})


def comparison(frame: Frame, by: str, why: str, *, highest: bool = False) -> Section:
    """The settings that were tried, with the kept one marked, and a curve of their score.

    Args:
        frame: What `Comparison.frame` gave: the options' columns, and then the scores'.
        by: The score that decided.
        why: The words that follow "The marked setting was kept, as it", such as "has the least
            loss".
        highest: Whether the highest score is the best, and not the lowest.

    Returns:
        The section.
    """
    kept = np.argsort(frame[by] * (-1 if highest else 1), kind="stable")[0]  # NaN sorts last.
    data = {
        "columns": [name.replace("_", " ") for name in frame.columns],
        "rows": list(zip(*(frame[name] for name in frame), strict=True)),
        "kept": kept,
        "by": frame.columns.index(by),
    }
    about = f"The marked setting was kept, as it {why}."
    return Section("comparison", "The settings that were compared", data, about=about)


def table(title: str, frame: Frame, most: int = 5000, *, labels: int = 1) -> Section:
    """A table that sorts by any column.

    Args:
        title: The heading.
        frame: The columns.
        most: The most rows to show. The heading says so if there are more.
        labels: How many of the first columns name the rows. Their whole numbers get no commas.

    Returns:
        The section.
    """
    title += f" (the first {most:,} of {len(frame):,})" * (len(frame) > most)
    rows = list(zip(*(frame[name][:most] for name in frame), strict=True))
    return Section("table", title, {"columns": frame.columns, "rows": rows, "labels": labels})


def bars(
    title: str,
    names: Iterable[str],
    sizes: Iterable[float],
    labels: Iterable[float | str] | None = None,
) -> Section:
    """A list of horizontal bars.

    Args:
        title: The heading.
        names: What each bar stands for.
        sizes: Each bar's length, which may be negative.
        labels: The number or text to write beside each, if it is not the size.

    Returns:
        The section.
    """
    columns = (names, sizes) if labels is None else (names, sizes, labels)
    return Section("bars", title, {"bars": list(zip(*columns, strict=True))})


def heatmap(
    title: str,
    rows: Sequence[object],
    columns: Sequence[object],
    cells: ArrayLike,
    *,
    tints_diagonal: bool = True,
) -> Section:
    """A grid of numbers, each coloured by its size and its sign.

    Args:
        title: The heading.
        rows: The rows' names.
        columns: The columns' names.
        cells: Rows x columns.
        tints_diagonal: False leaves the diagonal plain, where it would drown the other cells.

    Returns:
        The section.
    """
    data = {"rows": rows, "columns": columns, "cells": cells, "tints_diagonal": tints_diagonal}
    return Section("heatmap", title, data)


def charts(title: str, figures: Iterable[Chart]) -> Section:
    """Charts of lines, side by side.

    Args:
        title: The heading.
        figures: The charts.

    Returns:
        The section.
    """
    data = [each._asdict() | {"lines": [*each.lines.items()]} for each in figures]
    return Section("charts", title, {"charts": data})


def scatter(title: str, axes: Sequence[str], points: ArrayLike, groups: ArrayLike) -> Section:
    """Points in a plane, coloured by group.

    Args:
        title: The heading.
        axes: The names of the two axes.
        points: A row of x and y for each point.
        groups: Each point's group, numbered from 0. The first 20 get colours of their own.

    Returns:
        The section.
    """
    return Section("scatter", title, {"axes": axes, "points": points, "groups": groups})


def mark(label: str, step: int) -> Section:
    """A line across the report's curves. It is no section of its own.

    Args:
        label: What happens at the step.
        step: Where to draw it.

    Returns:
        What to list among the sections.
    """
    return Section("mark", label, {"step": step})


def kept_run(**values: float) -> Section:
    """Limits the report's curves to the run that was kept. It is no section of its own.

    Args:
        **values: What that run's rows of the history have, such as `loop=3` or `topics=20`.

    Returns:
        What to list among the sections.
    """
    return Section("kept_run", "", values)
