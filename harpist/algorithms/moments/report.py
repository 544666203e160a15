"""What the report of `moments` adds to the common sections."""

from dataclasses import replace
from pathlib import Path

from harpist import Frame, Result
from harpist.report import Section, table

_SHOWN = ("column", "count", "missing", "minimum", "mean", "maximum")


def sections(result: Result) -> list[Section]:
    """Return a sortable table of the columns, which also draws each one's range."""
    moments = result["moments"]
    shown = {name: moments[name] for name in _SHOWN} | {"deviation": moments["standard_deviation"]}
    script = Path(__file__).with_suffix(".js")
    return [replace(table("Columns", Frame(shown)), kind="ranges", script=script)]
