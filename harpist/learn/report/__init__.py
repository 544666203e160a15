"""The sections that the reports of all supervised models have, and those of any predictions."""

from harpist.learn.report.answers import answer_sections, list_sections
from harpist.learn.report.sections import class_sections, importance_sections
from harpist.learn.report.verdict import Verdict

__all__ = ["Verdict", "answer_sections", "class_sections", "importance_sections", "list_sections"]
