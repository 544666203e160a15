"""The users and items that a model is asked about, from any kind of rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from harpist.errors import UserError
from harpist.io.data.arrow import spell
from harpist.io.data.columns import position_by_name
from harpist.io.data.frame import Coded
from harpist.io.data.given import Given
from harpist.io.formats.tables.roles import find_roles
from harpist.io.options import RatingOptions
from harpist.runtime.inputs.ratings import COLUMN_OPTIONS, Pairs
from harpist.runtime.result import Result


def id_texts(ids: object) -> np.ndarray:
    """Spell ids as a table's cells are: 7.0 is `7`, and a missing one is blank.

    Args:
        ids: One id, or any number of them.

    Returns:
        An array of texts.
    """
    many = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
    if isinstance(many, np.ndarray) and many.dtype.kind in "iufU":
        many = many.tolist()
    return np.array([*map(spell, many)], object)


def whole_ids(ids: np.ndarray) -> np.ndarray | None:
    """Turn ids back into whole numbers, if that changes none of them, as it would `007`.

    Args:
        ids: An array of texts.

    Returns:
        An array of int64, or None if any id is not spelled like one.
    """
    texts = ids.tolist()
    try:
        numbers = np.fromiter(map(int, texts), np.int64, len(texts))
    except (ValueError, OverflowError):
        return None
    return numbers if [*map(str, numbers.tolist())] == texts else None


def pairs_in(rows: object, result: Result) -> tuple[Coded, Coded]:
    """Find the users and the items of some rows, in the columns that a command would take.

    Args:
        rows: `Pairs`, a data frame of any library, a dict of columns or a list of dicts. In an
            array or a list of lists, the user comes first and the item second.
        result: The model's result, whose `--user-column` and `--item-column` are followed.

    Returns:
        Each row's user, and each row's item.
    """
    if isinstance(rows, Pairs):
        users = Coded(rows.user_names.texts(), rows.users)
        return users, Coded(rows.item_names.texts(), rows.items)
    names = [result.options.get(f"{side}_column") or side for side in ("user", "item")]
    given = Given(rows, names)
    if not len(given):
        return Coded([], []), Coded([], [])
    if given.own:
        columns = {name: given.own[name] for name in _id_columns(list(given.own), result)}
    elif given.is_sparse or given.matrix.ndim != 2 or given.matrix.shape[1] < 2:
        raise UserError("the model takes rows that each have a user and an item")
    else:
        columns = {"user": given.matrix[:, 0], "item": given.matrix[:, 1]}
    users, items = map(Given(columns, list(columns)).coded, columns)
    return users, items


def _id_columns(names: Sequence[str], result: Result) -> tuple[str, str]:
    """Find the user's and the item's column under a header, by the rule of `Pairs.read_like`."""
    earlier = {key: result.options.get(key) for key in COLUMN_OPTIONS}
    flags = {k: n for k, n in earlier.items() if n and position_by_name(n, names) is not None}
    options = RatingOptions(**flags, by_position=result.options.get("by_position", True))
    found = find_roles(names, options, True, False, lambda c: ["text"] * len(c))
    return names[found["user"]], names[found["item"]]
