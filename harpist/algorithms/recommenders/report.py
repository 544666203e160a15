"""What the reports of `mf` and `als` add to the common sections."""

import numpy as np

from harpist import Frame, Result
from harpist.report import Section, bars, table

_BARS, _SAMPLES, _LISTED = 25, 8, 5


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
