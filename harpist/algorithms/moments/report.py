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
    found = [replace(table("Columns", Frame(shown)), kind="ranges", script=script)]
    keys = moments.columns[: moments.columns.index("column")]
    quantiles = [name for name in moments.columns[len(keys) :] if name.startswith("q")]
    if keys or quantiles:
        names = [*keys, "column", "count", "mean", "standard_deviation", *quantiles]
        more = table("Groups" if keys else "Quantiles", Frame({n: moments[n] for n in names}))
        found = [more] if keys else [*found, more]
    if "text_columns" in result:
        found.append(table("Text columns", result["text_columns"]))
    return found
