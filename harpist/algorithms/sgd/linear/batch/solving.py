"""Chooses a solver and a penalty, and finds the weights."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.sgd.linear.batch import exact, lbfgs
from harpist.algorithms.sgd.linear.batch.curvature import Curvature
from harpist.algorithms.sgd.linear.batch.problem import Gradient, Problem
from harpist.algorithms.sgd.linear.batch.rows import HELD, Batch
from harpist.algorithms.sgd.linear.losses import BATCH_LOSSES
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.learn.examples import FOLDS, Survey
from harpist.learn.selection import Comparison
from harpist.spill import Stored, read_ahead

_EXACT_FEATURES, _EXACT_ROWS_A_FEATURE = 500, 10
_LBFGS_COEFFICIENTS = 2_000_000  # It holds some 30 copies of them, and SGD a few.
_WARM_SHARE = 0.1  # A sample below this share of the rows is solved first, as a start.
_PROSE_ROWS, _PROSE_PENALTIES = 100_000, (1, 0.1, 0.01, 0.001)  # Each is over the rows.
_MANY_CATEGORIES, _CATEGORY_PENALTIES = 1000, (100, 30, 10, 3, 1, 0.3, 0.1)
_ONE_FOLD_ROWS = 20_000  # From so many rows, one fold tells the default penalties apart.
_CORNER = 0.02  # The quantile loss is rounded over this share of the errors of least squares.


class Solution(NamedTuple):
    """The weights from all rows, those from the rows that are not held out, and more outputs."""

    weights: np.ndarray
    without_held: np.ndarray | None
    files: dict[str, object]


def chosen_solver(
    job: Job, survey: Survey, schema: Schema, settings: LinearSettings, weights: list[str]
) -> str:
    """Resolve --solver, and refuse options that it cannot follow."""
    features, solver, needs_sgd = len(survey.densities), settings.solver, settings.needs_sgd
    of_batch = {
        "several targets": len(schema.decision.target.columns) > 1,
        f"--loss {schema.loss}": schema.loss in BATCH_LOSSES,
        "--weight-column": weights,
        "--class-weight": settings.is_balanced,
        "several values of --l2": settings.l2_choices,
    }
    needs_batch = next(compress(of_batch, of_batch.values()), "")
    is_squared = schema.loss == "squared" and not settings.epochs
    if solver == "auto":
        is_large = features * schema.outputs > _LBFGS_COEFFICIENTS
        is_narrow = features <= min(_EXACT_FEATURES, survey.rows // _EXACT_ROWS_A_FEATURE)
        solver = "exact" if is_narrow and is_squared else "lbfgs"
        solver = (
            "sgd" if needs_sgd or (not needs_batch and (settings.epochs or is_large)) else solver
        )
        job.note(f"Solving by {solver}. --solver sets another.")
    if solver == "sgd" and needs_batch:
        reason = f"{needs_sgd} needs --solver sgd, which" if needs_sgd else "--solver sgd"
        raise UserError(f"{reason} cannot take {needs_batch}")
    if solver != "sgd" and needs_sgd:
        raise UserError(f"{needs_sgd} needs --solver sgd")
    if solver == "exact" and not is_squared:
        raise UserError("--solver exact takes only the squared loss, and no --epochs")
    if settings.is_balanced and not schema.classes:
        raise UserError(f"--class-weight needs classes, but the loss is {schema.loss}")
    return solver


def penalties_to_try(survey: Survey, settings: LinearSettings) -> tuple[float, ...]:
    """List the values of --l2 to compare, or none if one is given or the usual one will do."""
    if settings.l2_choices or settings.l2 is not None:
        return settings.l2_choices
    if survey.encoder.texts.prose and survey.rows <= _PROSE_ROWS:
        return tuple(penalty / survey.rows for penalty in _PROSE_PENALTIES)
    if survey.encoder.texts.sizes.sum() > _MANY_CATEGORIES and settings.solver == "lbfgs":
        return tuple(penalty / survey.rows for penalty in _CATEGORY_PENALTIES)
    return ()


def solved(
    job: Job,
    survey: Survey,
    schema: Schema,
    scaling: Scaling,
    batches: list[Stored[Batch]],
    rows: int,
    settings: LinearSettings,
    holds_out: bool,
) -> Solution:
    """Choose the penalty if there are several, and find the weights."""
    is_exact, choices = settings.solver == "exact", penalties_to_try(survey, settings)
    l2 = (0 if is_exact else 1 / rows) if settings.l2 is None else settings.l2
    totals = _class_totals(job, batches, len(schema.classes or ()))
    problem, files = Problem(schema, batches, scaling.penalties, l2), dict[str, object]()
    if not totals.any():
        raise UserError("the weight is zero in every row")
    if settings.is_balanced:
        problem = replace(problem, class_weights=1 / np.where(totals > 0, totals, 1))
    start = np.zeros((schema.outputs, len(scaling.penalties)))
    job.require_memory(
        0 if is_exact else (2 * lbfgs.MEMORY + 11 + job.threads) * start.nbytes,
        f"L-BFGS with {start.size:,} coefficients",
        "Pass --solver sgd.",
    )
    curvature = None if is_exact else Curvature.of(job, problem, rows)

    def solve(part: Problem, start: np.ndarray) -> np.ndarray:
        if is_exact:
            return exact.solve(job, part, exact.reduced(job, part))[0]
        return lbfgs.minimise(job, part, start, curvature)

    if schema.loss == "quantile":  # Least squares gives it a start, and the size of the errors.
        start = solve(problem.without_held, start)
        loss = job.aggregate(Gradient(problem.without_held, start), read_ahead(batches))[0]
        problem = replace(problem, rounding=job.broadcast(_CORNER * max((2 * loss) ** 0.5, 1e-3)))
    if choices:
        folds = FOLDS if settings.l2_choices or rows < _ONE_FOLD_ROWS else 1
        trial = _Trial(job, problem, solve, folds, scaling.loss_unit)
        comparison = trial.compared(choices, start, tries_all=bool(settings.l2_choices))
        problem, start = replace(problem, l2=comparison.best[0]), comparison.best[1]
        how = f"{FOLDS}-fold validation" if folds > 1 else "a fifth of the rows that it did not see"
        files |= comparison.conclude(job, f"has the least loss in {how}")
    files["l2"] = problem.l2
    if is_exact:
        return Solution(*_least_squares(job, survey, scaling, problem, holds_out), files)
    if curvature and curvature.share < _WARM_SHARE:
        start = solve(curvature.on_sample(problem.without_held), start)
    steps = settings.epochs or lbfgs.MOST_STEPS
    return Solution(
        *lbfgs.train(job, problem, start, curvature, steps, scaling.loss_unit, holds_out), files
    )


def _least_squares(
    job: Job, survey: Survey, scaling: Scaling, problem: Problem, holds_out: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Solve for all rows, and for those that are not held out. Each row is reduced once."""
    triangle, without_held = exact.reduced(job, problem.without_held), None
    if holds_out:
        without_held = exact.solve(job, problem, triangle)[0]
        triangle = np.vstack([triangle, exact.reduced(job, replace(problem, folds=(HELD,)))])
    weights, is_open = exact.solve(job, problem, triangle)
    if names := list(compress(survey.encoder.numbers.names, scaling.by_feature(is_open))):
        job.note(
            f"These columns follow from others: {', '.join(map(repr, names[:10]))}. Of the "
            "equally good answers, the one with the smallest scaled coefficients is given."
        )
    return weights, without_held


def _class_totals(job: Job, batches: list[Stored[Batch]], classes: int) -> np.ndarray:
    """Sum the rows' weights by class or, without classes, as one."""
    totals = np.zeros(classes or 1)
    for batch in read_ahead(batches):
        members = (batch.targets[:, 0] * bool(classes)).astype(int)
        totals += np.bincount(members, batch.weights, len(totals))
    return job.allreduce(totals)


class _Trial(NamedTuple):
    """How penalties are compared: by training without each of the first `folds` in turn."""

    job: Job
    problem: Problem
    solve: Callable[[Problem, np.ndarray], np.ndarray]
    folds: int
    unit: float

    def compared(
        self, choices: tuple[float, ...], start: np.ndarray, tries_all: bool
    ) -> Comparison[tuple[float, np.ndarray]]:
        """Go from the strongest penalty down, and unless it `tries_all`, until the loss rises."""
        comparison = Comparison[tuple[float, np.ndarray]]("held_out_loss")
        weights, last = [start] * self.folds, np.inf
        for l2 in sorted(choices, reverse=True):
            loss = 0.0
            for fold in range(self.folds):  # Each starts from the next simpler model.
                others = tuple(n for n in range(FOLDS) if n != fold)
                weights[fold] = self.solve(
                    replace(self.problem, l2=l2, folds=others), weights[fold]
                )
                held_out = Gradient(replace(self.problem, folds=(fold,)), weights[fold])
                loss += self.job.aggregate(held_out, read_ahead(self.problem.batches))[0]
            loss = self.job.broadcast(loss) / self.folds
            comparison.add({"l2": l2}, {"held_out_loss": loss * self.unit}, (l2, weights[0]))
            if loss > last and not tries_all:
                break
            last = loss
        return comparison
