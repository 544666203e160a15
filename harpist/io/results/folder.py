"""Opens a result folder, with neither MPI nor the job's input."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from harpist.errors import UserError, listing, suggestion
from harpist.io.results import loaders
from harpist.io.results.output import MANIFEST, MARKER
from harpist.io.storage.schemes import storage_for

FORMAT = 1


class ResultFolder(Mapping[str, Any]):
    """A finished job. `result[name]` reads the file that the plugin returned under `name`."""

    def __init__(self, path: str, manifest: dict[str, Any]) -> None:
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
        self._files = {entry["name"]: (file, entry) for file, entry in manifest["files"].items()}
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self.manifest["files"]:
            name = self.manifest["files"][name]["name"]
        if name in self.metrics and name not in self._files:
            return self.metrics[name]
        if name not in self._files:
            hint = suggestion(name, self._files) or f" It has {listing(list(self._files))}."
            raise KeyError(f"the result has no {name!r}.{hint}")
        if name not in self._loaded:
            file, entry = self._files[name]
            with self._reading(file):
                self._loaded[name] = self._read(file, entry)
        return self._loaded[name]

    def take(self, name: str, rows: np.ndarray) -> Any:
        """Some rows of a table or sparse matrix, by ascending position, without holding the rest.

        Of a matrix that was returned transposed, these are the rows as they were returned.
        """
        file, entry = self._files[name]
        with self._reading(file):
            if "parts" in entry:
                parts = [partial(self._open, file, part) for part in entry["parts"]]
                return loaders.take_from_parts(parts, entry, rows)
            with self._open(file) as stream:
                take = loaders.take_from_npz if entry["kind"] == "sparse" else loaders.take_from_csv
                return take(stream, entry, rows)

    def __contains__(self, name: object) -> bool:
        return name in self._files or name in self.metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return f"<Result of {self.plugin}: metrics {self.metrics}, files {list(self._files)}>"

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        from zipfile import BadZipFile

        try:
            yield
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise UserError(f"cannot read {file} of the result {self.path}: {error}") from error

    def _open(self, *names: str) -> IO[bytes]:
        return storage_for(self.path).open(os.path.join(self.path, *names))

    def _read(self, file: str, entry: dict[str, Any]) -> Any:
        if "parts" in entry:
            return loaders.read_parts([partial(self._open, file, p) for p in entry["parts"]], entry)
        with self._open(file) as stream:
            match entry["kind"]:
                case "table":
                    return loaders.take_from_csv(stream, entry, None)
                case "array":
                    return np.load(stream)
                case "sparse":
                    from scipy.sparse import load_npz

                    return load_npz(stream).tocsr()
                case "lines":
                    return stream.read().decode().split("\n")[:-1]
            return json.load(stream)


def read_manifest(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Open the result folder of a finished job. Its files are read when first asked for."""
    storage = storage_for(given := os.fspath(path))
    path = storage.absolute(given)
    try:
        exists = storage.find(path)
        absent = [name for name in (MANIFEST, MARKER) if not storage.find(os.path.join(path, name))]
    except OSError as error:
        raise UserError(f"cannot read {given}: {error.strerror}") from error
    if not exists:
        raise UserError(f"{given} does not exist")
    if absent:
        raise UserError(f"{given} is not a finished Harpist result: it has no {absent[0]}")
    try:
        with storage.open(os.path.join(path, MANIFEST)) as stream:
            manifest = json.load(stream)
        if manifest["format"] <= FORMAT:
            return path, manifest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"the {MANIFEST} of {given} is damaged: {error!r}") from error
    raise UserError(
        f"{given} has format {manifest['format']}, from a newer Harpist; upgrade to open it"
    )


def _with_nans(numbers: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, so they are stored as null."""
    return {name: math.nan if value is None else value for name, value in numbers.items()}
