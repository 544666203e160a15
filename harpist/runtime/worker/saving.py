"""Turns what a plugin returns into metrics and files."""

import json
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from harpist.collective import Table
from harpist.errors import JobError, counted
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows, Sparse, widened
from harpist.io.results import writers
from harpist.io.results.csv_tables import write_csv
from harpist.io.results.output import Output
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import is_sharded, require_disjoint, require_same
from harpist.runtime.worker import shards

_NAME = re.compile(r"[^\W_][\w .@+-]{0,99}")


class Saver:
    """All workers save together. Only the master's `metrics`, `files` and `previews` are whole."""

    def __init__(self, job: Job, output: Output, output_format: str) -> None:
        self._job, self._output, self._format = job, output, output_format
        self.metrics: dict[str, float] = {}
        self.files: dict[str, dict[str, Any]] = {}
        self.previews: dict[str, Any] = {}  # The start of each file's value.

    def save(self, returned: Any) -> None:
        job = self._job
        if returned is not None and not isinstance(returned, Mapping):
            raise JobError(f"a plugin returns a dict or nothing, not a {type(returned).__name__}")
        values = {name: _normal(value) for name, value in (returned or {}).items()}
        has_result = job.allgather(returned is not None)
        if job.size == 1 or any(has_result[1:]):
            require_same(job, values, "the plugin's result")
        else:  # The master speaks for all, as it may after `job.reduce`.
            sharded = job.broadcast(
                {name: _emptied(v) for name, v in values.items() if is_sharded(v)}
            )
            values = values if job.rank == 0 else sharded
        for name in job.broadcast(list(values)):
            if is_sharded(values.get(name)):
                self._save_sharded(_checked(name), values[name])
            elif job.rank == 0:
                self._save_shared(name, values[name])

    def _save_shared(self, name: str, value: Any) -> None:
        if isinstance(value, numbers.Real):
            self.metrics[str(name)] = value  # type: ignore[assignment]
            return
        if isinstance(value, Frame):
            name = _checked(name).removesuffix(".csv")  # Its bare name may be a metric's.
        self.previews[_checked(name)] = value
        if isinstance(value, Frame):
            self._write_csv(name, [value], _types(value), len(value))
        elif isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                raise JobError(f"the result {name!r} holds Python objects, which cannot be written")
            with self._create(name, ".npy", kind="array", shape=value.shape) as stream:
                writers.write_npy(stream, [value], value.shape, value.dtype)
        elif hasattr(value, "tocsr"):
            with self._create(name, ".npz", kind="sparse", shape=value.shape) as stream:
                writers.write_npz(stream, [value.tocsr()], value.shape[1], value.dtype)
        elif isinstance(value, list) and all(_is_line(item) for item in value):
            with self._create(name, ".txt", kind="lines") as stream:
                stream.write("".join(f"{line}\n" for line in value).encode())
        else:
            try:
                text = json.dumps(value, indent=1, default=lambda item: item.tolist())
            except (TypeError, AttributeError) as error:
                raise JobError(
                    f"the result {name!r} cannot be written: return numbers, arrays, tables, "
                    "frames, text, or lists and dicts of those"
                ) from error
            with self._create(name, ".value.json", kind="json") as stream:
                stream.write(text.encode())

    def _save_sharded(self, name: str, value: Any) -> None:
        job = self._job
        if isinstance(value, Rows):
            self._save_matrix(name, value)
            return
        if isinstance(value, Iterator):
            self._save_rounds(name, value)
            return
        frame = shards.table_as_frame(job, name, value) if isinstance(value, Table) else value
        layouts = job.allgather((len(frame), _types(frame)))
        rows = sum(count for count, _ in layouts)
        types = _common_types(name, [types for count, types in layouts if count] or [layouts[0][1]])
        frame = Frame(
            {c: frame[c].astype(_dtype(k), copy=False) for c, k in types.items()}, frame.order
        )
        if self._format == "parquet":
            self._write_parts(name, [frame], kind="table", rows=rows)
        else:
            self._write_csv(name, self._previewed(name, shards.in_order(job, frame)), types, rows)

    def _save_matrix(self, name: str, rows: Rows) -> None:
        job = self._job
        require_disjoint(job, name, rows.row_ids)
        layouts = job.allgather((len(rows), rows.values.shape[1:], rows.values.dtype))
        count = sum(layout[0] for layout in layouts)
        _, shapes, dtypes = zip(
            *([layout for layout in layouts if layout[0]] or layouts), strict=True
        )
        shape, dtype = (count, *max(shapes)), np.result_type(*dtypes)
        if isinstance(rows, Sparse):
            bare: Rows = Sparse(widened(rows.values, shape[1]), rows.row_ids)
            flip = rows.is_transposed
            entry = {"kind": "sparse", "shape": shape[::-1] if flip else shape, "transposed": flip}
        elif len(set(shapes)) > 1:
            raise JobError(f"the rows of {name!r} differ in shape between workers: {set(shapes)}")
        else:
            values = rows.values.reshape(len(rows), *shape[1:]).astype(dtype, copy=False)
            bare = type(rows)(values, rows.row_ids)
            entry = {"kind": "array", "shape": shape}
        if self._format == "parquet":
            self._write_parts(name, [shards.matrix_as_frame(bare)], **entry)
            return
        pieces = (piece.values for piece in shards.in_order(job, bare))
        if isinstance(rows, Sparse):
            self._write_npz(name, pieces, shape[1], dtype, entry)
        elif job.rank != 0:
            list(pieces)
        else:
            with self._create(name, ".npy", **entry) as stream:
                writers.write_npy(stream, pieces, shape, dtype)

    def _save_rounds(self, name: str, rounds: Iterator[Any]) -> None:
        """A sparse matrix too large to hold. Each round's rows come after the round before."""
        job, first = self._job, next(rounds, None)
        if not isinstance(first, Sparse):
            raise JobError(f"the result {name!r} is an iterator, which must yield Sparse rows")
        shape = [0, first.values.shape[1]]

        def counting() -> Iterator[Sparse]:
            for rows in chain([first], rounds):
                shape[0] += job.allreduce(len(rows))
                yield rows

        entry = {"kind": "sparse", "shape": shape}
        if self._format == "parquet":
            self._write_parts(name, map(shards.matrix_as_frame, counting()), **entry)
            return
        pieces = (piece.values for rows in counting() for piece in shards.in_order(job, rows))
        self._write_npz(name, pieces, shape[1], first.values.dtype, entry)

    def _write_npz(
        self, name: str, pieces: Iterable[Any], width: int, dtype: np.dtype, entry: dict[str, Any]
    ) -> None:
        if self._job.rank != 0:
            list(pieces)
            return
        with self._create(name, ".npz", **entry) as stream:
            writers.write_npz(stream, pieces, width, dtype, entry.get("transposed", False))

    def _write_csv(
        self, name: str, pieces: Iterable[Frame], types: dict[str, str], rows: int
    ) -> None:
        if self._job.rank != 0:
            list(pieces)
            return
        escape = self._format == "csv"
        with self._create(
            name, ".csv", kind="table", columns=types, rows=rows, escaped=escape
        ) as stream:
            escapes = write_csv(stream, pieces, rows, escape)
        if escapes:
            self._job.note(
                f"Put a ' before {counted(escapes, 'cell')} of {name}.csv, so that no spreadsheet "
                "runs them. harpist.load undoes that, and --output-format raw-csv avoids it."
            )

    def _write_parts(self, name: str, frames: Iterable[Frame], **entry: Any) -> None:
        parts = [f"part-{rank:05}.parquet" for rank in range(self._job.size)]
        self.files[name] = {"name": name, "parts": parts, **entry}
        with self._output.create(f"{name}/{parts[self._job.rank]}") as stream:
            writers.write_parquet(stream, frames)

    def _create(self, name: str, suffix: str, **entry: Any) -> Any:
        self.files[name + suffix] = {"name": name, **entry}
        return self._output.create(name + suffix)

    def _previewed(self, name: str, pieces: Iterable[Frame]) -> Iterable[Frame]:
        for piece in pieces:
            self.previews.setdefault(name, piece[np.arange(min(len(piece), 100))])
            yield piece


def _normal(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    if hasattr(value, "iloc"):  # From pandas.
        table = value.to_frame() if value.ndim == 1 else value
        is_counted = table.index.name is None and table.index.dtype.kind == "i"
        table = table.reset_index(drop=is_counted)
        return Frame({name: table[name].to_numpy() for name in table})
    if (
        isinstance(value, list | tuple)
        and value
        and all(isinstance(v, numbers.Real) for v in value)
    ):
        return np.asarray(value)
    return value


def _emptied(shard: Any) -> Any:
    return Table() if isinstance(shard, Table) else shard[:0]


def _checked(name: Any) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise JobError(f"the result's key {name!r} cannot name a file: use letters, digits and _")
    return name


def _is_line(item: Any) -> bool:
    return isinstance(item, str) and "\n" not in item and "\r" not in item


def _types(frame: Frame) -> dict[str, str]:
    return {
        name: "text" if frame[name].dtype.hasobject else frame[name].dtype.name for name in frame
    }


def _dtype(kind: str) -> np.dtype:
    return np.dtype(object if kind == "text" else kind)


def _common_types(name: str, layouts: list[dict[str, str]]) -> dict[str, str]:
    if any(list(types) != list(layouts[0]) for types in layouts):
        raise JobError(f"the columns of {name!r} differ between workers")
    common = {c: np.result_type(*(_dtype(types[c]) for types in layouts)) for c in layouts[0]}
    return {column: "text" if dtype.hasobject else dtype.name for column, dtype in common.items()}
