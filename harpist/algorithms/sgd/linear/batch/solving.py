"""Chooses a solver and a penalty, and finds the weights."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from harpist import Frame, Job, UserError
from harpist.algorithms.sgd.linear.batch import exact, lbfgs
from harpist.algorithms.sgd.linear.batch.curvature import Curvature
from harpist.algorithms.sgd.linear.batch.problem import Gradient, Problem
from harpist.algorithms.sgd.linear.batch.rows import FOLDS, Batch
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.algorithms.sgd.linear.survey import Survey
from harpist.spill import Stored, read_ahead

_EXACT_FEATURES, _EXACT_ROWS_A_FEATURE = 500, 10
_LBFGS_COEFFICIENTS = 2_000_000  # It holds some 30 copies of them, and SGD a few.
_WARM_SHARE = 0.1  # A sample below this share of the rows is solved first, as a start.
_PROSE_ROWS, _PROSE_PENALTIES = 100_000, (1, 0.1, 0.01, 0.001)  # Each is over the rows.


def chosen_solver(job: Job, survey: Survey, settings: LinearSettings) -> str:
    """Resolve --solver, and refuse options that it cannot follow."""
    schema, features, solver = survey.schema, len(survey.densities), settings.solver
    of_sgd = {
        f"--loss {schema.loss}": schema.loss not in ("logistic", "squared"),
        "--l1": settings.l1,
        "--learning-rate": settings.learning_rate,
        "--sync gradient": settings.sync != "average",
    }
    of_batch = {
        "several targets": schema.columns.more_targets,
        "--weight-column": schema.columns.weight,
        "--class-weight": settings.is_balanced,
        "several values of --l2": settings.l2_choices,
    }
    needs_sgd, needs_batch = (next(compress(its, its.values()), "") for its in (of_sgd, of_batch))
    if solver == "auto":
        is_large = features * schema.outputs > _LBFGS_COEFFICIENTS
        is_narrow = features <= min(_EXACT_FEATURES, survey.rows // _EXACT_ROWS_A_FEATURE)
        solver = "exact" if is_narrow and not schema.classes and not settings.epochs else "lbfgs"
        solver = (
            "sgd" if needs_sgd or (not needs_batch and (settings.epochs or is_large)) else solver
        )
        job.note(f"Solving by {solver}. --solver sets another.")
    if solver == "sgd" and needs_batch:
        reason = f"{needs_sgd} needs --solver sgd, which" if needs_sgd else "--solver sgd"
        raise UserError(f"{reason} cannot take {needs_batch}")
    if solver != "sgd" and needs_sgd:
        raise UserError(f"{needs_sgd} needs --solver sgd")
    if solver == "exact" and (schema.classes or settings.epochs):
        raise UserError("--solver exact takes only the squared loss, and no --epochs")
    if settings.is_balanced and not schema.classes:
        raise UserError(f"--class-weight needs classes, but the loss is {schema.loss}")
    return solver


def solved(
    job: Job,
    survey: Survey,
    scaling: Scaling,
    batches: list[Stored[Batch]],
    settings: LinearSettings,
) -> tuple[np.ndarray, dict[str, object]]:
    """Return the weights, with the penalty and any comparison of penalties."""
    schema, is_exact, choices = survey.schema, settings.solver == "exact", settings.l2_choices
    if schema.words is not None and settings.l2 is None and survey.rows <= _PROSE_ROWS:
        choices = choices or tuple(penalty / survey.rows for penalty in _PROSE_PENALTIES)
    l2 = (0 if is_exact else 1 / survey.rows) if settings.l2 is None else settings.l2
    totals = _class_totals(job, batches, len(schema.classes or ()))
    problem, files = Problem(schema, batches, scaling.penalties, l2), dict[str, object]()
    if not totals.any():
        raise UserError(f"the weight {schema.columns.weight!r} is zero in every row")
    if settings.is_balanced:
        problem = replace(problem, class_weights=1 / np.where(totals > 0, totals, 1))
    start, unit = np.zeros((schema.outputs, len(scaling.penalties))), scaling.target[1] ** 2
    job.require_memory(
        0 if is_exact else (2 * lbfgs.MEMORY + 10 + job.threads) * start.nbytes,
        f"L-BFGS with {start.size:,} coefficients",
        "Pass --solver sgd.",
    )
    curvature = None if is_exact else Curvature.of(job, problem, survey.rows)

    def solve(part: Problem, start: np.ndarray) -> np.ndarray:
        return (
            exact.solve(job, part)[0] if is_exact else lbfgs.minimise(job, part, start, curvature)
        )

    if choices:
        losses = _held_out_losses(job, problem, choices, start, solve) * unit
        problem = replace(problem, l2=choices[losses.argmin()])
        files["comparison"] = Frame({"l2": np.array(choices), "held_out_loss": losses})
        job.note(
            f"Took --l2 {problem.l2:.3g}, which has the least loss in {FOLDS}-fold validation."
        )
    if is_exact:
        weights, is_open = exact.solve(job, problem)
        if names := list(compress(schema.columns.numbers, scaling.by_feature(is_open))):
            job.note(
                f"These columns follow from others: {', '.join(map(repr, names[:10]))}. Of the "
                "equally good answers, the one with the smallest scaled coefficients is given."
            )
    else:
        if curvature and curvature.share < _WARM_SHARE:
            start = solve(curvature.on_sample(problem), start)
        steps = settings.epochs or lbfgs.MOST_STEPS
        weights = lbfgs.minimise(job, problem, start, curvature, steps, unit)
    return weights, files | {"l2": problem.l2}


def _class_totals(job: Job, batches: list[Stored[Batch]], classes: int) -> np.ndarray:
    """Sum the rows' weights by class or, without classes, as one."""
    totals = np.zeros(classes or 1)
    for batch in read_ahead(batches):
        members = (batch.targets[:, 0] * bool(classes)).astype(int)
        totals += np.bincount(members, batch.weights, len(totals))
    return job.allreduce(totals)


def _held_out_losses(
    job: Job,
    problem: Problem,
    choices: tuple[float, ...],
    start: np.ndarray,
    solve: Callable[[Problem, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Train without each fold in turn, and average the loss on that fold for each penalty."""
    losses = np.zeros(len(choices))
    for fold in range(FOLDS):
        weights, others = start, tuple(n for n in range(FOLDS) if n != fold)
        for choice in np.argsort(choices)[::-1]:  # Each starts from the next simpler model.
            part = replace(problem, l2=choices[choice], folds=others)
            weights = solve(part, weights)
            held_out = Gradient(replace(problem, folds=(fold,)), weights)
            losses[choice] += job.aggregate(held_out, read_ahead(problem.batches))[0] / FOLDS
    return job.broadcast(losses)
