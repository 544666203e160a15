"""Scores of predictions, counted where the rows are and summed over the workers.

Make a tally on every worker, `add` any batches to it, and call `scores` on every worker. Memory
and messages do not grow with the rows.
"""

from harpist.learn.metrics.classes import ClassScores, ClassTally, decided
from harpist.learn.metrics.numbers import NumberScores, NumberTally

__all__ = ["ClassScores", "ClassTally", "NumberScores", "NumberTally", "decided"]
