"""Documents in a column of any `Format`, or of CSV and JSON Lines, which can be cut."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from harpist.errors import UserError, listing, printable
from harpist.io.data.arrow import as_texts, spell
from harpist.io.data.columns import NumberedColumns, find_column, name_key, unique_names
from harpist.io.formats.documents.base import Block, DocumentFile, one_part
from harpist.io.formats.documents.plain import LINES, lines_of
from harpist.io.formats.interface import Piece
from harpist.io.formats.sources import Source, SourcePart
from harpist.io.formats.text_part import TextLayout
from harpist.io.options import DocumentOptions
from harpist.io.parsing.records import MAX_RECORD_BYTES, BadData, Records, even_rows
from harpist.io.sniffing.dialect import detect
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

_TABLE_NAME = re.compile(r"\.(csv|tsv|psv|tab)(\.\w+)?$", re.IGNORECASE)
_TEXT_HEADER = re.compile(rb'(^|[,;\t|\x01]) *"?text"? *([,;\t|\x01]|$)', re.IGNORECASE)


class _Columns:
    """Which of a file's columns hold the text, the id and those to keep, and how to read them."""

    def __init__(self, file: File, names: Sequence[str], options: DocumentOptions) -> None:
        keys = [name_key(name) for name in names]

        def find(name: str, flag: str) -> str:
            return names[find_column(name, names, f"{file.path}: {flag}")]

        if options.text_column is None and "text" not in keys and (len(keys) > 1 or "id" in keys):
            raise UserError(
                f"{file.path} has no column named text; name the one to read with --text-column. "
                f"Its columns are {listing(names, 20)}."
            )
        self._file, self._names, self.kept = file, names, {}
        self.text = find(
            options.text_column or ("text" if "text" in keys else "1"), "--text-column"
        )
        if options.id_column is not None or "id" in keys:
            self.kept["id"] = find(options.id_column or "id", "--id-column")
        for name in options.keep_columns or ():
            self.kept[name] = self.kept.get(name) or find(name, "--keep-columns")

    def file(self, format: str, description: str, parts: Any) -> DocumentFile:
        """Describe the file, which has these parts."""
        description += f", the text in '{printable(self.text)}'"
        return DocumentFile(self._file, format, description, parts, [*self.kept], has_columns=True)

    def of_csv(self, records: Records) -> Block:
        """Take them from delimited text."""
        firsts, ragged = even_rows(records, len(self._names))
        if ragged:
            raise ragged
        place = self._names.index
        kept = {name: records.texts(firsts + place(key)) for name, key in self.kept.items()}
        return Block(records.raw_texts(firsts + place(self.text)), dict(kept))

    def of_json(self, records: Records) -> Block:
        """Take them from JSON Lines."""
        texts, columns = [], {name: list[str]() for name in self.kept}
        for number, line in enumerate(lines_of(records)):
            if not line.strip():
                continue
            record = _record(number, line)
            for key in (key for key in (self.text, *self.kept.values()) if key not in record):
                alike = [other for other in record if name_key(other) == name_key(key)]
                record |= {key: record[alike[0]]} if alike else {}
            if (text := _as_bytes(record.get(self.text, False))) is None:
                raise BadData(number, f"the record has no text under '{printable(self.text)}'")
            texts.append(text)
            for name, key in self.kept.items():
                columns[name].append(spell(record.get(key)))
        return Block(texts, dict(columns))

    def parts_of(self, source: Source, _: object) -> list[SourcePart[Block]]:
        """Take them from each piece of a source."""
        return [_Batches(source, piece, self) for piece in source.pieces]


def is_csv(head: Head, options: DocumentOptions) -> bool:
    """Go by --text-column, by the file's extension, or by a header that has `text`."""
    header = b"".join(head.data[head.start : 4096].splitlines()[:1])
    is_header = _TEXT_HEADER.search(header) and header.count(b" ") < 3 + len(header) // 12
    return bool(options.text_column or _TABLE_NAME.search(head.file.name) or is_header)


def csv(head: Head, options: DocumentOptions) -> DocumentFile:
    """Open delimited text with a document in each row."""
    wanted = [options.text_column or "text"] if options.header is not False else []
    number = options.text_column or "1"
    prose = int(number) - 1 if number.isdecimal() and int(number) else None
    dialect, rows = detect(head.require_text(), replace(options, decimal="."), None, wanted, prose)
    names = unique_names(dialect.names or ()) or NumberedColumns(dialect.width)
    columns = _Columns(head.file, names, options)
    footer = Footer.of(dialect.syntax, dialect.width, rows, options.skip_footer)
    rules = replace(footer, prose=names.index(columns.text)), dialect.check
    layout = TextLayout.of(head, dialect.syntax, dialect.start, dialect.line + 1, *rules)
    return columns.file(
        "csv", head.describe(str(dialect)), partial(one_part, layout, columns.of_csv)
    )


def json_lines(source: Source, options: DocumentOptions) -> DocumentFile | None:
    """Open JSON Lines so that it can be cut, if its first object has all that is needed."""
    if source.format != "json" or options.skip_lines:
        return None
    with suppress(UserError, BadData):  # `JsonRows` reads all other JSON, or says what is wrong.
        head = Head.of(source.file, encoding=options.encoding).require_text()
        while b"\n" not in head.data.lstrip() and not head.is_whole:
            if len(head.data) >= MAX_RECORD_BYTES:
                return None
            head = head.resized(8 * len(head.data))
        record = _record(0, head.data[head.start :].lstrip().splitlines()[0])
        later = ["text"] if b'"text"' in head.data else []  # Other objects may have that key.
        columns = _Columns(head.file, [*record, *later], options)
        if columns.text in record and _as_bytes(record[columns.text]) is not None:
            layout = TextLayout.of(head, LINES, head.start)
            return columns.file("jsonl", "JSON Lines", partial(one_part, layout, columns.of_json))
    return None


def typed(source: Source, options: DocumentOptions) -> DocumentFile | None:
    """Open a file in any `Format`, with a document in each row, unless it has no rows."""
    if not source.names:
        return None
    columns = _Columns(source.file, source.names, options)
    return columns.file(source.format, source.layout.description, partial(columns.parts_of, source))


class _Batches(SourcePart[Block]):
    """The documents of one piece."""

    def __init__(self, source: Source, piece: Piece | None, columns: _Columns) -> None:
        super().__init__(source, piece)
        self._text, self._kept = columns.text, columns.kept

    def stream(self, size: int) -> Iterator[Block]:
        wanted = {self._text, *self._kept.values()}
        for first, batch in self._source.batches(self._piece, wanted, size):
            texts = [*map(_as_bytes, cells := batch[self._text].to_pylist())]
            if None in texts:
                row = texts.index(None)
                problem = f"holds {printable(repr(cells[row]))}, which is not text"
                fault = BadData(row, f"column '{printable(self._text)}' {problem}")
                raise UserError(self.located(fault, first + 1))
            yield Block(texts, {name: as_texts(batch[key]) for name, key in self._kept.items()})


def _record(number: int, line: bytes) -> dict[str, object]:
    """Parse the JSON object in the line with this number, or raise `BadData`."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line.decode()), dict) and record:
            return record
    problem = f"JSON Lines needs one whole object a line, not '{printable(line.decode())}'"
    raise BadData(number, problem)


def _as_bytes(text: object) -> bytes | None:
    """Encode a text, or a list of its tokens, in UTF-8. Returns None for what is not text."""
    if isinstance(text, list) and all(isinstance(token, str) for token in text):
        text = " ".join(token.replace(" ", "_") for token in text)
    if isinstance(text, str | None):
        return (text or "").encode(errors="replace")
    return text if isinstance(text, bytes) else None
