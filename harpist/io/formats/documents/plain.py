"""Plain text, with a document in each line or in each file."""

import os
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.formats.documents.base import Block, DocumentFile
from harpist.io.formats.parts import Extent, Part
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import DocumentOptions
from harpist.io.parsing.records import MAX_RECORD_BYTES, Records, Syntax
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File, open_text

LINES = Syntax("", quote="")


class LinesFile(DocumentFile):
    """A file with a document in each line. A blank one counts, so that numbers match the lines."""

    format, description = "text", "plain text, a document a line"

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        self._layout = TextLayout.of(head, LINES, head.start)

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Accept any file, as this format is tried last."""
        return True

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return the file as one part."""
        return [TextPart(self._layout, lambda records: Block(lines_of(records)))]


def lines_of(records: Records) -> list[bytes]:
    """Return the lines of a block, blank ones included."""
    return records.data[records.start : records.end].tobytes().splitlines()


def whole_files(files: Sequence[File]) -> list[Part[Block]]:
    """Make each file one document, named by its path from the folder that holds them all."""
    root = os.path.commonpath([os.path.dirname(file.path) for file in files])
    return [_WholeFile(file, os.path.relpath(file.path, root)) for file in files]


class _WholeFile(Part[Block]):
    """A file that is one document. The worker that is given its first byte reads all of it."""

    def __init__(self, file: File, name: str) -> None:
        self.file, self._name, self.size = file, name, max(1, file.size)
        self.span = 0, self.size

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Block | None, Extent]:
        if start:
            return None, Extent()
        head = Head.of(self.file)
        head.require_text()
        text = head.data
        if not head.is_whole:
            with open_text(self.file, head.wide_encoding) as stream:
                text = stream.read(MAX_RECORD_BYTES + 1)
        if len(text) > MAX_RECORD_BYTES:
            raise UserError(
                f"{self.file.path} is past the limit of {MAX_RECORD_BYTES >> 20} MiB for one "
                "document. If each of its lines is one, pass --document line."
            )
        return Block([text[head.start :]], {"id": [self._name]}), Extent(1, start=0, end=self.size)
