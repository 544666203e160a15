"""L-BFGS. Each evaluation is a pass over the rows and an allreduce."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.batch.curvature import Curvature
from harpist.algorithms.sgd.linear.batch.problem import Gradient, Problem
from harpist.spill import read_ahead

MOST_STEPS, MEMORY = 1000, 10
_FLAT, _LEAST_GAIN = 1e-6, 1e-9  # It ends at such a gradient, or such a share of the objective.
_MOST_HALVINGS = 20
_STALE = 0.002  # The curvature is measured again when the objective has fallen by this share.


def minimise(
    job: Job,
    problem: Problem,
    start: np.ndarray,
    curvature: Curvature | None,
    steps: int = MOST_STEPS,
    unit: float | None = None,
) -> np.ndarray:
    """Return the best weights. With the `unit` of the loss, steps are reported and can resume."""
    first = {"weights": start, "moves": [], "turns": [], "is_done": False}
    first |= {"anchor": start, "anchor_value": np.inf}  # Where the curvature was last measured.
    state = SimpleNamespace(**first) if unit is None else job.state(**first)

    def evaluate(weights: np.ndarray) -> tuple[float, float, np.ndarray]:
        """Return the objective, the loss within it, and its gradient, as the master has them."""
        loss, gradient = job.aggregate(Gradient(problem, weights), read_ahead(problem.batches))
        pull = problem.l2 * problem.units**2 * weights
        return job.broadcast((loss + np.vdot(pull, weights) / 2, loss, gradient + pull))

    divide = None
    value, loss, gradient = evaluate(state.weights)
    for _ in range(steps) if unit is None else job.steps(steps, "steps"):
        if state.is_done:  # Before a checkpoint.
            break
        if value < (1 - _STALE) * state.anchor_value:
            state.anchor, state.anchor_value, divide = state.weights, value, None
        if curvature and not divide:
            divide = curvature.inverse(problem, state.anchor)
        move = _direction(gradient, state.moves, state.turns, divide)
        move, slope = job.broadcast((move, np.vdot(move, gradient)))
        state.is_done = True
        for _ in range(_MOST_HALVINGS):
            if -slope <= _LEAST_GAIN * value:
                break
            tried, new_loss, new_gradient = evaluate(state.weights + move)
            if tried <= value + 1e-4 * slope:
                if job.broadcast(np.vdot(move, new_gradient - gradient) > 0):
                    state.moves = [*state.moves, move][-MEMORY:]
                    state.turns = [*state.turns, new_gradient - gradient][-MEMORY:]
                is_flat = abs(new_gradient).max() < _FLAT
                state.is_done = bool(is_flat or value - tried <= _LEAST_GAIN * value)
                state.weights = state.weights + move
                value, loss, gradient = tried, new_loss, new_gradient
                break
            move, slope = move / 2, slope / 2
        if unit is not None:
            job.report(train_loss=loss * unit)
        if state.is_done:
            break
    if unit is not None and not state.is_done:
        job.note(f"L-BFGS had not settled after {steps:,} steps. Raise --epochs, or --l2.")
    return state.weights


def _direction(
    gradient: np.ndarray,
    moves: list[np.ndarray],
    turns: list[np.ndarray],
    divide: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """Estimate Newton's step from the last moves, and how each turned the gradient.

    `divide` applies the inverse of an estimate of the curvature, if there is one.
    """
    if not moves and not divide:
        return -gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = -gradient, []
    for move, turn in zip(moves[::-1], turns[::-1], strict=True):
        shares.append(np.vdot(move, direction) / np.vdot(move, turn))
        direction -= shares[-1] * turn
    if divide:
        direction = divide(direction)
    else:
        direction *= np.vdot(moves[-1], turns[-1]) / np.vdot(turns[-1], turns[-1])
    for move, turn, share in zip(moves, turns, shares[::-1], strict=True):
        direction += (share - np.vdot(turn, direction) / np.vdot(move, turn)) * move
    return direction
