"""What the reports of `mf` and `als` add to the common sections."""

import numpy as np

from harpist import Frame, Result
from harpist.report import Section, bars, table

_BARS, _SAMPLES, _LISTED = 25, 8, 5

METRICS = {
    "rmse": "the typical error of a predicted rating",
    "mae": "the mean size of the errors",
    "recall": "the share of a user's liked items that the top list finds",
    "ndcg": "that share with more weight on the first places",
    "popular_recall": "the recall of just listing popular items",
    "popular_ndcg": "the nDCG of just listing popular items",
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
    """Return the scores beside popularity's, samples of the model's lists, and the biases."""
    found, metrics, items = [], result.metrics, result["items"]
    if errors := [(row["test_rmse"], row["step"]) for row in result.history if "test_rmse" in row]:
        best = Frame(
            {
                "best epoch": [min(errors)[1]],
                "its test RMSE": [min(errors)[0]],
                "last epoch": [errors[-1][1]],
                "final test RMSE": [metrics["test_rmse"]],
            }
        )
        found.append(table("The best epoch", best))
    if "test_recall" in metrics:
        names = {
            f"{score} of {who}": metrics[f"test_{prefix}{score.lower()}"]
            for score in ("Recall", "nDCG")
            for who, prefix in (("the model", ""), ("the most popular items", "popular_"))
        }
        found.append(bars(f"Each test user's top {result.options['top']}", names, names.values()))
    if "comparison" in result:
        found.append(table("The settings that were compared", result["comparison"]))
    users = result["users"]["id"]
    lists = result.model.recommend(users[:: max(1, len(users) // _SAMPLES)][:_SAMPLES], _LISTED)
    found.append(table("Recommendations for some users", _in_rows(lists, "user", "item")))
    popular = items["id"][np.argsort(-items["ratings"], kind="stable")[:_SAMPLES]]
    neighbours = result.model.similar(popular, _LISTED)
    found.append(
        table("Neighbours of the most popular items", _in_rows(neighbours, "item", "other"))
    )
    if result.plugin == "mf":
        items = items[np.argsort(-np.abs(items["bias"]), kind="stable")[:_BARS]]
        found.append(bars("The items with the largest biases", items["id"], items["bias"]))
    return found


def _in_rows(lists: Frame, key: str, listed: str) -> Frame:
    """Put each list on one row."""
    keys = list(dict.fromkeys(lists[key]))
    return Frame(
        {key: keys, "best first": [", ".join(lists[listed][lists[key] == k]) for k in keys]}
    )
