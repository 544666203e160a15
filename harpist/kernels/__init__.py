"""What compiled kernels share. Importing this imports Numba, so a launcher never does."""

from harpist.kernels.cache import helper, kernel

__all__ = ["helper", "kernel"]
