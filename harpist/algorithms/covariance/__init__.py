"""Covariance and principal components, as in Harp-DAAL."""

from harpist.algorithms.covariance.model import PcaModel

__all__ = ["PcaModel"]
