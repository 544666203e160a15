"""What a model knows of its users, or of its items."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from harpist import Result, UserError
from harpist.text import quoted, respelled


class Side:
    """The ids, biases and factors of the users or the items. Row -1 is zero, for unknown ids."""

    def __init__(self, result: Result, side: str) -> None:
        table, factors = result[f"{side}s"], result[f"{side}_factors"]
        self.ids: np.ndarray = table["id"]
        self.counts: np.ndarray = table["ratings"]
        self.biases = np.append(table["bias"], 0)
        self.factors = np.concatenate([factors, np.zeros_like(factors[:1])])

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """Return each id's row, or -1 for an unknown one."""
        return np.array([self._rows.get(id, -1) for id in ids], np.int64)

    def known_rows(self, ids: np.ndarray) -> np.ndarray:
        """Return each item's row, or raise `UserError` for one that the model does not know."""
        if len(unknown := ids[(rows := self.rows(ids)) < 0]):
            pair = respelled(unknown.tolist(), self.ids.tolist())
            hint = f" Training spelled {quoted(pair[0])} as {quoted(pair[1])}." if pair else ""
            more = f", nor {len(unknown) - 1:,} more" * (len(unknown) > 1)
            raise UserError(f"the model does not know the item {quoted(unknown[0])}{more}.{hint}")
        return rows

    @cached_property
    def _rows(self) -> dict[str, int]:
        """The row of each known id."""
        return {id: row for row, id in enumerate(self.ids.tolist())}
