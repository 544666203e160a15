"""Where Harpist keeps what it can make again: compiled kernels and samples."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harpist.errors import UserError


def cache_folder(*names: str) -> Path:
    """Make and return a writable folder in this user's cache, or raise `UserError`.

    The cache holds code, so a folder that belongs to someone else is never used.
    """
    for root in _roots():
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.stat().st_uid == os.getuid():
                folder = root.joinpath(*names)
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
        except OSError:
            continue
    raise UserError("found no folder for the cache: set HARPIST_CACHE to a writable one")


def _roots() -> Iterator[Path]:
    """Yield the places where the cache may lie, best first."""
    if chosen := os.getenv("HARPIST_CACHE"):
        yield Path(chosen)
    # Local to the machine, unlike a cluster's home folders, and kept across restarts.
    yield Path(f"/var/tmp/harpist-{os.getuid()}")
    with suppress(FileNotFoundError):  # No temporary folder can be written to.
        yield Path(tempfile.gettempdir(), f"harpist-{os.getuid()}")
    yield Path(os.path.expanduser("~/.cache/harpist"))
