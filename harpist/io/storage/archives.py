"""Lists and opens the members of zip and tar archives, within limits.

Workers seek in their files, and compressed data cannot. So a process expands what it reads, once,
into a temporary file that has no name.
"""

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
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any, BinaryIO, TypeAlias

from harpist.errors import UserError, listing, printable
from harpist.io.storage.base import explained
from harpist.io.storage.compression import compression_of, decompressed
from harpist.io.storage.file import File
from harpist.io.storage.streams import by_ranges

MAX_MEMBERS, MAX_NESTING = 200_000, 3
MAX_EXPANDED_BYTES = 16 << 30
MAX_RATIO, ANY_RATIO_BYTES = 200, 256 << 20  # The ratio counts only past this size.

_Listed: TypeAlias = tuple[str, int, int | str | None]  # A name, a size, and a place unless a link.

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
_IN_TURN = threading.RLock()  # Threads share the open archives, and the position in each.


@dataclass(frozen=True, kw_only=True)
class Member(File):
    """A file inside an archive. Its path is the archive's, followed by its name in there."""

    archive: File
    place: int | str  # In a tar archive its offset, and in a zip archive its stored name.
    depth: int  # How many archives it lies in.

    def open_raw(self) -> BinaryIO:
        """Open the member's bytes as a stream that can seek."""
        key = self.revision, os.getpid()  # A fork would share the position in an open file.
        with _IN_TURN, refusing_damage(self.archive):
            reader = _reader(self.archive, isinstance(self.place, str), key)
            return reader.open(self.place, self.size)


class Allowance:
    """What an archive, with all the archives inside it, may still hold."""

    def __init__(self, file: File, most_bytes: int = MAX_EXPANDED_BYTES) -> None:
        self._file, self._most_bytes, self._members, self._bytes = file, most_bytes, 0, 0

    def spend(self, members: int = 0, expanded: int = 0) -> None:
        """Count some members or expanded bytes, and refuse the archive if it is past a limit."""
        self._members, self._bytes = self._members + members, self._bytes + expanded
        if self._members > MAX_MEMBERS:
            raise self.refusal(f"has more members than the limit of {MAX_MEMBERS:,}")
        if self._bytes > min(self._most_bytes, max(ANY_RATIO_BYTES, MAX_RATIO * self._file.size)):
            raise self.refusal(
                f"expands past the limit of {self._most_bytes >> 30} GiB, and {MAX_RATIO} times "
                f"its size once that is over {ANY_RATIO_BYTES >> 20} MiB"
            )

    def refusal(self, problem: str) -> UserError:
        """Make the error for a limit."""
        advice = "If you trust it, unpack or export it first."
        return UserError(f"{self._file.path} {problem}. {advice}")


def members_of(file: File, allowance: Allowance, notes: list[str]) -> dict[str, Member] | None:
    """List an archive's files by path, or return None for any other file. It may add `notes`."""
    if not (entries := _entries(file, allowance)):
        return None
    if (depth := file.depth + 1 if isinstance(file, Member) else 1) > MAX_NESTING:
        raise allowance.refusal(f"nests archives deeper than the limit of {MAX_NESTING}")
    members: dict[str, Member] = {}
    links, replaced = [], []
    shared = file.modified, False, file.revision, file.host, file.container or file
    with refusing_damage(file):
        for name, size, place in entries:
            if len(name) > _MAX_NAME:
                raise allowance.refusal(f"has a name past the limit of {_MAX_NAME:,} characters")
            steps = [step for step in _SEPARATOR.split(name) if step not in ("", ".", "..")]
            if place is None or not steps:
                links.append(name)
                continue
            if (path := "/".join([file.path, *steps])) in members:
                replaced.append(name)
            members[path] = Member(path, size, *shared, archive=file, place=place, depth=depth)
    for names, what in ((links, "links and devices"), (replaced, "replaced members")):
        notes += [f"Skipped the {what} in {file.path}: {listing(names, 3)}."] if names else []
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


def zip_directory(file: File, allowance: Allowance) -> list[zipfile.ZipInfo]:
    """Read a zip archive's directory, unless that or the sizes that it states are past a limit."""

    def read(size: int = -1) -> bytes:  # `ZipFile` reads the directory in one piece.
        if size > _MAX_INDEX_BYTES:
            limit = f"{_MAX_INDEX_BYTES >> 20} MiB"
            raise allowance.refusal(f"has a list of members past the limit of {limit}")
        if (data := stream.read(size)).startswith(_ZIP_ENTRY) and size > 0:
            allowance.spend(members=data.count(_ZIP_ENTRY))
        return data

    with file.open_raw() as stream:
        guarded: Any = SimpleNamespace(read=read, seek=stream.seek, tell=stream.tell)
        infos = zipfile.ZipFile(guarded).infolist()
    allowance.spend(expanded=sum(info.file_size for info in infos))
    # Python sets no bound on what a piece of the other methods expands to.
    safe_methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    for info in infos:
        if info.flag_bits & 1 or info.compress_type not in safe_methods:
            problem = "encrypted" if info.flag_bits & 1 else "not compressed by deflate"
            name = printable(info.filename, 200)
            raise UserError(f"{file.path}/{name} is {problem}; unpack the archive first")
    return infos


def _entries(file: File, allowance: Allowance) -> Iterator[_Listed] | None:
    """Begin to list a file, if its content is an archive. A workbook or a .npz file is none."""
    with file.open() as stream:
        head, name = stream.read(512), file.name.lower()
    if head[257:262] == b"ustar" or (head == bytes(512) and ".t" in name):
        return _tar_entries(file, allowance)
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None
    is_named = name.endswith(".zip")
    doubt = "starts like a zip archive or an Excel workbook, but is"
    with refusing_damage(file, "is" if is_named else doubt):
        infos = zip_directory(file, allowance)
    is_workbook = any(info.filename in ("[Content_Types].xml", "mimetype") for info in infos)
    is_npz = all(info.filename.endswith(".npy") for info in infos)
    return _zip_entries(infos) if is_named or not (is_workbook or is_npz) else None


def _zip_entries(infos: list[zipfile.ZipInfo]) -> Iterator[_Listed]:
    """List a zip archive. Unless marked, its names are in UTF-8 or in a code page of Windows."""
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
    for info in infos:
        name = unmarked.get(info, b"").decode(encoding, "surrogateescape") or info.filename
        if info.file_size or not name.endswith(("/", "\\")):
            yield name, info.file_size, None if info.external_attr >> 28 == 0o12 else info.filename


def _tar_entries(file: File, allowance: Allowance) -> Iterator[_Listed]:
    """List a tar archive, in one pass."""
    seen: dict[str, tuple[int, int]] = {}
    with file.open() as stream:
        forward: Any = _TarHeaders(stream, allowance)
        archive = tarfile.TarFile(fileobj=forward, errors="replace")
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


class _TarHeaders:
    """The stream from which `TarFile` reads headers. It counts what expands before it does."""

    def __init__(self, stream: BinaryIO, allowance: Allowance) -> None:
        self._stream, self._allowance, self._position = stream, allowance, 0
        self._is_compressed, self.last = not stream.seekable(), b""

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _PIECE:
            raise self._allowance.refusal(f"has a header past the limit of {_PIECE >> 20} MiB")
        self.last = self._stream.read(size)
        self._position += len(self.last)
        self._allowance.spend(expanded=len(self.last) * self._is_compressed)
        return self.last

    def seek(self, position: int) -> None:
        left, self._position = position - self._position, position
        if not self._is_compressed:
            self._stream.seek(position)
            return
        self._allowance.spend(expanded=left)
        while left > 0 and (skipped := self._stream.read(min(left, _PIECE))):
            left -= len(skipped)


class _Reader:
    """An open archive, which expands a compressed tar or a zip's large member at its first use."""

    def __init__(self, file: File, is_zip: bool, cache_key: object) -> None:
        self._path, self._streams, self._starts = file.path, ExitStack(), dict[str, int]()
        weakref.finalize(self, self._streams.close)
        self._tar = stored = self._streams.enter_context(file.open_raw())
        if is_zip:
            self._zip = zipfile.ZipFile(stored)
        elif compression_of(stored):
            self._expand(decompressed(stored, file.path))
            self._tar = self._expanded

    def open(self, place: int | str, size: int) -> BinaryIO:
        """Open a member, with a position of its own."""
        if isinstance(place, int):
            return by_ranges(size, functools.partial(self._fetch, self._tar, place))
        if place not in self._starts:
            with self._zip.open(place) as member:
                if size <= _PIECE:
                    return io.BytesIO(member.read(size + 1))
                self._starts[place] = self._expand(member)
        return by_ranges(size, functools.partial(self._fetch, self._expanded, self._starts[place]))

    @functools.cached_property
    def _expanded(self) -> BinaryIO:
        return self._streams.enter_context(tempfile.TemporaryFile())

    def _expand(self, source: IO[bytes]) -> int:
        """Add all of a stream to the temporary file, and return the offset at which it starts."""
        advice = "set TMPDIR to a folder with more room, or unpack the archive first"
        with explained(f"cannot expand {self._path} in {tempfile.gettempdir()} ({advice})"):
            start = self._expanded.seek(0, io.SEEK_END)
            shutil.copyfileobj(source, self._expanded, _PIECE)
            self._expanded.flush()
        return start

    def _fetch(self, stream: BinaryIO, member: int, start: int, length: int) -> bytes:
        with _IN_TURN:
            stream.seek(member + start)
            return stream.read(length)


_reader = functools.lru_cache(2 * MAX_NESTING + 2)(_Reader)  # One serves all of its members.
