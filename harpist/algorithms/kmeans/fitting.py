"""Runs every start for each number of clusters, and writes the best."""

import itertools
from typing import NamedTuple

import numpy as np

from harpist import Dense, Frame, Job, Outputs, Table, UserError
from harpist.algorithms.kmeans.lloyd import Lloyd, Replicated, Rotating
from harpist.algorithms.kmeans.points import Points, as_array, of_table, of_texts
from harpist.algorithms.kmeans.preview import preview
from harpist.algorithms.kmeans.profiles import profiles
from harpist.algorithms.kmeans.reading import Source
from harpist.algorithms.kmeans.seeding import seeds
from harpist.learn.selection import Comparison
from harpist.spill import SpillStore
from harpist.text import per_document, rarity_of

_LARGE_MODEL = 1 << 28  # Bytes, above which the centres rotate.
_SETTLED = 1e-5  # A start ends when a pass lowers the inertia by less than this share.
_MOST_STARTS, _WORK = 10, 1e9  # By default, there are as many starts as have this many terms.
_NEEDED_DIGITS = 1e-4  # Float32 must resolve a typical distance to this share.
_TERMS, _SHOWN = 10, 50
_DESCRIBED_CELLS = 1 << 20  # Of all centres. More get no descriptions.


class Settings(NamedTuple):
    """The options of `kmeans`, under the same names."""

    clusters: list[int]
    iterations: int
    starts: int | None
    scale: bool | None
    backend: str
    sync: str


class _Fit(NamedTuple):
    """A finished start."""

    lloyd: Lloyd
    centres: np.ndarray  # Those that `lloyd.own` numbers.
    sizes: np.ndarray
    inertia: float
    passes: int
    has_settled: bool
    loop: int  # Its number among the job's loops, in the history.


def fit(job: Job, source: Source, store: SpillStore, settings: Settings) -> Outputs:
    """Cluster a table or a corpus, and return the files and metrics."""
    files: dict[str, object] = {}
    if source.corpus is not None:
        if settings.scale:
            raise UserError("--scale is for tables. Texts always become vectors of length 1.")
        files = {
            **source.corpus.pipeline(),
            "rarity": (rarity := rarity_of(job, source.corpus.values)),
        }
        points = of_texts(job, source.corpus, rarity)
    else:
        assert source.table is not None
        points = of_table(job, source.table, store, np.float32, settings.scale)
    if max(settings.clusters) > points.rows:
        raise UserError(f"--clusters {max(settings.clusters)}: there are only {points.rows:,} rows")
    if source.table is not None and points.is_dense and not _is_float32_safe(job, points, settings):
        job.note("The rows lie too close together for float32, so they are read again as doubles.")
        del points
        points = of_table(job, source.table, store, np.float64, settings.scale)

    comparison = Comparison[_Fit]("calinski_harabasz", highest=True)
    loops = itertools.count(1)
    for count in settings.clusters:
        terms = points.rows * count * (len(points.columns) if points.is_dense else 100)
        starts = settings.starts or int(np.clip(_WORK // terms, 1, _MOST_STARTS))
        fits = (_start(job, points, count, start, settings, next(loops)) for start in range(starts))
        found = min(fits, key=lambda fit: fit.inertia)
        index = _calinski_harabasz(points, count, found.inertia)
        comparison.add(
            {"clusters": count}, {"inertia": found.inertia, "calinski_harabasz": index}, found
        )
    files |= comparison.conclude(job, "has the highest Calinski-Harabasz index")
    best = comparison.best
    if not best.has_settled:
        job.note(f"The clusters had not settled after {best.passes:,} passes. See --iterations.")
    return {**_outputs(job, source, points, best), **files}


def _is_float32_safe(job: Job, points: Points, settings: Settings) -> bool:
    """Judge by how far a few rows lie from each other, beside the range of all."""
    if not 1e-12 < points.reach < 1e15:
        return not points.reach
    rows = points.pieces[0].get()[:256].astype(np.float64) if points.pieces else np.empty((0, 1))
    gaps = np.sort([np.linalg.norm(rows - row, axis=1) for row in rows[:32]] or [[]])
    # A cluster's share of these rows lies about as near as its centre does.
    near = gaps[:, len(rows) // max(settings.clusters) // 2 :][:, 1:2]
    is_coarse = near.size and np.median(near) * _NEEDED_DIGITS < 6e-8 * points.reach
    return not job.allreduce(int(is_coarse))


def _start(job: Job, points: Points, count: int, start: int, settings: Settings, loop: int) -> _Fit:
    """Seed the centres, and move them until they settle."""
    size = 8 * count * len(points.columns)
    rotates = settings.sync == "rotate" or (
        settings.sync == "auto" and job.size > 1 and size > _LARGE_MODEL
    )
    job.require_memory(
        size * (5 + job.threads) / (job.size if rotates else 1),
        f"{count:,} centres of {len(points.columns):,} columns",
        "Use fewer clusters or columns, or more machines.",
    )
    lloyd = (Rotating if rotates else Replicated)(job, points, count, settings.backend)
    first = as_array(seeds(job, points, count, start)[lloyd.own])
    state = job.state(
        centres=Table.from_rows(lloyd.own, first) if rotates else first,
        inertia=np.inf,
        passes=0,
        has_settled=False,
    )
    for _ in job.steps(settings.iterations, "passes"):
        if state.has_settled:  # Before a checkpoint.
            break
        moved, inertia = lloyd.step(state.centres.rows if rotates else state.centres)
        state.centres = Table.from_rows(lloyd.own, moved) if rotates else moved
        state.has_settled = bool(inertia >= (1 - _SETTLED) * state.inertia)
        state.inertia, state.passes = inertia, state.passes + 1
        job.report(inertia=inertia)
        if state.has_settled:
            break
    lloyd.assign(centres := state.centres.rows if rotates else state.centres)
    return _Fit(lloyd, centres, *lloyd.totals(), state.passes, state.has_settled, loop)


def _calinski_harabasz(points: Points, count: int, inertia: float) -> float:
    """The variance between the clusters over that within them, each by its degrees of freedom."""
    if count == 1 or not inertia:
        return np.inf if count > 1 else 0.0
    return (points.squares - inertia) / (count - 1) / inertia * (points.rows - count)


def _outputs(job: Job, source: Source, points: Points, best: _Fit) -> Outputs:
    """Number the clusters from the largest down, show them, and return their files."""
    lloyd, order = best.lloyd, np.argsort(-best.sizes, kind="stable")
    numbers = np.argsort(order)
    labels = numbers[np.concatenate([np.empty(0, int), *lloyd.labels])]
    squares = np.concatenate([np.empty(0), *lloyd.squares])
    inertias = job.allreduce(np.bincount(labels, squares, len(order)).astype(float))
    summary = {"cluster": np.arange(len(order)), "size": best.sizes[order], "inertia": inertias}
    share = slice(None) if isinstance(lloyd, Rotating) else slice(job.rank, None, job.size)
    own, centres = numbers[lloyd.own[share]], best.centres[share]
    centres = centres if points.scales is None else centres * points.scales
    centres, files = centres + points.means * points.is_dense, dict(points.files)
    ids, distances, sample = points.ids, np.sqrt(squares), preview(job, points, labels)
    if source.corpus is not None:
        lifted = np.argsort(points.means - centres, kind="stable")[:, :_TERMS]
        mine = {
            n: " ".join(points.columns[w] for w in row) for n, row in zip(own, lifted, strict=True)
        }
        terms = {n: text for each in job.allgather(mine) for n, text in each.items()}
        summary["terms"] = np.array([terms[n] for n in range(len(order))], object)
        ids, places = source.corpus.documents, np.flatnonzero(source.corpus.lengths)
        labels, distances, found = (
            np.full(len(ids), -1),
            np.full(len(ids), np.nan),
            (labels, distances),
        )
        labels[places], distances[places] = found
        if empty := job.allreduce(len(ids) - len(places)):
            job.note(f"Empty documents: {empty:,}. They are in cluster -1.")
    elif (
        source.table
        and source.table.is_named
        and len(order) * len(points.means) <= _DESCRIBED_CELLS
    ):
        whole = job.allgather(Table.from_rows(own, centres))
        known = (
            points.columns,
            whole.rows[np.argsort(whole.ids)],
            points.means,
            source.table.deviations,
        )
        words, files["profiles"] = profiles(job, *known, points.categories, labels)
        summary["description"] = np.array(words, object)
    if points.scales is not None:
        files["scales"] = points.scales
    job.show(Frame(summary)[:_SHOWN])
    if len(order) > _SHOWN:
        job.show(f"... and {len(order) - _SHOWN:,} smaller clusters")
    return {
        "centres": Dense(centres, own),
        "assignments": per_document(ids, cluster=labels, distance=distances),
        "clusters.csv": Frame(summary),
        "columns.csv": Frame({"column": points.columns[:], "mean": points.means}),
        "preview": sample | {"loop": best.loop},
        **files,
        "inertia": best.inertia,
        "clusters": len(order),
        "passes": best.passes,
        "rows": points.rows,
    }
