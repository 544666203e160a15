"""Chooses the format of a table's file: a registered one, or else a built-in one."""

import re
from collections.abc import Collection

from harpist.errors import UserError
from harpist.io.formats.excel import as_csv
from harpist.io.formats.registered import RegisteredFile
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.csr import HarpCsrFile, NpzFile
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.tables.libsvm import LibsvmFile
from harpist.io.formats.tables.npy import NpyFile
from harpist.io.formats.tables.parquet import OrcFile, ParquetFile
from harpist.io.formats.tables.registered import RegisteredTable
from harpist.io.options import TableOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

# The last takes whatever the others do not.
_FORMATS: list[type[TableFile]] = [
    ParquetFile,
    OrcFile,
    NpyFile,
    NpzFile,
    LibsvmFile,
    HarpCsrFile,
    DelimitedFile,
]
_ARFF = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)


def probe(file: File, options: TableOptions, first: TableFile | None) -> TableFile | None:
    """Find out what a file holds, or return None if it is empty. `first` is the input's first."""
    if source := RegisteredFile.find(file, options, options.format):
        table: TableFile | None = RegisteredTable(source)
    else:
        table = probe_built_in(*as_csv(Head.of(file, encoding=options.encoding), options), first)
    if table is None or table.is_empty:
        return None
    if first and first.is_sparse != table.is_sparse:
        raise UserError(
            f"{first.file.path} is {first.description}, but {file.path} is {table.description}. "
            "Name the files to read with a glob, or settle their format with --format."
        )
    return table


def probe_built_in(
    head: Head, options: TableOptions, first: TableFile | None, among: Collection[str] = ()
) -> TableFile | None:
    """Like `probe`, but try only the built-in formats, or only those named in `among`."""
    if head.is_blank:
        return None
    if source := RegisteredFile.as_json(head, options, options.format):
        return None if (rows := RegisteredTable(source)).is_empty else rows
    if not options.format and options.skip_lines is None and _ARFF.match(head.data):
        raise UserError(
            f"{head.file.path} is in Weka's ARFF format, which Harpist cannot read. Save it as "
            "CSV, or pass --skip-lines with the number of its @data line."
        )
    if options.format:
        kind = next((kind for kind in _FORMATS if kind.format == options.format), None)
        if kind is None:
            raise UserError(f"the format {options.format!r} is not installed on this host")
    elif first and first.is_sparse and first.recognises(head):
        kind = type(first)
    else:
        kinds = (kind for kind in _FORMATS if kind.format in among or not among)
        kind = next(kind for kind in kinds if kind.recognises(head))
    table = kind(head, options, first if type(first) is kind else None)
    return None if table.is_empty else table
