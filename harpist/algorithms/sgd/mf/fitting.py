"""The stages of a factorisation, from files of ratings to the result."""

import numpy as np

from harpist import Chunks, Job, Numbering, Outputs, Ratings
from harpist.algorithms.sgd import rating_checks
from harpist.algorithms.sgd.mf import outputs
from harpist.algorithms.sgd.mf.blocks import into_blocks
from harpist.algorithms.sgd.mf.kernels import TERMS
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.reading import Parsed, parse
from harpist.algorithms.sgd.mf.settings import MfSettings
from harpist.algorithms.sgd.mf.training import Model, train
from harpist.kernels.memory import padded
from harpist.spill import SpillStore

HOLDOUT = 0.05  # The share of the pairs that --stop-early holds out.
_ID_BYTES, _RATING_BYTES = 24, 6  # For an id's place in the layout; for who rated what.


def fit(
    job: Job,
    ratings: Chunks[Ratings],
    test: Chunks[Ratings] | None,
    store: SpillStore,
    settings: MfSettings,
) -> Outputs:
    """Read and regroup the ratings, train on them, and return the model's files and metrics."""
    parsed = parse(job, ratings, store.staging())
    layout, scale = lay_out(job, parsed, settings), parsed.scale
    rating_checks.note_constant_training(job, scale.lowest, scale.highest)
    sets = into_blocks(job, parsed, layout, scale, store, HOLDOUT * settings.stop_early)
    tests, metrics = None, {}
    if test is not None:
        parsed = parse(job, test, store.staging())
        metrics = _count_unknown(job, parsed, layout)
        if scale.lowest < scale.highest:
            count = job.allreduce(int(parsed.users.counts.sum()))
            rating_checks.note_constant_test(job, count, parsed.scale.lowest, parsed.scale.highest)
        tests, _ = into_blocks(job, parsed, layout, scale, store)
    del parsed

    model = Model(job, layout, sets[0], scale, settings)
    train(job, model, *sets, tests, layout.ratings, settings)
    errors = {"train_rmse": model.rmse(sets[0])} | (
        {"test_rmse": model.rmse(tests)} if tests else {}
    )
    users, items = model.take_users(), model.items.take()
    del model  # Each part of the result takes the memory that the one before leaves.
    pairs = outputs.of_pairs(job, layout, sets, tests, store)
    del sets, tests
    job.show(
        f"Fitted {settings.rank} factors. `harpist mf-recommend` and `mf-predict` use the model."
    )
    return {
        **errors,
        **outputs.of_side(job, "user", layout.users, users, settings.rank, scale),
        **outputs.of_side(job, "item", layout.items, items, settings.rank, scale),
        **pairs,
        **metrics,
        "mean": scale.mean,
        "lowest": scale.lowest,
        "highest": scale.highest,
    }


def lay_out(job: Job, parsed: Parsed, settings: MfSettings) -> Layout:
    """Number the users and items, check that the model fits in memory, and place its rows."""
    users, items = Numbering(job, parsed.users), Numbering(job, parsed.items)
    width, rotates = padded(settings.rank, 8), settings.sync == "rotate"
    job.require_memory(
        _peak_bytes(job, parsed, users, len(items), width, rotates),
        f"a model of rank {settings.rank}",
        "Lower --rank, or use more machines.",
    )
    layout = Layout(job, users, items, width, rotates)
    job.note(
        f"Ratings: {layout.ratings:,}, from {parsed.scale.lowest:g} to {parsed.scale.highest:g}. "
        f"Users: {len(users):,}. Items: {len(items):,}."
    )
    return layout


def _peak_bytes(
    job: Job, parsed: Parsed, users: Numbering, items: int, width: int, rotates: bool
) -> float:
    """Estimate the most memory that this worker will take beyond what it has read."""
    row_bytes = 4 * (width + TERMS)
    rows = 2.8 * (len(users) + items) / job.size  # Saving them takes up to two more copies.
    if not rotates:  # Each thread has a copy of the items, and merging two takes more.
        merging = 3 if job.size > 1 else 2 * (job.threads > 1)
        rows = max(rows, len(users) / job.size + items * (1 + job.threads + merging))
    is_spilled = any(chunk.spaces for chunk in parsed.chunks)
    ratings = 0 if is_spilled else int(users.counts.sum()) / job.size
    return row_bytes * rows + _ID_BYTES * (len(users) + items) + _RATING_BYTES * ratings


def _count_unknown(job: Job, test: Parsed, layout: Layout) -> dict[str, int]:
    """Count and note the test ratings whose user or item was not in training."""
    sides = ("user", test.users, layout.users), ("item", test.items, layout.items)
    masks = [ids.of(names) == len(ids) for _, names, ids in sides]
    users, items = counts = job.allreduce(
        (int(test.users.counts[masks[0]].sum()), int(test.items.counts[masks[1]].sum()))
    )
    if users or items:
        job.note(
            f"Test ratings by unknown users: {users:,}; of unknown items: {items:,}. "
            "They are predicted by the mean and the bias that is known."
        )
    for (side, names, ids), is_unknown, count in zip(sides, masks, counts, strict=True):
        if count:
            unknown = np.array(names.texts(), object)[is_unknown].tolist()
            known = ids.per_id()["id"].tolist()
            rating_checks.note_unknown_ids(job, side, unknown, known, not is_unknown.all())
    return {"test_unknown_users": users, "test_unknown_items": items}
