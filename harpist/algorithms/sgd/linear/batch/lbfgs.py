"""L-BFGS. Each evaluation is a pass over the rows and an allreduce."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.batch.curvature import Curvature
from harpist.algorithms.sgd.linear.batch.problem import Gradient, Problem
from harpist.spill import read_ahead

MOST_STEPS, MEMORY = 1000, 10
_FLAT = 1e-6  # It ends at such a gradient, or when a step gains less than a share of the objective:
_LEAST_GAIN = 1e-9
_LEAST_BLIND_GAIN = 1e-5  # without a measured curvature, where the last digits take many steps;
_LEAST_ROUGH_GAIN = 1e-4  # and for a model that is only scored.
_MOST_HALVINGS = 20
_STALE = 0.002  # The curvature is measured again when the objective has fallen by this share.


def minimise(
    job: Job, problem: Problem, start: np.ndarray, curvature: Curvature | None
) -> np.ndarray:
    """Return nearly the best weights, without reporting any step."""
    search = _Search(job, problem, curvature, SimpleNamespace(**_first_state(start)))
    for _ in range(MOST_STEPS):
        if search.step(_LEAST_BLIND_GAIN / (10 if curvature else 1)):
            break
    return search.state.weights


def train(
    job: Job,
    problem: Problem,
    start: np.ndarray,
    curvature: Curvature | None,
    steps: int,
    unit: float,
    holds_out: bool,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Take steps that can resume, and report their loss in this `unit`. Returns the best weights.

    If it `holds_out` rows, the first steps do without them, and give the second result. The rest
    go on from there with all rows, so the score costs few steps more.
    """
    aside = {"without_held": start, "is_holding": True} if holds_out else {}
    state = job.state(**_first_state(start), **aside)
    is_holding = holds_out and state.is_holding
    search = _Search(job, problem.without_held if is_holding else problem, curvature, state)
    least_gain = _LEAST_GAIN if curvature else _LEAST_BLIND_GAIN
    for step in job.steps(max(steps, 1 + holds_out), "steps"):
        if state.is_done:  # Before a checkpoint.
            break
        has_settled = search.step(_LEAST_ROUGH_GAIN if is_holding else least_gain)
        job.report(train_loss=search.loss * unit)
        if is_holding and (has_settled or step + 1 >= 3 * steps // 4):
            state.without_held, state.is_holding, is_holding = state.weights, False, False
            search = _Search(job, problem, curvature, state)
        elif has_settled:
            state.is_done = True
            break
    if not state.is_done:
        job.note(f"L-BFGS had not settled after {steps:,} steps. Raise --epochs, or --l2.")
    return state.weights, state.without_held if holds_out else None


def _first_state(start: np.ndarray) -> dict[str, object]:
    """The state before any step. The anchor is where the curvature was last measured."""
    anchor = {"anchor": start, "anchor_value": np.inf}
    return {"weights": start, "moves": [], "turns": [], "is_done": False, **anchor}


class _Search:
    """The steps on one problem. All that a checkpoint needs is in `state`."""

    def __init__(
        self, job: Job, problem: Problem, curvature: Curvature | None, state: SimpleNamespace
    ) -> None:
        self._job, self._problem, self._curvature, self.state = job, problem, curvature, state
        self._divide: Callable[[np.ndarray], np.ndarray] | None = None
        self._value, self.loss, self._gradient = self._evaluate(state.weights)

    def step(self, least_gain: float) -> bool:
        """Move once, and say whether that gained less than this share of the objective."""
        job, state, value, gradient = self._job, self.state, self._value, self._gradient
        if value < (1 - _STALE) * state.anchor_value:
            state.anchor, state.anchor_value, self._divide = state.weights, value, None
        if self._curvature and not self._divide:
            self._divide = self._curvature.inverse(self._problem, state.anchor)
        move = _direction(gradient, state.moves, state.turns, self._divide)
        move, slope = job.broadcast((move, np.vdot(move, gradient)))
        for _ in range(_MOST_HALVINGS):
            if -slope <= least_gain * value:
                break
            tried, loss, new_gradient = self._evaluate(state.weights + move)
            if tried <= value + 1e-4 * slope:
                if job.broadcast(np.vdot(move, new_gradient - gradient) > 0):
                    state.moves = [*state.moves, move][-MEMORY:]
                    state.turns = [*state.turns, new_gradient - gradient][-MEMORY:]
                state.weights = state.weights + move
                self._value, self.loss, self._gradient = tried, loss, new_gradient
                return bool(abs(new_gradient).max() < _FLAT or value - tried <= least_gain * value)
            move, slope = move / 2, slope / 2
        return True

    def _evaluate(self, weights: np.ndarray) -> tuple[float, float, np.ndarray]:
        """Return the objective, the loss within it, and its gradient, as the master has them."""
        job, problem = self._job, self._problem
        loss, gradient = job.aggregate(Gradient(problem, weights), read_ahead(problem.batches))
        pull = problem.l2 * problem.units**2 * weights
        return job.broadcast((loss + np.vdot(pull, weights) / 2, loss, gradient + pull))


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
