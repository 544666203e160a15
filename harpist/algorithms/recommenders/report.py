"""What the reports of `mf` and `als` add to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Frame, Result
from harpist.report import Section, bars, comparison, conclusion, left_out, percent, rounded, table

_BARS, _SAMPLES, _LISTED = 25, 8, 5
_FEW_USERS = 100  # A mean recall over fewer may be far off.
_BASELINES = {"recent_": "the most popular items of lately", "popular_": "the most popular items"}

METRICS = {
    "rmse": "the typical error of a predicted rating",
    "mae": "the mean size of the errors",
    "recall": "the share of a user's new items that the top list finds",
    "ndcg": "that share with more weight on the first places",
    "popular_recall": "the recall of just listing popular items",
    "popular_ndcg": "the nDCG of just listing popular items",
    "recent_recall": "the recall of just listing what is popular lately",
    "recent_ndcg": "the nDCG of just listing what is popular lately",
    "trend_power": "how strongly scores follow the items' trends",
    "trend_pull": "the bonus of the item that is most popular lately",
    "fades": "1 if old clicks count less",
    "returns": "the rows that took something back",
    "skipped_rows": "the rows without a user or an item",
    "idle_users": "users who kept no item",
    "mean": "the mean training rating",
    "lowest": "the lowest rating, and so prediction",
    "highest": "the highest rating, and so prediction",
    "l2": "the penalty on large factors",
    "rank": "the factors of each user and item",
    "alpha": "how much more a click counts than none",
    "weight_scale": "what the logarithms of the counts are scaled by",
    "min_ratings": "items with fewer ratings are not offered",
    "user_count": "the different users",
    "item_count": "the different items",
    "unknown": "those with an id that training lacked",
    "users": "the users whose lists were scored",
    "unknown_users": "users that training lacked",
    "unknown_items": "items that training lacked",
    "repeated_pairs": "pairs that the input has more than once",
    "deviation": "the standard deviation of the training ratings",
    "ratings": "the pairs of a user and an item",
    "pairs": "the pairs of a user and an item",
}


def sections(result: Result) -> list[Section]:
    """Return the conclusion, the scores beside their baselines, and samples of the lists."""
    metrics, items = result.metrics, result["items"]
    part = next((part for part in ("test", "holdout") if f"{part}_recall" in metrics), None)
    told = _of_ratings(result) if result.plugin == "mf" else _of_clicks(result, part)
    found = [conclusion(*told)]
    if part:
        scores = {
            f"{score} of {who}": metrics[key]
            for score in ("Recall", "nDCG")
            for prefix, who in ({"": "the model"} | _BASELINES).items()
            if (key := f"{part}_{prefix}{score.lower()}") in metrics
        }
        title = f"Each {'test' if part == 'test' else 'held-out'} user's top {_top(result)}"
        found.append(bars(title, scores, scores.values()))
    if "comparison" in result:
        by = result["comparison"].columns[-1]
        why = "did best on a tenth of the training data"
        found.append(comparison(result["comparison"], by, why, highest=by.endswith("recall")))
    found += _lists(result)
    labels = _labels(items, "id", "name")
    if "trend" in items.columns and metrics["trend_power"]:
        title = "The items that are rising most, with what their scores are multiplied by"
        found.append(_largest(title, labels, items["trend"]))
    if result.plugin == "mf":
        found.append(_largest("The items with the largest biases", labels, items["bias"]))
    return found


def _of_clicks(result: Result, part: str | None) -> list[str]:
    """Say how the lists compare with the better baseline, what time adds, and what to try."""
    metrics = result.metrics
    if "trend_power" not in metrics:
        time = "It had no times, so it cannot favour what is current."
    elif metrics["trend_power"] or metrics["trend_pull"] or metrics["fades"]:
        time = "It favours what is current, as the latest training rows showed that to help."
    else:
        time = "The latest training rows showed no clear gain from favouring what is current."
    if part is None:
        flag = "--test FILE" if any(it.get("input") == "update" for it in result.inputs) else None
        return [
            f"The model knows {metrics['user_count']:,} users and {metrics['item_count']:,} items, "
            "but was not scored.",
            time,
            f"Run it with `{flag or '--holdout 0.1'}` to see if it beats the most popular items.",
        ]
    recall, users = metrics[f"{part}_recall"], metrics.get(f"{part}_users", _FEW_USERS)
    usual, who = max(
        (metrics.get(f"{part}_{prefix}recall", -1), who) for prefix, who in _BASELINES.items()
    )
    if users < _FEW_USERS:
        advice = f"Only {users:,} users could be scored, so take these figures as rough."
    elif recall <= usual:
        advice = f"It does no better than listing {who}: try `--rank 16,64,128`, or a longer log."
    else:
        advice = "`harpist mf-recommend` writes each user's list, and `--update` adds new events."
    held = "the latest rows" if "trend_power" in metrics else "the held-out pairs"
    return [
        f"A user's top {_top(result)} has {percent(recall)} of their items in "
        f"{'the test' if part == 'test' else held}, against {percent(usual)} for {who}.",
        time,
        advice,
    ]


def _of_ratings(result: Result) -> list[str]:
    """Say how large the errors are, whether training went on too long, and what to try."""
    metrics, spread = result.metrics, result.metrics.get("deviation")
    part = "test" if "test_rmse" in metrics else "train"
    error = (
        f"A prediction is typically off by {rounded(metrics[f'{part}_rmse'])} on the "
        f"{'test' if part == 'test' else 'training'} ratings"
    )
    if spread and metrics["lowest"] < metrics["highest"]:
        error += f", where the training ratings differ from their mean by {rounded(spread)}"
    if part == "train":
        return [
            f"{error}.",
            "The error on new ratings is usually higher: `--test FILE` measures it.",
        ]
    errors = [(row["test_rmse"], row["step"]) for row in result.history if "test_rmse" in row]
    least, epoch = min(errors, default=(metrics["test_rmse"], 0))
    if metrics["test_rmse"] > 1.005 * least:
        course = (
            f"It overfits, as the test error was lowest in epoch {epoch:,}, at {rounded(least)}: "
            "try `--stop-early` or a higher `--l2`."
        )
    elif len(errors) > 1 and errors[-1][0] < 0.995 * errors[-2][0]:
        course = "The test error was still falling, so try more `--epochs`."
    else:
        course = "The test error had settled." * (len(errors) > 1)
    is_beaten = metrics.get("test_recall", 1) <= metrics.get("test_popular_recall", 0)
    lists = "Its lists do no better than the most popular items: for lists, try `harpist als`."
    return [f"{error}.", course, lists * is_beaten]


def _top(result: Result) -> int:
    """The length of the lists that were scored."""
    return result.options["top"]


def _lists(result: Result) -> list[Section]:
    """Show some users' lists, and the neighbours of the most popular items."""
    users, items = result["users"]["id"], result["items"]
    some = users[:: max(1, len(users) // _SAMPLES)][:_SAMPLES]
    popular = items["id"][np.argsort(-items["ratings"], kind="stable")[:_SAMPLES]]
    lists, similar = result.model.recommend(some, _LISTED), result.model.similar(popular, _LISTED)
    by_user = _in_rows("user", _labels(lists, "user"), _labels(lists, "item", "name"))
    by_item = _in_rows(
        "item", _labels(similar, "item", "item_name"), _labels(similar, "other", "name")
    )
    return [
        table(f"Recommendations for {len(by_user):,} of the {len(users):,} users", by_user),
        table("Neighbours of the most popular items", by_item),
    ]


def _largest(title: str, labels: np.ndarray, values: np.ndarray) -> Section:
    """Draw the items whose values are furthest from 0."""
    rows = np.argsort(-np.abs(values), kind="stable")[:_BARS]
    about = left_out(len(rows), len(values), "items")
    return replace(bars(title, labels[rows], values[rows]), about=about)


def _labels(frame: Frame, ids: str, names: str = "") -> np.ndarray:
    """Write each id as text, after its name if it has one."""
    named = frame[names].tolist() if names in frame.columns else [""] * len(frame)
    pairs = zip(frame[ids].tolist(), named, strict=True)
    return np.array([f"{name} ({id})" if name else str(id) for id, name in pairs], object)


def _in_rows(key: str, keys: np.ndarray, listed: np.ndarray) -> Frame:
    """Put each list on one row."""
    distinct = list(dict.fromkeys(keys))
    return Frame({key: distinct, "best first": [", ".join(listed[keys == k]) for k in distinct]})
