"""Files and folders as the listing of an input sees them, with each archive as a folder."""

import os
import re
from typing import Any

from harpist.errors import UserError
from harpist.io.storage.base import Entry
from harpist.io.storage.file import File
from harpist.io.storage.schemes import storage_for

_ARCHIVE = re.compile(r"\.(zip|tar(\.(gz|bz|xz|zst)\w*)?|tgz|tbz2?|txz|tzst)(?=/|$)", re.IGNORECASE)


class Tree:
    """What one listing has seen. What archives leave out is appended to `notes`."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._folders: dict[str, dict[str, Entry | None]] = {}  # As `Storage.children` has them.
        self._allowances: dict[File, Any] = {}  # Of each archive that lies in no other.

    def find(self, path: str) -> File | None:
        """Look up a file or folder, without a request if the folder above it has been listed."""
        folder, name = os.path.split(path)
        if folder not in self._folders and (archives := [*_ARCHIVE.finditer(folder)]):
            self.find(folder[: archives[-1].end()])
        known = self._folders.get(folder, {name: None})
        if name not in known or not (entry := known[name] or storage_for(path).find(path)):
            return None
        is_archive = not entry.is_folder and _ARCHIVE.search(name)
        return self.as_folder(File.of(entry)) if is_archive else File.of(entry)

    def names(self, folder: str) -> list[str]:
        """List a folder or an archive."""
        known = self._folders.get(folder)
        return storage_for(folder).names(folder) if known is None else [*known]

    def load(self, folder: str, anew: bool = False) -> set[str]:
        """List a folder of which all will be looked up, so that one request can serve for that."""
        if anew or folder not in self._folders:
            self._folders[folder] = storage_for(folder).children(folder)
        return {*self._folders[folder]}

    def as_folder(self, file: File) -> File:
        """Return a folder in place of a file whose content is an archive, whatever its name."""
        from harpist.io.storage.archives import Allowance, members_of

        if file.path not in self._folders:
            stored = file.container or file
            allowance = self._allowances.setdefault(stored, Allowance(stored))
            if (members := members_of(file, allowance, self._notes)) is None:
                return file
            self._folders[file.path] = {}
            entries: list[Entry] = [*members.values()]
            for entry in entries:  # The folders above them need not have entries, and are added.
                if (folder := os.path.dirname(entry.path)) in members:
                    raise UserError(f"{folder} is both a file and a folder in its archive")
                if folder not in self._folders:
                    allowance.spend(members=1)
                    entries.append(Entry(folder, 0, file.modified, is_folder=True))
                self._folders.setdefault(folder, {})[entry.name] = entry
        return File(file.path, 0, file.modified, is_folder=True)
