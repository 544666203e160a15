"""What a model knows of its users, or of its items."""

import copy
import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harpist import Coded, Result, UserError
from harpist.learn.doubts import doubt
from harpist.learn.pairs import whole_ids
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

    Attributes:
        ids: The ids as texts, by which they are matched.
        shown: The ids as the result has them, which may be whole numbers.
        names: The items' names and a blank for an unknown one, or None.
    """

    def __init__(self, result: Result, side: str, asked: Sequence[str] | None = None) -> None:
        self.is_exact: bool = result.options.get("exact_ids", True)
        self.factors: np.ndarray = result[f"{side}_factors"]  # Never copied: workers share it.
        count, first = len(self.factors), 0
        if asked is None or count <= max(_FEW_IDS, 16 * len(asked)):
            table = result[f"{side}s"]
            self.shown: np.ndarray = table["id"]
            self.ids = _as_texts(self.shown)
            self.names = np.append(table["name"], "") if "name" in table.columns else None
            self.counts: np.ndarray = table["ratings"]
            self.biases = np.append(table["bias"], 0)
            return
        forms = {*asked, *map(spelled, asked)}
        wanted = {_stem(each) for id in forms for each in (id, *_spellings(id, 0))}
        self.ids, self.counts = np.empty(count, object), np.empty(count, np.int64)
        self.biases, held, names = np.zeros(count + 1), dict[str, int](), list[str]()
        for table in result.batches(f"{side}s"):
            rows, ids = slice(first, first + len(table)), _as_texts(table["id"]).tolist()
            self.counts[rows], self.biases[rows] = table["ratings"], table["bias"]
            found = [n for n, id in enumerate(ids) if first + n == 0 or _stem(id) in wanted]
            held |= {ids[n]: first + n for n in found}
            names += table["name"][found].tolist() if "name" in table.columns else []
            first = rows.stop
        self.shown = table["id"][:0]  # Such a side lists no ids, so only their type matters.
        self.names = np.full(count + 1, "", object) if names else None
        if self.names is not None:
            self.names[[*held.values()]] = names
        self.ids[[*held.values()]] = [*held]
        self._index = _Index(self.ids[:0], held)

    def factors_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the factors of these rows, with zeros for an unknown id."""
        factors = self.factors.take(rows, axis=0)
        factors[rows < 0] = 0
        return factors

    def typed(self, ids: np.ndarray | Coded) -> np.ndarray | Coded:
        """Make a column of ids that were asked for: whole numbers, if training's and these are.

        Among those a blank is NaN, as in a data frame.
        """
        if self.shown.dtype.hasobject:
            return ids
        is_blank = (texts := ids.texts if isinstance(ids, Coded) else ids) == ""
        if (numbers := whole_ids(np.where(is_blank, "0", texts))) is None:
            return ids
        if is_blank.any():
            if abs(numbers).max() > 2**53:
                return ids
            numbers = np.where(is_blank, np.nan, numbers)
        return numbers.take(ids.codes) if isinstance(ids, Coded) else numbers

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

    def some_rows(self, ids: np.ndarray) -> np.ndarray:
        """Return each item's row, and doubt the unknown ones. If all are, raise `UserError`."""
        unknown = ids[(rows := self.rows(ids)) < 0].tolist()
        if unknown and len(unknown) == len(ids):
            pair = respelled(unknown, self.ids.tolist())
            hint = f" Training spelled {quoted(pair[0])} as {quoted(pair[1])}." if pair else ""
            more = f", nor {len(unknown) - 1:,} more" * (len(unknown) > 1)
            raise UserError(f"the model does not know the item {quoted(unknown[0])}{more}.{hint}")
        if unknown:
            self.doubt("Unknown items", {*unknown}, len(unknown), "They are passed over.")
        return rows

    def _resembled(self, id: str) -> str | None:
        """A known id that differs only in letter case, quotes or idle zeros, if there is one."""
        others = np.array(_spellings(id, len(self.ids[0])), object)
        return next(iter(others[self._index.rows(others) >= 0]), None)

    @cached_property
    def _index(self) -> "_Index":
        """Finds the rows of ids."""
        return _Index(self.ids)


def as_first_read(result: Result) -> Result:
    """Return a result with its options for reading, those of any model that it updated included."""
    result = copy.copy(result)
    result.options = result.options | result.get("reading", {})
    return result


def _as_texts(ids: np.ndarray) -> np.ndarray:
    """Spell ids that are stored as whole numbers."""
    return ids if ids.dtype.hasobject else np.array([*map(str, ids.tolist())], object)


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
