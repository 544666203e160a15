"""Compares several ranks and penalties on a split of the training data, and picks the best."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from harpist import Job, Outputs, UserError
from harpist.learn.selection import Comparison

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
    if np.isnan(state.scores).all():
        raise UserError("there are too few pairs to hold any out, so give one --rank and one --l2")
    comparison = Comparison[Candidate](metric, highest=not metric.endswith("rmse"))
    for setting, found in zip(settings, state.scores, strict=True):
        options = {name: value for name, value in setting._asdict().items() if value is not None}
        comparison.add(options, {metric: found}, setting)
    merit = "did best on a tenth of the training pairs, and is now trained on all of them"
    return comparison.best, comparison.conclude(job, merit)


def _distinct(values: OneOrMany) -> list[OneOrMany]:
    """One value or several as a list without repeats."""
    return list(dict.fromkeys(values)) if isinstance(values, list) else [values]
