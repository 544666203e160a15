"""Applies a stored factorisation to new pairs, and compares them with those of training."""

import numpy as np
from scipy.sparse import coo_array

from harpist import Frame, Job, Outputs, Pairs, Result
from harpist.algorithms.recommenders import rating_checks
from harpist.algorithms.recommenders.model import Recommender, Side

_COMPARED_RATINGS = 1 << 20  # The most of training's that a worker loads to look for overlap.


def predict(job: Job, model: Result, recommender: Recommender, asked: Pairs) -> Outputs:
    """Predict each pair, and score the predictions of those that have a rating."""
    users, items = (
        np.array(names.texts(), object) for names in (asked.user_names, asked.item_names)
    )
    user_rows, item_rows = recommender.users.rows(users), recommender.items.rows(items)
    rows = user_rows[asked.users], item_rows[asked.items]
    scores, is_rated = recommender.scores(*rows), ~np.isnan(asked.values)
    is_rated &= model.plugin == "mf"  # Weights are not what `als` predicts.
    errors = (scores["prediction"] - asked.values)[is_rated]
    count, unknown, rated, squares = job.allreduce(
        (len(asked), int((~scores["known"]).sum()), len(errors), errors @ errors)
    )
    note_constant(job, model)
    if unknown:
        usual = "the mean and known bias" if model.plugin == "mf" else "a score of 0"
        job.note(f"Pairs with an unknown user or item: {unknown:,}. They got {usual}.")
        note_unknown(job, "user", recommender.users, users, user_rows)
        note_unknown(job, "item", recommender.items, items, item_rows)
    if rated:
        lowest = job.allreduce(asked.values[is_rated].min(initial=np.inf), "min")
        highest = job.allreduce(asked.values[is_rated].max(initial=-np.inf), "max")
        rating_checks.note_constant_test(job, rated, lowest, highest)
        scored = is_rated & scores["known"]
        _note_overlap(job, model, rows[0][scored], rows[1][scored], rated)
    columns = {"user": users[asked.users], "item": items[asked.items], **scores}
    return {
        "predictions": Frame(columns, order=asked.row_ids),
        "pairs": count,
        "unknown": unknown,
        **({"rmse": (squares / rated) ** 0.5} if rated else {}),
    }


def note_constant(job: Job, model: Result) -> None:
    """Warn if a model of ratings was trained on ratings that were all the same."""
    if model.plugin == "mf":
        rating_checks.note_constant_training(job, model.metrics["lowest"], model.metrics["highest"])


def note_unknown(job: Job, name: str, side: Side, ids: np.ndarray, rows: np.ndarray) -> None:
    """Show one of the ids that have no row in the model, if any. All workers must call."""
    share = side.ids[job.rank :: job.size].tolist()
    rating_checks.note_unknown_ids(
        job, name, ids[rows < 0].tolist(), share, bool((rows >= 0).any())
    )


def _note_overlap(
    job: Job, model: Result, users: np.ndarray, items: np.ndarray, total: int
) -> None:
    """Warn of scored pairs that were trained on. In a large model, only some users are compared."""
    distinct = np.flatnonzero(np.bincount(users))
    ratings = model["users"]["ratings"]
    compared = distinct[:: int(ratings[distinct].sum()) // _COMPARED_RATINGS + 1]
    count, first = 0, list[tuple[int, int]]()
    if len(compared):
        trained, is_compared = model.take("rated", compared), np.isin(users, compared)
        places = np.searchsorted(compared, users[is_compared]), items[is_compared]
        asked = coo_array((np.ones(len(places[0]), np.int64), places), trained.shape)
        count, first = rating_checks.shared_pairs(trained, asked.tocsr(), compared)
    count, left_out = job.allreduce((count, len(distinct) - len(compared)))
    if count:
        user, item = min(pair for pairs in job.allgather(first) for pair in pairs)
        ids = model["users"]["id"][user], model["items"]["id"][item]
        rating_checks.note_overlap(job, count, total, *ids, is_exact=not left_out)
