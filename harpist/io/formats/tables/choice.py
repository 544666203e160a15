"""One reader a table format, and the choice between them."""

from collections.abc import Collection

from harpist.errors import UserError
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.csr import HarpCsrFile, NpzFile
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.tables.libsvm import LibsvmFile
from harpist.io.formats.tables.npy import NpyFile
from harpist.io.formats.tables.parquet import OrcFile, ParquetFile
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


def probe(
    file: File, options: TableOptions, first: TableFile | None, among: Collection[str] = ()
) -> TableFile | None:
    """What the file holds, or None if it is empty. With `among`, only those formats are tried."""
    head = Head.of(file)
    if head.is_blank:
        return None
    if options.format:
        kind = next(kind for kind in _FORMATS if kind.format == options.format)
    elif first and first.is_sparse and first.recognises(head):
        kind = type(first)
    else:
        kinds = (kind for kind in _FORMATS if kind.format in among or not among)
        kind = next(kind for kind in kinds if kind.recognises(head))
    table = kind(head, options, first if type(first) is kind else None)
    if first and first.is_sparse != table.is_sparse and not table.is_empty and not among:
        raise UserError(
            f"{first.file.path} is {first.description}, but {file.path} is {table.description}. "
            "Name the files to read with a glob, or settle their format with --format."
        )
    return None if table.is_empty else table
