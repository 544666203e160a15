"""Where files are kept. A package adds a URL scheme by subclassing `Storage`."""

from harpist.io.storage.base import Entry, Storage

__all__ = ["Entry", "Storage"]
