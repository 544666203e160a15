"""Opens a file of documents: through its `Format`, or else with one of Harpist's own parsers."""

import re
from collections.abc import Sequence
from contextlib import suppress

from harpist.errors import UserError
from harpist.io.formats.documents.base import DocumentFile
from harpist.io.formats.documents.counts import HarpIdsFile, LdacFile, NpzCounts, UciFile
from harpist.io.formats.documents.plain import LinesFile
from harpist.io.formats.documents.tabular import CsvDocuments, JsonDocuments, TypedDocuments
from harpist.io.formats.sources import Source, identify
from harpist.io.options import DocumentOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

# The last takes whatever the others do not.
_FORMATS: list[type[DocumentFile]] = [
    NpzCounts,
    CsvDocuments,
    UciFile,
    LdacFile,
    HarpIdsFile,
    LinesFile,
]
_PART_NAME = re.compile(r"part-|\d{6}_\d|\d+\.part$")  # Hadoop's and Spark's, Hive's, or Dask's.
_STRUCTURED_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|orc|xlsx)(\.\w+)?$", re.IGNORECASE)


def are_documents(files: Sequence[File], options: DocumentOptions) -> bool:
    """Say whether each file is one document, as plain files are unless single or Hadoop's."""
    if options.document:
        return options.document == "file"
    if len(files) == 1 or all(_PART_NAME.match(file.name) for file in files):
        return False
    for file in files:
        if isinstance(head := identify(file, options, options.format), Source):
            return False
        if not head.is_blank:
            break
    else:
        return False
    if _format_of(head, options) is not LinesFile:
        return False
    for file in files:
        if _STRUCTURED_NAME.search(file.name) and not options.format:
            raise UserError(
                f"{head.file.path} is plain text, but {file.path} seems to be a table. Name the "
                "files to read with a glob, or pass --document file if each is one document."
            )
    return True


def probe(file: File, options: DocumentOptions, first: DocumentFile | None) -> DocumentFile | None:
    """Find out what a file holds, or return None if it is empty. `first` is the input's first."""
    chosen = options.format or ("text" if options.document else None)
    found: DocumentFile | None
    if isinstance(head := identify(file, options, chosen), Source):
        found = _with_columns(head, options)
    elif head.is_blank:
        found = None
    else:
        kind = type(first) if first and type(first) in _FORMATS else _format_of(head, options)
        found = kind(head, options, first)
    if found and first and found.has_columns != first.has_columns:
        raise UserError(
            f"{first.file.path} and {file.path} are in different formats. Name the files to read "
            "with a glob, or settle their format with --format."
        )
    if found and first and list(found.columns) != list(first.columns):
        raise UserError(f"only one of {first.file.path} and {file.path} has an id column")
    return found


def _with_columns(source: Source, options: DocumentOptions) -> DocumentFile | None:
    """Open a file that has a `Format`. JSON Lines is cut among the workers if it can be."""
    if source.format == "json":
        with suppress(UserError):
            return JsonDocuments(Head.of(source.file, encoding=options.encoding), options, None)
    return TypedDocuments(source, options) if source.names else None


def _format_of(head: Head, options: DocumentOptions) -> type[DocumentFile]:
    """Pick the parser that the options name, or the first that recognises the file."""
    if options.format or options.document:
        name = options.format or "text"
        if found := next((kind for kind in _FORMATS if kind.format == name), None):
            return found
        raise UserError(f"the format {name!r} is not installed on this host")
    return next(kind for kind in _FORMATS if kind.recognises(head, options))
