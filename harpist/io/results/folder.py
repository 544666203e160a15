"""Opens a result folder, with neither MPI nor the job's input."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from harpist.errors import UserError, listing, suggestion
from harpist.io.data.frame import Frame
from harpist.io.migrations.models import added_values
from harpist.io.results import checksums, csv_tables, matrices, parquet_parts
from harpist.io.results.checksums import Checksum, DamageError, Manifest
from harpist.io.results.entries import FileEntry, returned_shape
from harpist.io.results.output import MANIFEST
from harpist.io.storage.base import explained
from harpist.io.storage.schemes import is_url, storage_for
from harpist.io.storage.swap import MARKER, pending, place_of, recover

FORMAT = 2
_MAPPED_BYTES = 1 << 20  # A smaller array is not worth a mapping.

Loaded: TypeAlias = Any  # A Frame, an array, a CSR array, a list or a JSON value, by its kind.


class DamagedResultError(UserError):
    """A finished result is no longer as it was written."""


class ResultFolder(Mapping[str, Loaded]):
    """A result's manifest and files. `harpist.Result` adds its model and its report."""

    def __init__(self, path: str, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.plugin: str = manifest["plugin"]
        self.version: str = manifest["version"]
        self.options: dict[str, Any] = manifest["options"]
        self.seed: int = manifest["seed"]
        self.workers: int = manifest["workers"]
        self.threads: int = manifest["threads"]
        self.inputs: list[dict[str, Any]] = manifest["inputs"]
        self.notes: list[str] = manifest["notes"]
        self.timings: dict[str, float] = manifest["timings"]
        self.profile: list[dict[str, Any]] = manifest["profile"]
        self.metrics = _with_nans(manifest["metrics"])
        self.history = [_with_nans(row) for row in manifest["history"]]
        self._entries: dict[str, FileEntry] = manifest["files"]
        self._files = {entry["name"]: file for file, entry in self._entries.items()}
        self._unverified: dict[str, Checksum] = dict(manifest["checksums"])
        self._added = added_values(manifest)  # What a result of an earlier release lacks.
        self._loaded: dict[str, Loaded] = {}
        # For a job's workers, which then share one copy of each large array on a machine. Harpist
        # never rewrites a file in place, but a user might while their own program holds its array.
        self.maps_arrays = False
        self._draft = pending(path)
        for file, checksum in self._unverified.items():
            with self._reading(file):
                checksums.require_size(self._size_of(file), checksum)

    def __getitem__(self, name: str) -> Loaded:
        if name in self._added:
            return self._added[name](self)
        if name in self.metrics and name not in self._files and name not in self._entries:
            return self.metrics[name]
        if (file := self._file_of(name)) not in self._loaded:
            self._loaded[file] = self._read(file, None)
        return self._loaded[file]

    def take(self, name: str, rows: ArrayLike) -> Loaded:
        """Read some rows of a value. Of a table or a sparse matrix, the others are never held.

        Args:
            name: The value's name. Of a matrix that was returned transposed, the rows are those
                that were returned.
            rows: Positions, in any order and with any repeats, or a mask.

        Returns:
            Those rows in that order, in the form that `result[name]` has.
        """
        entry = self._entries[file := self._file_of(name)]
        if entry["kind"] == "json":
            raise TypeError(f"{name!r} is not a table, an array or a list, so it has no rows")
        if entry["kind"] == "lines":
            return [self[name][row] for row in _positions(rows, len(self[name]), name)]
        positions = _positions(rows, returned_shape(entry)[0], name)
        if (positions[1:] > positions[:-1]).all():
            return self._read(file, positions)
        distinct, places = np.unique(positions, return_inverse=True)
        return self._read(file, distinct)[places]

    def batches(self, name: str) -> Iterator[Frame]:
        """Read a table without holding all of it, unless it was written as Parquet parts.

        Args:
            name: The table's name.

        Yields:
            Its rows in order, some thousands at a time.
        """
        entry = self._entries[file := self._file_of(name)]
        if entry["kind"] != "table":
            raise TypeError(f"{name!r} is not a table")
        if "parts" in entry:
            yield self._read(file, None)
            return
        self._verify(file)
        with self._reading(file), self._open(file) as stream:
            yield from csv_tables.read_batches(stream, entry)

    def verify(self) -> None:
        """Read every file through, and raise `UserError` if one is missing or has changed."""
        for file in self._entries:
            for path in self._paths_of(file):
                with self._reading(path):
                    self._size_of(path)  # That is all that shows in a result without checksums.
            self._verify(file)

    def stored_files(self) -> Iterator[tuple[str, IO[bytes]]]:
        """Open in turn each file that a copy of the result needs, and give its relative path."""
        for path in [MANIFEST, *chain(*map(self._paths_of, self._entries)), MARKER]:
            with self._reading(path), self._open(path) as stream:
                yield path, stream

    def __contains__(self, name: object) -> bool:
        return name in self._files or name in self.metrics or name in self._added

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return f"<Result of {self.plugin}: metrics {self.metrics}, files {list(self._files)}>"

    def _file_of(self, name: str) -> str:
        """The file of a value, which may also be asked for by that file's name."""
        if name in self._files or name in self._entries:
            return self._files.get(name, name)
        hint = suggestion(name, self._files) or f" It has {listing(list(self._files))}."
        raise KeyError(f"the result has no {name!r}.{hint}")

    def _paths_of(self, file: str) -> list[str]:
        """The file itself or, if it is a folder, its parts."""
        return [f"{file}/{part}" for part in self._entries[file].get("parts", ())] or [file]

    def _size_of(self, path: str) -> int:
        """The size of a file that must exist."""
        if (found := storage_for(self.path).find(place_of(path, self.path, self._draft))) is None:
            raise DamageError("it is missing")
        return found.size

    def _verify(self, file: str) -> None:
        """Check a value's content against its checksums, unless that has been done."""
        for path in self._paths_of(file):
            if path in self._unverified:
                with self._reading(path), self._open(path) as stream:
                    checksums.require_content(stream, self._unverified[path])
                del self._unverified[path]

    def _read(self, file: str, rows: np.ndarray | None) -> Loaded:
        """A whole value, or its rows at ascending positions."""
        self._verify(file)
        entry = self._entries[file]
        with self._reading(file):
            if "parts" in entry:
                parts = [partial(self._open, path) for path in self._paths_of(file)]
                return parquet_parts.read_parts(parts, entry, rows)
            with self._open(file) as stream:
                match entry["kind"]:
                    case "table":
                        return csv_tables.read_csv(stream, entry, rows)
                    case "array":
                        array = self._array(stream)
                        return array if rows is None else array[rows]
                    case "sparse":
                        return matrices.read_npz(stream, entry, rows)
                    case "lines":
                        return stream.read().decode().split("\n")[:-1]
                return json.load(stream)

    def _array(self, stream: IO[bytes]) -> np.ndarray:
        """Read an array, or map it so that a write changes only this process's copy of a page."""
        is_mapped = self.maps_arrays and not is_url(self.path)
        if is_mapped and os.fstat(stream.fileno()).st_size >= _MAPPED_BYTES:
            return np.asarray(np.load(stream.name, mmap_mode="c"))
        return np.load(stream)

    def _open(self, path: str) -> IO[bytes]:
        """Open a file of this folder."""
        return storage_for(self.path).open(place_of(path, self.path, self._draft))

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        """Name the file in any error from reading it."""
        try:
            yield
        except DamageError as error:
            raise DamagedResultError(
                f"{file} of the result {self.path} is damaged: {error}. Copy the result again, or "
                "run its job again."
            ) from None
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise UserError(f"cannot read {file} of the result {self.path}: {error}") from error


def read_manifest(path: str | os.PathLike[str]) -> tuple[str, Manifest]:
    """The whole path of a finished result, and its checked manifest."""
    storage = storage_for(given := os.fspath(path))
    path = storage.absolute(given)
    with explained(f"cannot read {given}"):
        draft = recover(path)
        places = {name: place_of(name, path, draft) for name in (MANIFEST, MARKER)}
        absent = [name for name, place in places.items() if not storage.find(place)]
        exists = not absent or storage.find(path)
    if not exists:
        raise UserError(f"{given} does not exist")
    if absent:
        raise UserError(f"{given} is not a finished Harpist result: it has no {absent[0]}")
    try:
        with storage.open(places[MANIFEST]) as stream:
            manifest = checksums.unsealed(stream)
        if manifest["format"] <= FORMAT:
            return path, manifest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged_manifest(given, error) from error
    newer = manifest["format"]
    raise UserError(f"{given} has format {newer}, from a newer Harpist; upgrade to open it")


def damaged_manifest(path: str, error: Exception) -> DamagedResultError:
    """The error for a result.json that cannot be understood."""
    problem = f"it lacks {error}" if isinstance(error, KeyError) else error
    return DamagedResultError(f"the {MANIFEST} of {path} is damaged: {problem}")


def _positions(rows: ArrayLike, count: int, name: str) -> np.ndarray:
    """Positions from 0, from any that NumPy would take as an index of `count` rows."""
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (count,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(f"take needs a list of positions, or a mask of the {count:,} rows")
    if len(outside := rows[(rows < -count) | (rows >= count)]):
        raise IndexError(f"{name!r} has {count:,} rows, so there is no row {outside[0]}")
    return rows.astype(np.int64) % max(1, count)


def _with_nans(numbers: Mapping[str, float | None]) -> dict[str, float]:
    """Numbers with NaN for null, which is how JSON holds those that are not finite."""
    return {name: math.nan if value is None else value for name, value in numbers.items()}
