"""Keeps a new result as private as the one that it replaces."""

import os

from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.schemes import is_object_store, storage_for
from harpist.io.storage.swap import DRAFT

_GROUP, _OTHERS = 0o070, 0o007


def restrict(new: str, old: str) -> None:
    """Open nothing in the folder `new` to anyone who lacks that right in the folder `old`.

    A file follows that of its name or else, like `new` itself, the most private one.
    """
    storage = storage_for(old)
    earlier = {} if is_object_store(old) else _entries(storage, old)  # A store has no modes.
    if len(earlier) <= 1:
        return
    strictest = min(earlier.values(), key=lambda e: (_rights(e) & _OTHERS, _rights(e) & _GROUP))
    for name, entry in _entries(storage, new).items():
        like = earlier.get(name, strictest) if name else strictest
        mode = entry.mode & (_rights(like) | ~(_GROUP | _OTHERS))
        group = like.group if like.group != entry.group else ""
        try:
            if group or mode != entry.mode:
                storage.set_access(entry.path, mode, group)
        except OSError:  # The user is not of that group, so no other gets its rights.
            storage.set_access(entry.path, mode & (~_GROUP | mode << 3), "")


def _rights(entry: Entry) -> int:
    """The mode as a folder would have it: whoever may read a file may enter."""
    return entry.mode if entry.is_folder else entry.mode | (entry.mode & 0o444) >> 2


def _entries(storage: Storage, path: str, name: str = "") -> dict[str, Entry]:
    """What is at a path and below it, drafts aside, by the rest of its path."""
    if (entry := storage.find(path)) is None:
        return {}
    entries = {name: entry}
    for child in storage.names(path) if entry.is_folder else ():
        if not child.startswith(DRAFT):
            entries |= _entries(storage, os.path.join(path, child), f"{name}/{child}")
    return entries
