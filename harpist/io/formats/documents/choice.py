"""Chooses the format of a file of documents: a registered one, or else a built-in one."""

import re
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.formats.documents.base import DocumentFile
from harpist.io.formats.documents.counts import HarpIdsFile, LdacFile, UciFile
from harpist.io.formats.documents.plain import LinesFile
from harpist.io.formats.documents.registered import RegisteredDocuments
from harpist.io.formats.documents.tabular import CsvDocuments, JsonDocuments, ParquetDocuments
from harpist.io.formats.registered import RegisteredFile
from harpist.io.options import DocumentOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

# The last takes whatever the others do not.
_FORMATS: list[type[DocumentFile]] = [
    ParquetDocuments,
    JsonDocuments,
    CsvDocuments,
    UciFile,
    LdacFile,
    HarpIdsFile,
    LinesFile,
]
_PART_NAME = re.compile(r"part-|\d{6}_\d")  # Hadoop's and Spark's, or Hive's.
_STRUCTURED_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|orc)(\.\w+)?$", re.IGNORECASE)


def are_documents(files: Sequence[File], options: DocumentOptions) -> bool:
    """Say whether each file is one document, as plain files are unless single or Hadoop's."""
    if options.document:
        return options.document == "file"
    if len(files) == 1 or all(_PART_NAME.match(file.name) for file in files):
        return False
    for file in files:
        if RegisteredFile.find(file, options, options.format):
            return False
        if not (head := Head.of(file, encoding=options.encoding)).is_blank:
            break
    if not files or head.is_blank or _format_of(head, options) is not LinesFile:
        return False
    for file in files:
        if _STRUCTURED_NAME.search(file.name) and not options.format:
            raise UserError(
                f"{head.file.path} is plain text, but {file.path} seems to be a table. Name the "
                "files to read with a glob, or pass --document file if each is one document."
            )
    return True


def probe(file: File, options: DocumentOptions, first: DocumentFile | None) -> DocumentFile | None:
    """Find out what a file holds, or return None if it is empty. All files have one format."""
    chosen = options.format or ("text" if options.document else None)
    found: DocumentFile
    if source := RegisteredFile.find(file, options, chosen):
        if (sample := source.sample()) is None:
            return None
        _require_same_format(first, file, source.format)
        found = RegisteredDocuments(source, sample.schema.names, options)
    elif (head := Head.of(file, encoding=options.encoding)).is_blank:
        return None
    else:
        _require_same_format(first, file, None)
        found = (type(first) if first else _format_of(head, options))(head, options, first)
    if first and list(found.columns) != list(first.columns):
        raise UserError(f"only one of {first.file.path} and {file.path} has an id column")
    return found


def _require_same_format(first: DocumentFile | None, file: File, registered: str | None) -> None:
    """Refuse a file unless it is in the first one's registered format, or neither is in one."""
    expected = first.source.format if isinstance(first, RegisteredDocuments) else None
    if first and registered != expected:
        raise UserError(
            f"{first.file.path} and {file.path} are in different formats. Name the files to read "
            "with a glob, or settle their format with --format."
        )


def _format_of(head: Head, options: DocumentOptions) -> type[DocumentFile]:
    """Pick the built-in format that the options name, or the first that recognises the file."""
    if options.format or options.document:
        name = "parquet" if options.format == "orc" else options.format or "text"
        if found := next((kind for kind in _FORMATS if kind.format == name), None):
            return found
        raise UserError(f"the format {name!r} is not installed on this host")
    return next(kind for kind in _FORMATS if kind.recognises(head, options))
