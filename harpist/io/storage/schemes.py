"""Picks the storage for a path, by its URL scheme."""

import os
import re
from collections.abc import Iterator

from harpist.errors import UserError
from harpist.io.storage.base import Storage
from harpist.io.storage.local import LocalStorage
from harpist.registry import STORAGE, loaded, registered

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
_HDFS, _OBJECT_STORES = ("hdfs", "webhdfs", "swebhdfs"), ("s3", "gs", "az")


def is_url(path: str) -> bool:
    """Say whether a path starts with a scheme, such as `hdfs://`."""
    return _URL.match(path) is not None


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path or a URL, the nearest first."""
    while (folder := os.path.dirname(path)) != path and is_url(folder) == is_url(path):
        yield (path := folder)


def is_object_store(path: str) -> bool:
    """Say whether a path is on a built-in object store, which has no rename or empty folders."""
    return _scheme(path) in _OBJECT_STORES and _scheme(path) not in registered(STORAGE)


def storage_for(path: str) -> Storage:
    """Pick the local disk, a registered storage, HDFS or an object store, by the URL's scheme."""
    if (scheme := _scheme(path)) == "file":
        return LocalStorage()
    if point := registered(STORAGE).get(scheme):
        return loaded(point, f"the storage for {scheme}://", Storage)
    if scheme in _HDFS:
        from harpist.io.storage.hdfs.storage import HdfsStorage

        return HdfsStorage()
    if scheme in _OBJECT_STORES:
        from harpist.io.storage.objects import connection, storage

        connection.split(path)  # A URL that holds a key is refused before a message can repeat it.
        return storage.ObjectStorage()
    others = ", ".join(f"{other}://" for other in [*_OBJECT_STORES, *registered(STORAGE)])
    raise UserError(
        f"{scheme}:// is not supported; give a path on a mounted disk, on HDFS, or at {others}"
    )


def locate(path: str, hdfs_url: str | None) -> tuple[str, str | None]:
    """Return a path in a form that every worker can use, and any note on its HDFS address."""
    if (scheme := _scheme(path)) in _HDFS and scheme not in registered(STORAGE):
        from harpist.io.storage.hdfs import address

        return address.locate(path, hdfs_url)
    return path if scheme == "file" else storage_for(path).absolute(path), None


def _scheme(path: str) -> str:
    """Return a URL's scheme in lower case. That of a plain path is `file`."""
    return url[1].lower() if (url := _URL.match(path)) else "file"
