"""What a model knows of its users, or of its items."""

import heapq
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harpist import Result, UserError
from harpist.learn.doubts import doubt
from harpist.learn.spelling import spelled
from harpist.text import quoted, respelled

_SUSPECTS, _SHOWN = 1000, 6  # Unknown ids that are looked for in other spellings, and those shown.


class _Respelled(NamedTuple):
    """An unknown id beside a known one, as a doubt shows them."""

    unknown: str
    known: str

    def __repr__(self) -> str:
        return f"{quoted(self.unknown)} (spelled {quoted(self.known)} in training)"


class Side:
    """The ids, biases and factors of the users or the items. Row -1 is zero, for unknown ids."""

    def __init__(self, result: Result, side: str) -> None:
        table, factors = result[f"{side}s"], result[f"{side}_factors"]
        self.is_exact: bool = result.options.get("exact_ids", True)
        self.ids: np.ndarray = table["id"]
        self.counts: np.ndarray = table["ratings"]
        self.biases = np.append(table["bias"], 0)
        self.factors = np.concatenate([factors, np.zeros_like(factors[:1])])

    def find(self, ids: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids, each in its one spelling, and their rows, with -1 for an unknown one."""
        ids, known = np.array(ids, object), self._rows
        rows = np.array([known.get(id, -1) for id in ids.tolist()], np.int64)
        for place in () if self.is_exact else (rows < 0).nonzero()[0].tolist():
            ids[place] = spelled(ids[place])
            rows[place] = known.get(ids[place], -1)
        return ids, rows

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """Return each id's row, or -1 for an unknown one."""
        return self.find(ids)[1]

    def doubt(self, what: str, unknown: set[str], count: int, effect: str) -> None:
        """Tell the user of unknown ids, and first of those that training spelled otherwise."""
        suspects = heapq.nsmallest(_SUSPECTS, unknown)
        near = [_Respelled(id, other) for id in suspects if (other := self._resembled(id))]
        usual = f"Training's ids are like {quoted(self.ids[0])}."
        doubt(what, count, f"{effect} {usual}", examples=(near or suspects)[:_SHOWN])

    def known_rows(self, ids: np.ndarray) -> np.ndarray:
        """Return each item's row, or raise `UserError` for one that the model does not know."""
        if len(unknown := ids[(rows := self.rows(ids)) < 0]):
            pair = respelled(unknown.tolist(), self.ids.tolist())
            hint = f" Training spelled {quoted(pair[0])} as {quoted(pair[1])}." if pair else ""
            more = f", nor {len(unknown) - 1:,} more" * (len(unknown) > 1)
            raise UserError(f"the model does not know the item {quoted(unknown[0])}{more}.{hint}")
        return rows

    def _resembled(self, id: str) -> str | None:
        """A known id that differs only in letter case, quotes or idle zeros, if there is one."""
        id = id.strip("\"'")
        by_zeros = id.lstrip("+0"), id.zfill(len(self.ids[0])), spelled(id), f"{id}.0"
        others = id, id.lower(), id.upper(), id.title(), *by_zeros
        return next((other for other in others if other in self._rows), None)

    @cached_property
    def _rows(self) -> dict[str, int]:
        """The row of each known id."""
        return {id: row for row, id in enumerate(self.ids.tolist())}
