"""Chooses the format of a file of documents: a registered one, or else a built-in one."""

import re
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.formats.documents.base import DocumentFile
from harpist.io.formats.documents.counts import HarpIdsFile, LdacFile, UciFile
from harpist.io.formats.documents.plain import LinesFile
from harpist.io.formats.documents.registered import RegisteredDocuments
from harpist.io.formats.documents.tabular import CsvDocuments, JsonDocuments, ParquetDocuments
from harpist.io.formats.excel import as_csv, described, is_workbook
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
_PART_NAME = re.compile(r"part-|\d{6}_\d|\d+\.part$")  # Hadoop's and Spark's, Hive's, or Dask's.
_STRUCTURED_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|orc|xlsx)(\.\w+)?$", re.IGNORECASE)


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
    if not options.format and (is_workbook(head) or RegisteredFile.as_json(head, options, None)):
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
    if source := RegisteredFile.find(file, options, chosen):
        found = _probe_rows(source, options, first)
    else:
        found = _probe_built_in(Head.of(file, encoding=options.encoding), options, chosen, first)
    if found and first and list(found.columns) != list(first.columns):
        raise UserError(f"only one of {first.file.path} and {file.path} has an id column")
    return found


def _probe_rows(
    source: RegisteredFile, options: DocumentOptions, first: DocumentFile | None
) -> DocumentFile | None:
    """Like `probe`, for a file that is read through the `Format` interface."""
    if (sample := source.sample()) is None:
        return None
    _require_same_format(first, source.file, source.format)
    return RegisteredDocuments(source, sample.schema.names, options)


def _probe_built_in(
    head: Head, options: DocumentOptions, chosen: str | None, first: DocumentFile | None
) -> DocumentFile | None:
    """Like `probe`, for a file that no package claims."""
    if not chosen:
        head, options = as_csv(head, options)
    if head.is_blank:
        return None
    if first is None or _interface_of(first) == "json":
        expected = chosen or ("json" if first else options.format)
        if source := RegisteredFile.as_json(head, options, expected):
            try:
                return JsonDocuments(head, options, first)
            except UserError:
                return _probe_rows(source, options, first)
    _require_same_format(first, head.file, None)
    if first and options.format == "csv" and not isinstance(first, CsvDocuments):
        raise UserError(
            f"{first.file.path} is {first.description}, but {head.file.path} is a workbook"
        )
    found = (type(first) if first else _format_of(head, options))(head, options, first)
    found.description = described(head.file, found.description)
    return found


def _interface_of(found: DocumentFile | None) -> str | None:
    """Name a file's registered format, or "json" for any JSON. Other formats have None."""
    if isinstance(found, RegisteredDocuments):
        return found.source.format
    return "json" if isinstance(found, JsonDocuments) else None


def _require_same_format(first: DocumentFile | None, file: File, registered: str | None) -> None:
    """Refuse a file unless it is in the first one's registered format, or neither is in one."""
    if first and registered != _interface_of(first):
        raise UserError(
            f"{first.file.path} and {file.path} are in different formats. Name the files to read "
            "with a glob, or settle their format with --format."
        )


def _format_of(head: Head, options: DocumentOptions) -> type[DocumentFile]:
    """Pick the built-in format that the options name, or the first that recognises the file."""
    if options.format or options.document:
        chosen: str = options.format or "text"
        name = {"orc": "parquet", "json": "jsonl"}.get(chosen, chosen)
        if found := next((kind for kind in _FORMATS if kind.format == name), None):
            return found
        raise UserError(f"the format {name!r} is not installed on this host")
    return next(kind for kind in _FORMATS if kind.recognises(head, options))
