"""What the report of `moments` adds to the common sections."""

from dataclasses import replace
from pathlib import Path

from harpist import Frame, Result
from harpist.report import Section, heatmap, table

_SHOWN = ("column", "count", "missing", "minimum", "mean", "maximum")


def sections(result: Result) -> list[Section]:
    """Return a sortable table of the columns, which also draws each one's range."""
    moments = result["moments"]
    shown = {name: moments[name] for name in _SHOWN} | {
        "deviation": moments["standard_deviation"],
        "variance": moments["variance"],
    }
    script = Path(__file__).with_suffix(".js")
    found = [replace(table("Columns", Frame(shown)), kind="ranges", script=script)]
    keys = moments.columns[: moments.columns.index("column")]
    quantiles = [name for name in moments.columns[len(keys) :] if name.startswith("q")]
    if keys or quantiles:
        names = [*keys, "column", "count", "mean", "standard_deviation", *quantiles]
        more = table("Groups" if keys else "Quantiles", Frame({n: moments[n] for n in names}))
        found = [more] if keys else [*found, more]
    if "preview" in result:
        found += _of_sample(result, script)
    if "text_columns" in result:
        found.append(table("Text columns", result["text_columns"]))
    return found


def _of_sample(result: Result, script: Path) -> list[Section]:
    """Return the histograms and the correlations."""
    preview, rows = result["preview"], result.metrics["rows"]
    names = result["moments"]["column"][: len(preview["columns"])].tolist()
    about = f"Estimated from a random sample of {preview['rows']:,} rows." * (
        preview["rows"] < rows
    )
    title = "Distributions" + f" of the first {len(names)} columns" * (
        len(names) < len(result["moments"])
    )
    data = {"columns": list(zip(names, preview["columns"], strict=True))}
    mapped = names[: len(preview["correlations"])]
    correlations = heatmap(
        f"Correlations of {len(mapped)} columns", mapped, mapped, preview["correlations"]
    )
    return [
        Section("histograms", title, data, script, about),
        *[replace(correlations, about=about)] * (len(mapped) > 1),
    ]
