"""Delta, Iceberg, Hudi and Spark's streams, whose folders keep dead files beside the live ones."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

from harpist.errors import UserError, counted, listing, printable
from harpist.io.storage.file import File
from harpist.io.storage.schemes import folders_above, is_url
from harpist.io.storage.tree import Tree

if TYPE_CHECKING:
    from deltalake import DeltaTable

_Live: TypeAlias = dict[str, dict[str, Any]]  # By the path of a file, the fields that a log sets.

_LOG, _STREAM_LOG = "_delta_log", "_spark_metadata"
_KINDS = {_LOG: "Delta", _STREAM_LOG: "Spark streaming", ".hoodie": "Hudi"}
_DATA_NAME = re.compile(r"\.(parquet|orc|avro)$|\.metadata\.json$|^part-\d+-")
# With these features of Delta, the rows of a live file are still those that Parquet gives.
_HARMLESS = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}


def live_files(files: dict[File, Tree], named: list[str], notes: list[str]) -> list[File]:
    """Leave out the files that a table's log does not list, and refuse Iceberg and Hudi.

    `files` has the tree in which each was found, and `named` has the paths that the user gave.
    """
    tables: dict[str, tuple[str, Tree]] = {}
    seen = set()
    for file, tree in files.items():
        for folder in folders_above(file.path) if _DATA_NAME.search(file.name) else ():
            if folder in seen:
                break
            seen.add(folder)
            if kind := _kind_of(tree, folder):
                tables[folder] = kind, tree
                break

    kept = list(files)
    for root, (kind, tree) in tables.items():
        if len(kept) == 1 and named == [kept[0].path]:
            notes.append(
                f"{named[0]} is one file of the {kind} table {root}. It is read as it is, though "
                "the table may have replaced or deleted its rows."
            )
        elif kind in ("Iceberg", "Hudi"):
            raise UserError(
                f"{root} is an Apache {kind} table, which Harpist cannot read: only its metadata "
                "says which of its files count. Export it as Parquet first."
            )
        else:
            is_whole = any(f"{root}/".startswith(f"{path}/") for path in named)
            kept = _by_log(tree, root, kind, kept, is_whole, notes)
    return kept


def _kind_of(tree: Tree, folder: str) -> str | None:
    """Name the kind of table whose top this folder is, if it is one."""
    for name, kind in _KINDS.items():
        if tree.has_folder(folder, name):
            return kind
    try:
        has_metadata = tree.has_folder(folder, "metadata")
        names = tree.names(os.path.join(folder, "metadata")) if has_metadata else []
    except OSError:
        return None
    return "Iceberg" if any(".metadata.json" in name for name in names) else None


def _by_log(
    tree: Tree, root: str, kind: str, files: list[File], is_whole: bool, notes: list[str]
) -> list[File]:
    """Drop a table's files that are not live, and give the others what its log says of them."""
    version, live = (_read_delta_log if kind == "Delta" else _read_stream_log)(tree, root)
    inside = [file.path for file in files if file.path.startswith(f"{root}/")]
    if is_whole and (lost := sorted(live.keys() - inside)):
        raise UserError(
            f"the log of the {kind} table {root} lists {counted(len(lost), 'file')} that cannot "
            f"be found in its folder: {listing(lost, 3, 4096)}"
        )
    dead = dict.fromkeys(path for path in inside if path not in live)
    if len(dead) == len(files):
        raise UserError(f"the log of the {kind} table {root} lists none of the input's files")
    note = f"{root} is a {kind} table, read at version {version}."
    if dead:
        note += f" Skipped {counted(len(dead), 'file')} that its log has removed or does not list: "
        note += f"{listing([os.path.relpath(path, root) for path in dead], 1, 4096)}."
    notes.append(note)
    return [replace(file, **live.get(file.path, {})) for file in files if file.path not in dead]


def _read_stream_log(tree: Tree, root: str) -> tuple[int, _Live]:
    """Return the last batch that Spark committed to a folder, and the files of all its batches."""
    log, actions = os.path.join(root, _STREAM_LOG), {}
    try:
        names = filter(None, map(re.compile(r"(\d+)(\.compact)?").fullmatch, tree.names(log)))
        batches = sorted((int(match[1]), match[0]) for match in names)
        first = max((number for number, name in batches if "compact" in name), default=0)
        for name in (name for number, name in batches if number >= first):
            with tree.open(os.path.join(log, name)) as stream:
                for entry in map(json.loads, stream.read().splitlines()[1:]):
                    # The paths are whole URLs, but the folder may have been moved since.
                    path = unquote(entry["path"]).rpartition(f"/{os.path.basename(root)}/")[2]
                    *folders, file = path.split("/")
                    partitions = [*takewhile(lambda step: "=" in step, folders[::-1])][::-1]
                    actions[os.path.join(root, *partitions, file)] = entry.get("action")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"cannot read {log}: {printable(str(error), 300)}") from error
    live: _Live = {path: {} for path, action in actions.items() if action != "delete"}
    return max(batches, default=[0])[0], live


def _read_delta_log(tree: Tree, root: str) -> tuple[int, _Live]:
    """Return a Delta table's version, and its live files with their partitions and its schema."""
    if tree.is_in_archive(root):
        raise UserError(f"{root} is a Delta table inside an archive; unpack it first")
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise UserError(
            f"{root} is a Delta table, and only its log says which files count. To read it, "
            "install the extra `delta`: pip install '.[delta]'"
        ) from None
    try:
        with _with_local_log(tree, root) as folder:
            table = DeltaTable(folder)
            features = set(table.protocol().reader_features or ())
            mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
            unread = sorted(features - _HARMLESS - {"deletionVectors", "columnMapping"})
            if mapping != "none":
                unread.append("column mapping")
            elif "deletionVectors" in features and _has_deletion_vectors(table):
                unread.append("deletion vectors")
            if unread:
                raise UserError(
                    f"{root} is a Delta table with {listing(unread)}, which Harpist cannot read. "
                    "Export it as Parquet first."
                )
            actions, keys = table.get_add_actions(flatten=True), table.metadata().partition_columns
            if not actions.num_rows:
                return table.version(), {}
            columns = [actions.column(f"partition.{key}").to_pylist() for key in keys]
            schema = tuple((field.name, field.type.type) for field in table.schema().fields)
            return table.version(), {
                os.path.join(root, unquote(path)): {
                    "partitions": tuple(zip(keys, map(_spelled, values), strict=True)),
                    "schema": schema,
                }
                for path, *values in zip(actions.column("path").to_pylist(), *columns, strict=True)
            }
    except (UserError, MemoryError):
        raise
    except Exception as error:  # The library raises its own errors, OSError and plain Exception.
        problem = printable(" ".join(str(error).split()), 300)
        raise UserError(f"cannot read the log of the Delta table {root}: {problem}") from error


def _has_deletion_vectors(table: DeltaTable) -> bool:
    """Say whether any live file has rows that are marked as deleted."""
    try:
        return any(batch.num_rows for batch in table.deletion_vectors())
    except Exception:  # They lie outside a copy of the log, or the library is too old to tell.
        return True


def _spelled(value: object) -> str:
    """Write a partition's value as the name of its folder would, with a blank for a null."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@contextmanager
def _with_local_log(tree: Tree, root: str) -> Iterator[str]:
    """Give a local folder with the table's log, so that the library needs no storage of its own."""
    if not is_url(root):
        yield root
        return
    with tempfile.TemporaryDirectory() as scratch:
        for folder in (_LOG, f"{_LOG}/_sidecars"):
            if not tree.find(source := f"{root}/{folder}"):
                continue
            os.mkdir(f"{scratch}/{folder}")
            for name in filter(
                re.compile(r"\w[\w.-]*\.(json|parquet)").fullmatch, tree.names(source)
            ):
                with (
                    tree.open(f"{source}/{name}") as stream,
                    open(f"{scratch}/{folder}/{name}", "wb") as copy,
                ):
                    shutil.copyfileobj(stream, copy)
        yield scratch
