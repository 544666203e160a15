"""JSON Lines and JSON arrays, with a row in each object and a column for each key."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from harpist.errors import counted, listing, printable
from harpist.io.data.arrow import as_column
from harpist.io.data.columns import name_key
from harpist.io.formats.interface import Batch, Format, Layout
from harpist.io.options import DialectOptions
from harpist.io.sniffing.head import open_as_text
from harpist.io.storage.file import File

MAX_KEYS = 10_000
MAX_VALUE_LENGTH = 64 << 20  # In characters.

Json: TypeAlias = Any  # What `json.loads` gives.
Row: TypeAlias = dict[str, Json]

_PIECE, _BATCH_CELLS = 1 << 20, 1 << 21
_SIGN = re.compile(r"[^ \t\n\x1e\ufeff]")
_STARTS_WITH_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_STARTS_WITH_BRACKET = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*\}|\[\s*["\[\]{]|\[\s*[-\d][^\]]*,)')
_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$|^part-", re.IGNORECASE)
_USUAL_WRAPPERS = {"data", "documents", "items", "records", "results", "rows", "value"}


class JsonRows(Format):
    """Objects that follow one another, or that an array holds. Nested keys are joined by dots."""

    description = "JSON"

    def recognises(self, file: File, head: bytes) -> bool:
        """Go by a first key. In a file named like JSON, an early one or a bracket will do."""
        if not _NAME.search(file.name):
            return _STARTS_WITH_OBJECT.match(head) is not None
        return bool(_STARTS_WITH_BRACKET.match(head) or _STARTS_WITH_OBJECT.search(head, 0, 1024))

    def survey(self, file: File, options: DialectOptions) -> Layout:
        """Pass over the file to find its keys. The first rows give their types."""
        import pyarrow as pa

        first = next(self.read(file, options, None))
        return Layout(_keys(_source(file, options))[1], pa.table(first).schema)

    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterator[Batch]:
        """Read the rows, in a time that grows with their values, however sparse the keys are."""
        spellings, _ = _keys(source := _source(file, options))
        names, reader = columns or list(dict.fromkeys(spellings.values())), _Reader(source)
        rows, most, count = iter(reader), max(1, _BATCH_CELLS // max(1, len(names))), 1
        while count:
            found: dict[str, dict[int, Json]] = {name: {} for name in names}  # By row.
            takers = {key: found.get(name, {}) for key, name in spellings.items()}
            pieces, count = reader.pieces, 0
            for row in islice(rows, most):
                for key, cell in row.items():
                    takers[key][count] = cell
                count += 1
                if reader.pieces > max(1, pieces):
                    break
            yield {name: _column(found[name], count, options.decimal or ".") for name in names}


class _Source(NamedTuple):
    """A file with the options that decide its rows. Its revision keeps the cache honest."""

    file: File
    revision: str
    options: DialectOptions
    is_lines: bool  # Whether a lone object is a row, whatever it holds.


def _source(file: File, options: DialectOptions) -> _Source:
    """Take what matters from the options."""
    is_lines = getattr(options, "format", None) == "jsonl" or _LINES_NAME.search(file.name)
    options = DialectOptions(encoding=options.encoding, skip_lines=options.skip_lines)
    return _Source(file, file.revision, options, bool(is_lines))


@functools.lru_cache(1024)
def _keys(source: _Source) -> tuple[dict[str, str], str]:
    """Return the column of each key in a file, and the file's description.

    Keys that differ only in letter case share a column, unless one row has two of them.
    """
    names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    reader, are_distinct = _Reader(source), False
    for row in reader:
        if not row.keys() <= spellings.keys():
            spellings |= {key: names.setdefault(name_key(key), key) for key in row}
            if len(spellings) > MAX_KEYS:
                raise ValueError(f"it has more distinct keys than the limit of {MAX_KEYS:,}")
        if len(names) < len(spellings) and not are_distinct:
            are_distinct = len({spellings[key] for key in row}) < len(row)
    return {key: key for key in spellings} if are_distinct else spellings, reader.description


class _Reader:
    """One pass over a file's rows, which holds only a piece of its text at a time."""

    def __init__(self, source: _Source) -> None:
        self._source, self._decode = source, json.JSONDecoder().raw_decode
        self._text, self._at = "", 0
        self.description, self.pieces = "JSON Lines", 0  # So many have been read.

    def __iter__(self) -> Iterator[Row]:
        file, _, options, is_lines = self._source
        with open_as_text(file, options) as self._stream:
            self._lines = sum(1 for _ in islice(self._stream, options.skip_lines or 0))
            may_wrap = not is_lines
            while sign := self._next_sign():
                if sign == "[":
                    yield from self._array()
                elif (row := self._object()) and may_wrap and not self._next_sign():
                    yield from self._only_object(row)
                else:
                    yield _flattened(row)
                may_wrap = False

    def _array(self) -> Iterator[Row]:
        """Yield the rows of the array that starts here. One of strings has a column `text`."""
        self.description, self._at = "a JSON array", self._at + 1
        has_texts = self._next_sign() == '"'
        while (sign := self._next_sign()) not in ("]", ""):
            is_text = has_texts and sign == '"'
            yield {"text": self._value()} if is_text else _flattened(self._object())
            if (sign := self._next_sign()) not in (",", "]", ""):
                raise self._fault("a comma or ] is missing")
            self._at += sign == ","
        if not sign:
            raise self._fault("the array has no end")
        self._at += 1

    def _only_object(self, record: Row) -> list[Row]:
        """Find the rows of a file that is one object: the object itself, or those it wraps."""
        flat = _flattened(record)
        keys = [key for key, value in flat.items() if _is_list_of_objects(value)]
        keys = [key for key in keys if key.rpartition(".")[2].lower() in _USUAL_WRAPPERS] or keys
        if not keys and not all(isinstance(value, dict | list) for value in record.values()):
            return [flat]
        if len(keys) != 1:
            raise ValueError(
                f"it is one object, with the keys {listing(keys or [*record], 5)}, not an object "
                "for each row. Save it as an array of objects, as pandas does with "
                "orient='records', or pass --format jsonl if it is one row"
            )
        self.description, rows = f"a JSON array under '{printable(keys[0])}'", flat.pop(keys[0])
        if flat:
            self.description += (
                f", without {counted(len(flat), 'other key')} ({listing([*flat], 3)})"
            )
        return [*map(_flattened, rows)]

    def _object(self) -> Row:
        """Parse the object that must start here."""
        if self._text[self._at] != "{":
            found = printable(self._text[self._at : self._at + 100].partition("\n")[0])
            raise self._fault(f"each row must be an object, not '{found}'")
        return self._value()

    def _value(self) -> Json:
        """Parse the object or string that starts here, reading on until it is whole."""
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - 20 or "Unterminated" in error.msg
                if may_go_on and len(self._text) - self._at > MAX_VALUE_LENGTH:
                    limit = f"{MAX_VALUE_LENGTH >> 20} MiB"
                    raise self._fault(f"one object is past the limit of {limit}") from None
                if not (may_go_on and self._read_more()):
                    raise self._fault(f"the object there is not valid ({error.msg})") from None
            except RecursionError:
                raise self._fault("the object there is nested too deeply") from None

    def _next_sign(self) -> str:
        """Skip white space, and return the next character, or nothing at the end of the file."""
        while not (sign := _SIGN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = sign.start()
        return sign[0]

    def _read_more(self) -> bool:
        """Drop the text that has been parsed, and say whether the file had more."""
        self._lines += self._text.count("\n", 0, self._at)
        more = self._stream.read(max(_PIECE, len(self._text) - self._at))
        self._text, self._at, self.pieces = self._text[self._at :] + more, 0, self.pieces + 1
        return bool(more)

    def _fault(self, problem: str) -> ValueError:
        """Make the error for a problem at the current place."""
        line = self._lines + self._text.count("\n", 0, self._at) + 1
        return ValueError(f"line {line:,}: {problem}")


def _is_list_of_objects(value: Json) -> bool:
    """Say whether a value is a list that holds objects, and nothing else."""
    return isinstance(value, list) and {*map(type, value)} == {dict}


def _flattened(record: Row) -> Row:
    """Lift the keys of nested objects, so that {"a": {"b": 1}} becomes {"a.b": 1}."""
    if dict not in map(type, record.values()):
        return record
    flat: Row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": cell for inner, cell in _flattened(value).items()}
        else:
            flat[key] = value
    return flat


def _column(cells: dict[int, Json], count: int, point: str) -> Any:
    """Convert one key's values, by row, to a column that has nulls in the other rows."""
    import pyarrow as pa

    column = as_column(cells.values(), point)
    if len(cells) == count:
        return column
    places = np.full(count, -1)
    places[[*cells]] = range(len(cells))
    return column.take(pa.array(places, mask=places < 0))
