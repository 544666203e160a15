"""The storage interface, on an object store."""

from __future__ import annotations

import errno
import io
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, TypeVar, cast

from harpist.errors import WORTH_RETRYING, JobError
from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.lease import lease
from harpist.io.storage.objects.address import split
from harpist.io.storage.objects.connection import connection_to
from harpist.io.storage.objects.streams import Reader, Writer

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Value = TypeVar("Value")
Details: TypeAlias = dict[str, Any]  # What fsspec says of an object. Each store has its own keys.

_THREADS = 8  # That copy or delete a folder's objects.
_COPY_SECONDS = 3600


class ObjectStorage(Storage):
    """Objects in buckets. A folder is a prefix of their keys, and exists while it holds one."""

    def find(self, path: str) -> Entry | None:
        """Look up an object or a folder. An absent bucket is an error."""
        try:
            entry = _entry(path, _call(path, _info))
        except FileNotFoundError:
            _require_bucket(path)
            return None
        # Some tools mark a folder with an empty object of the same name.
        if not (entry.size or entry.is_folder) and _call(path, lambda files, key: files.isdir(key)):
            return Entry(path, 0, 0, is_folder=True)
        return entry

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder, with one request for each page of its listing."""
        scheme, prefix = split(folder)
        try:
            listed = _call(folder, lambda files, key: files.ls(key, detail=True))
        except FileNotFoundError:
            return {}
        children: dict[str, Entry | None] = {}
        for details in sorted(listed, key=lambda details: details["type"] == "directory"):
            name = details["name"][len(prefix) + 1 :].rstrip("/")
            entry = _entry(os.path.join(folder, name), details)
            if not name and entry.is_folder and scheme == "s3":
                raise OSError(errno.EINVAL, "it holds keys with // in them; rename those", folder)
            if (other := children.get(name)) and other.size:
                raise OSError(errno.EINVAL, "it is both an object and a folder", entry.path)
            if name and (entry.size or not name.endswith("_$folder$")):  # Hadoop's old marker.
                children[name] = entry
        return children

    def names(self, folder: str) -> list[str]:
        """List a folder."""
        return list(self.children(folder))

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open an object for reading by byte ranges."""
        scheme, key = split(path)
        size = _call(path, _info)["size"] if size is None else size
        return cast(BinaryIO, io.BufferedReader(Reader(connection_to(scheme), path, key, size)))

    def create(self, path: str) -> BinaryIO:
        """Open an object for writing. It appears whole when it is closed, or not at all."""
        scheme, key = split(path)
        return cast(BinaryIO, Writer(connection_to(scheme), path, key))

    def make_folder(self, path: str) -> None:
        """Check that the bucket exists. A folder needs no making."""
        _require_bucket(path)

    def rename(self, path: str, to: str) -> None:
        """Copy each object within the store, and only then delete them. It can be repeated."""
        if not (sizes := _sizes(path)):
            raise FileNotFoundError(errno.ENOENT, "no such object", path)
        old = split(path)[1]
        _in_threads(lambda key: _copy(key, to + key.removeprefix(old), sizes[key]), sizes)
        _in_threads(partial(_delete, path), sizes)

    def remove(self, path: str) -> None:
        """Delete an object, or all the objects of a folder."""
        _in_threads(partial(_delete, path), _sizes(path))

    def can_join(self, path: str) -> bool:
        """Say whether the store is S3."""
        return split(path)[0] == "s3"

    def join(self, path: str, parts: list[str], size: int) -> None:
        """Have the store copy the object and the parts into one that replaces it."""
        keys = [split(url)[1] for url in (path, *parts)]
        _call(path, lambda files, key: _info(files, key)["size"] == size or files.merge(key, keys))

    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Take a lock object, which is written only if it is absent where the store can tell."""

        def claim(holder: bytes) -> None:
            try:
                _call(path, lambda files, key: files.pipe_file(key, holder, mode="create"))
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise
                _call(path, lambda files, key: files.pipe_file(key, holder))

        return lease(self, path, claim)


def _call(url: str, action: Callable[[AbstractFileSystem, str], Value]) -> Value:
    """Run `action(files, "bucket/key")` on a URL's store."""
    scheme, key = split(url)
    return connection_to(scheme).call(lambda files: action(files, key), url)


def _info(files: AbstractFileSystem, key: str) -> Details:
    """Describe an object or a folder. A policy on `DIR/*` denies asking for the bare key `DIR`."""
    try:
        return files.info(key)
    except PermissionError:
        if (first := files.ls(key, detail=True)[0])["name"] == key:
            raise
        return first | {"type": "directory"}


def _sizes(url: str) -> dict[str, int]:
    """List the object at a URL, or those below it. No character is taken for a wildcard."""
    try:
        found = _call(url, lambda files, key: files.find(key, detail=True))
    except FileNotFoundError:
        return {}
    return {key: details["size"] for key, details in found.items()}


def _in_threads(action: Callable[[str], object], keys: Iterable[str]) -> None:
    """Run an action on several objects at a time."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(action, keys))


def _copy(key: str, to: str, size: int) -> None:
    """Copy an object to a URL, and wait for all of it: Azure may answer before it has begun."""
    _call(to, lambda files, new: files.cp_file(key, new))
    deadline = time.monotonic() + _COPY_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if _call(to, _info)["size"] == size:
                return
        time.sleep(0.2)
    raise JobError(f"{to}: the store has not finished copying it", WORTH_RETRYING)


def _delete(url: str, key: str) -> None:
    """Delete one object below a URL, if it exists. Deleting in bulk would hide a refusal."""
    with suppress(FileNotFoundError):
        _call(url, lambda files, _: files.rm_file(key))


def _require_bucket(url: str) -> None:
    """Raise unless a URL's bucket exists."""
    scheme, path = split(url)
    bucket, known = path.partition("/")[0], connection_to(scheme).buckets
    if bucket not in known:
        try:
            with suppress(PermissionError):  # A user may have rights to a part of it only.
                _call(f"{scheme}://{bucket}", lambda files, key: files.info(key))
        except FileNotFoundError:
            raise OSError(errno.ENOENT, f"the bucket {bucket} does not exist", url) from None
        known.add(bucket)


def _entry(url: str, details: Details) -> Entry:
    """Convert fsspec's description. Times are whole seconds, as only listings give finer ones."""
    if details["type"] == "directory":
        return Entry(url, 0, 0, is_folder=True)
    written = next(filter(None, map(details.get, ("LastModified", "mtime", "last_modified"))), 0)
    seconds = int(written.timestamp() if isinstance(written, datetime) else written)
    revision = str(details.get("ETag") or details.get("etag") or "").strip('"')
    return Entry(url, details["size"], float(seconds), revision=revision)
