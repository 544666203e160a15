"""Picks the storage for a path, by its URL scheme."""

import re

from harpist.errors import UserError
from harpist.io.storage.base import Storage
from harpist.io.storage.local import LocalStorage
from harpist.registry import STORAGE, registered

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def is_url(path: str) -> bool:
    """Whether the path starts with a scheme, such as `hdfs://`."""
    return _URL.match(path) is not None


def storage_for(path: str) -> Storage:
    """The local disk, HDFS, or the storage that a package registered for the path's scheme."""
    url = _URL.match(path)
    if not url or url[1] == "file":
        return LocalStorage()
    if point := registered(STORAGE).get(url[1].lower()):
        return point.load()()
    from harpist.io.storage.hdfs.address import SCHEMES
    from harpist.io.storage.hdfs.storage import HdfsStorage

    if url[1].lower() not in SCHEMES:
        raise UserError(f"{url[0]} is not supported; give a path on a mounted disk or on HDFS")
    return HdfsStorage()


def locate(path: str, hdfs_url: str | None) -> tuple[str, str | None]:
    """The path in a form that every worker can use, and any note on where its address came from."""
    if isinstance(storage := storage_for(path), LocalStorage):
        return path, None
    from harpist.io.storage.hdfs import address
    from harpist.io.storage.hdfs.storage import HdfsStorage

    if isinstance(storage, HdfsStorage):
        return address.locate(path, hdfs_url)
    return storage.absolute(path), None
