"""Puts any plugin's model to use: on files, and behind HTTP."""

from harpist.models.applying import Answers, score_files
from harpist.models.new_rows import NewRows

__all__ = ["Answers", "NewRows", "score_files"]
