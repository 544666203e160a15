"""The loop of `boost`.

Two models grow in step. The trial does without the held-out rows, whose loss says when to stop and
gives the scores. The other learns from all rows, and is saved.
"""

import numpy as np

from harpist import Job, Outputs
from harpist.algorithms.trees.boosting.booster import Booster
from harpist.algorithms.trees.boosting.objective import Objective
from harpist.algorithms.trees.boosting.settings import (
    MOST_TREES,
    UNSTOPPED_TREES,
    Options,
    settings_for,
)
from harpist.algorithms.trees.boosting.watching import Watched, best_count, has_stalled
from harpist.algorithms.trees.grower import Shape, Tree
from harpist.algorithms.trees.run import Run
from harpist.algorithms.trees.tuning import knob

_WATCHED_ROWS = 4096  # About so many training rows give the curve of their loss.


def boosted(job: Job, run: Run, options: Options, directions: np.ndarray) -> Outputs:
    """Grow the trees, and return the model's files and scores."""
    table, rows, has_trial = run.table, run.survey.rows, bool(run.split.share)
    settings = settings_for(options, rows, bool(run.decision.target.classes), has_trial)
    shape = Shape(table.sizes, directions, min(settings.leaves, rows))
    run.require_memory((1 + has_trial) * shape.histogram_bytes(job.size, job.threads), "--leaves")
    settings = settings._replace(leaves=shape.leaves)
    run.read()
    objective = Objective(run.survey, table, run.decision)
    has_trial = bool(table.weigher.totals[1].any())
    boosters = [
        Booster(
            job,
            table.rows(run.store, is_trial),
            run.store,
            shape,
            objective,
            settings,
            objective.start(is_trial),
        )
        for is_trial in [True] * has_trial + [False]
    ]
    trial, model = boosters[0], boosters[-1]
    if knob("trialonly", 0):
        boosters, model = [trial], trial
    watched = {"train_loss": Watched.drawn(job, model, _WATCHED_ROWS / rows)}
    watched |= {"holdout_loss": Watched.held(job, trial)} if has_trial else {}

    state = job.state(losses=[], trees=[[] for _ in boosters])
    for booster, trees in zip(boosters, state.trees, strict=True):
        booster.become([*map(Tree._make, trees)])
    most = options.trees or (knob("most", MOST_TREES) if has_trial else UNSTOPPED_TREES)
    for step in job.steps(most, "trees"):
        if has_stalled(state.losses):
            break
        for booster, trees in zip(boosters, state.trees, strict=True):
            trees += map(tuple, booster.grow(step))
        job.report(**(losses := {name: rows.loss() for name, rows in watched.items()}))
        state.losses += [losses["holdout_loss"]] if has_trial else []

    best = best_count(state.losses) if has_trial else most
    # More rows bear more trees.
    kept = min(len(state.losses), round(best * (1 + run.split.share / 2))) if has_trial else most
    if has_trial:
        trial.become([*map(Tree._make, state.trees[0][: best * objective.outputs])])
        run.score("holdout", trial.batches(are_held=True))
        _tell(job, best, kept, len(state.losses), has_stalled(state.losses))
    trees = [*map(Tree._make, state.trees[-1][: kept * objective.outputs])]
    if has_trial:
        model.become(trees)
    run.score("train", model.batches(are_held=False))
    return {**run.outputs(trees, model.link), "trees": kept}


def _tell(job: Job, best: int, kept: int, grown: int, has_stopped: bool) -> None:
    """Say why the model has so many trees."""
    if has_stopped or kept < grown:
        job.note(
            f"The held-out loss was lowest after {best:,} trees. The saved model has learnt from "
            f"all rows, and has {kept:,}."
        )
    else:
        job.note(f"The held-out loss was still falling. For more than {grown:,}, raise --trees.")
