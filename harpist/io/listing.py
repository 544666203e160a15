"""From the files, folders and globs that a user names to a list of files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from harpist.errors import UserError, suggestion
from harpist.io.storage import File, Storage, storage_for

_WILDCARD = re.compile(r"[*?[]")


def list_files(paths: Sequence[str]) -> list[File]:
    """In the order named, and within a folder or glob by name, with part-2 before part-10."""
    files: dict[str, File] = {}
    for path in paths:
        try:
            found = _expand(storage_for(path), path)
        except OSError as error:
            raise UserError(f"cannot read {error.filename or path}: {error.strerror}") from error
        for file in found:
            if files.setdefault(file.path, file) is not file:
                raise UserError(f"{file.path} is named twice, so its rows would count twice")
    return list(files.values())


def _expand(storage: Storage, path: str) -> list[File]:
    absolute = storage.absolute(path)
    if named := storage.find(absolute):
        matches = [named]
    elif _WILDCARD.search(path):
        matches = list({file.path: file for file in _glob(storage, absolute)}.values())
        if not matches:
            raise UserError(f"no file matches {path}")
    else:
        folder = storage.find(os.path.dirname(absolute))
        neighbours = storage.names(folder.path) if folder and folder.is_folder else []
        hint = suggestion(os.path.basename(absolute), neighbours)
        raise UserError(f"{path} does not exist.{hint}")
    files = {file.path: file for match in matches for file in _walk(storage, match, ())}
    if not files:
        raise UserError(f"{path} holds no files (names that start with _ or . are skipped)")
    return list(files.values())


def _walk(storage: Storage, entry: File, above: tuple[str, ...]) -> Iterator[File]:
    if not entry.is_folder:
        yield entry
        return
    real, names = storage.absolute(entry.path), storage.names(entry.path)
    is_result = "_SUCCESS" in names and "result.json" in names
    if real in above or (above and is_result):  # A link that loops, or an earlier job's output.
        return
    for name in _visible(names):
        path = os.path.join(entry.path, name)
        if (child := storage.find(path)) is None:
            raise UserError(f"cannot read {path}: it is a broken link, or was just removed")
        yield from _walk(storage, child, (*above, real))


def _glob(storage: Storage, pattern: str) -> Iterator[File]:
    if found := storage.find(pattern):
        yield found
    elif _WILDCARD.search(pattern):
        parent, last = os.path.split(pattern)
        for folder in _glob(storage, parent):
            if folder.is_folder:
                yield from _matches(storage, folder, last)


def _matches(storage: Storage, folder: File, pattern: str) -> Iterator[File]:
    if pattern == "**":
        yield folder
    for name in _visible(fnmatch.filter(storage.names(folder.path), pattern)):
        child = storage.find(os.path.join(folder.path, name))
        if child and pattern != "**":
            yield child
        elif child and child.is_folder and storage.absolute(child.path) == child.path:
            yield from _matches(storage, child, pattern)


def _visible(names: Iterable[str]) -> list[str]:
    def natural(name: str) -> list[object]:
        pieces = re.split(r"([0-9]+)", name)
        return [[int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name]

    return sorted((name for name in names if not name.startswith(("_", "."))), key=natural)
