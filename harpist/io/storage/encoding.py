"""Turns bytes into UTF-8. No other module guesses an encoding."""

from __future__ import annotations

import codecs
import io
import re
from typing import Any, BinaryIO, NamedTuple

from harpist.errors import UserError

UTF8, WESTERN = "utf-8", "cp1252"

_CANDIDATES = [
    *(f"cp{page}" for page in (1250, 1251, 1252, 1253, 1254, 1255, 1256, 1257, 866, 874, 932, 949)),
    *("koi8-r", "iso8859-2", "iso8859-5", "euc-jp", "gb18030", "big5"),
]
_NO_EVIDENCE = 0.025  # chardet's confidence stays below this for a lone accent or a pound sign.
_WIDE = {
    "utf-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"),
    "utf-16": re.compile(rb"\xff\xfe|\xfe\xff"),
    "utf-16-le": re.compile(rb"([\t\n\r -\xff]\0){4}"),
    "utf-16-be": re.compile(rb"(\0[\t\n\r -\xff]){4}"),
}
_PIECE_BYTES = 1 << 17


class Encoding(NamedTuple):
    """A file's encoding, and whether it was guessed. It has no name while all is ASCII."""

    name: str = ""
    is_guess: bool = True

    @staticmethod
    def of(data: bytes, given: str | None = None, is_whole: bool = True) -> Encoding:
        """Go by a byte-order mark, else by the name `given`, else by the lines beyond ASCII."""
        name = given and codecs.lookup(given).name.removesuffix("-sig")
        if name in _WIDE or name in ("utf-32-le", "utf-32-be"):
            name += "-le" * (name[-1] != "e")
        elif b"\0" in data or data.startswith(codecs.BOM_UTF8):  # The former is no text at all.
            name = UTF8
        if name := next((wide for wide, start in _WIDE.items() if start.match(data)), name):
            return Encoding(name, is_guess=False)
        if data.isascii():
            return Encoding()
        text, size = codecs.utf_8_decode(data, "ignore", is_whole)
        valid = len(text.encode())
        if size - valid <= valid - len(text.encode("ascii", "ignore")):
            return Encoding(UTF8)  # Perhaps with stray bytes, which will be an error.
        import chardet

        lines = b"\n".join(line for line in data.splitlines() if not line.isascii())
        found = chardet.detect(lines, include_encodings=_CANDIDATES, compat_names=False)
        return Encoding((found["confidence"] > _NO_EVIDENCE and found["encoding"]) or WESTERN)

    @property
    def needs_converting(self) -> bool:
        """Whether the file must be converted to UTF-8 before it can be split into records."""
        return self.name not in ("", UTF8, WESTERN)

    @property
    def description(self) -> str:
        """The encoding in words for the user, or nothing for UTF-8."""
        name = re.sub("^cp(?=125)", "Windows-", self.name) * (self.name != UTF8)
        return f"{name} (a guess; see --encoding)" if name and self.is_guess else name


def problem(error: UnicodeDecodeError) -> str:
    """Describe bytes that are not in the file's encoding."""
    return (
        f"the byte 0x{error.object[error.start]:02x} is no text in the encoding that the file was "
        "taken to have. If the file is not damaged, name its encoding with --encoding."
    )


class Utf8Stream(io.RawIOBase):
    """A stream's text as valid UTF-8. The first accents decide an `encoding` without a name."""

    def __init__(self, stream: BinaryIO, encoding: Encoding, path: str) -> None:
        self._stream, self.encoding, self._path = stream, encoding, path
        self._decoder = codecs.getincrementaldecoder(encoding.name or UTF8)()
        self._unread, self._line_ends = io.BytesIO(), {"\n": 0, "\r": 0}

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill some of a buffer, or raise a `UserError` that names the line which is no text."""
        while not (count := self._unread.readinto(buffer)):
            raw = self._stream.read(_PIECE_BYTES)
            if not self.encoding.name and not raw.isascii():
                raw += (more := self._stream.read(_PIECE_BYTES))
                self.encoding = Encoding.of(raw, is_whole=not more)
                self._decoder = codecs.getincrementaldecoder(self.encoding.name)()
            try:
                text = self._decoder.decode(raw, final=not raw)
            except UnicodeDecodeError as error:
                line = 1 + self._count_lines(error.object[: error.start].decode(error.encoding))
                raise UserError(f"{self._path}, line {line:,}: {problem(error)}") from None
            if not raw and not text:
                break
            self._count_lines(text)
            self._unread = io.BytesIO(text.encode())
        return count

    def close(self) -> None:
        """Close the stream below too."""
        self._stream.close()
        super().close()

    def _count_lines(self, text: str) -> int:
        """Add a text's line ends to the count, and return that."""
        self._line_ends = {end: count + text.count(end) for end, count in self._line_ends.items()}
        return max(self._line_ends.values())


def whole_text(raw: bytes, given: str | None = None, path: str = "the file") -> str:
    """Decode all of a small file. The encoding `given` applies only if it is not UTF-8."""
    encoding = Encoding.of(raw, None if Encoding.of(raw).name in ("", UTF8) else given)
    return Utf8Stream(io.BytesIO(raw), encoding, path).readall().decode("utf-8-sig")
