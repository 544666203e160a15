"""The stages of `mf --solver sgd`, from parsed ratings to a model."""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array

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
from harpist.spill import SpillStore, Stored, read_ahead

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

    compared = NO_COMPARISON
    if compares:

        def error(candidate: Candidate) -> float:
            tried = settings._replace(candidates=[candidate])
            model = Model(job, layout, kept, scale, tried)
            train_briefly(job, model, kept)
            return model.rmse(held_out)

        chosen, compared = best_of(job, settings.candidates, error, "held_out_rmse")
        settings = settings._replace(candidates=[chosen])
        if not settings.stop_early:
            kept, held_out = _joined(kept, held_out, store)

    model = Model(job, layout, kept, scale, settings)
    train(job, model, kept, held_out, tests, settings)
    errors = {"train_rmse": model.rmse(kept)} | ({"test_rmse": model.rmse(tests)} if tests else {})
    user_rows, item_rows = model.take_users(), model.items.take()
    del model  # Each part of the result takes the memory that the one before leaves.
    return Trained(
        _rescaled(user_rows, len(users), layout.user_counts, settings.rank, scale),
        _rescaled(item_rows, len(items), layout.item_counts[item_rows.ids], settings.rank, scale),
        _who_rated_what(layout, kept, held_out, store),
        errors,
        compared,
    )


def lay_out(
    job: Job, parsed: Parsed, users: Numbering, items: Numbering, settings: MfSettings
) -> Layout:
    """Check that the model fits in memory, and place its rows."""
    rank, rotates = max(each.rank for each in settings.candidates), settings.sync == "rotate"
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
    return Layout(job, users, items, padded(rank, 8), rotates)


def _joined(kept: Blocks, held_out: Blocks, store: SpillStore) -> tuple[Blocks, Blocks]:
    """Put the held-out ratings back in their blocks."""
    for ours, theirs in zip(kept, held_out, strict=True):
        for group, (first, second) in enumerate(zip(ours, theirs, strict=True)):
            both = np.concatenate([first.get(), second.get()])
            ours[group], theirs[group] = store.keep(both), store.keep(both[:0])
    return kept, held_out


def _rescaled(table: Table, count: int, counts: np.ndarray, rank: int, scale: Scale) -> Rows:
    """Turn a table of biases and factors into the ratings' units, in place."""
    known = np.searchsorted(table.ids, count)
    factors, biases = table.rows[:known, 1 : rank + 1], table.rows[:known, 0] * scale.deviation
    factors *= np.float32(scale.deviation**0.5)
    return Rows(table.ids[:known], factors, biases.astype(np.float64), counts[:known])


def _who_rated_what(
    layout: Layout, kept: Blocks, held_out: Blocks, store: SpillStore
) -> list[Stored]:
    """Make the matrix of each bucket's users by the items, with those users' numbers."""
    groups, batches = [members.astype(np.int32) for members in layout.groups] * 2, []
    known = np.searchsorted(layout.own_users, len(layout.users))
    for bucket, (first, stop) in enumerate(pairwise(layout.own_edges.clip(0, known).tolist())):
        blocks = list(read_ahead(kept[bucket] + held_out[bucket]))
        users = np.concatenate([block["user"] for block in blocks]) - first
        items = np.concatenate([g.take(b["item"]) for g, b in zip(groups, blocks, strict=True)])
        matrix = coo_array(
            (np.ones(len(users), bool), (users, items)), (stop - first, len(layout.items))
        )
        batches.append(store.keep((matrix.tocsr(), layout.own_users[first:stop])))
    return batches
