"""One reader a document format, and the choice between them."""

import re
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.formats.documents.base import DocumentFile
from harpist.io.formats.documents.counts import HarpIdsFile, LdacFile, UciFile
from harpist.io.formats.documents.plain import LinesFile
from harpist.io.formats.documents.tabular import CsvDocuments, JsonDocuments, ParquetDocuments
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
    """Whether each file is one document, as plain files are unless single or Hadoop's parts."""
    if options.document:
        return options.document == "file"
    if len(files) == 1 or all(_PART_NAME.match(file.name) for file in files):
        return False
    heads = (head for head in map(Head.of, files) if not head.is_blank)
    if (head := next(heads, None)) is None or _format_of(head, options) is not LinesFile:
        return False
    for file in files:
        if _STRUCTURED_NAME.search(file.name) and not options.format:
            raise UserError(
                f"{head.file.path} is plain text, but {file.path} seems to be a table. Name the "
                "files to read with a glob, or pass --document file if each is one document."
            )
    return True


def probe(file: File, options: DocumentOptions, first: DocumentFile | None) -> DocumentFile | None:
    """What the file holds, or None if it is empty. All of an input's files have one format."""
    head = Head.of(file)
    if head.is_blank:
        return None
    found = (type(first) if first else _format_of(head, options))(head, options, first)
    if first and list(found.columns) != list(first.columns):
        raise UserError(f"only one of {first.file.path} and {file.path} has an id column")
    return found


def _format_of(head: Head, options: DocumentOptions) -> type[DocumentFile]:
    if options.format or options.document:
        name = "parquet" if options.format == "orc" else options.format or "text"
        return next(kind for kind in _FORMATS if kind.format == name)
    return next(kind for kind in _FORMATS if kind.recognises(head, options))
