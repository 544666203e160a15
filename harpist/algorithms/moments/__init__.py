"""Low-order moments, as in Harp-DAAL."""

from harpist.algorithms.moments.plugin import moments

__all__ = ["moments"]
