"""The sections that a plugin can add to its report, and the words for their sentences."""

from harpist.report.sections import (
    Section,
    bars,
    comparison,
    conclusion,
    heatmap,
    kept_run,
    mark,
    scatter,
    table,
)
from harpist.report.words import left_out, percent, rounded

__all__ = [
    "Section",
    "bars",
    "comparison",
    "conclusion",
    "heatmap",
    "kept_run",
    "left_out",
    "mark",
    "percent",
    "rounded",
    "scatter",
    "table",
]
