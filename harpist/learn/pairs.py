"""The users and items that a model is asked about, from any kind of rows."""

from collections.abc import Iterable

import numpy as np

from harpist.errors import UserError
from harpist.io.data.arrow import spell
from harpist.io.data.frame import Coded
from harpist.io.data.given import Given
from harpist.runtime.inputs.ratings import Pairs
from harpist.runtime.result import Result

__all__ = ["id_texts", "pairs_in"]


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
        columns = {name: given.own[name] for name in Pairs.columns_in(list(given.own), result)}
    elif given.is_sparse or given.matrix.ndim != 2 or given.matrix.shape[1] < 2:
        raise UserError("the model takes rows that each have a user and an item")
    else:
        columns = {"user": given.matrix[:, 0], "item": given.matrix[:, 1]}
    users, items = map(Given(columns, list(columns)).coded, columns)
    return users, items
