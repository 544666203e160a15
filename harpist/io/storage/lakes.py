"""Delta, Iceberg, Hudi and Spark's streams, whose folders keep dead files beside the live ones."""

import json
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeAlias
from urllib.parse import unquote

from harpist.errors import JobError, UserError, counted, listing, printable
from harpist.io.storage.file import File
from harpist.io.storage.schemes import folders_above, is_url
from harpist.io.storage.tree import Tree

# A table's version and, by the path of each live file, the fields that its log sets.
_Log: TypeAlias = tuple[int, dict[str, dict[str, Any]]]

_KINDS = {"_delta_log": "Delta", "_spark_metadata": "Spark streaming", ".hoodie": "Hudi"}
_DATA_NAME = re.compile(r"\.(parquet|orc|avro)$|\.metadata\.json$|^part-\d+-")
# With these features of Delta, the rows of a live file are still those that Parquet gives.
_HARMLESS = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}


def live_files(tree: Tree, files: list[File], named: list[str], notes: list[str]) -> list[File]:
    """Leave out the files that a table's log does not list. `named` has the user's paths."""
    kinds: dict[str, str | None] = {}  # Of the folders above the files, up to a table's top.
    for file in files:
        for folder in folders_above(file.path) if _DATA_NAME.search(file.name) else ():
            if folder in kinds or kinds.setdefault(folder, _kind_of(tree, folder)):
                break
    for root, kind in kinds.items():
        if kind and len(files) == 1 and named == [files[0].path]:
            notes.append(
                f"{named[0]} is one file of the {kind} table {root}. It is read as it is, though "
                "the table may have replaced or deleted its rows."
            )
        elif kind:
            is_whole = any(f"{root}/".startswith(f"{path}/") for path in named)
            files = _by_log(tree, root, kind, files, is_whole, notes)
    return files


def _kind_of(tree: Tree, folder: str) -> str | None:
    """Name the kind of table whose top this folder is, if it is one."""
    for name in (*_KINDS, "metadata"):
        with suppress(OSError, UserError):  # A folder above the input may be closed to the user.
            found = tree.find(path := os.path.join(folder, name))
            is_there = found and found.is_folder
            if is_there and (name in _KINDS or ".metadata.json" in " ".join(tree.names(path))):
                return _KINDS.get(name, "Iceberg")
    return None


def _by_log(
    tree: Tree, root: str, kind: str, files: list[File], is_whole: bool, notes: list[str]
) -> list[File]:
    """Drop a table's files that are not live, and give the others what its log says of them."""
    inside = {file.path: file for file in files if file.path.startswith(f"{root}/")}
    if kind in ("Iceberg", "Hudi"):
        raise UserError(
            f"{root} is an Apache {kind} table, which Harpist cannot read: only its metadata "
            "says which of its files count. Export it as Parquet first."
        )
    if kind == "Delta" and any(f.container and f.container.path in root for f in inside.values()):
        raise UserError(f"{root} is a Delta table inside an archive; unpack it first")
    log = f"the log of the {kind} table {root}"
    try:
        version, live = (_delta_log if kind == "Delta" else _stream_log)(tree, root)
    except (UserError, JobError, MemoryError):
        raise
    except Exception as error:  # deltalake raises its own errors, OSError and plain Exception.
        problem = printable(" ".join(str(error).split()), 300)
        raise UserError(f"cannot read {log}: {problem}") from error
    if is_whole and (lost := sorted(live.keys() - inside)):
        problem = f"{counted(len(lost), 'file')} that cannot be found in its folder"
        raise UserError(f"{log} lists {problem}: {listing(lost, 3, 4096)}")
    note = f"{root} is a {kind} table, read at version {version}."
    if dead := inside.keys() - live:
        note += f" Skipped {counted(len(dead), 'file')} that its log has removed or does not list: "
        note += f"{listing(sorted(path[len(root) + 1 :] for path in dead), 1, 4096)}."
    if len(dead) == len(files):
        raise UserError(f"{log} lists none of the input's files")
    notes.append(note)
    return [replace(file, **live.get(file.path, {})) for file in files if file.path not in dead]


def _files_in(tree: Tree, folder: str, pattern: str) -> list[File]:
    """Find the files in a folder, if it exists, whose names match a pattern."""
    names = filter(re.compile(pattern).fullmatch, tree.load(folder) if tree.find(folder) else ())
    return [file for name in names if (file := tree.find(f"{folder}/{name}"))]


def _stream_log(tree: Tree, root: str) -> _Log:
    """Read the batches that Spark has committed to a folder, from its last compacted one on."""
    files = _files_in(tree, f"{root}/_spark_metadata", r"\d+(\.compact)?")
    batches = {int(file.name.removesuffix(".compact")): file for file in files}
    first = max((n for n, file in batches.items() if "compact" in file.name), default=0)
    actions = {}
    for number in sorted(number for number in batches if number >= first):
        with batches[number].open() as stream:
            for entry in map(json.loads, stream.read().splitlines()[1:]):
                # The paths are whole URLs, but the folder may have been moved since.
                path = unquote(entry["path"]).rpartition(f"/{os.path.basename(root)}/")[2]
                *folders, name = path.split("/")
                partitions = [*takewhile(lambda step: "=" in step, folders[::-1])][::-1]
                actions[os.path.join(root, *partitions, name)] = entry.get("action")
    return max(batches, default=0), {path: {} for path in actions if actions[path] != "delete"}


def _delta_log(tree: Tree, root: str) -> _Log:
    """Read a Delta table's log: a remote one from a copy, so that the library needs no storage."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise UserError(
            f"{root} is a Delta table, and only its log says which files count. To read it, "
            "install the extra `delta`: pip install '.[delta]'"
        ) from None
    if not is_url(root):
        return _live_in(DeltaTable(root), root)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("_delta_log", "_delta_log/_sidecars"):
            os.mkdir(f"{scratch}/{folder}")
            for file in _files_in(tree, f"{root}/{folder}", r"\w[\w.-]*\.(json|parquet)"):
                with file.open() as stream, open(f"{scratch}/{folder}/{file.name}", "wb") as copy:
                    shutil.copyfileobj(stream, copy)
        return _live_in(DeltaTable(scratch), root)


def _live_in(table: Any, root: str) -> _Log:
    """List a Delta table's live files, each with its partitions and the table's schema."""
    features, metadata = set(table.protocol().reader_features or ()), table.metadata()
    unread = sorted(features - _HARMLESS - {"deletionVectors", "columnMapping"})
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        unread.append("column mapping")
    elif "deletionVectors" in features and _has_deletion_vectors(table):
        unread.append("deletion vectors")
    if unread:
        problem = f"a Delta table with {listing(unread)}, which Harpist cannot read"
        raise UserError(f"{root} is {problem}. Export it as Parquet first.")
    actions, keys = table.get_add_actions(flatten=True), metadata.partition_columns
    names = ["path", *(f"partition.{key}" for key in keys)] if actions.num_rows else []
    schema, live = tuple((field.name, field.type.type) for field in table.schema().fields), {}
    for path, *values in zip(*(actions.column(name).to_pylist() for name in names), strict=True):
        partitions = tuple(zip(keys, map(_spelled, values), strict=True))
        live[os.path.join(root, unquote(path))] = {"partitions": partitions, "schema": schema}
    return table.version(), live


def _has_deletion_vectors(table: Any) -> bool:
    """Say whether any live file has rows that are marked as deleted."""
    with suppress(Exception):  # They lie outside a copy of the log, or the library is too old.
        return any(batch.num_rows for batch in table.deletion_vectors())
    return True


def _spelled(value: object) -> str:
    """Write a partition's value as the name of its folder would, with a blank for a null."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
