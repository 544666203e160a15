"""Linear models and their losses. The model of `mf` and `als` can be imported from here too."""

from harpist.algorithms.recommenders.model import Recommender
from harpist.algorithms.sgd.linear.losses import classification, regression
from harpist.algorithms.sgd.linear.model import LinearModel

__all__ = ["LinearModel", "Recommender", "classification", "regression"]
