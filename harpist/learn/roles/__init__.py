"""What each column of a table is to a learner: a number, a category, a date, an id and so on."""

from harpist.learn.roles.options import ColumnOptions, LearnerOptions
from harpist.learn.roles.roles import Roles

__all__ = ["ColumnOptions", "LearnerOptions", "Roles"]
