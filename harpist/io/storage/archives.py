"""Lists and opens the members of zip and tar archives, within limits.

Workers seek in their files, and compressed data cannot. So a process expands what it reads, once,
into a temporary file that has no name.
"""

from __future__ import annotations

import functools
import io
import os
import re
import shutil
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

from harpist.errors import UserError, counted, listing, printable
from harpist.io.storage.base import explained
from harpist.io.storage.compression import compression_of
from harpist.io.storage.file import File
from harpist.io.storage.ranges import RangeReader

MAX_MEMBERS, MAX_NESTING = 200_000, 3
MAX_EXPANDED_BYTES = 16 << 30
MAX_RATIO, ANY_RATIO_BYTES = 200, 256 << 20  # The ratio counts only past this size.

_MAX_NAME = 1024
_MAX_INDEX_BYTES = 64 << 20  # Of a zip archive's directory.
_PIECE = 1 << 20
_ZIP_ENTRY, _IS_UTF8 = b"PK\x01\x02", 0x800
# In Shift-JIS and Big5 a backslash's byte may end a letter. A wrong guess must not hide that file.
_SEPARATOR = re.compile(r"/|(?<![^\0-\x7f])\\|\\(?![._])")
_CODE_PAGES = "cp437", "cp850", "cp852", "cp866", "cp874", "cp932", "cp949", "big5", "gb18030"
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error),
    *(EOFError, KeyError, NotImplementedError, RecursionError, ValueError),
)
_WORKBOOK_OR_THE_LIKE = {"[Content_Types].xml", "mimetype"}
_IN_TURN = threading.RLock()  # Threads share the open archives, and the position in each.


@dataclass(frozen=True, kw_only=True)
class Member(File):
    """A file inside an archive. Its path is the archive's, followed by its name in there."""

    archive: File
    place: int | str  # In a tar archive its offset, and in a zip archive its stored name.

    def open_raw(self) -> BinaryIO:
        """Open the member's bytes as a stream that can seek."""
        key = self.revision, os.getpid()  # A fork would share the position in an open file.
        with _IN_TURN, refusing_damage(self.archive):
            if isinstance(self.place, str):
                return _zip_reader(self.archive, key).open(self.place, self.size)
            return _tar_reader(self.archive, key).window(self.place, self.size)


class Allowance:
    """What an archive, with all the archives inside it, may still hold."""

    def __init__(self, file: File, most_bytes: int = MAX_EXPANDED_BYTES) -> None:
        self._path, self._members, self._bytes = file.path, 0, 0
        self._most_bytes = min(most_bytes, max(ANY_RATIO_BYTES, MAX_RATIO * file.size))
        self._limits = (
            f"{most_bytes >> 30} GiB, and {MAX_RATIO} times its size once that is over "
            f"{ANY_RATIO_BYTES >> 20} MiB"
        )

    def spend(self, members: int = 0, expanded: int = 0) -> None:
        """Count some members or expanded bytes, and refuse the archive if it is past a limit."""
        self._members, self._bytes = self._members + members, self._bytes + expanded
        if self._members > MAX_MEMBERS:
            raise self.refusal(f"has more members than the limit of {MAX_MEMBERS:,}")
        if self._bytes > self._most_bytes:
            raise self.refusal(f"expands past the limit of {self._limits}")

    def refusal(self, problem: str) -> UserError:
        """Make the error for a limit."""
        return UserError(f"{self._path} {problem}. If you trust it, unpack or export it first.")


def kind_of(file: File) -> str | None:
    """Return "zip" or "tar" by a file's content. A workbook or a NumPy .npz file is neither."""
    with file.open() as stream:
        head = stream.read(512)
    if head[257:262] == b"ustar" or (head == bytes(512) and ".t" in file.name.lower()):
        return "tar"
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None
    if file.name.lower().endswith(".zip"):
        return "zip"
    what = "starts like a zip archive or an Excel workbook, but is"
    with refusing_damage(file, what), open_zip(file, Allowance(file)) as archive:
        names = archive.namelist()
    is_document = _WORKBOOK_OR_THE_LIKE & {*names} or all(n.endswith(".npy") for n in names)
    return None if is_document else "zip"


def members_of(file: File, kind: str, allowance: Allowance, notes: list[str]) -> dict[str, Member]:
    """List an archive's files by their paths. What is left out is appended to `notes`."""
    members: dict[str, Member] = {}
    links, replaced = [], []
    with refusing_damage(file):
        for name, size, place in (_zip_entries if kind == "zip" else _tar_entries)(file, allowance):
            if len(name) > _MAX_NAME:
                raise allowance.refusal(f"has a name past the limit of {_MAX_NAME:,} characters")
            steps = [step for step in _SEPARATOR.split(name) if step not in ("", ".", "..")]
            if place is None or not steps:
                links.append(name)
                continue
            if (path := "/".join([file.path, *steps])) in members:
                replaced.append(name)
            members[path] = Member(
                *(path, size, file.modified, False, file.revision, file.host),
                archive=file,
                place=place,
                container=file.container or file,
            )
    for names, noun in ((links, "link or device"), (replaced, "replaced member")):
        if names:
            count = counted(len(names), noun).replace("link or devices", "links or devices")
            notes.append(f"Skipped {count} in {file.path}: {listing(names, 3)}.")
    return members


@contextmanager
def refusing_damage(file: File, verb: str = "is") -> Iterator[None]:
    """Turn the errors of reading an archive into a `UserError` that names it."""
    try:
        with explained(f"cannot read {file.path}"):
            yield
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(
            f"{file.path} {verb} truncated or damaged ({printable(str(error), 200)}). "
            "Copy or download it again."
        ) from error


@contextmanager
def open_zip(file: File, allowance: Allowance) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive, unless its directory or the sizes that it states are past the limits."""
    with file.open_raw() as stream:
        guarded = cast(BinaryIO, _ZipDirectoryGuard(stream, allowance))
        with zipfile.ZipFile(guarded) as archive:
            guarded.read = stream.read  # type: ignore[method-assign]
            allowance.spend(expanded=sum(info.file_size for info in archive.infolist()))
            for info in archive.infolist():
                name = f"{file.path}/{printable(info.filename, 200)}"
                if info.flag_bits & 1:
                    raise UserError(f"{name} is encrypted; unpack the archive first")
                # Python sets no bound on what a piece of the other methods expands to.
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise UserError(f"{name} is not compressed by deflate; unpack it first")
            yield archive


def _zip_entries(file: File, allowance: Allowance) -> Iterator[tuple[str, int, int | str | None]]:
    """Yield each file's name, size and place. A link has no place."""
    with open_zip(file, allowance) as archive:
        for info, name in zip(archive.infolist(), _names_of(archive.infolist()), strict=True):
            is_link = info.external_attr >> 28 == 0o12
            if info.file_size or not name.endswith(("/", "\\")):
                yield name, info.file_size, None if is_link else info.filename


def _names_of(infos: list[zipfile.ZipInfo]) -> list[str]:
    """Decode the members' names. Unless marked, they are in UTF-8 or a code page of Windows."""
    unmarked = {
        info: info.filename.encode("cp437")
        for info in infos
        if not info.flag_bits & _IS_UTF8 and info.filename == info.orig_filename
    }
    try:
        (text := b"\n".join(unmarked.values())).decode(encoding := "utf-8")
    except UnicodeError:
        import chardet

        encoding = chardet.detect(text, include_encodings=_CODE_PAGES)["encoding"] or "cp437"
    names = {info: name.decode(encoding, "surrogateescape") for info, name in unmarked.items()}
    return [names.get(info, info.filename) for info in infos]


def _tar_entries(file: File, allowance: Allowance) -> Iterator[tuple[str, int, int | str | None]]:
    """Yield each file's name, size and place, in one pass. A symbolic link has no place."""
    seen: dict[str, tuple[int, int]] = {}
    with file.open() as stream:
        forward = _TarHeaderGuard(stream, allowance)
        with tarfile.TarFile(fileobj=cast(BinaryIO, forward), errors="replace") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                allowance.spend(members=1)
                if info.issparse() or info.size < 0:
                    raise UserError(f"{file.path} holds a sparse file; unpack the archive first")
                if info.isreg():
                    seen[info.name] = info.size, info.offset_data
                    yield info.name, *seen[info.name]
                elif info.islnk() and info.linkname in seen:
                    allowance.spend(expanded=seen[info.linkname][0])
                    yield info.name, *seen[info.linkname]
                elif not info.isdir():
                    yield info.name, 0, None
        # tarfile takes a damaged header, or the lack of one, for the archive's end.
        if forward.last != bytes(512):
            raise EOFError("a header is missing or damaged")
        while rest := forward.read(_PIECE):
            if rest.strip(b"\0"):
                raise ValueError("data follows its end")


class _ZipDirectoryGuard:
    """The stream from which `ZipFile` reads its directory, in one piece that is checked first."""

    def __init__(self, stream: BinaryIO, allowance: Allowance) -> None:
        self._stream, self._allowance = stream, allowance
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int = -1) -> bytes:
        """Read some bytes, and count the entries if they are the directory."""
        if size > _MAX_INDEX_BYTES:
            limit = f"{_MAX_INDEX_BYTES >> 20} MiB"
            raise self._allowance.refusal(f"has a list of members past the limit of {limit}")
        data = self._stream.read(size)
        if size > 0 and data.startswith(_ZIP_ENTRY):
            self._allowance.spend(members=data.count(_ZIP_ENTRY))
        return data


class _TarHeaderGuard:
    """The stream from which `TarFile` reads headers. It counts what expands before it does."""

    def __init__(self, stream: BinaryIO, allowance: Allowance) -> None:
        self._stream, self._allowance, self._position = stream, allowance, 0
        self._is_compressed, self.last = not stream.seekable(), b""

    def tell(self) -> int:
        """Return the offset in the expanded archive."""
        return self._position

    def read(self, size: int) -> bytes:
        """Read a header."""
        if not 0 <= size <= _PIECE:
            raise self._allowance.refusal(f"has a header past the limit of {_PIECE >> 20} MiB")
        self.last = self._stream.read(size)
        self._position += len(self.last)
        self._allowance.spend(expanded=len(self.last) * self._is_compressed)
        return self.last

    def seek(self, position: int) -> None:
        """Skip forward over a member's content."""
        left, self._position = position - self._position, position
        if not self._is_compressed:
            self._stream.seek(position)
            return
        self._allowance.spend(expanded=left)
        while left > 0 and (skipped := self._stream.read(min(left, _PIECE))):
            left -= len(skipped)


class _Store:
    """A stream that can seek, of which ranges are read as files. It closes when none is in use."""

    def __init__(self, stream: BinaryIO | None = None) -> None:
        self.stream = stream or cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
        weakref.finalize(self, self.stream.close)

    def append(self, source: BinaryIO, path: str) -> int:
        """Copy all of a stream to the end, and return the offset at which it starts."""
        start = self.stream.seek(0, io.SEEK_END)
        try:
            shutil.copyfileobj(source, self.stream, _PIECE)
            self.stream.flush()
        except OSError as error:
            raise UserError(
                f"cannot expand {path} in {tempfile.gettempdir()}: {error.strerror or error}. "
                "Set TMPDIR to a folder with more room, or unpack the archive first."
            ) from error
        return start

    def window(self, start: int, size: int) -> BinaryIO:
        """Open a range as a file of its own."""
        return cast(BinaryIO, io.BufferedReader(_Window(self, start, size)))


class _Window(RangeReader):
    """A range of a store, with a position of its own."""

    def __init__(self, store: _Store, start: int, size: int) -> None:
        super().__init__(size)
        self._store, self._offset = store, start

    def _fetch(self, length: int) -> bytes:
        with _IN_TURN:
            self._store.stream.seek(self._offset + self._position)
            return self._store.stream.read(length)


class _ZipReader:
    """An open zip archive, and those of its large members that have been expanded."""

    def __init__(self, file: File) -> None:
        self._path, self._source = file.path, _Store(file.open_raw())
        self._archive = zipfile.ZipFile(self._source.stream)
        self._starts: dict[str, int] = {}

    @functools.cached_property
    def _expanded(self) -> _Store:
        """The large members, one after another."""
        return _Store()

    def open(self, name: str, size: int) -> BinaryIO:
        """Open a member: a small one in memory, and a large one in the temporary file."""
        if name not in self._starts:
            with self._archive.open(name) as member:
                if size <= _PIECE:
                    return io.BytesIO(member.read(size + 1))
                self._starts[name] = self._expanded.append(cast(BinaryIO, member), self._path)
        return self._expanded.window(self._starts[name], size)


@functools.lru_cache(MAX_NESTING + 1)
def _zip_reader(file: File, key: object) -> _ZipReader:
    """Open a zip archive, once for all its members. The key is only for the cache."""
    return _ZipReader(file)


@functools.lru_cache(MAX_NESTING + 1)
def _tar_reader(file: File, key: object) -> _Store:
    """Open a tar archive, once for all its members, and expand it if it is compressed."""
    source = _Store(file.open_raw())
    if compression_of(source.stream) is None:
        return source
    with file.open() as stream:
        (expanded := _Store()).append(stream, file.path)
    return expanded
