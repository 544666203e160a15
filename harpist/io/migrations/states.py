"""What the checkpoints of format 1 lack of today's states."""

from collections.abc import Mapping
from typing import Any


def upgraded(shared: dict[str, Any], manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Give a factorisation by SGD the `pace` of its release. Only 0.2.0 stored a `recipe`."""
    for state in shared["states"] if manifest["format"] == 1 else ():
        values = state["values"]
        state |= {"rows": [], "own": []} | state  # 0.1.0 listed only the tables.
        if state["tables"] == ["items", "users"] and "held_out_errors" in values:
            first = {"usual_rate": 0.04, "many_ratings": 200, "last_share": 0.055}
            first["epochs"] = manifest["count"]
            second = {"usual_rate": 0.05, "many_ratings": 2000, "last_share": 0}
            values["pace"] = second if values.pop("recipe", None) else first
        if "weights" in values and values.keys() <= {"weights", "momentum", "squares", "steps"}:
            values["features"] = None  # A linear model of 0.1.0 did not count them.
    return shared
