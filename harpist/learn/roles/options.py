"""What a user may say about the roles of columns."""

from dataclasses import dataclass
from typing import Annotated, Literal

from harpist.io.options import TableOptions
from harpist.registry import Formerly


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(TableOptions):
    """The options for a table, and those that override the roles of its columns.

    Attributes:
        categories: Columns whose values are categories, whatever they look like.
        numbers: Columns that are numbers, though they look like ids or codes.
        keep_columns: Columns to copy into the files that have a row for each row.
        detect_roles: Whether to look for ids, codes, dates and prose.
    """

    categories: Annotated[list[str] | None, "columns whose values are categories"] = None
    numbers: Annotated[
        list[str] | None, "columns that are numbers, though they look like ids or codes"
    ] = None
    keep_columns: Annotated[
        list[str] | None, "columns to copy into the files that have a row for each row"
    ] = None
    detect_roles: Annotated[
        bool, "look for ids, codes, dates and prose among the columns", Formerly(False)
    ] = True


@dataclass(frozen=True, kw_only=True)
class LearnerOptions(ColumnOptions):
    """Those options, and the ones for learning to predict a column.

    Attributes:
        target: The column to predict, or several numeric ones.
        weight_column: A column that says how much each row counts.
        text_column: A column of prose, whose words become features.
        date_order: Whether the day or the month comes first in a date like 01/02/2024.
    """

    target: Annotated[
        str | list[str] | None,
        "the column to predict, or several (default: one named target, label, class or y)",
    ] = None
    weight_column: Annotated[str | None, "a column that says how much each row counts"] = None
    text_column: Annotated[str | None, "a column of prose, whose words become features"] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, "whether the day or the month comes first in 01/02/2024"
    ] = None
