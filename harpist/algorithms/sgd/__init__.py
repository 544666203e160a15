"""Linear models and their losses."""

from harpist.algorithms.sgd.linear.losses import classification, regression
from harpist.algorithms.sgd.linear.model import LinearModel

__all__ = ["LinearModel", "classification", "regression"]
