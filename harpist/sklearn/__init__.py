"""Harpist's algorithms as scikit-learn estimators. This needs the extra `sklearn`."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("harpist.sklearn needs an extra: pip install '.[sklearn]'")

from harpist.sklearn.clusterers import Flock, KMeans
from harpist.sklearn.linear import LinearClassifier, LinearRegressor
from harpist.sklearn.transformers import LDA, PCA
from harpist.sklearn.trees import (
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
)

__all__ = [
    "LDA",
    "PCA",
    "BoostingClassifier",
    "BoostingRegressor",
    "Flock",
    "ForestClassifier",
    "ForestRegressor",
    "KMeans",
    "LinearClassifier",
    "LinearRegressor",
]
