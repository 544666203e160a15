"""A table with a column to predict: read once, surveyed in parallel, encoded and split."""

from harpist.learn.examples.examples import Examples
from harpist.learn.examples.source import Labelled, Source
from harpist.learn.examples.splitting import FOLDS, Split
from harpist.learn.examples.survey import Survey
from harpist.learn.examples.table import LabelledTable

__all__ = ["FOLDS", "Examples", "Labelled", "LabelledTable", "Source", "Split", "Survey"]
