"""The storage interface, on an object store."""

import errno
import functools
import os
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any, BinaryIO, TypeAlias

from harpist.errors import WORTH_RETRYING, JobError, UserError
from harpist.io.storage.base import Entry
from harpist.io.storage.lease import lease
from harpist.io.storage.objects.connection import place_at, split
from harpist.io.storage.remote import Place, RemoteStorage
from harpist.io.storage.streams import Sender, in_pieces
from harpist.tasks import mapped

Details: TypeAlias = dict[str, Any]  # What fsspec says of an object. Each store has its own keys.

PART_BYTES = 1 << 25  # S3 takes 10,000 parts, so an object may have 335 GB.
_THREADS = 8  # That copy or delete a folder's objects.
_COPY_SECONDS = 3600


class ObjectStorage(RemoteStorage):
    """Objects in buckets. A folder is a prefix of their keys, and exists while it holds one."""

    at = staticmethod(place_at)

    def find(self, path: str) -> Entry | None:
        """Look up an object or a folder. An absent bucket is an error."""
        try:
            entry = _entry(path, _info(self.at(path)))
        except FileNotFoundError:
            self.make_folder(path)
            return None
        # Some tools mark a folder with an empty object of the same name.
        is_mark = not (entry.size or entry.is_folder) and self.at(path).isdir()
        return Entry(path, 0, 0, is_folder=True) if is_mark else entry

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder, with one request for each page of its listing."""
        scheme, prefix = split(folder)
        try:
            listed = self.at(folder).ls(detail=True)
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

    def fetch(self, file: Place, start: int, length: int) -> bytes:
        """Request a range of an object."""
        if len(data := file.cat_file(start=start, end=start + length)) != length:
            raise UserError(
                f"cannot read {file.url}: {len(data):,} bytes came where {length:,} were asked "
                "for, so it has changed, or its store does not serve ranges"
            )
        return data

    def create(self, path: str) -> BinaryIO:
        """Open an object for writing. It appears whole when it is closed, or not at all."""
        return in_pieces(_sender(self.at(path)))

    def make_folder(self, path: str) -> None:
        """Check that the bucket exists. A folder needs no making."""
        _require_bucket(self.at("/".join(path.split("/")[:3])))

    def rename(self, path: str, to: str) -> None:
        """Copy each object within the store, and only then delete them. It can be repeated."""
        old = self.at(path)
        if not (sizes := _sizes(old)):
            raise FileNotFoundError(errno.ENOENT, "no such object", path)
        places = {key: self.at(to + key[len(old.path) :]) for key in sizes}
        mapped(lambda key: _copy(key, places[key], sizes[key]), [*sizes], _THREADS)
        _delete(old, sizes)

    def remove(self, path: str) -> None:
        """Delete an object, or all the objects of a folder."""
        _delete(self.at(path), _sizes(self.at(path)))

    def can_join(self, path: str) -> bool:
        """Say whether the store is S3."""
        return split(path)[0] == "s3"

    def join(self, path: str, parts: list[str], size: int) -> None:
        """Have the store copy the object and the parts into one that replaces it."""
        keys = [split(url)[1] for url in (path, *parts)]
        self.at(path).call(lambda fs: fs.size(keys[0]) == size or fs.merge(keys[0], keys))

    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Take a lock object, which is written only if it is absent where the store can tell."""

        def claim(holder: bytes) -> None:
            try:
                self.at(path).pipe_file(holder, mode="create")
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise
                self.at(path).pipe_file(holder)

        return lease(self, path, claim)


def _info(place: Place) -> Details:
    """Describe an object or a folder. A policy on `DIR/*` denies asking for the bare key `DIR`."""
    try:
        return place.info()
    except PermissionError:
        if (first := place.ls(detail=True)[0])["name"] == place.path:
            raise
        return first | {"type": "directory"}


def _entry(url: str, details: Details) -> Entry:
    """Convert fsspec's description. Times are whole seconds, as only listings give finer ones."""
    if details["type"] == "directory":
        return Entry(url, 0, 0, is_folder=True)
    written = next(filter(None, map(details.get, ("LastModified", "mtime", "last_modified"))), 0)
    seconds = int(written.timestamp() if isinstance(written, datetime) else written)
    revision = str(details.get("ETag") or details.get("etag") or "").strip('"')
    return Entry(url, details["size"], float(seconds), revision=revision)


@functools.cache
def _require_bucket(bucket: Place) -> None:
    """Raise unless a bucket exists. A user may have rights to a part of it only."""
    try:
        with suppress(PermissionError):
            bucket.info()
    except FileNotFoundError:
        raise OSError(errno.ENOENT, f"the bucket {bucket.path} does not exist") from None


def _sender(file: Place) -> Sender:
    """Upload an object in parts, or else delete those that were sent."""
    upload = file.open("wb", block_size=PART_BYTES)
    try:
        while piece := (yield):
            file.call(lambda _: upload.write(piece), may_repeat=False)
        file.call(lambda _: upload.close(), may_repeat=False)
    except BaseException:
        upload.closed = True  # Or fsspec would complete it, however little of it was written.
        with suppress(OSError, JobError):
            file.call(lambda _: upload.discard(), may_repeat=False)
        raise


def _sizes(place: Place) -> dict[str, int]:
    """List an object, or those below a folder. No character is taken for a wildcard."""
    with suppress(FileNotFoundError):
        return {key: details["size"] for key, details in place.find(detail=True).items()}
    return {}


def _copy(key: str, to: Place, size: int) -> None:
    """Copy an object, and wait for all of it: Azure may answer before it has begun."""
    to.call(lambda files: files.cp_file(key, to.path))
    deadline = time.monotonic() + _COPY_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if to.size() == size:
                return
        time.sleep(0.2)
    raise JobError(f"{to.url}: the store has not finished copying it", WORTH_RETRYING)


def _delete(folder: Place, keys: Iterable[str]) -> None:
    """Delete those of some objects that exist. Deleting them in bulk would hide a refusal."""

    def delete(key: str) -> None:
        with suppress(FileNotFoundError):
            folder.call(lambda files: files.rm_file(key))

    mapped(delete, [*keys], _THREADS)
