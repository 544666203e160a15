"""Decides how bytes become text. No other module guesses an encoding."""

import codecs
import re
from typing import NamedTuple

UTF8, WESTERN = "utf-8", "cp1252"

_CANDIDATES = [
    *(f"cp{page}" for page in (1250, 1251, 1252, 1253, 1254, 1255, 1256, 1257, 866, 874, 932, 949)),
    *("koi8-r", "iso8859-2", "iso8859-5", "euc-jp", "gb18030", "big5"),
]
_WIDE = {
    "utf-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"),
    "utf-16": re.compile(rb"\xff\xfe|\xfe\xff"),
    "utf-16-le": re.compile(rb"([\t\n\r -\xff]\0){4}"),
    "utf-16-be": re.compile(rb"(\0[\t\n\r -\xff]){4}"),
}
_WORD = re.compile(rb'[^\s,;"]+')
_MOST_WORDS = 2_000
_FEWEST_BYTES = 6  # Beyond ASCII. Fewer tell nothing.
# A few accents fit many encodings, so another must be this much likelier than Windows-1252.
_LEAD, _FACTOR = 0.03, 1.5


class Encoding(NamedTuple):
    """A file's encoding, and whether it was guessed from the file's start.

    A guess of UTF-8 or of Windows-1252 allows for both, as their texts are seldom valid in the
    other. Such bytes stay as they are until `decoded` gets them.
    """

    name: str = UTF8
    is_guess: bool = True

    @staticmethod
    def of(head: bytes, given: str | None = None) -> "Encoding":
        """Go by a byte-order mark or zero bytes, else by the name `given`, else by a guess."""
        if wide := next((name for name, start in _WIDE.items() if start.match(head)), None):
            return Encoding(wide, is_guess=False)
        name = given and codecs.lookup(given).name.removesuffix("-sig")
        if name and name.startswith(("utf-16", "utf-32")):
            return Encoding(name, is_guess=False)
        if head.startswith(codecs.BOM_UTF8) or b"\0" in head:  # The latter is no text at all.
            return Encoding(UTF8, is_guess=name != UTF8)
        return Encoding(name, is_guess=False) if name else Encoding(_guess(head))

    @property
    def needs_converting(self) -> bool:
        """Whether the file must be converted to UTF-8 before it can be split."""
        return self.name != UTF8 and self != Encoding(WESTERN)

    @property
    def description(self) -> str:
        """The encoding in words for the user, or nothing for UTF-8."""
        if self.name == UTF8:
            return ""
        name = re.sub("^cp(?=125)", "Windows-", self.name)
        return f"{name} (a guess; see --encoding)" if self.is_guess else name

    def check(self, text: bytes | memoryview) -> str:
        """Look at later bytes of the file, and return a note if they are not in this encoding.

        Raises a `UnicodeDecodeError`, whose reason is for the user, if they cannot be read.
        """
        if self.name != UTF8:
            return ""
        try:
            str(text, UTF8)
        except UnicodeDecodeError as error:
            found = _guess(bytes(text))
            if self.is_guess and found in (UTF8, WESTERN):
                return "Read bytes that are not UTF-8 as Windows-1252 (a guess; see --encoding)"
            likely = WESTERN if found == UTF8 else found
            error.reason = f"the text is not UTF-8. Name its encoding, as in --encoding {likely}"
            raise
        return ""


def decoded(raw: bytes | memoryview) -> str:
    """Decode a field or a word that needed no converting: it is UTF-8, or else Windows-1252."""
    try:
        return str(raw, UTF8)
    except UnicodeDecodeError:
        return str(raw, WESTERN, errors="replace")


def whole_text(raw: bytes, given: str | None = None) -> str:
    """Decode all of a small file. The encoding `given` applies only if it is not UTF-8."""
    encoding = Encoding.of(raw, None if _is_utf8(raw) else given)
    if encoding.needs_converting:
        return raw.decode(encoding.name, errors="replace")
    return "".join(map(decoded, raw.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)))


def _is_utf8(raw: bytes, is_whole: bool = True) -> bool:
    """Say whether bytes are valid UTF-8. Unless they are whole, they may end in mid-character."""
    try:
        codecs.utf_8_decode(raw, "strict", is_whole)
    except UnicodeDecodeError:
        return False
    return True


def _guess(text: bytes) -> str:
    """Name the likeliest encoding, by what chardet makes of the words that are not UTF-8."""
    if _is_utf8(text, is_whole=False):
        return UTF8
    words = [word for word in dict.fromkeys(_WORD.findall(text)) if not word.isascii()]
    others = [word for word in words if not _is_utf8(word)]
    if 2 * len(others) <= len(words):
        return UTF8
    sample = b" ".join(others[:_MOST_WORDS])
    if sum(byte > 127 for byte in sample[:10_000]) < _FEWEST_BYTES:
        return WESTERN
    import chardet

    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_CANDIDATES,
        compat_names=False,
    )
    scores = {each["encoding"]: each["confidence"] for each in found}
    best = found[0]["encoding"] or WESTERN
    if WESTERN in scores and scores[best] < _FACTOR * scores[WESTERN] + _LEAD:
        return WESTERN
    return codecs.lookup(best).name
