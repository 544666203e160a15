"""Puts any plugin's model to use: on files, and behind HTTP."""

from harpist.models.applying import Answers, score_files
from harpist.models.new_rows import NewRows
from harpist.models.supervised import SupervisedModel

__all__ = ["Answers", "NewRows", "SupervisedModel", "score_files"]
