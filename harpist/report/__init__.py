"""The sections that a plugin can add to its report."""

from harpist.report.sections import Section, bars, heatmap, mark, scatter, table

__all__ = ["Section", "bars", "heatmap", "mark", "scatter", "table"]
