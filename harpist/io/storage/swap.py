"""Replaces what a folder holds by a draft inside it, so that one of the two is whole at all times.

1. The draft gets a journal of the names that it replaces, and then its marker.
2. The folder's marker is deleted. Until then the folder counts, and from then on the draft.
3. The other names in the journal are deleted, and then the journal.
4. The draft's files move up, its marker last.

Whoever holds the folder's lock can go on from any point, and anyone can read meanwhile: a file is
in the draft if it is still there, and otherwise in the folder.
"""

import os
from contextlib import suppress

from harpist.errors import JobError, UserError
from harpist.io.storage.schemes import storage_for

MARKER = "_SUCCESS"
DRAFT = ".harpist-draft-"  # How the names of all drafts and their locks begin.
INNER = f"{DRAFT}here"  # Those that are for the folder they lie in, and not for one beside them.
_JOURNAL = ".replaces"


def swap(draft: str, replaced: list[str]) -> None:
    """Put a draft's files in the place of these names in its folder, whose lock must be held."""
    storage = storage_for(draft)
    if replaced:
        with storage.create(os.path.join(draft, _JOURNAL)) as stream:
            stream.write(os.fsencode("/".join(replaced)))
    storage.create(os.path.join(draft, MARKER)).close()
    finish(draft)


def finish(draft: str) -> None:
    """Do what is left of a swap. The folder's lock must be held."""
    storage, folder = storage_for(draft), os.path.dirname(draft)
    names = set(storage.names(draft))
    if _JOURNAL in names:
        with storage.open(os.path.join(draft, _JOURNAL)) as stream:
            replaced = {*os.fsdecode(stream.read()).split("/")} & {*storage.names(folder)}
        for name in sorted(replaced, key=lambda name: name != MARKER):
            storage.remove(os.path.join(folder, name))
        storage.remove(os.path.join(draft, _JOURNAL))
    for name in [*sorted(names - {_JOURNAL, MARKER}), MARKER]:
        storage.rename(os.path.join(draft, name), os.path.join(folder, name))
    storage.remove(draft)


def pending(folder: str) -> str | None:
    """Return the draft that counts in place of a folder, if a swap is half done."""
    storage = storage_for(folder)
    if storage.find(os.path.join(folder, MARKER)):
        return None
    names = storage.names(folder) if (found := storage.find(folder)) and found.is_folder else []
    for draft in (os.path.join(folder, name) for name in names if name.startswith(f"{INNER}-")):
        is_link = os.path.dirname(storage.absolute(draft)) != storage.absolute(folder)
        if not is_link and storage.find(os.path.join(draft, MARKER)):
            return draft
    return None


def recover(folder: str) -> str | None:
    """Finish a swap that was broken off. Returns its draft if this process may not or cannot."""
    if not pending(folder):
        return None
    with (
        suppress(OSError, UserError, JobError),
        storage_for(folder).lock(os.path.join(folder, f"{INNER}.lock")) as is_held,
    ):
        if is_held and (draft := pending(folder)):
            finish(draft)
    return pending(folder)


def place_of(name: str, folder: str, draft: str | None) -> str:
    """Return where one of a folder's files is, given what `pending` or `recover` returned."""
    is_waiting = draft and storage_for(draft).find(os.path.join(draft, name))
    return os.path.join(draft if draft and is_waiting else folder, name)
