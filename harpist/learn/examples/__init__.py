"""A table with a column to predict: read once, surveyed in parallel, encoded and split."""

from harpist.learn.examples.examples import Examples, LabelledTable
from harpist.learn.examples.source import Labelled, Source
from harpist.learn.examples.splitting import Split
from harpist.learn.examples.survey import Survey

__all__ = ["Examples", "Labelled", "LabelledTable", "Source", "Split", "Survey"]
