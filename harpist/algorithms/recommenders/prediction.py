"""Applies a stored factorisation to a file of pairs, and compares them with those of training."""

import numpy as np
from scipy.sparse import coo_array

from harpist import Coded, Frame, Job, Outputs, Pairs, Result
from harpist.algorithms.recommenders import rating_checks
from harpist.algorithms.recommenders.model import Recommender
from harpist.learn.doubts import gathered_doubts
from harpist.learn.metrics import NumberTally
from harpist.learn.pairs import id_texts
from harpist.learn.pairs.ids import note_points

_BATCH = 1 << 15  # Pairs that are scored at once, so that the work stays in the cache.
_COMPARED_RATINGS = 1 << 20  # The most of training's that a worker loads to look for overlap.


def predict(job: Job, recommender: Recommender, asked: Pairs) -> Outputs:
    """Predict each pair, and score the predictions of those that have a rating."""
    with gathered_doubts() as doubts:
        table = recommender.apply(asked)
    table = with_one_type(job, table)
    table.order = asked.row_ids
    note_constant(job, recommender.result)
    doubts.note(job)
    if not recommender.users.is_exact:
        note_points(job, asked.user_names)
        note_points(job, asked.item_names)
    count, known = job.allreduce((len(table), int(np.count_nonzero(table["known"]))))
    has_ratings = recommender.result.plugin == "mf"  # `als` predicts no weights.
    scores = _scores(job, recommender, asked, table["prediction"]) if has_ratings else {}
    return {"predictions": table, "pairs": count, "unknown": count - known, **scores}


def with_one_type(job: Job, table: Frame) -> Frame:
    """Spell a column of ids that are numbers, unless every worker's are all whole numbers."""
    changed: dict[str, np.ndarray | Coded] = {}
    for side in ("user", "item"):
        kind = table[:0][side].dtype.kind
        if job.allreduce(int(kind != "i")) and kind != "O":
            distinct, codes = np.unique(table[side], return_inverse=True)
            changed[side] = Coded(id_texts(distinct), codes)
    return Frame({name: table[name] for name in table} | changed) if changed else table


def _scores(
    job: Job, recommender: Recommender, asked: Pairs, predictions: np.ndarray
) -> dict[str, float]:
    """Score the pairs that have a rating, if any do, and say if that score cannot be trusted."""
    tally = NumberTally(recommender.result.metrics["mean"])
    for first in range(0, len(asked), _BATCH):
        ratings, found = (each[first : first + _BATCH] for each in (asked.values, predictions))
        tally.add(ratings[is_rated := ~np.isnan(ratings)], found[is_rated])
    if not (scores := tally.scores(job)).rows:
        return {}
    lowest = job.allreduce(np.fmin.reduce(asked.values, initial=np.inf), "min")
    highest = job.allreduce(np.fmax.reduce(asked.values, initial=-np.inf), "max")
    rating_checks.note_constant_test(job, scores.rows, lowest, highest)
    rows = (
        recommender.users.rows(asked.user_names.texts()),
        recommender.items.rows(asked.item_names.texts()),
    )
    _note_overlap(job, recommender, asked, rows, scores.rows)
    return {"rmse": scores.model["rmse"]}


def note_constant(job: Job, model: Result) -> None:
    """Warn if a model of ratings was trained on ratings that were all the same."""
    if model.plugin == "mf":
        rating_checks.note_constant_training(job, model.metrics["lowest"], model.metrics["highest"])


def _note_overlap(
    job: Job,
    recommender: Recommender,
    asked: Pairs,
    rows: tuple[np.ndarray, np.ndarray],
    total: int,
) -> None:
    """Warn of rated pairs that were trained on. In a large model, only some users are compared.

    `rows` has the model's row for each code of a user, and for each code of an item.
    """
    distinct = np.unique(rows[0][rows[0] >= 0])
    model, ratings = recommender.result, recommender.users.counts
    compared = distinct[:: int(ratings[distinct].sum()) // _COMPARED_RATINGS + 1]
    count, first = 0, list[tuple[int, int]]()
    if len(compared):
        pairs = np.flatnonzero(np.isin(rows[0], compared)[asked.users])
        pairs = pairs[(rows[1][asked.items[pairs]] >= 0) & ~np.isnan(asked.values[pairs])]
        users, items = rows[0][asked.users[pairs]], rows[1][asked.items[pairs]]
        trained, places = model.take("rated", compared), (np.searchsorted(compared, users), items)
        matrix = coo_array((np.ones(len(pairs), np.int64), places), trained.shape)
        count, first = rating_checks.shared_pairs(trained, matrix.tocsr(), compared)
    count, left_out = job.allreduce((count, len(distinct) - len(compared)))
    if count:
        named = [(u, i, recommender.users.ids[u], recommender.items.ids[i]) for u, i in first]
        *_, user, item = min(pair for pairs in job.allgather(named) for pair in pairs)
        rating_checks.note_overlap(job, count, total, user, item, is_exact=not left_out)
