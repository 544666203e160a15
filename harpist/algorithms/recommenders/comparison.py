"""Compares several ranks and penalties on a split of the training data, and picks the best."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from harpist import Frame, Job, Outputs, UserError

OneOrMany: TypeAlias = Any  # The value of an option that takes several.

MAX_CANDIDATES = 100
NO_COMPARISON: Outputs = {}


class Candidate(NamedTuple):
    """One setting. A penalty of None is to follow from the data."""

    rank: int
    l2: float | None


def candidates(ranks: int | list[int], penalties: float | list[float] | None) -> list[Candidate]:
    """List every pair of a rank and a penalty."""
    found = [Candidate(*pair) for pair in product(_distinct(ranks), _distinct(penalties))]
    if len(found) > MAX_CANDIDATES:
        raise UserError(
            f"--rank and --l2 make {len(found):,} settings; the limit is {MAX_CANDIDATES}"
        )
    return found


def best_of(
    job: Job, settings: list[Candidate], score: Callable[[Candidate], float], metric: str
) -> tuple[Candidate, Outputs]:
    """Score each setting, and return the best with the files that say so. An RMSE should be low."""
    state = job.state(scores=[])
    for step in job.steps(len(settings), "settings"):
        state.scores.append(float(score(settings[step])))
    scores = np.array(state.scores)
    if np.isnan(scores).all():
        raise UserError("there are too few pairs to hold any out, so give one --rank and one --l2")
    best = settings[int(np.nanargmin(scores if metric.endswith("rmse") else -scores))]
    columns = {"rank": [each.rank for each in settings], "l2": [each.l2 for each in settings]}
    if best.l2 is None:
        del columns["l2"]
    table = Frame({**columns, metric: scores})  # type: ignore[dict-item]
    job.show(table)
    job.note(
        f"Kept rank {best.rank}{'' if best.l2 is None else f' and --l2 {best.l2:g}'}, which did "
        "best on a tenth of the training pairs. It is now trained on all of them."
    )
    return best, {"comparison": table}


def _distinct(values: OneOrMany) -> list[OneOrMany]:
    """One value or several as a list without repeats."""
    return list(dict.fromkeys(values)) if isinstance(values, list) else [values]
