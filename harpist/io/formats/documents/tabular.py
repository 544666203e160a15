"""Documents in a column of CSV, JSON Lines, Parquet or ORC."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import NumberedColumns, name_key, unique_names
from harpist.io.formats.columnar import as_objects, format_of, open_columnar
from harpist.io.formats.documents.base import Block, DocumentFile, as_bytes, as_cell, pick_columns
from harpist.io.formats.documents.plain import LINES, lines_of
from harpist.io.formats.json_rows import wrapper_key
from harpist.io.formats.parts import Part
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import DocumentOptions
from harpist.io.parsing.records import BadData, Records, even_rows
from harpist.io.sniffing.dialect import detect
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head
from harpist.io.storage.encoding import decoded

_TABLE_NAME = re.compile(r"\.(csv|tsv|psv|tab)(\.\w+)?$", re.IGNORECASE)
_TEXT_HEADER = re.compile(rb'(^|[,;\t|\x01]) *"?text"? *([,;\t|\x01]|$)', re.IGNORECASE)


class CsvDocuments(DocumentFile):
    """Delimited text with a document in each row."""

    format = "csv"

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

    format = "jsonl"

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
        if options.skip_lines or wrapper_key(record) == names[text]:
            raise UserError(f"{head.file.path} does not start with a document")
        if isinstance(record[names[text]], dict):
            raise UserError(f"{head.file.path} has an object under '{printable(names[text])}'")
        self._text = names[text]
        self._keys = {name: names[at] for name, at in positions.items()}
        self.columns = list(positions)
        self.description = f"JSON Lines, the text in '{printable(self._text)}'"
        self._layout = TextLayout.of(head, LINES, head.start)

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether a file starts with a JSON object, or with a list of them."""
        return re.compile(rb'\s*(\[\s*)?\{\s*"').match(head.data, head.start) is not None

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
                columns[name].append(as_cell(record.get(key)))
        return Block(texts, dict(columns))


def _record(number: int, line: bytes) -> dict[str, object]:
    """Parse the JSON object in the line with this number, or raise `BadData`."""
    try:
        record = json.loads(decoded(line))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not record:
        raise BadData(
            number, f"JSON Lines needs one whole object a line, not '{printable(decoded(line))}'"
        )
    return record


class ParquetDocuments(DocumentFile):
    """A Parquet or ORC file with a document in each row."""

    format = "parquet"

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        self.stored_as = format_of(head) or "Parquet"
        with open_columnar(self.file, self.stored_as) as stored:
            names, self.groups = stored.schema.names, stored.groups()
        text, positions = pick_columns(names, options, head.file.path)
        self.text = names[text]
        self.keys = {name: names[at] for name, at in positions.items()}
        self.columns = list(positions)
        self.description = f"{self.stored_as}, the text in '{printable(self.text)}'"

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether a file starts like Parquet or ORC."""
        return format_of(head) is not None

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return a part for each row group or stripe that has rows."""
        return [_RowGroup(self, group) for group, (rows, _) in enumerate(self.groups) if rows]


class _RowGroup(Part[Block]):
    """The documents of one row group or stripe."""

    def __init__(self, table: ParquetDocuments, group: int) -> None:
        self.file, self._table, self._group = table.file, table, group
        self.rows, self.size = table.groups[group]

    def stream(self, size: int) -> Iterator[Block]:
        table = self._table
        rows = int(np.clip(size * table.groups[self._group][0] // self.size, 1, 1 << 16))
        wanted = list({table.text, *table.keys.values()})
        with open_columnar(self.file, table.stored_as) as file:
            for batch in file.batches(self._group, wanted, rows):
                texts = [as_bytes(text) for text in as_objects(batch[table.text])]
                if None in texts:
                    raise UserError(f"{self.file.path}: column '{table.text}' does not hold text")
                cells = {name: as_objects(batch[key]) for name, key in table.keys.items()}
                yield Block(
                    texts, {name: [*map(as_cell, column)] for name, column in cells.items()}
                )
