"""Sees a file of ratings as a table, and finds its user, item and rating columns."""

from dataclasses import replace

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import Selection
from harpist.io.formats.sources import identify
from harpist.io.formats.tables import choice
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.tables.roles import NUMERIC, KindsOf, find_roles, has_no_role, named_roles
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.formats.tables.triples import MatrixMarketFile, SparseEntries
from harpist.io.options import RatingOptions, TableOptions
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.dialect import detect
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import is_number
from harpist.io.sniffing.matrix_market import is_matrix_market
from harpist.io.storage.file import File

_MANY_ITEMS = 10


def probe(file: File, options: RatingOptions, first: TableFile | None) -> TableFile | None:
    """Find out what a file of ratings holds, or return None if it is empty."""
    as_table = TableOptions.like(options)
    found = identify(file, as_table, options.format)
    if isinstance(found, Head) and is_matrix_market(found):
        return MatrixMarketFile(found, as_table, first)
    table = choice.opened(found, as_table, first, among=("npy", "npz", "csv"))
    if table and options.header is None and _header_is_data(table, options):
        as_table = replace(as_table, header=False)
        return choice.opened(identify(file, as_table, options.format), as_table, first, ["csv"])
    return SparseEntries(table) if table and table.is_sparse else table


def _header_is_data(table: TableFile, options: RatingOptions) -> bool:
    """Say whether what looked like a header is a rating. Ids are text, so the usual signs fail."""
    names, flags = table.names, (options.user_column, options.item_column)
    if table.format not in ("csv", "excel") or not table.has_names:
        return False
    if named_roles(names, RatingOptions()) or any(
        f in names for f in flags if f and not is_number(f)
    ):
        return False
    has_numbers = "number" in table.declared.values() or np.any(table.type_counts[0])  # type: ignore[index]
    return any(map(is_number, names)) or not has_numbers


def _is_wide(table: TableInput, options: RatingOptions, kinds: KindsOf) -> bool:
    """Say whether every column after the first seems to hold the ratings of one item."""
    first, names = table.files[0], table.names[1:]
    roles, is_narrow = named_roles(names, RatingOptions()), len(names) < _MANY_ITEMS
    has_others = roles or any(has_no_role(name) for name in names)
    if len(names) < 3 or "rating" in roles or (is_narrow and has_others):
        return False
    if not {*kinds(range(1, len(table.names)))} <= {*NUMERIC, "blank"}:
        return False
    if not isinstance(first, DelimitedFile):
        return len(names) >= (4 if first.has_names else _MANY_ITEMS)
    _, rows = detect(Head.of(first.file, encoding=options.encoding), options, first.dialect)
    if len({row[0] for row in rows}) < len(rows) and is_narrow:
        return False  # A user has several rows.
    notation = first.dialect.notation
    items = _largest([cell for row in rows for cell in row[1:2]], notation)
    others = _largest([cell for row in rows for cell in row[2:]], notation)
    return items <= 2 * others and (others <= 100 or not is_narrow)


def _largest(cells: list[str], notation: Notation) -> float:
    """Return the largest magnitude among the cells that are numbers, or 0."""
    return max((abs(float(notation.plain(cell) or 0)) for cell in cells), default=0)


def select(
    table: TableInput, options: RatingOptions, needs_values: bool, kinds: KindsOf
) -> Selection:
    """Choose the user, item and rating columns: by flags, names, or contents."""
    names, first = list(table.names), table.files[0]
    if not (options.item_column or options.rating_column) and _is_wide(table, options, kinds):
        raise UserError(
            f"{first.file.path} looks like a wide table, with a row for each user and a column for "
            f"each item ({listing(names[1:], 3)}). Ratings need a row for each user, item and "
            "rating: reshape it, as pandas' melt does. If it has such rows already, name their "
            "columns with --item-column and --rating-column."
        )
    has_header = first.has_names and not isinstance(first, MatrixMarketFile | SparseEntries)
    try:
        found = find_roles(names, options, has_header, needs_values, kinds)
    except UserError as error:
        raise UserError(
            f"{first.file.path}: {error} It was read as: {table.description}."
        ) from None
    ids, values = [found["user"], found["item"]], [found["rating"]] if "rating" in found else []
    return Selection(values, texts=ids, refuses="missing" if needs_values else "infinite")
