"""k-means, as in Harp and Harp-DAAL."""

from harpist.algorithms.kmeans.model import KMeansModel

__all__ = ["KMeansModel"]
