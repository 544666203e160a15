"""Opens a file of documents: through its `Format`, or else with one of Harpist's own parsers."""

import re
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.formats.documents import counts, plain, tabular
from harpist.io.formats.documents.base import DocumentFile
from harpist.io.formats.sources import Source, identify
from harpist.io.options import DocumentOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

_WITHOUT_COLUMNS = {
    "npz": counts.npz,
    "uci": counts.uci,
    "ldac": counts.ldac,
    "harp": counts.harp_ids,
    "text": plain.lines,
}
_PART_NAME = re.compile(r"part-|\d{6}_\d|\d+\.part$")  # Hadoop's and Spark's, Hive's, or Dask's.
_STRUCTURED_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|orc|xlsx)(\.\w+)?$", re.IGNORECASE)


def are_documents(files: Sequence[File], options: DocumentOptions) -> bool:
    """Say whether each file is one document, as plain files are unless single or Hadoop's."""
    if options.document:
        return options.document == "file"
    if len(files) == 1 or all(_PART_NAME.match(file.name) for file in files):
        return False
    found = (identify(file, options, options.format) for file in files)
    head = next((each for each in found if isinstance(each, Source) or not each.is_blank), None)
    if not isinstance(head, Head) or (options.format or _format_of(head, options)) != "text":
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
    if isinstance(head := identify(file, options, chosen), Source):
        found = tabular.json_lines(head, options) or tabular.typed(head, options)
    elif head.is_blank:
        return None
    else:
        is_like_first = first and first.format in ("csv", *_WITHOUT_COLUMNS)
        name = first.format if first and is_like_first else chosen or _format_of(head, options)
        if name not in ("csv", *_WITHOUT_COLUMNS):
            raise UserError(f"the format {name!r} is not installed on this host")
        found = tabular.csv(head, options) if name == "csv" else _WITHOUT_COLUMNS[name](head)
    if found and first and found.has_columns != first.has_columns:
        raise UserError(
            f"{first.file.path} and {file.path} are in different formats. Name the files to read "
            "with a glob, or settle their format with --format."
        )
    if found and first and found.columns != first.columns:
        raise UserError(f"only one of {first.file.path} and {file.path} has an id column")
    return found


def _format_of(head: Head, options: DocumentOptions) -> str:
    """Name the format that a file starts like."""
    name = counts.format_of(head) or "text"
    return "csv" if name != "npz" and tabular.is_csv(head, options) else name
