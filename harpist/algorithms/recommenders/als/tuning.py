"""Chooses what the user left open, on held-out parts of the training clicks.

The penalty is first chosen as if there were no times. The first use of time must then show a gain
on the latest events that chance would not explain, so a log without trends gets the same model.
"""

from collections.abc import Callable

import numpy as np

from harpist import Job, Outputs
from harpist.algorithms.recommenders.als.trends import Following
from harpist.algorithms.recommenders.als.trials import Part, Recipe, Trained, Trial
from harpist.algorithms.recommenders.comparison import NO_COMPARISON, Candidate, best_of
from harpist.algorithms.recommenders.pairs import HELD_OUT

_SEARCHED_PAIRS = range(5_000, 2_000_000)  # With so many, trying penalties is worth its time.
_SEARCH_EPOCHS, _SEARCH_RATIO, _SEARCH_STEPS = 5, 1.6, 3
_POWERS, _PULLS = (0.0, 0.125, 0.25, 0.5, 0.75, 1.0), (0.0, 0.3, 1.0, 3.0, 10.0)
_STANDARD_ERRORS = 1.5  # By which the users' mean gain must exceed 0.
_ENOUGH_USERS = 200  # With fewer in the latest events, settings are compared on random pairs.


def tuned(
    job: Job, part: Part, settings: list[Candidate], epochs: int, top: int
) -> tuple[Recipe, Outputs]:
    """Choose how to train, and return that with the table of the user's settings, if several."""
    [chosen, *others], compared = settings, NO_COMPARISON
    pairs = job.allreduce(part.clicks.weights.nnz)
    latest = None if part.events is None else Trial(job, *part.split_by_time(HELD_OUT), top)
    if others or (chosen.l2 is None and pairs in _SEARCHED_PAIRS):
        random = Trial(job, *part.split_at_random(HELD_OUT), top)

        def recall(trial: Trial, candidate: Candidate, epochs: int) -> float:
            found = trial.recalls(trial.part.trained(Recipe(*candidate), epochs), Following())
            return job.allreduce(found.sum()) / (job.allreduce(len(found)) or np.nan)

        if others:
            trial = latest if latest and latest.users >= _ENOUGH_USERS else random
            chosen, compared = best_of(
                job, settings, lambda each: recall(trial, each, epochs), "held_out_recall"
            )
        if chosen.l2 is None:
            rank, start = chosen.rank, random.part.problem().usual_l2
            l2 = _climbed(
                job, start, lambda l2: recall(random, Candidate(rank, l2), _SEARCH_EPOCHS)
            )
            chosen = Candidate(rank, l2)
    recipe = Recipe(*chosen)
    if latest and latest.users:
        model = latest.part.trained(recipe, _SEARCH_EPOCHS)
        recipe = followed(job, latest, model, recipe)
        if pairs < _SEARCHED_PAIRS.stop:
            recipe = _retrained(job, latest, model, recipe, is_l2_free=settings[0].l2 is None)
    return recipe, compared


def followed(job: Job, trial: Trial, model: Trained, best: Recipe) -> Recipe:
    """Choose the power and then the pull. Each stays as it is unless another is better."""
    recalls = trial.recalls(model, best.following)
    for name, values in (("power", _POWERS), ("pull", _PULLS)):
        others = [best.following._replace(**{name: value}) for value in values]
        others = [other for other in others if other != best.following]
        found = [trial.recalls(model, other) for other in others]
        gains = [_gain(job, each - recalls, best) for each in found]
        if max(gains) > 0:
            place = int(np.argmax(gains))
            best, recalls = best._replace(following=others[place]), found[place]
    return best


def _retrained(job: Job, trial: Trial, model: Trained, start: Recipe, is_l2_free: bool) -> Recipe:
    """Try to let old clicks fade, and then higher penalties, which the future usually wants."""
    best, recalls = start, trial.recalls(model, start.following)

    def adopts(recipe: Recipe) -> bool:
        nonlocal best, model, recalls
        other = trial.part.trained(recipe, _SEARCH_EPOCHS)
        found = trial.recalls(other, recipe.following)
        if is_better := _gain(job, found - recalls, best) > 0:
            best, model, recalls = recipe, other, found
        return is_better

    adopts(best._replace(fades=True))
    for _ in range(_SEARCH_STEPS if is_l2_free else 0):
        if best.l2 is None or not adopts(best._replace(l2=best.l2 * _SEARCH_RATIO)):
            break
    return start if best == start else followed(job, trial, model, best)


def _gain(job: Job, gains: np.ndarray, over: Recipe) -> float:
    """The users' mean gain in recall. Over a recipe without time, it is 0 if it may be chance."""
    count, total, squares = job.allreduce((len(gains), gains.sum(), gains @ gains))
    if count < 2:
        return 0.0
    error = (max(0, squares - total**2 / count) / (count - 1) / count) ** 0.5
    uses_time = over.fades or any(over.following)
    return float(total / count) if uses_time or total / count > _STANDARD_ERRORS * error else 0.0


def _climbed(job: Job, start: float, score: Callable[[float], float]) -> float:
    """Multiply a penalty, or else divide it, for as long as its score rises."""
    best, most = start, score(start)
    for ratio, further in ((_SEARCH_RATIO, "higher"), (1 / _SEARCH_RATIO, "lower")):
        for _ in range(_SEARCH_STEPS):
            if not (found := score(best * ratio)) > most:
                break
            best, most = best * ratio, found
        else:
            advice = f"so a {further} one may do better"
            job.note(f"--l2 {best:.3g} is the last of the values tried, {advice}.")
        if best != start:
            break
    return best
