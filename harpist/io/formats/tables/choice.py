"""Opens a table's file: through its `Format`, or else with one of Harpist's own parsers."""

import re
from collections.abc import Collection

from harpist.errors import UserError
from harpist.io.formats.sources import Source, identify
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.csr import HarpCsrFile, NpzFile
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.tables.libsvm import LibsvmFile
from harpist.io.formats.tables.npy import NpyFile
from harpist.io.formats.tables.typed import TypedTable
from harpist.io.options import TableOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

# The last takes whatever the others do not.
_FORMATS: list[type[TableFile]] = [NpyFile, NpzFile, LibsvmFile, HarpCsrFile, DelimitedFile]
_ARFF = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)


def probe(file: File, options: TableOptions, first: TableFile | None) -> TableFile | None:
    """Find out what a file holds, or return None if it is empty. `first` is the input's first."""
    table = opened(identify(file, options, options.format), options, first)
    if table and first and first.is_sparse != table.is_sparse:
        raise UserError(
            f"{first.file.path} is {first.description}, but {file.path} is {table.description}. "
            "Name the files to read with a glob, or settle their format with --format."
        )
    return table


def opened(
    found: Source | Head,
    options: TableOptions,
    first: TableFile | None,
    among: Collection[str] = (),
) -> TableFile | None:
    """Open what `identify` found. Of the formats that Harpist parses, try only those `among`."""
    if isinstance(found, Source):
        return TypedTable(found) if found.names else None
    if found.is_blank:
        return None
    if not options.format and options.skip_lines is None and _ARFF.match(found.data):
        raise UserError(
            f"{found.file.path} is in Weka's ARFF format, which Harpist cannot read. Save it as "
            "CSV, or pass --skip-lines with the number of its @data line."
        )
    if options.format:
        kind = next((kind for kind in _FORMATS if kind.format == options.format), None)
        if kind is None:
            raise UserError(f"the format {options.format!r} is not installed on this host")
    elif first and first.is_sparse and first.recognises(found):
        kind = type(first)
    else:
        kinds = (kind for kind in _FORMATS if kind.format in among or not among)
        kind = next(kind for kind in kinds if kind.recognises(found))
    table = kind(found, options, first if type(first) is kind else None)
    return None if table.is_empty else table
