"""Warns of a column that by itself gives away the target, as one filled in afterwards does."""

import shlex

import numpy as np

from harpist.learn.doubts import gathered_doubts
from harpist.learn.examples.source import Source
from harpist.runtime.job.job import Job

_PIECES, _ROWS = 16, 2000  # The sample: from so many of a worker's pieces; on all workers.
_FEWEST_ROWS, _MOST_COLUMNS = 50, 500
# A column leaks if it leaves less than this share of the variety of a number, or of classes.
_UNEXPLAINED = 0.01, 0.05
_FEWEST_CHANGES = 12  # Of class between neighbours at random. Fewer tell nothing.


def warn_of_leaks(job: Job, source: Source) -> None:
    """Sort a sample by each column, and see whether neighbours then agree in their target."""
    encoder, texts = source.encoder, source.encoder.texts
    names = [
        *encoder.numbers.names[:_MOST_COLUMNS],
        *texts.durations,
        *texts.dates,
        *texts.categories,
    ]
    if source.table.is_sparse or not 1 < len(names) <= _MOST_COLUMNS or not encoder.target:
        return
    parts, leaks = job.gather(_sample(job, source, len(names))), []
    if parts:
        rows = np.concatenate(parts)
        rows = job.random("leaks").permutation(rows[~np.isnan(rows[:, -1])])
        if len(rows) >= _FEWEST_ROWS:
            shares = _unexplained(rows[:, :-1], rows[:, -1], bool(encoder.target.classes))
            leaks = [
                names[column]
                for column in np.flatnonzero(shares < _UNEXPLAINED[bool(encoder.target.classes)])
            ]
            leaks = [name for name in leaks if name not in encoder.numbers.unused]
            # A number that follows a date closely has a trend, and the date is known beforehand.
            leaks = [name for name in leaks if encoder.target.classes or name not in texts.dates]
    for name in job.broadcast(leaks)[:5]:
        job.note(
            f"Column {name!r} alone nearly gives away the target. If it is known only once the "
            f"target is, the scores are too good: leave it out with --exclude {shlex.quote(name)}."
        )


def _sample(job: Job, source: Source, width: int) -> np.ndarray:
    """Take some of this worker's rows, with each category as its number and the target last."""
    pieces, rows = source.pieces[:: 1 + len(source.pieces) // _PIECES], [np.empty((0, width + 1))]
    with gathered_doubts():
        for piece in (stored.get() for stored in pieces):
            some = piece.cut(
                slice(None, None, 1 + len(piece.codes) * len(pieces) * job.size // _ROWS)
            )
            features = source.features(some)
            cells = np.hstack([features.numbers, features.categories])[:, :width]
            rows.append(np.column_stack([cells, source.targets(some)[:, 0]]))
    return np.concatenate(rows)


def _unexplained(cells: np.ndarray, targets: np.ndarray, are_classes: bool) -> np.ndarray:
    """How much neighbours' targets differ in each column's order, over how much at random."""
    if not are_classes:  # By rank, so that the few largest values do not decide.
        targets = np.sort(targets).searchsorted(targets).astype(float)
    steps = np.diff(targets[np.argsort(cells, axis=0, kind="stable")], axis=0)
    if not are_classes:
        return (steps**2).sum(axis=0) / ((np.diff(targets) ** 2).sum() or np.nan)
    changes = np.count_nonzero(steps, axis=0) - (len(np.unique(targets)) - 1)  # Those must be.
    by_chance = np.count_nonzero(np.diff(targets))
    return changes / by_chance if by_chance >= _FEWEST_CHANGES else np.ones(cells.shape[1])
