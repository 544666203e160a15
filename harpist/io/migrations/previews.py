"""Brings the samples that results of format 1 keep for their reports into today's form."""

from typing import Any

import numpy as np


def preview_of(result: Any) -> dict[str, Any]:
    """The `preview` of a result of `moments` or `kmeans`."""
    preview = result["preview.value.json"]
    if "points" in preview:  # A start that settled ended all but at its final inertia.
        ends = {row.get("loop", 1): row for row in result.history}
        loops = [loop for loop, row in ends.items() if row["step"] == result["passes"]]
        loops.sort(key=lambda loop: abs(ends[loop]["inertia"] - result["inertia"]))
        return preview | {
            "loop": loops[0] if result["passes"] < result.options["iterations"] else 0
        }
    columns, correlations = [], np.array(preview["correlations"], float)
    for place, column in enumerate(preview["columns"]):
        if column:
            low, *_, high = column["quantiles"]
            column = column | {"span": [low, high], "outliers": [0, 0]}
        if column and column["stand_in"]:  # It was left out here, though not of the statistics.
            value, share = column["stand_in"]
            column["outliers"][value > high] = round(sum(column["counts"]) * share / (1 - share))
            column["quantiles"] = [min(low, value), None, None, None, max(high, value)]
            correlations[place : place + 1] = correlations[:, place : place + 1] = np.nan
        columns.append(column)
    return preview | {"columns": columns, "correlations": correlations.tolist()}
