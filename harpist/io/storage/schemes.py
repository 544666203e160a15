"""Picks the storage for a path, by its URL scheme."""

import os
import re
from collections.abc import Iterator

from harpist.errors import UserError
from harpist.io.storage.base import Storage
from harpist.io.storage.local import LocalStorage
from harpist.io.storage.objects import address as objects
from harpist.registry import STORAGE, loaded, registered

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def is_url(path: str) -> bool:
    """Say whether a path starts with a scheme, such as `hdfs://`."""
    return _URL.match(path) is not None


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path or a URL, the nearest first."""
    while (folder := os.path.dirname(path)) != path and is_url(folder) == is_url(path):
        yield (path := folder)


def is_object_store(path: str) -> bool:
    """Say whether a path is on a built-in object store, which has no rename or empty folders."""
    scheme = url[1].lower() if (url := _URL.match(path)) else ""
    return scheme in objects.SERVICES and scheme not in registered(STORAGE)


def storage_for(path: str) -> Storage:
    """Pick the local disk, HDFS, an object store, or a registered storage, by the URL's scheme."""
    url = _URL.match(path)
    if not url or url[1] == "file":
        return LocalStorage()
    if point := registered(STORAGE).get(url[1].lower()):
        return loaded(point, f"the storage for {point.name}://", Storage)
    if url[1].lower() in objects.SERVICES:
        from harpist.io.storage.objects.storage import ObjectStorage

        objects.split(path)  # A URL that holds a key is refused before any message can repeat it.
        return ObjectStorage()
    from harpist.io.storage.hdfs.address import SCHEMES
    from harpist.io.storage.hdfs.storage import HdfsStorage

    if url[1].lower() not in SCHEMES:
        others = ", ".join(f"{scheme}://" for scheme in [*objects.SERVICES, *registered(STORAGE)])
        raise UserError(
            f"{url[0]} is not supported; give a path on a mounted disk, on HDFS, or at {others}"
        )
    return HdfsStorage()


def locate(path: str, hdfs_url: str | None) -> tuple[str, str | None]:
    """Return a path in a form that every worker can use, and any note on its HDFS address."""
    if isinstance(storage := storage_for(path), LocalStorage):
        return path, None
    from harpist.io.storage.hdfs import address
    from harpist.io.storage.hdfs.storage import HdfsStorage

    if isinstance(storage, HdfsStorage):
        return address.locate(path, hdfs_url)
    return storage.absolute(path), None
