"""The sections that a plugin can add to its report, and the words for their sentences."""

from harpist.errors import counted
from harpist.report.common import first_rows
from harpist.report.correlations import Correlations
from harpist.report.curves import late_change
from harpist.report.groups import group_sections
from harpist.report.sections import (
    Chart,
    Section,
    bars,
    charts,
    comparison,
    conclusion,
    heatmap,
    kept_run,
    mark,
    scatter,
    table,
)
from harpist.report.words import joined, left_out, percent, rounded, to_compare

__all__ = [
    "Chart",
    "Correlations",
    "Section",
    "bars",
    "charts",
    "comparison",
    "conclusion",
    "counted",
    "first_rows",
    "group_sections",
    "heatmap",
    "joined",
    "kept_run",
    "late_change",
    "left_out",
    "mark",
    "percent",
    "rounded",
    "scatter",
    "table",
    "to_compare",
]
