"""Sees a file of ratings as a table, and finds its user, item and rating columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from harpist.errors import UserError, listing
from harpist.io.data.columns import Kind, Selection, find_column
from harpist.io.formats.excel import as_csv
from harpist.io.formats.registered import RegisteredFile
from harpist.io.formats.tables import choice
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.tables.registered import RegisteredTable
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.formats.tables.triples import MatrixMarketFile, SparseEntries
from harpist.io.options import DialectOptions, RatingOptions, TableOptions
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.dialect import detect
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import is_number
from harpist.io.storage.file import File

KindsOf = Callable[[Sequence[int]], list[Kind]]

_ROLES = {
    "user": re.compile(r"(user|customer|client|reviewer|member|visitor|u)[ _-]?(id|name)?", re.I),
    "item": re.compile(
        r"(item|movie|film|product|book|song|track|artist|game|i)[ _-]?(id)?|isbn|asin", re.I
    ),
    "rating": re.compile(r"(\w+[ _-])?(rating|score|stars)|overall|rate|value", re.I),
}
_WITHOUT_RATINGS = " For clicks or purchases, which have no ratings, there is the plugin als."
_MANY_ITEMS = 10
_NO_ROLE = re.compile(r".*(time|date).*|ts|index|unnamed: 0|__index_level_\d+__|column_1", re.I)


def probe(file: File, options: RatingOptions, first: TableFile | None) -> TableFile | None:
    """Find out what a file of ratings holds, or return None if it is empty."""
    if source := RegisteredFile.find(file, options, options.format):
        return None if (found := RegisteredTable(source)).is_empty else found
    dialect = {field.name: getattr(options, field.name) for field in fields(DialectOptions)}
    head, as_table = as_csv(
        Head.of(file, encoding=options.encoding), TableOptions(**dialect, format=options.format)
    )
    if MatrixMarketFile.recognises(head):
        return MatrixMarketFile(head, as_table, first)
    table = choice.probe_built_in(
        head, as_table, first, among=("parquet", "orc", "npy", "npz", "csv")
    )
    if (
        isinstance(table, DelimitedFile)
        and options.header is None
        and _header_is_data(table, options)
    ):
        return DelimitedFile(head, replace(as_table, header=False), first)
    return SparseEntries(table) if table and table.is_sparse else table


def named_roles(names: Sequence[str], options: RatingOptions) -> set[str]:
    """Find which of user, item and rating have a column that a flag or its own name marks."""
    return {
        role
        for role, pattern in _ROLES.items()
        if getattr(options, f"{role}_column") or any(map(pattern.fullmatch, names))
    }


def _header_is_data(table: DelimitedFile, options: RatingOptions) -> bool:
    """Say whether what looked like a header is a rating. Ids are text, so the usual signs fail."""
    names, flags = table.dialect.names, (options.user_column, options.item_column)
    if not names or any(role.fullmatch(name) for role in _ROLES.values() for name in names):
        return False
    if any(flag in names and not is_number(flag) for flag in flags if flag):
        return False
    return any(map(is_number, names)) or (
        table.type_counts is not None and not table.type_counts[0].any()
    )


def _is_wide(table: TableInput, options: RatingOptions, kinds: KindsOf) -> bool:
    """Say whether every column after the first seems to hold the ratings of one item."""
    first, names = table.files[0], table.names[1:]
    patterns = (*_ROLES.values(), _NO_ROLE) if len(names) < _MANY_ITEMS else [_ROLES["rating"]]
    if len(names) < 3 or any(pattern.fullmatch(name) for pattern in patterns for name in names):
        return False
    if not {*kinds(range(1, len(table.names)))} <= {"number", "boolean", "blank"}:
        return False
    if not isinstance(first, DelimitedFile):
        return len(names) >= (4 if first.has_names else _MANY_ITEMS)
    _, rows = detect(Head.of(first.file, encoding=options.encoding), options, first.dialect)
    if len({row[0] for row in rows}) < len(rows) and len(names) < _MANY_ITEMS:
        return False  # A user has several rows.
    notation = first.dialect.notation
    items = _largest([cell for row in rows for cell in row[1:2]], notation)
    others = _largest([cell for row in rows for cell in row[2:]], notation)
    return items <= 2 * others and (others <= 100 or len(names) >= _MANY_ITEMS)


def _largest(cells: list[str], notation: Notation) -> float:
    """Return the largest magnitude among the cells that are numbers, or 0."""
    return max((abs(float(notation.plain(cell) or 0)) for cell in cells), default=0)


def select(
    table: TableInput, options: RatingOptions, needs_values: bool, kinds: KindsOf
) -> Selection:
    """Choose the user, item and rating columns: by a flag, else by their names, else in order."""
    names, first = list(table.names), table.files[0]
    if not (options.item_column or options.rating_column) and _is_wide(table, options, kinds):
        raise UserError(
            f"{first.file.path} looks like a wide table, with a row for each user and a column for "
            f"each item ({listing(names[1:], 3)}). Ratings need a row for each user, item and "
            "rating: reshape it, as pandas' melt does. If it has such rows already, name their "
            "columns with --item-column and --rating-column."
        )
    flags = {role: getattr(options, f"{role}_column") for role in _ROLES}
    found = {r: find_column(flag, names, f"--{r}-column") for r, flag in flags.items() if flag}
    if len(set(found.values())) < len(found):
        raise UserError("--user-column, --item-column and --rating-column must all differ")
    free = [column for column in range(len(names)) if column not in found.values()]
    if first.has_names:
        for role, pattern in _ROLES.items():
            alike = [column for column in free if pattern.fullmatch(names[column])]
            if alike and role not in found:
                found[role] = free.pop(free.index(alike[0]))
        free = [column for column in free if not _NO_ROLE.fullmatch(names[column])]
    if len(free) > 3 - len(found) and first.has_names and names[free[0]].lower() == "id":
        del free[0]  # The row's own.
    for role in (role for role in _ROLES if role not in found):
        if role == "rating" and not needs_values:
            free = [column for column in free[:1] if kinds([column])[0] in ("number", "boolean")]
        if free:
            found[role] = free.pop(0)
        elif role != "rating" or needs_values:
            raise UserError(
                f"{first.file.path} has no column left for the {role}, among {listing(names)}. "
                f"It was read as: {table.description}. See --{role}-column and --separator."
                + _WITHOUT_RATINGS
                * (role == "rating")
            )
    ids, values = [found["user"], found["item"]], [found["rating"]] if "rating" in found else []
    return Selection(values, texts=ids, refuses="missing" if needs_values else "infinite")
