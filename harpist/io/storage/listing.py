"""Expands the files, folders and globs that a user names into a list of files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from urllib.parse import unquote

from harpist.errors import UserError, counted, listing, suggestion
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
    tree, files, named, tops = Tree(notes), dict[str, File](), [], []
    for path in paths:
        try:
            named.append(absolute := storage_for(path).absolute(path))
            found = _expand(tree, path, absolute, notes)
            if require_success:
                _require_success_marker(tree, found, absolute)
        except OSError as error:
            problem = f"{error.filename or path}: {error.strerror or error}"
            raise UserError(f"cannot read {problem}") from error
        if twice := [file.path for file in found if file.path in files]:
            raise UserError(f"{twice[0]} is named twice, so its rows would count twice")
        files |= {file.path: file for file in found}
        tops += [f"{absolute}/", found[0].path]

    top = os.path.commonprefix(tops).rpartition("/")[0]  # noqa: RUF071  They may be URLs.
    listed = live_files(tree, [_partitioned(file, top) for file in files.values()], named, notes)
    archives = dict.fromkeys(file.container.path for file in listed if file.container)
    if unnamed := [a for a in archives if not any(f"{n}/".startswith(f"{a}/") for n in named)]:
        shown = f"{counted(len(unnamed), 'archive')}: {listing(unnamed, 3, 4096)}"
        notes.append(f"The input includes the files in {shown}.")
    return listed


def _partitioned(file: File, top: str) -> File:
    """Give a file the values of the folders like year=2023 that lie between `top` and it."""
    found = filter(None, map(_PARTITION.fullmatch, file.path[len(top) :].split("/")[:-1]))
    values = {unquote(m[1]): "" if m[2] == _NULL_PARTITION else unquote(m[2]) for m in found}
    return replace(file, partitions=tuple(values.items())) if values else file


def _require_success_marker(tree: Tree, files: list[File], named: str) -> None:
    """Require _SUCCESS beside each file, or in a folder above it that is part of the input."""
    top = os.path.dirname(_WILDCARD.split(named)[0]) if _WILDCARD.search(named) else named
    for folder in dict.fromkeys(os.path.dirname(file.path) for file in files):
        inside = [folder, *takewhile(lambda above: len(above) >= len(top), folders_above(folder))]
        if not any(tree.find(os.path.join(each, MARKER)) for each in inside):
            problem = f"{folder} has no _SUCCESS, so its writer may not have finished"
            raise UserError(f"--require-success: {problem}")


def _expand(tree: Tree, path: str, absolute: str, notes: list[str]) -> list[File]:
    """List the files that a path stands for, without those that are still being copied."""
    matches = list(_glob(tree, absolute))
    if not matches and _WILDCARD.search(path):
        raise UserError(f"no file matches {path}")
    if not matches:
        folder = tree.find(parent) if (parent := next(folders_above(absolute), None)) else None
        neighbours = tree.names(folder.path) if folder and folder.is_folder else []
        raise UserError(f"{path} does not exist.{suggestion(absolute.split('/')[-1], neighbours)}")
    if (named := matches[0]).path == absolute and not named.is_folder:
        if not (_NO_EXTENSION.fullmatch(named.name) and tree.as_folder(named).is_folder):
            return matches
        matches = [tree.as_folder(named)]
    files = {file.path: file for match in matches for file in _walk(tree, match, ())}
    if copies := [file.path for file in files.values() if _UNFINISHED.search(file.name)]:
        shown = listing(copies, 3, 4096)
        notes.append(f"Skipped {counted(len(copies), 'file')} still being copied: {shown}.")
    if len(copies) == len(files):
        skipped = "names that start with _ or ., and unfinished copies, are skipped"
        raise UserError(f"{path} holds no files ({skipped})")
    return [file for file in files.values() if not _UNFINISHED.search(file.name)]


def _walk(tree: Tree, entry: File, above: tuple[str, ...]) -> Iterator[File]:
    """Yield the visible files at or below an entry. `above` are the folders on the way to it."""
    if not entry.is_folder:
        yield entry
        return
    real, names = storage_for(entry.path).absolute(entry.path), tree.load(entry.path)
    if any(name.startswith(INNER) for name in names) and pending(entry.path):
        if above:
            return
        if recover(entry.path):
            raise UserError(f"the result {entry.path} is half replaced; its owner must open it")
        names = tree.load(entry.path, anew=True)
    is_result = {MARKER, "result.json"} <= names
    if real in above or (above and is_result):  # A link that loops, or an earlier job's output.
        return
    for name in _visible(names - {"report.html"} if is_result else names):
        if not (child := tree.find(path := os.path.join(entry.path, name))):
            raise UserError(f"cannot read {path}: it is a broken link, or was just removed")
        yield from _walk(tree, child, (*above, real))


def _glob(tree: Tree, pattern: str) -> Iterator[File]:
    """Yield the file or folder of this very name, or else those that match it as a pattern."""
    if found := tree.find(pattern):
        yield found
    elif _WILDCARD.search(pattern) and (parent := next(folders_above(pattern), None)):
        for folder in _glob(tree, parent):
            if folder.is_folder:
                yield from _matches(tree, folder, os.path.basename(pattern))


def _matches(tree: Tree, folder: File, pattern: str) -> Iterator[File]:
    """Yield what matches one part of a pattern in a folder. `**` matches folders at any depth."""
    if pattern == "**":
        yield folder
    for name in _visible(fnmatch.filter(tree.names(folder.path), pattern)):
        child = tree.find(path := os.path.join(folder.path, name))
        if child and pattern != "**":
            yield child
        elif child and child.is_folder and storage_for(path).absolute(path) == path:
            yield from _matches(tree, child, pattern)


def _visible(names: Iterable[str]) -> list[str]:
    """Drop hidden names, and sort the others so that part-2 comes before part-10."""

    def natural(name: str) -> list[object]:
        pieces = re.split(r"([0-9]+)", name)
        return [[int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name]

    return sorted((name for name in names if not _HIDDEN.match(name)), key=natural)
