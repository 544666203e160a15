"""The ranker, which now lives in `harpist.learn.nearest`."""

from harpist.learn.nearest import Ranker

__all__ = ["Ranker"]
