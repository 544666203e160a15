"""The stages of `mf --solver sgd`, from parsed ratings to a model."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from harpist import Job, Numbering, Table
from harpist.algorithms.recommenders.comparison import NO_COMPARISON, Candidate, best_of
from harpist.algorithms.recommenders.fitted import Rows, Trained
from harpist.algorithms.recommenders.mf.blocks import Blocks, into_blocks
from harpist.algorithms.recommenders.mf.kernels import TERMS
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.mf.training import Model, train, train_briefly
from harpist.algorithms.recommenders.pairs import HELD_OUT
from harpist.algorithms.recommenders.reading import Parsed, Scale
from harpist.kernels.memory import padded
from harpist.kernels.threads import ThreadPool
from harpist.spill import SpillStore, Stored

_STOPPING_SHARE = 0.05  # Of the pairs, which --stop-early holds out.
_ID_BYTES, _RATING_BYTES = 24, 6  # For an id's place in the layout; for who rated what.


def descend(
    job: Job,
    parsed: Parsed,
    test: Parsed | None,
    users: Numbering,
    items: Numbering,
    settings: MfSettings,
    store: SpillStore,
) -> Trained:
    """Regroup the ratings, choose among the settings if there are several, and train."""
    scale, compares = parsed.scale, len(settings.candidates) > 1
    layout = lay_out(job, parsed, users, items, settings)
    holdout = HELD_OUT if compares else _STOPPING_SHARE * settings.stop_early
    kept, held_out = into_blocks(job, parsed, layout, scale, store, holdout)
    tests = None if test is None else into_blocks(job, test, layout, scale, store)[0]

    compared, trained = NO_COMPARISON, kept
    if compares:

        def error(candidate: Candidate) -> float:
            tried = settings._replace(candidates=[candidate])
            model = Model(job, layout, kept, scale, tried)
            train_briefly(job, model, kept)
            return model.rmse(held_out)

        chosen, compared = best_of(job, settings.candidates, error, "held_out_rmse")
        settings = settings._replace(candidates=[chosen])
        if not settings.stop_early:
            trained = kept.joined(held_out)

    model = Model(job, layout, trained, scale, settings)
    train(job, model, trained, held_out, tests, settings)
    errors = {"train_rmse": model.rmse(trained)}
    errors |= {} if tests is None else {"test_rmse": model.rmse(tests)}
    user_rows, item_rows = model.take_users(), model.items.take()
    del model, trained  # Each part of the result takes the memory that the one before leaves.
    return Trained(
        _rescaled(user_rows, len(users), layout.user_counts, settings.rank, scale),
        _rescaled(item_rows, len(items), layout.item_counts[item_rows.ids], settings.rank, scale),
        _who_rated_what(job, layout, (kept, held_out), store),
        errors,
        compared,
    )


def lay_out(
    job: Job, parsed: Parsed, users: Numbering, items: Numbering, settings: MfSettings
) -> Layout:
    """Check that the model fits in memory, and place its rows."""
    rank, rotates = max(each.rank for each in settings.candidates), settings.sync != "average"
    row_bytes = 4 * (padded(rank, 8) + TERMS)
    rows = 2.8 * (len(users) + len(items)) / job.size  # Saving them takes up to two more copies.
    if not rotates:  # Each thread has a copy of the items, and merging two takes more.
        merging = 3 if job.size > 1 else 2 * (job.threads > 1)
        rows = max(rows, len(users) / job.size + len(items) * (1 + job.threads + merging))
    is_spilled = any(chunk.spaces for chunk in parsed.chunks)
    ratings = 0 if is_spilled else int(items.counts.sum()) / job.size
    job.require_memory(
        row_bytes * rows
        + _ID_BYTES * (len(users) / job.size + len(items))
        + _RATING_BYTES * ratings,
        f"a model of rank {rank}",
        "Lower --rank, or use more machines.",
    )
    return Layout(job, users, items, padded(rank, 8), settings.sync)


def _rescaled(table: Table, count: int, counts: np.ndarray, rank: int, scale: Scale) -> Rows:
    """Turn a table of biases and factors into the ratings' units, in place."""
    known = np.searchsorted(table.ids, count)
    factors, biases = table.rows[:known, 1 : rank + 1], table.rows[:known, 0] * scale.deviation
    factors *= np.float32(scale.deviation**0.5)
    return Rows(table.ids[:known], factors, biases.astype(np.float64), counts[:known])


def _who_rated_what(
    job: Job, layout: Layout, parts: tuple[Blocks, ...], store: SpillStore
) -> list[Stored]:
    """Make the matrix of each bucket's users by the items, with those users' numbers."""
    slices = layout.grid.slices
    groups = [g.astype(np.int32) for s in slices for g in np.split(s.members, s.edges[1:-1])]
    edges = layout.own_edges.clip(0, np.searchsorted(layout.own_users, len(layout.users)))

    def rated(bucket: int) -> tuple[csr_array, np.ndarray]:
        first, stop = edges[bucket : bucket + 2].tolist()
        blocks = [
            pair for part in parts for pair in enumerate(part.read([bucket], range(len(groups))))
        ]
        users = np.concatenate([block["user"] for _, block in blocks]) - first
        items = np.concatenate([groups[group].take(block["item"]) for group, block in blocks])
        shape = stop - first, len(layout.items)
        matrix = coo_array((np.ones(len(users), bool), (users, items)), shape).tocsr()
        return matrix, layout.own_users[first:stop]

    return list(map(store.keep, ThreadPool(job.threads).stream(rated, range(len(edges) - 1))))
