"""Shows a sheet of an Excel workbook as CSV, so that its titles, header and cells read alike."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from harpist.errors import UserError, counted, listing, printable
from harpist.io.options import DialectOptions
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

if TYPE_CHECKING:
    from zipfile import ZipFile

    import pyarrow as pa
    from fastexcel import ExcelReader

MAX_EXPANDED_BYTES = 1 << 30  # Of its XML, and also of its cells' texts.
MAX_CELLS = 20_000_000  # In the rectangle from A1 to a sheet's last row and column with a value.

_MAX_XLS_BYTES = 128 << 20
_PIECE = 1 << 22
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb"<(?:\w+:)?c\s(?:[^<>]*\s)?r=[\"']([A-Za-z]+)(\d+)[^<>]*(?<!/)>")
_UNPLACED_CELL = re.compile(rb"<(?:\w+:)?c(?=[\s/>])(?![^<>]*\sr=)")
_ROW = re.compile(rb"<(?:\w+:)?row(?=[\s/>])(?:[^<>]*\sr=[\"'](\d+))?")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si(?=[\s/>])")
_SHARED_USE = re.compile(rb"\st=[\"']s[\"'][^<>]*>\s*<(?:\w+:)?v>(\d+)")
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:>[^<>]*</f>|/>)(?:<v ?/>|<v></v>)?</c>'
)
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}

Options = TypeVar("Options", bound=DialectOptions)


@dataclass(frozen=True, kw_only=True)
class Sheet(File):
    """One sheet of a workbook, as a CSV file under the workbook's path with a line for each row."""

    workbook: File
    wanted: str | None  # The user's --sheet.
    point: str  # The decimal mark to write.
    description: str

    def open_raw(self) -> BinaryIO:
        """Open the sheet's CSV, which each process makes for itself."""
        return io.BytesIO(_converted(self.workbook, self.revision, self.wanted, self.point)[0])


def is_workbook(head: Head) -> bool:
    """Say whether a file is an Excel workbook. Other spreadsheets are refused by name."""
    if head.data.startswith(_OLE):
        return head.file.name.lower().endswith((".xls", ".xlsx", ".xlsm"))
    if not head.data.startswith(_ZIP) or head.compression:
        return False
    if head.file.name.lower().endswith((".ods", ".xlsb", ".numbers")):
        raise UserError(
            f"{head.file.path} is a spreadsheet that Harpist cannot read. Save it as .xlsx or CSV."
        )
    return head.file.name.lower().endswith((".xlsx", ".xlsm")) or b"xl/work" in head.data


def as_csv(head: Head, options: Options) -> tuple[Head, Options]:
    """Return the head and options of a workbook's sheet as CSV. Other files keep their own."""
    if getattr(options, "format", None) or not is_workbook(head):
        return head, options
    file, point = head.file, options.decimal or "."
    text, description = _converted(file, file.revision, options.sheet, point)
    sheet = Sheet(
        *(file.path, len(text), file.modified, False, file.revision, file.host),
        container=file.container or file,
        partitions=file.partitions,
        workbook=file,
        wanted=options.sheet,
        point=point,
        description=description,
    )
    dialect = {"format": "csv", "separator": ",", "quote": '"', "decimal": point, "encoding": None}
    return Head.of(sheet), replace(options, **dialect)  # type: ignore[arg-type]


def described(file: File, description: str) -> str:
    """Correct the description of a CSV file if it is really a sheet."""
    if not isinstance(file, Sheet):
        return description
    return f"{file.description}, {description.replace('comma-separated, ', '')}"


@functools.lru_cache(4)
def _converted(file: File, revision: str, wanted: str | None, point: str) -> tuple[bytes, str]:
    """Return a sheet's CSV and its description. The revision is only a key of the cache."""
    import fastexcel

    remark = _inspect(file)
    with file.open_raw() as stream:
        content = stream.read()
    try:
        book = fastexcel.read_excel(content)
        name, hidden = _chosen_sheet(book, file.path, wanted)
        description = f"an Excel workbook, the sheet '{printable(name)}'"
        if hidden:
            description += f" and not {counted(len(hidden), 'hidden sheet')} ({listing(hidden, 1)})"
        return _joined(_columns(book, name, point)), description + remark
    except (UserError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the library's Rust is no Exception.
        problem = printable(str(error).partition("\n")[0], 200)
        raise UserError(f"cannot read {file.path} as an Excel workbook: {problem}") from error


def _chosen_sheet(book: ExcelReader, path: str, wanted: str | None) -> tuple[str, list[str]]:
    """Return the sheet to read, and the hidden sheets with data that were passed over for it."""
    names = book.sheet_names
    if wanted is not None:
        numbered = [name for number, name in enumerate(names, 1) if str(number) == wanted]
        alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        if found := ([wanted] if wanted in names else alike + numbered):
            return found[0], []
        raise UserError(f"--sheet: {path} has no sheet {wanted!r}, only {listing(names, 20)}")
    if len(names) == 1:
        return names[0], []
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
    is_visible = {sheet.name: sheet.visible == "visible" for sheet in sheets if sheet.width}
    filled = [name for name in is_visible if is_visible[name]] or [*is_visible] or names[:1]
    if len(filled) > 1:
        raise UserError(
            f"{path} has {len(filled):,} sheets with data: {listing(filled, 20)}. "
            "Name the one to read with --sheet."
        )
    return filled[0], [name for name in is_visible if name not in filled]


def _columns(book: ExcelReader, name: str, point: str) -> list[pa.Array]:
    """Read a sheet from its first row, as columns of CSV fields with nulls for the empty ones."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # As strings, numbers are rounded to nine decimals. As booleans, only texts and dates are null.
    load = functools.partial(book.load_sheet, name, header_row=None, skip_rows=0)
    if not (sheet := load(dtypes="string")).width:
        return []
    strings, errors = sheet.to_arrow_with_errors()
    floats, booleans = load(dtypes="float").to_arrow(), load(dtypes="boolean").to_arrow()
    failed: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        kind = error.detail.rpartition("(")[2].partition(")")[0]
        row, column = error.offset_position
        failed.setdefault(column, {})[row] = _ERRORS.get(kind, f"#{kind.upper()}!")

    columns = []
    for position, (texts, numbers) in enumerate(zip(strings.columns, floats.columns, strict=True)):
        is_typed = booleans[position].is_valid()
        if wrong := failed.get(position):
            texts = pa.array([wrong.get(row, text) for row, text in enumerate(texts.to_pylist())])
        exact = pc.replace_substring(numbers.cast(pa.string()), ".", point)
        is_fraction = pc.and_(is_typed, pc.not_equal(pc.floor(numbers), numbers))
        texts = pc.if_else(is_fraction.fill_null(False), exact, texts)
        texts = pc.if_else(is_typed, pc.ascii_upper(texts), texts)  # Excel shows TRUE and FALSE.
        texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
        texts = pc.if_else(pc.equal(pc.utf8_trim_whitespace(texts), ""), None, texts)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        columns.append(pc.if_else(pc.match_substring_regex(texts, '^#|[,"\r\n]'), quoted, texts))
    return columns


def _joined(columns: list[pa.Array]) -> bytes:
    """Write columns as CSV. An empty row is a blank line, and an empty column is left out."""
    import numpy as np
    import pyarrow.compute as pc

    is_filled = np.array([column.is_valid().to_numpy(zero_copy_only=False) for column in columns])
    if not is_filled.any():
        return b""
    # A title may stand in a column that the table does not use.
    counts = is_filled.sum(axis=0)
    top = int((counts > 1).argmax())
    is_used = np.asarray(is_filled[:, top:].any(axis=1))
    used = [column for column, uses in zip(columns, is_used, strict=True) if uses]
    lines = pc.binary_join_element_wise(*used, ",", null_handling="replace").to_pylist()
    for row in np.flatnonzero(is_filled[~is_used].any(axis=0)):
        lines[row] = columns[is_filled[:, row].argmax()][row].as_py() + lines[row]
    rows = zip(lines, counts.tolist(), strict=True)
    return "".join(f"{line}\n" if count else "\n" for line, count in rows).encode()


def _inspect(file: File) -> str:
    """Refuse a workbook that is past the limits, before the library holds all of it in memory.

    Returns a remark on any formulas that no spreadsheet program has calculated.
    """
    from harpist.io.storage.archives import Allowance, open_zip, refusing_damage

    allowance = Allowance(file, MAX_EXPANDED_BYTES)
    with file.open_raw() as stream:
        if stream.read(len(_OLE)) == _OLE:
            if file.size > _MAX_XLS_BYTES:
                raise allowance.refusal(f"is past the limit of {_MAX_XLS_BYTES >> 20} MiB for .xls")
            return ""
    count, first = 0, ""
    with refusing_damage(file), open_zip(file, allowance) as archive:
        if any(name.lower() == "xl/workbook.bin" for name in archive.namelist()):
            raise UserError(f"{file.path} is a binary workbook (.xlsb). Save it as .xlsx or CSV.")
        lengths: list[int] = []  # Of the shared texts, with their markup.
        for name in archive.namelist():
            for xml in _pieces(archive, name, b"si>") if "sharedstrings" in name.lower() else ():
                lengths += map(len, _SHARED_TEXT.split(xml)[1:])
        texts = Allowance(file, MAX_EXPANDED_BYTES)
        for name in (name for name in archive.namelist() if "worksheets/" in name.lower()):
            rows = width = 0
            for xml in _pieces(archive, name, b"row>"):
                rows, width = _extent(xml, rows, width)
                if rows * width > MAX_CELLS:
                    raise allowance.refusal(
                        f"has a sheet of at least {rows:,} rows by {width:,} columns, past the "
                        f"limit of {MAX_CELLS:,} cells"
                    )
                uses = map(int, _SHARED_USE.findall(xml))
                texts.spend(expanded=sum(lengths[use] for use in uses if use < len(lengths)))
                formulas = _UNCALCULATED.findall(xml) if b"<f" in xml else []
                count, first = count + len(formulas), first or b"".join(formulas[:1]).decode()
    if not count:
        return ""
    shown = counted(count, "formula")
    return f" (the workbook has {shown} with no stored result, first in {first}, read as missing)"


def _pieces(archive: ZipFile, name: str, ending: bytes) -> Iterator[bytes]:
    """Read a member's XML in pieces that each end with a closing tag, but for the last."""
    closing, held = re.compile(rb"(?s:.*)</(?:\w+:)?" + ending), b""
    with archive.open(name) as stream:
        while more := stream.read(_PIECE):
            held += more
            if whole := closing.match(held):
                yield held[: whole.end()]
                held = held[whole.end() :]
            elif len(held) > 4 * _PIECE:
                raise ValueError(f"a row or a text in it is longer than {4 * _PIECE >> 20} MiB")
    yield held


def _extent(xml: bytes, rows: int, width: int) -> tuple[int, int]:
    """Widen a sheet's numbers of rows and columns so far by those of some more of its rows."""
    cells = _FILLED_CELL.findall(xml)
    for letters in {letters.upper() for letters, _ in cells}:
        width = max(width, functools.reduce(lambda n, letter: 26 * n + letter - 64, letters[:9], 0))
    if _UNPLACED_CELL.search(xml):  # Such a cell or row follows the one before it.
        pieces = _ROW.split(xml)
        for number, row in zip(pieces[1::2], pieces[2::2], strict=True):
            rows = max(rows + 1, int(number or 0))
            width = max(width, len(_UNPLACED_CELL.findall(row)))
    return max(rows, max((int(row) for _, row in cells), default=0)), width
