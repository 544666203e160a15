"""The losses. Each takes a prediction and a target, and gives its value and its slope there."""

import math
import runpy
from collections.abc import Callable
from typing import NamedTuple

from harpist import UserError

Function = Callable[[float, float], tuple[float, float]]


class Loss(NamedTuple):
    """A function that gives a loss's value and slope, and whether its target is a class."""

    function: Function
    classifies: bool


def classification(function: Function) -> Loss:
    """Mark a function as a loss for classes, so that `--loss file.py:function` can name it.

    Args:
        function: Takes a prediction and a target, which is 1 for the class and -1 for the rest.
            Returns the loss and its derivative by the prediction. Numba must be able to compile it.

    Returns:
        The marked loss.
    """
    return Loss(function, classifies=True)


def regression(function: Function) -> Loss:
    """Mark a function as a loss for numbers, so that `--loss file.py:function` can name it.

    Args:
        function: Takes a prediction and a target, which is standardised to mean 0 and deviation 1.
            Returns the loss and its derivative by the prediction. Numba must be able to compile it.

    Returns:
        The marked loss.
    """
    return Loss(function, classifies=False)


@classification
def logistic(prediction: float, target: float) -> tuple[float, float]:
    """Return the loss of logistic regression and its slope, without overflow."""
    margin = prediction * target
    odds = math.exp(-abs(margin))
    miss_probability = (odds if margin > 0 else 1.0) / (1 + odds)
    return math.log(1 + odds) - min(margin, 0.0), -target * miss_probability


@classification
def hinge(prediction: float, target: float) -> tuple[float, float]:
    """Return the loss of a support vector machine and its slope."""
    shortfall = 1 - prediction * target
    return (0.0, 0.0) if shortfall <= 0 else (shortfall, -target)


@regression
def squared(prediction: float, target: float) -> tuple[float, float]:
    """Return half the squared error and its slope."""
    return (prediction - target) ** 2 / 2, prediction - target


BUILT_IN = {name: loss for name, loss in dict(globals()).items() if isinstance(loss, Loss)}
BATCH_LOSSES = ("poisson", "quantile")  # Only L-BFGS has these.


def classifies(name: str) -> bool | None:
    """Say whether a loss is for classes, or return None if the target is to decide."""
    return None if name == "auto" else name not in BATCH_LOSSES and find_loss(name).classifies


def find_loss(name: str) -> Loss:
    """Return the built-in loss of this name, or load the one that `file.py:function` names."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    file, _, function = name.rpartition(":")
    if not file.endswith(".py"):
        names = ", ".join([*BUILT_IN, *BATCH_LOSSES])
        raise UserError(f"--loss must be {names} or file.py:function, not {name!r}")
    try:
        loss = runpy.run_path(file).get(function)
    except OSError as error:
        raise UserError(f"--loss: cannot read {file}: {error.strerror}") from error
    if not isinstance(loss, Loss):
        raise UserError(f"--loss: {file} has no {function!r} marked @classification or @regression")
    return loss
