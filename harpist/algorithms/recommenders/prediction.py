"""Applies a stored factorisation to new pairs, and compares them with those of training."""

import numpy as np
from scipy.sparse import coo_array

from harpist import Coded, Frame, Job, Outputs, Pairs, Result
from harpist.algorithms.recommenders import rating_checks
from harpist.algorithms.recommenders.model import Recommender
from harpist.algorithms.recommenders.scoring.side import Side

_BATCH = 1 << 15  # Pairs that are scored at once, so that the work stays in the cache.
_COMPARED_RATINGS = 1 << 20  # The most of training's that a worker loads to look for overlap.


def predict(job: Job, model: Result, recommender: Recommender, asked: Pairs) -> Outputs:
    """Predict each pair, and score the predictions of those that have a rating."""
    users, items = (
        np.array(names.texts(), object) for names in (asked.user_names, asked.item_names)
    )
    user_rows, item_rows = recommender.users.rows(users), recommender.items.rows(items)
    scores = {"prediction": np.empty(len(asked)), "known": np.empty(len(asked), bool)}

    def score(pairs: slice) -> tuple[int, float]:
        """Fill in some pairs' scores. Returns how many are rated, and their squared error."""
        found = recommender.scores(user_rows[asked.users[pairs]], item_rows[asked.items[pairs]])
        for name, column in scores.items():
            column[pairs] = found[name]
        errors = found["prediction"] - asked.values[pairs]
        errors = errors[~np.isnan(errors) & (model.plugin == "mf")]  # `als` predicts no weights.
        return len(errors), errors @ errors

    batches = job.map(score, [slice(n, n + _BATCH) for n in range(0, len(asked) + 1, _BATCH)])
    rated, squares = (sum(each) for each in zip(*batches, strict=True))
    count, unknown, rated, squares = job.allreduce(
        (len(asked), int(np.count_nonzero(~scores["known"])), rated, squares)
    )
    note_constant(job, model)
    if unknown:
        usual = "the mean and known bias" if model.plugin == "mf" else "a score of 0"
        job.note(f"Pairs with an unknown user or item: {unknown:,}. They got {usual}.")
        note_unknown(job, "user", recommender.users, users, user_rows)
        note_unknown(job, "item", recommender.items, items, item_rows)
    if rated:
        lowest = job.allreduce(np.fmin.reduce(asked.values, initial=np.inf), "min")
        highest = job.allreduce(np.fmax.reduce(asked.values, initial=-np.inf), "max")
        rating_checks.note_constant_test(job, rated, lowest, highest)
        _note_overlap(job, model, asked, (user_rows, item_rows), rated)
    ids = {"user": Coded(users, asked.users), "item": Coded(items, asked.items)}
    return {
        "predictions": Frame({**ids, **scores}, order=asked.row_ids),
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
    job: Job, model: Result, asked: Pairs, rows: tuple[np.ndarray, np.ndarray], total: int
) -> None:
    """Warn of rated pairs that were trained on. In a large model, only some users are compared.

    `rows` has the model's row for each code of a user, and for each code of an item.
    """
    distinct = np.sort(rows[0][rows[0] >= 0])
    ratings = model["users"]["ratings"]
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
        user, item = min(pair for pairs in job.allgather(first) for pair in pairs)
        ids = model["users"]["id"][user], model["items"]["id"][item]
        rating_checks.note_overlap(job, count, total, *ids, is_exact=not left_out)
