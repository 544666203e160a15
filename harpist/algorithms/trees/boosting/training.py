"""The loop of `boost`.

Two models grow in step. The trial does without the held-out rows, whose loss says when to stop and
gives the scores. The other learns from all rows, and is saved.
"""

from harpist import Job, Outputs
from harpist.algorithms.trees.boosting import settings as defaults
from harpist.algorithms.trees.boosting.booster import ROW_BYTES, Booster
from harpist.algorithms.trees.boosting.objective import Objective
from harpist.algorithms.trees.boosting.watching import Watched, best_count, has_stalled
from harpist.algorithms.trees.grower import Shape, Tree
from harpist.algorithms.trees.run import Run

_WATCHED_ROWS = 4096  # About so many training rows give the curve of their loss.


def boosted(job: Job, run: Run, options: defaults.Options) -> Outputs | None:
    """Grow the trees, and return the model's files and scores."""
    *trials, model = boosters = _boosters(job, run, options)
    watched = {"train_loss": Watched.drawn(job, model, _WATCHED_ROWS / run.survey.rows)}
    watched |= {"holdout_loss": Watched.held(job, trials[0])} if trials else {}
    most = options.trees or (defaults.MOST_TREES if trials else defaults.UNSTOPPED_TREES)
    rate = options.learning_rate or (None if trials and not options.trees else defaults.USUAL_RATE)

    state = job.state(rate=rate, losses=[], trees=[[] for _ in boosters])
    for booster, trees in zip(boosters, state.trees, strict=True):
        booster.become([*map(Tree._make, trees)])
    for step in job.steps(most, "trees", until=lambda: has_stalled(state.losses)):
        for booster, trees in zip(boosters, state.trees, strict=True):
            trees += map(tuple, booster.grow(step, state.rate or defaults.rising_rate(step)))
        job.report(**(losses := {name: rows.loss() for name, rows in watched.items()}))
        state.losses += [losses["holdout_loss"]] if trials else []

    def first(steps: int, trees: list[tuple]) -> list[Tree]:
        return [*map(Tree._make, trees[: steps * len(model.link.centre)])]

    kept = most
    if trials:
        best, kept = _counts(job, state.losses, run.split.share)
        trials[0].become(first(best, state.trees[0]))
        run.score("holdout", trials[0].batches(are_held=True))
        model.become(first(kept, state.trees[-1]))
    run.score("train", model.batches(are_held=False))
    return run.outputs(first(kept, state.trees[-1]), model.link, kept)


def _boosters(job: Job, run: Run, options: defaults.Options) -> list[Booster]:
    """Read the rows, and make the trial if any are held out, and then the model."""
    table, settings = run.table, defaults.settings_for(options, run.survey.rows)
    shape = Shape(table.sizes, run.monotone.directions(table.binner), settings.leaves)
    models = 2 if run.split.share else 1
    dense, classes = table.binner.dense, len(run.decision.target.classes or ())
    run.require_memory(models * shape.histogram_bytes(dense, job.size, job.threads), "--leaves")
    held = models * run.survey.rows / job.size * (2 * dense + ROW_BYTES + 8 * classes)
    job.require_memory(
        min(held, 2 * run.store.limit),
        f"boosting on {run.survey.rows:,} rows",
        "Pass --memory, so that they are read from disk.",
    )
    run.read()
    objective = Objective(run.survey, table, run.decision)
    return [
        Booster(
            job, table.rows(run.store, is_trial), run.store, shape, objective, settings, is_trial
        )
        for is_trial in ([True, False] if table.has_held_rows else [False])
    ]


def _counts(job: Job, losses: list[float], share: float) -> tuple[int, int]:
    """Choose the trial's number of trees and the model's, and tell the user."""
    best = best_count(losses)
    kept = min(len(losses), round(best * (1 + share / 2)))  # More rows bear more trees.
    if has_stalled(losses) or kept < len(losses):
        job.note(
            f"The held-out loss was lowest at tree {best:,}. The saved model has learnt from all "
            f"rows, and has {kept:,}."
        )
    else:
        job.note(f"The held-out loss was still falling at tree {kept:,}. For more, raise --trees.")
    return best, kept
