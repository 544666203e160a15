"""Exact quantiles of all workers' rows, in bounded memory, and the same at any worker count."""

from harpist.learn.quantiles.finder import QuantileFinder

__all__ = ["QuantileFinder"]
