"""Tools for writing compiled kernels. This imports Numba, so import it inside a plugin."""

from harpist.kernels.cache import helper, kernel

__all__ = ["helper", "kernel"]
