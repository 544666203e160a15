"""Puts any plugin's model to use: on files, and behind HTTP."""

from harpist.models.applying import Answers, score_files
from harpist.models.documents import DocumentModel
from harpist.models.export.features import GraphFeatures
from harpist.models.export.graph import Graph, Value
from harpist.models.model import Description
from harpist.models.new_rows import NewRows
from harpist.models.supervised import SupervisedModel

__all__ = [
    "Answers",
    "Description",
    "DocumentModel",
    "Graph",
    "GraphFeatures",
    "NewRows",
    "SupervisedModel",
    "Value",
    "score_files",
]
