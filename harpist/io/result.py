"""Opens a result folder, with neither MPI nor the job's input."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from harpist.errors import UserError, listing, suggestion
from harpist.io.frame import Frame
from harpist.io.output import MANIFEST, MARKER
from harpist.io.spreadsheet import unescaped
from harpist.io.storage import storage_for
from harpist.io.writers import ORDER_COLUMN

FORMAT = 1


class Result(Mapping[str, Any]):
    """A finished job. `result[name]` reads the file that the plugin returned under `name`."""

    def __init__(self, path: str, manifest: dict[str, Any]) -> None:
        self.path, self._manifest = path, manifest
        self.plugin: str = manifest["plugin"]
        self.version: str = manifest["version"]
        self.options: dict[str, Any] = manifest["options"]
        self.seed: int = manifest["seed"]
        self.workers: int = manifest["workers"]
        self.threads: int = manifest["threads"]
        self.inputs: list[dict[str, Any]] = manifest["inputs"]
        self.notes: list[str] = manifest["notes"]
        self.timings: dict[str, float] = manifest["timings"]
        self.metrics = _with_nans(manifest["metrics"])
        self.history = [_with_nans(row) for row in manifest["history"]]
        self._files = {entry["name"]: (file, entry) for file, entry in manifest["files"].items()}
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self._manifest["files"]:
            name = self._manifest["files"][name]["name"]
        if name in self.metrics:
            return self.metrics[name]
        if name not in self._files:
            hint = suggestion(name, self._files) or f" It has {listing(list(self._files))}."
            raise KeyError(f"the result has no {name!r}.{hint}")
        if name not in self._loaded:
            file, entry = self._files[name]
            try:
                self._loaded[name] = self._read(file, entry)
            except (OSError, ValueError, EOFError) as error:
                raise UserError(f"cannot read {file} of the result {self.path}: {error}") from error
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._files or name in self.metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return f"<Result of {self.plugin}: metrics {self.metrics}, files {list(self._files)}>"

    def _open(self, *names: str) -> IO[bytes]:
        return storage_for(self.path).open(os.path.join(self.path, *names))

    def _read(self, file: str, entry: dict[str, Any]) -> Any:
        if "parts" in entry:
            return _from_parts([self._read_part(file, part) for part in entry["parts"]], entry)
        with self._open(file) as stream:
            match entry["kind"]:
                case "table":
                    return _read_csv(stream, entry)
                case "array":
                    return np.load(stream)
                case "sparse":
                    from scipy.sparse import load_npz

                    return load_npz(stream).tocsr()
                case "lines":
                    return stream.read().decode().split("\n")[:-1]
            return json.load(stream)

    def _read_part(self, folder: str, part: str) -> Any:
        import pyarrow.parquet as pq

        with self._open(folder, part) as stream:
            return pq.ParquetFile(stream).read()


def load(path: str | os.PathLike[str]) -> Result:
    """Open the result folder of a finished job. Its files are read when first asked for."""
    storage = storage_for(given := os.fspath(path))
    path = storage.absolute(given)
    if not storage.find(path):
        raise UserError(f"{given} does not exist")
    for name in (MANIFEST, MARKER):
        if not storage.find(os.path.join(path, name)):
            raise UserError(f"{given} is not a finished Harpist result: it has no {name}")
    try:
        with storage.open(os.path.join(path, MANIFEST)) as stream:
            manifest = json.load(stream)
        if manifest["format"] <= FORMAT:
            return Result(path, manifest)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"the {MANIFEST} of {given} is damaged: {error!r}") from error
    raise UserError(
        f"{given} has format {manifest['format']}, from a newer Harpist; upgrade to open it"
    )


def _with_nans(numbers: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, so they are stored as null."""
    return {name: math.nan if value is None else value for name, value in numbers.items()}


def _read_csv(stream: IO[bytes], entry: dict[str, Any]) -> Frame:
    import pyarrow as pa
    from pyarrow import csv

    types = {
        name: pa.large_string() if kind == "text" else pa.from_numpy_dtype(np.dtype(kind))
        for name, kind in entry["columns"].items()
    }
    if not entry["rows"]:
        table = pa.schema(types).empty_table()
    else:
        table = csv.read_csv(
            stream,
            csv.ReadOptions(column_names=list(types), skip_rows_after_names=1, block_size=1 << 27),
            csv.ParseOptions(newlines_in_values=True),
            csv.ConvertOptions(column_types=types, null_values=[]),
        )
    if len(table) != entry["rows"]:
        raise ValueError(f"it has {len(table):,} rows, but {entry['rows']:,} were written")
    columns = {name: table[name].to_numpy().copy() for name in types}
    for name, kind in entry["columns"].items():
        if kind == "text" and entry["escaped"]:
            columns[name] = unescaped(columns[name].tolist())
    return Frame(columns)


def _from_parts(tables: list[Any], entry: dict[str, Any]) -> Any:
    import pyarrow as pa

    table = pa.concat_tables(tables, promote_options="permissive")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    order = columns.pop(ORDER_COLUMN)
    if entry["kind"] == "sparse":
        from scipy.sparse import csr_array

        # Every row has an entry in column -1, so that rows of zeros keep their places.
        rows, is_entry = np.unique(order, return_inverse=True)[1], columns["column"] >= 0
        places = rows[is_entry], columns["column"][is_entry]
        places = places[::-1] if entry["transposed"] else places
        return csr_array((columns["value"][is_entry], places), shape=entry["shape"])
    frame = Frame(columns)[np.argsort(order, kind="stable")]
    if entry["kind"] == "table":
        return frame
    return np.stack([frame[name] for name in frame], axis=1).reshape(entry["shape"])
