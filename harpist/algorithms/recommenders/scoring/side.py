"""What a model knows of its users, or of its items."""

import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harpist import Result, UserError
from harpist.learn.doubts import doubt
from harpist.learn.spelling import spelled
from harpist.text import quoted, respelled

_SUSPECTS, _SHOWN = 1000, 6  # Unknown ids that are looked for in other spellings, and those shown.
_FEW_IDS = 1 << 18  # So many fit in a dict of some 20 MB, which is quicker for a single id.


class _Respelled(NamedTuple):
    """An unknown id beside a known one, as a doubt shows them."""

    unknown: str
    known: str

    def __repr__(self) -> str:
        return f"{quoted(self.unknown)} (spelled {quoted(self.known)} in training)"


class Side:
    """The ids, biases and factors of the users or the items. Row -1 stands for an unknown id.

    If only some ids will be `asked` for, it may hold no others but those that resemble them.
    """

    def __init__(self, result: Result, side: str, asked: Sequence[str] | None = None) -> None:
        self.is_exact: bool = result.options.get("exact_ids", True)
        self.factors: np.ndarray = result[f"{side}_factors"]  # Never copied: workers share it.
        count, first = len(self.factors), 0
        if asked is None or count <= max(_FEW_IDS, 16 * len(asked)):
            table = result[f"{side}s"]
            self.ids: np.ndarray = table["id"]
            self.counts: np.ndarray = table["ratings"]
            self.biases = np.append(table["bias"], 0)
            return
        forms = {*asked, *map(spelled, asked)}
        wanted = {_stem(each) for id in forms for each in (id, *_spellings(id, 0))}
        self.ids, self.counts = np.empty(count, object), np.empty(count, np.int64)
        self.biases, held = np.zeros(count + 1), dict[str, int]()
        for table in result.batches(f"{side}s"):
            rows, ids = slice(first, first + len(table)), enumerate(table["id"].tolist(), first)
            self.counts[rows], self.biases[rows] = table["ratings"], table["bias"]
            held |= {id: row for row, id in ids if row == 0 or _stem(id) in wanted}
            first = rows.stop
        self.ids[[*held.values()]] = [*held]
        self._index = _Index(self.ids[:0], held)

    def factors_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the factors of these rows, with zeros for an unknown id."""
        factors = self.factors.take(rows, axis=0)
        factors[rows < 0] = 0
        return factors

    def find(self, ids: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids, each in its one spelling, and their rows, with -1 for an unknown one."""
        ids = np.array(ids, object)
        rows = self._index.rows(ids)
        if not self.is_exact and len(unknown := (rows < 0).nonzero()[0]):
            ids[unknown] = [spelled(id) for id in ids[unknown].tolist()]
            rows[unknown] = self._index.rows(ids[unknown])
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
        others = np.array(_spellings(id, len(self.ids[0])), object)
        return next(iter(others[self._index.rows(others) >= 0]), None)

    @cached_property
    def _index(self) -> "_Index":
        """Finds the rows of ids."""
        return _Index(self.ids)


def _spellings(id: str, width: int) -> list[str]:
    """How else an id might be written, where the usual one has so many characters."""
    id = id.strip("\"'")
    by_zeros = id.lstrip("+0"), id.zfill(width), spelled(id), f"{id}.0"
    return [id, id.lower(), id.upper(), id.title(), *by_zeros]


def _stem(id: str) -> str:
    """An id without what leads a padded number."""
    return id.lstrip("+-0")


class _Index:
    """The rows of distinct texts. Many are found by their hashes, in a fifth of a dict's memory."""

    def __init__(self, ids: np.ndarray, known: dict[str, int] | None = None) -> None:
        self._ids, self._dict = ids, known
        hashes = _hashes(ids if len(ids) > _FEW_IDS else ids[:0])
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        if known is None and (not len(hashes) or (self._hashes[1:] == self._hashes[:-1]).any()):
            self._dict = {id: row for row, id in enumerate(ids.tolist())}

    def __reduce__(self) -> tuple[object, ...]:
        return _Index, (self._ids, self._dict)  # Another process has other hashes.

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """Return each text's row, or -1 for an unknown one."""
        if self._dict is not None:
            return np.array([self._dict.get(id, -1) for id in ids.tolist()], np.int64)
        rows = self._order.take(self._hashes.searchsorted(_hashes(ids)), mode="clip")
        return np.where(self._ids[rows] == ids, rows, -1)


def _hashes(texts: np.ndarray) -> np.ndarray:
    """Python's hash of each text, which holds in this process only."""
    return np.fromiter(map(hash, texts), np.int64, len(texts))
