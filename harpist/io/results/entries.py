"""What result.json says about one of a result's files."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class FileEntry(TypedDict, total=False):
    """Every entry has a `name` and a `kind`. The other keys depend on the kind."""

    name: str  # Under which the plugin returned the value.
    kind: Literal["table", "array", "sparse", "lines", "json"]
    shape: Sequence[int]  # Of an array or a sparse matrix.
    transposed: bool  # Whether the rows that were returned are the matrix's columns.
    rows: int  # Of a table.
    columns: dict[str, str]  # Of a CSV file: "text" or a NumPy type, by name.
    escaped: bool  # Whether a CSV file's text is guarded from spreadsheets.
    parts: list[str]  # The files of a folder of Parquet parts.


def returned_shape(entry: FileEntry) -> Sequence[int]:
    """The shape of a value as the plugin returned it, before any transposing."""
    shape = entry["shape"] if "shape" in entry else [entry["rows"]]
    return shape[::-1] if entry.get("transposed") else shape
