"""The sections that a plugin can add to its report."""

from harpist.report.sections import Section, bars, table

__all__ = ["Section", "bars", "table"]
