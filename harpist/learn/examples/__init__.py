"""A table with a column to predict: read once, surveyed in parallel, encoded and split."""

from harpist.learn.examples.examples import Examples, LabelledTable
from harpist.learn.examples.source import Labelled, Source
from harpist.learn.examples.splitting import FOLDS, Split
from harpist.learn.examples.survey import Survey

__all__ = ["FOLDS", "Examples", "Labelled", "LabelledTable", "Source", "Split", "Survey"]
