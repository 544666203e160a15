"""Expands the files, folders and globs that a user names into a list of files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

from harpist.errors import UserError, counted, listing, suggestion
from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.file import File
from harpist.io.storage.lakes import live_files
from harpist.io.storage.schemes import folders_above, storage_for
from harpist.io.storage.swap import INNER, MARKER, pending, recover
from harpist.io.storage.tree import Tree

_WILDCARD = re.compile(r"[*?[]")
_UNFINISHED = re.compile(
    r"\.(_COPYING_|tmp|inprogress|partial|filepart|crdownload)$|\.inprogress\."
    r"|^(?!\d+\.part$).*\.part$"  # Dask's finished parts are 0.part, 1.part and so on.
)
_NO_EXTENSION = re.compile(r"(?!part-|\d{6}_\d)[^.]+(\.(gz|bz2|xz))?")  # And not Hadoop's.
_PARTITION = re.compile(r"([^=]+)=([^=]*)")
_HIDDEN = re.compile(r"\.|_(?!.*=)")  # As in Spark, _day=1 is a partition.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_files(paths: Sequence[str], notes: list[str], require_success: bool = False) -> list[File]:
    """List the files in the order named, and within a folder or glob in natural order of name.

    An archive counts as a folder. What the user should know about skipped files is appended to
    `notes`.
    """
    files: dict[str, tuple[File, Tree]] = {}
    trees: dict[type[Storage], Tree] = {}
    named, tops = [], []
    for path in paths:
        storage = storage_for(path)
        tree = trees.setdefault(type(storage), Tree(storage, notes))
        try:
            named.append(absolute := storage.absolute(path))
            found = _without_unfinished(_expand(tree, path), absolute, notes)
            if require_success:
                _require_success_marker(tree, found, absolute)
        except OSError as error:
            raise UserError(
                f"cannot read {error.filename or path}: {error.strerror or error}"
            ) from error
        if not found:
            raise UserError(
                f"{path} holds no files (names that start with _ or ., and unfinished copies, are "
                "skipped)"
            )
        for file in found:
            if file.path in files:
                raise UserError(f"{file.path} is named twice, so its rows would count twice")
            files[file.path] = file if isinstance(file, File) else File.of(file), tree
        tops.append(_shared_folder([f"{absolute}/", found[0].path]) + "/")

    top = _shared_folder(tops)
    listed = live_files({_partitioned(f, top): tree for f, tree in files.values()}, named, notes)
    archives = dict.fromkeys(file.container.path for file in listed if file.container)
    if unnamed := [a for a in archives if not any(f"{n}/".startswith(f"{a}/") for n in named)]:
        notes.append(
            f"The input includes the files in {counted(len(unnamed), 'archive')}: "
            f"{listing(unnamed, 3, 4096)}."
        )
    return listed


def _shared_folder(paths: list[str]) -> str:
    """Return the deepest folder that holds all the paths, which may be URLs."""
    return os.path.commonprefix(paths).rpartition("/")[0]  # noqa: RUF071


def _partitioned(file: File, top: str) -> File:
    """Give a file the values of the folders like year=2023 that lie between `top` and it."""
    found = filter(None, map(_PARTITION.fullmatch, file.path[len(top) :].split("/")[:-1]))
    values = {unquote(m[1]): "" if m[2] == _NULL_PARTITION else unquote(m[2]) for m in found}
    return replace(file, partitions=tuple(values.items())) if values else file


def _without_unfinished(files: list[Entry], named: str, notes: list[str]) -> list[Entry]:
    """Leave out files that are still being copied, unless the user named them."""
    copies = [file.path for file in files if file.path != named and _UNFINISHED.search(file.name)]
    if copies:
        notes.append(
            f"Skipped {counted(len(copies), 'file')} still being copied: "
            f"{listing(copies, 3, 4096)}."
        )
    return [file for file in files if file.path == named or not _UNFINISHED.search(file.name)]


def _require_success_marker(storage: Storage, files: list[Entry], named: str) -> None:
    """Require _SUCCESS beside each file, or in a folder above it that is part of the input."""
    top = os.path.dirname(_WILDCARD.split(named)[0]) if _WILDCARD.search(named) else named
    for folder in dict.fromkeys(os.path.dirname(file.path) for file in files):
        above = folder
        while not storage.find(os.path.join(above, MARKER)):
            if len(above) <= len(top):
                raise UserError(
                    f"--require-success: {folder} has no _SUCCESS, so its writer may not have "
                    "finished"
                )
            above = os.path.dirname(above)


def _expand(storage: Tree, path: str) -> list[Entry]:
    """List the files that one path, folder or glob stands for."""
    absolute = storage.absolute(path)
    if named := storage.find(absolute):
        may_be_archive = not named.is_folder and _NO_EXTENSION.fullmatch(named.name)
        matches = [storage.as_folder(named) if may_be_archive else named]
    elif _WILDCARD.search(path):
        matches = list({file.path: file for file in _glob(storage, absolute)}.values())
        if not matches:
            raise UserError(f"no file matches {path}")
    else:
        folder = storage.find(parent) if (parent := next(folders_above(absolute), None)) else None
        neighbours = storage.names(folder.path) if folder and folder.is_folder else []
        hint = suggestion(os.path.basename(absolute), neighbours)
        raise UserError(f"{path} does not exist.{hint}")
    return list(
        {file.path: file for match in matches for file in _walk(storage, match, ())}.values()
    )


def _walk(storage: Storage, entry: Entry, above: tuple[str, ...]) -> Iterator[Entry]:
    """Yield the visible files at or below an entry. `above` are the folders on the way to it."""
    if not entry.is_folder:
        yield entry
        return
    real, children = storage.absolute(entry.path), storage.children(entry.path)
    if any(name.startswith(INNER) for name in children) and pending(entry.path):
        if above:
            return
        if recover(entry.path):
            raise UserError(f"the result {entry.path} is half replaced; its owner must open it")
        children = storage.children(entry.path)
    is_result = MARKER in children and "result.json" in children
    if real in above or (above and is_result):  # A link that loops, or an earlier job's output.
        return
    for name in _visible(children.keys() - ({"report.html"} if is_result else set())):
        path = os.path.join(entry.path, name)
        if (child := children[name] or storage.find(path)) is None:
            raise UserError(f"cannot read {path}: it is a broken link, or was just removed")
        yield from _walk(storage, child, (*above, real))


def _glob(storage: Storage, pattern: str) -> Iterator[Entry]:
    """Yield the files and folders that match a pattern."""
    if found := storage.find(pattern):
        yield found
    elif _WILDCARD.search(pattern) and (parent := next(folders_above(pattern), None)):
        for folder in _glob(storage, parent):
            if folder.is_folder:
                yield from _matches(storage, folder, os.path.basename(pattern))


def _matches(storage: Storage, folder: Entry, pattern: str) -> Iterator[Entry]:
    """Yield what matches one part of a pattern in a folder. `**` matches folders at any depth."""
    if pattern == "**":
        yield folder
    for name in _visible(fnmatch.filter(storage.names(folder.path), pattern)):
        child = storage.find(os.path.join(folder.path, name))
        if child and pattern != "**":
            yield child
        elif child and child.is_folder and storage.absolute(child.path) == child.path:
            yield from _matches(storage, child, pattern)


def _visible(names: Iterable[str]) -> list[str]:
    """Drop hidden names, and sort the others so that part-2 comes before part-10."""

    def natural(name: str) -> list[object]:
        pieces = re.split(r"([0-9]+)", name)
        return [[int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name]

    return sorted((name for name in names if not _HIDDEN.match(name)), key=natural)
