"""Documents in a column of any `Format`, or of CSV and JSON Lines, which can be cut."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from harpist.errors import UserError, printable
from harpist.io.data.arrow import as_texts, spell
from harpist.io.data.columns import NumberedColumns, name_key, unique_names
from harpist.io.formats.documents.base import Block, DocumentFile, as_bytes, pick_columns
from harpist.io.formats.documents.plain import LINES, lines_of
from harpist.io.formats.interface import Piece
from harpist.io.formats.parts import Part
from harpist.io.formats.sources import Source, SourcePart
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import DocumentOptions
from harpist.io.parsing.records import BadData, Records, even_rows
from harpist.io.sniffing.dialect import detect
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head

_TABLE_NAME = re.compile(r"\.(csv|tsv|psv|tab)(\.\w+)?$", re.IGNORECASE)
_TEXT_HEADER = re.compile(rb'(^|[,;\t|\x01]) *"?text"? *([,;\t|\x01]|$)', re.IGNORECASE)


class CsvDocuments(DocumentFile):
    """Delimited text with a document in each row."""

    format, has_columns = "csv", True

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        wanted = [options.text_column or "text"] if options.header is not False else []
        number = options.text_column or "1"
        prose = int(number) - 1 if number.isdecimal() and int(number) else None
        dialect, rows = detect(head, replace(options, decimal="."), None, wanted, prose)
        names = unique_names(dialect.names or ()) or NumberedColumns(dialect.width)
        self._text, self._positions = pick_columns(names, options, head.file.path)
        self._width, self.columns = dialect.width, list(self._positions)
        self.description = head.describe(f"{dialect}, the text in '{printable(names[self._text])}'")
        footer = Footer.of(dialect.syntax, dialect.width, rows, options.skip_footer)
        self._layout = TextLayout.of(
            head,
            dialect.syntax,
            dialect.start,
            dialect.line + 1,
            replace(footer, prose=self._text),
            dialect.check,
        )

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Go by --text-column, by the file's extension, or by a header that has `text`."""
        header = b"".join(head.data[head.start : 4096].splitlines()[:1])
        is_header = _TEXT_HEADER.search(header) and header.count(b" ") < 3 + len(header) // 12
        return bool(options.text_column or _TABLE_NAME.search(head.file.name) or is_header)

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return the file as one part."""
        return [TextPart(self._layout, self._decode)]

    def _decode(self, records: Records) -> Block:
        """Take each row's text, id and kept columns."""
        firsts, ragged = even_rows(records, self._width)
        if ragged:
            raise ragged
        columns = {name: records.texts(firsts + at) for name, at in self._positions.items()}
        return Block(records.raw_texts(firsts + self._text), dict(columns))


class JsonDocuments(DocumentFile):
    """JSON Lines whose first object has all the keys that are needed, so that it can be cut.

    `JsonRows` reads all other JSON.
    """

    format, has_columns = "jsonl", True

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        while b"\n" not in head.data.lstrip() and not head.is_whole and len(head.data) < 1 << 26:
            head = head.resized(8 * len(head.data))
        lines = head.data[head.start :].splitlines()
        number, line = next((n, line) for n, line in enumerate(lines) if line.strip())
        try:
            names = list(record := _record(number, line))
        except BadData as fault:
            raise UserError(f"{head.file.path}, line {number + 1}: {fault.problem}") from None
        text, positions = pick_columns(names, options, head.file.path)
        if options.skip_lines or as_bytes(record[names[text]]) is None:
            raise UserError(f"{head.file.path} does not start with a document")
        self._text = names[text]
        self._keys = {name: names[at] for name, at in positions.items()}
        self.columns = list(positions)
        self.description = f"JSON Lines, the text in '{printable(self._text)}'"
        self._layout = TextLayout.of(head, LINES, head.start)

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return the file as one part."""
        return [TextPart(self._layout, self._decode)]

    def _decode(self, records: Records) -> Block:
        """Take each object's text, id and kept columns."""
        texts, columns = [], {name: list[str]() for name in self._keys}
        for number, line in enumerate(lines_of(records)):
            if not line.strip():
                continue
            record = _record(number, line)
            for key in (key for key in (self._text, *self._keys.values()) if key not in record):
                alike = (other for other in record if name_key(other) == name_key(key))
                if (other := next(alike, None)) is not None:
                    record[key] = record[other]
            if self._text not in record or (text := as_bytes(record[self._text])) is None:
                raise BadData(number, f"the record has no text under '{printable(self._text)}'")
            texts.append(text)
            for name, key in self._keys.items():
                columns[name].append(spell(record.get(key)))
        return Block(texts, dict(columns))


def _record(number: int, line: bytes) -> dict[str, object]:
    """Parse the JSON object in the line with this number, or raise `BadData`."""
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not record:
        raise BadData(
            number, f"JSON Lines needs one whole object a line, not '{printable(line.decode())}'"
        )
    return record


class TypedDocuments(DocumentFile):
    """A file in any `Format`, with a document in each row."""

    has_columns = True

    def __init__(self, source: Source, options: DocumentOptions) -> None:
        self.source, self.file, self.format, names = (
            source,
            source.file,
            source.format,
            source.names,
        )
        text, positions = pick_columns(names, options, self.file.path)
        self.text, self.columns = names[text], list(positions)
        self.keys = {name: names[at] for name, at in positions.items()}
        self.description = f"{source.layout.description}, the text in '{printable(self.text)}'"

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return a part for each piece."""
        return [_Batches(self, piece) for piece in self.source.pieces]


class _Batches(SourcePart[Block]):
    """The documents of one piece."""

    def __init__(self, table: TypedDocuments, piece: Piece | None) -> None:
        super().__init__(table.source, piece)
        self._text, self._keys = table.text, table.keys

    def stream(self, size: int) -> Iterator[Block]:
        wanted = {self._text, *self._keys.values()}
        for first, batch in self._source.batches(self._piece, wanted, size):
            texts = [*map(as_bytes, cells := batch[self._text].to_pylist())]
            if None in texts:
                row = texts.index(None)
                problem = f"holds {printable(repr(cells[row]))}, which is not text"
                raise self._source.error(first + row, f"column '{printable(self._text)}' {problem}")
            yield Block(texts, {name: as_texts(batch[key]) for name, key in self._keys.items()})
