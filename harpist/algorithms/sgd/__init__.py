"""Stochastic gradient descent: matrix factorisation and linear models."""

from harpist.algorithms.sgd.linear.losses import classification, regression
from harpist.algorithms.sgd.mf.recommender import Recommender

__all__ = ["Recommender", "classification", "regression"]
