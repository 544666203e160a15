"""Plain text, with a document in each line or in each file."""

import os
from collections.abc import Sequence
from functools import partial

from harpist.errors import UserError
from harpist.io.formats.documents.base import Block, DocumentFile, one_part
from harpist.io.formats.parts import Extent, Part
from harpist.io.formats.text_part import TextLayout
from harpist.io.parsing.records import MAX_RECORD_BYTES, BadData, Records, Syntax
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

LINES = Syntax("", quote="")
_MOST_BLANK_LINES = 500_000  # In a row. Each would take memory as an empty document.


def lines(head: Head) -> DocumentFile:
    """Open a file with a document a line. A blank one counts, so that numbers match the lines."""
    parts = partial(one_part, TextLayout.of(head.require_text(), LINES, head.start), _documents)
    return DocumentFile(head.file, "text", head.describe("plain text, a document a line"), parts)


def _documents(records: Records) -> Block:
    """Make each line a document, or raise `BadData` if a great many are nearly all blank."""
    if records.skipped > max(_MOST_BLANK_LINES, 1000 * len(records)):
        raise BadData(
            0,
            f"the blank lines from about here on pass the limit of {_MOST_BLANK_LINES:,} in a row. "
            "Each would be an empty document, so delete them.",
        )
    return Block(lines_of(records))


def lines_of(records: Records) -> list[bytes]:
    """Return the lines of a block, blank ones included."""
    return records.data[records.start : records.end].tobytes().splitlines()


def whole_files(files: Sequence[File], encoding: str | None) -> DocumentFile:
    """Make each file one document, named by its path from the folder that holds them all."""
    root = os.path.commonpath([os.path.dirname(file.path) for file in files])

    def parts(_: object) -> list[Part[Block]]:
        return [_WholeFile(file, os.path.relpath(file.path, root), encoding) for file in files]

    return DocumentFile(files[0], "text", "plain text, a document a file", parts, ["id"])


class _WholeFile(Part[Block]):
    """A file that is one document. The worker that is given its first byte reads all of it."""

    def __init__(self, file: File, name: str, encoding: str | None) -> None:
        self.file, self._name, self.size = file, name, max(1, file.size)
        self.span, self._encoding = (0, self.size), encoding

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Block | None, Extent]:
        if start:
            return None, Extent()
        head = Head.of(self.file, encoding=self._encoding).require_text()
        if not (head := head if head.is_whole else head.resized(MAX_RECORD_BYTES)).is_whole:
            raise UserError(
                f"{self.file.path} is past the limit of {MAX_RECORD_BYTES >> 20} MiB for one "
                "document. If each of its lines is one, pass --document line."
            )
        guess = head.encoding.description * head.encoding.is_guess
        extent = Extent(1, start=0, end=self.size, note=guess and f"Read the text as {guess}")
        return Block([head.data[head.start :]], {"id": [self._name]}), extent
