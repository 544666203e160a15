"""Stochastic gradient descent, for any loss."""
