"""Where Harpist keeps what it can make again: compiled kernels and samples."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harpist.errors import UserError


def cache_folder(*names: str) -> Path:
    """A writable folder that belongs to this user. It holds code, so no one else's will do."""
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
    raise UserError(
        "found nowhere to keep compiled kernels: set HARPIST_CACHE to a writable folder"
    )


def _roots() -> Iterator[Path]:
    if chosen := os.getenv("HARPIST_CACHE"):
        yield Path(chosen)
    # Local to the machine, unlike a cluster's home folders, and kept across restarts.
    yield Path(f"/var/tmp/harpist-{os.getuid()}")
    yield Path(tempfile.gettempdir(), f"harpist-{os.getuid()}")
    yield Path(os.path.expanduser("~/.cache/harpist"))
