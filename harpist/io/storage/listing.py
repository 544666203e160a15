"""Expands the files, folders and globs that a user names into a list of files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from harpist.errors import UserError, counted, listing, suggestion
from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_url, storage_for

_WILDCARD = re.compile(r"[*?[]")
_UNFINISHED = re.compile(
    r"\.(_COPYING_|tmp|inprogress|part|partial|filepart|crdownload)$|\.inprogress\."
)


def list_files(paths: Sequence[str], notes: list[str], require_success: bool = False) -> list[File]:
    """List the files in the order named, and within a folder or glob in natural order of name.

    What the user should know about skipped files is appended to `notes`.
    """
    files: dict[str, File] = {}
    for path in paths:
        storage = storage_for(path)
        try:
            found = _without_unfinished(_expand(storage, path), storage.absolute(path), notes)
            if require_success:
                _require_success_marker(storage, found, storage.absolute(path))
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
            files[file.path] = File.of(file)
    return list(files.values())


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
        while not storage.find(os.path.join(above, "_SUCCESS")):
            if len(above) <= len(top):
                raise UserError(
                    f"--require-success: {folder} has no _SUCCESS, so its writer may not have "
                    "finished"
                )
            above = os.path.dirname(above)


def _expand(storage: Storage, path: str) -> list[Entry]:
    """List the files that one path, folder or glob stands for."""
    absolute = storage.absolute(path)
    if named := storage.find(absolute):
        matches = [named]
    elif _WILDCARD.search(path):
        matches = list({file.path: file for file in _glob(storage, absolute)}.values())
        if not matches:
            raise UserError(f"no file matches {path}")
    else:
        folder = storage.find(parent) if (parent := _parent(absolute)) else None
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
    is_result = "_SUCCESS" in children and "result.json" in children
    if real in above or (above and is_result):  # A link that loops, or an earlier job's output.
        return
    for name in _visible(children.keys() - ({"report.html"} if is_result else set())):
        if (child := children[name]) is None:
            raise UserError(
                f"cannot read {os.path.join(entry.path, name)}: it is a broken link, or was just "
                "removed"
            )
        yield from _walk(storage, child, (*above, real))


def _glob(storage: Storage, pattern: str) -> Iterator[Entry]:
    """Yield the files and folders that match a pattern."""
    if found := storage.find(pattern):
        yield found
    elif _WILDCARD.search(pattern) and (parent := _parent(pattern)):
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


def _parent(path: str) -> str | None:
    """Return the folder that holds a path, or None for the top of a URL."""
    parent = os.path.dirname(path)
    return parent if is_url(parent) == is_url(path) else None


def _visible(names: Iterable[str]) -> list[str]:
    """Drop hidden names, and sort the others so that part-2 comes before part-10."""

    def natural(name: str) -> list[object]:
        pieces = re.split(r"([0-9]+)", name)
        return [[int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name]

    return sorted((name for name in names if not name.startswith(("_", "."))), key=natural)
