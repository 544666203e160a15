"""The best few of many: items by their scores, rows by their cosines, and a column's entries."""

from harpist.learn.nearest.columns import Ranking, largest_in_columns
from harpist.learn.nearest.index import Index
from harpist.learn.nearest.ranking import Ranker

__all__ = ["Index", "Ranker", "Ranking", "largest_in_columns"]
