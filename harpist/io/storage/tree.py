"""A storage as the listing of an input sees it, with each archive as a folder."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, BinaryIO

from harpist.errors import UserError
from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.file import File
from harpist.io.storage.schemes import folders_above

if TYPE_CHECKING:
    from harpist.io.storage.archives import Allowance

ARCHIVE_NAME = re.compile(r"\.(zip|tar(\.\w+)?|tgz|tbz2?|txz|tzst)(?=/|$)", re.IGNORECASE)


class Tree(Storage):
    """Wraps a storage for one listing. What archives leave out is appended to `notes`."""

    def __init__(self, storage: Storage, notes: list[str]) -> None:
        self._storage, self._notes = storage, notes
        self.archives: dict[str, File] = {}  # Those that are seen as folders, by path.
        self._opened: dict[str, tuple[str, Allowance, int]] = {}  # Kind, allowance and depth.
        self._inside: dict[str, dict[str, Entry | None]] = {}  # The folders within archives.
        self._walked: dict[str, set[str]] = {}  # The names in the folders that were listed.

    def absolute(self, path: str) -> str:
        """Complete a path as the storage does."""
        return self._storage.absolute(path)

    def find(self, path: str) -> Entry | None:
        """Look up a file or folder, which may lie in an archive."""
        if outer := [m.end() for m in ARCHIVE_NAME.finditer(path) if m.end() < len(path)]:
            self.find(path[: outer[-1]])
            self._list_archive(path[: outer[-1]])
        folder, name = os.path.split(path)
        if folder in self._inside:
            return self._seen(self._inside[folder].get(name))
        return None if self.is_in_archive(folder) else self._seen(self._storage.find(path))

    def names(self, folder: str) -> list[str]:
        """List a folder or an archive."""
        self._list_archive(folder)
        return [*self._inside[folder]] if folder in self._inside else self._storage.names(folder)

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder or an archive."""
        self._list_archive(folder)
        found = self._inside[folder] if folder in self._inside else self._storage.children(folder)
        self._walked[folder] = set(found)
        return {name: e if name[0] in "_." else self._seen(e) for name, e in found.items()}

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open a file, which may lie in an archive that has been listed."""
        member = self._inside.get(os.path.dirname(path), {}).get(os.path.basename(path))
        return member.open_raw() if isinstance(member, File) else self._storage.open(path, size)

    def has_folder(self, folder: str, name: str) -> bool:
        """Say whether a folder is known to have a subfolder, without a request if possible."""
        if name not in self._walked.get(folder, [name]):
            return False
        try:
            return bool((found := self.find(os.path.join(folder, name))) and found.is_folder)
        except (OSError, UserError):
            return False  # A folder above the input may be closed to the user.

    def is_in_archive(self, path: str) -> bool:
        """Say whether a path is that of an archive or lies in one."""
        return any(each in self.archives for each in (path, *folders_above(path)))

    def as_folder(self, entry: Entry) -> Entry:
        """Return a folder in place of a file whose content is an archive, whatever its name."""
        from harpist.io.storage import archives

        if entry.path not in self.archives:
            file = entry if isinstance(entry, File) else File.of(entry)
            if not (kind := archives.kind_of(file)):
                return entry
            allowance, depth = archives.Allowance(file), 1
            if isinstance(file, archives.Member):
                _, allowance, depth = self._opened[file.archive.path]
                if (depth := depth + 1) > archives.MAX_NESTING:
                    limit = archives.MAX_NESTING
                    raise allowance.refusal(f"nests archives deeper than the limit of {limit}")
            self.archives[file.path], self._opened[file.path] = file, (kind, allowance, depth)
        return Entry(entry.path, 0, entry.modified, is_folder=True)

    def _seen(self, entry: Entry | None) -> Entry | None:
        """Return an entry, or a folder in its place if it is an archive by name and content."""
        is_named = entry and not entry.is_folder and ARCHIVE_NAME.search(entry.name)
        return self.as_folder(entry) if entry and is_named else entry

    def _list_archive(self, path: str) -> None:
        """Read the list of members, if this is an archive's path and it has not been read."""
        if path not in self.archives or path in self._inside:
            return
        from harpist.io.storage.archives import members_of

        kind, allowance, _ = self._opened[path]
        members = members_of(self.archives[path], kind, allowance, self._notes)
        self._inside[path] = {}
        for member in members.values():
            entry: Entry = member
            while True:
                folder, name = os.path.split(entry.path)
                is_known = folder in self._inside
                if folder in members:
                    raise UserError(f"{folder} is both a file and a folder in its archive")
                self._inside.setdefault(folder, {})[name] = entry
                if is_known:
                    break
                allowance.spend(members=1)  # A folder, which need not have had an entry.
                entry = Entry(folder, 0, member.modified, is_folder=True)
