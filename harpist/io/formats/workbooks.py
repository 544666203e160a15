"""The cells of a workbook's sheet, from openpyxl or, for the old .xls, from xlrd."""

import io
import re
import string
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader, apply_stylesheet
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE, is_timedelta_format
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from harpist.errors import UserError, counted, listing
from harpist.io.data.columns import find_column
from harpist.io.parsing.numbers import unit_of
from harpist.io.storage.archives import Allowance, refusing_damage, zip_directory
from harpist.io.storage.file import File

MAX_EXPANDED_BYTES = 1 << 30  # Of its XML, and also of its cells' texts.
MAX_CELLS = 20_000_000  # In the rectangle from A1 to a sheet's last row and column with a value.
OLD_MAGIC = b"\xd0\xcf\x11\xe0"

_MAX_XLS_BYTES, _MAX_ROW_BYTES = 128 << 20, 32 << 20
_PLAIN_TEXT = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}t"
_LITERAL = re.compile(r'"[^"]*"|\\.')  # In a number format.


class Shown(NamedTuple):
    """A number whose format shows a per cent or currency sign. 10% is the value 0.1."""

    value: float
    sign: str


@dataclass
class Sheet:
    """A sheet's values. Rows and columns count from 0, and a row ends at its last value."""

    name: str
    allowance: Allowance
    rows: list[list[Any]] = field(default_factory=list)
    width: int = 0
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # Top, bottom + 1, column.
    totals: set[int] = field(default_factory=set)  # The rows that its tables declare as totals.
    uncalculated: list[str] = field(default_factory=list)  # Formulas without a stored result.
    passed_over: list[str] = field(default_factory=list)  # Hidden sheets that have data too.

    def put(self, row: int, cells: Iterable[tuple[int, Any]]) -> None:
        """Store a row's values by column, unless they take the sheet past a limit."""
        trimmed = ((column, cell.strip() if type(cell) is str else cell) for column, cell in cells)
        if not (given := {column: cell for column, cell in trimmed if cell not in (None, "")}):
            return
        self.allowance.spend(expanded=sum(len(v) for v in given.values() if type(v) is str))
        self.width, height = max(self.width, max(given) + 1), max(len(self.rows), row + 1)
        if height * self.width > MAX_CELLS:
            raise self.allowance.refusal(
                f"has a sheet of at least {height:,} rows by {self.width:,} columns, past the "
                f"limit of {MAX_CELLS:,} cells"
            )
        self.rows += [[]] * (height - len(self.rows))
        self.rows[row] = [*map(given.get, range(max(given) + 1))]

    def fill_merged(self) -> None:
        """Copy each merged cell into the other rows that it spans, unless they are empty."""
        for top, stop, column in self.merged:
            if top < len(self.rows) and column < len(self.rows[top]):
                cell, below = self.rows[top][column], self.rows[top + 1 : stop]
                self.allowance.spend(expanded=len(below) * (8 + len(str(cell))))
                for cells in filter(None, below):
                    cells += [None] * (column + 1 - len(cells))
                    cells[column] = cell


class _Tab(NamedTuple):
    """A sheet that has not been read."""

    name: str
    is_hidden: bool
    fill: Callable[[Sheet], Iterator[None]]  # It pauses after each row.


def read_sheet(file: File, wanted: str | None) -> Sheet:
    """Read the sheet that --sheet names, or else the one that has data."""
    allowance = Allowance(file, MAX_EXPANDED_BYTES)

    def has_data(tab: _Tab) -> bool:
        sheet = Sheet(tab.name, allowance)
        return any(sheet.rows for _ in tab.fill(sheet))

    with file.open_raw() as stream, refusing_damage(file), warnings.catch_warnings(action="ignore"):
        tabs = (_old_tabs if stream.read(len(OLD_MAGIC)) == OLD_MAGIC else _new_tabs)(file, stream)
        filled = [*filter(has_data, tabs)] if wanted is None and len(tabs) > 1 else []
        tab = _only(file, filled or tabs[:1]) if wanted is None else _named(file, tabs, wanted)
        sheet = Sheet(tab.name, allowance, passed_over=[t.name for t in filled if t is not tab])
        for _ in tab.fill(sheet):
            pass
    sheet.fill_merged()
    return sheet


def _only(file: File, filled: list[_Tab]) -> _Tab:
    """Choose the one sheet with data. Hidden ones count only if there is no other."""
    if len(found := [tab for tab in filled if not tab.is_hidden] or filled) > 1:
        shown = f"{counted(len(found), 'sheet')} with data: {listing([t.name for t in found], 20)}"
        raise UserError(f"{file.path} has {shown}. Name the one to read with --sheet.")
    return found[0]


def _named(file: File, tabs: list[_Tab], wanted: str) -> _Tab:
    """Find a sheet as a column is found: by its name in any letter case, or by its number."""
    names = [tab.name for tab in tabs]
    try:
        return tabs[find_column(wanted, names, "--sheet")]
    except UserError:
        problem = f"has no sheet {wanted!r}, only {listing(names, 20)}"
        raise UserError(f"--sheet: {file.path} {problem}") from None


def _new_tabs(file: File, stream: BinaryIO) -> list[_Tab]:
    """Open an .xlsx workbook, after checking the sizes that its archive states.

    `load_workbook` would either hold all sheets at once, or hide their merged cells and tables.
    """
    members = zip_directory(file, Allowance(file, MAX_EXPANDED_BYTES))
    if any(member.filename == "xl/workbook.bin" for member in members):
        raise UserError(f"{file.path} is a binary workbook (.xlsb). Save it as .xlsx or CSV.")
    book = ExcelReader(stream, keep_links=False)
    book.read_manifest()
    book.read_strings()
    book.read_workbook()
    apply_stylesheet(book.archive, book.wb)
    tabs = [(tab, to.target) for tab, to in book.parser.find_sheets() if "worksheet" in to.Type]
    if not tabs:
        raise ValueError("it has no sheet of cells. If it is Strict Open XML, save it as .xlsx")
    return [_Tab(t.name, t.state != "visible", partial(_fill_new, book, path)) for t, path in tabs]


def _fill_new(book: Any, path: str, sheet: Sheet) -> Iterator[None]:
    """Stream a sheet of .xlsx."""
    with book.archive.open(path) as xml:
        parser = _Parser(book, xml, sheet.uncalculated)
        for row, cells in parser.parse():
            parser.rows, parser.held = parser.rows + 1, 0
            parser.row_dimensions.clear()
            sheet.put(row - 1, cells)
            yield
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.merged.append((merged.min_row - 1, merged.max_row, merged.min_col - 1))
    for link in get_dependents(book.archive, get_rels_path(path)) if parser.tables else ():
        if link.Type.endswith("/table"):
            table = ElementTree.fromstring(book.archive.read(link.target))
            if int(table.get("totalsRowCount", 0)):
                sheet.totals.add(range_boundaries(table.get("ref"))[3] - 1)


class _Parser(WorkSheetParser):
    """The library's parser of a sheet, made to give each cell as its column and its value."""

    rows = held = 0  # The rows so far, and the bytes since, which it holds as elements.

    def __init__(self, book: Any, xml: BinaryIO, uncalculated: list[str]) -> None:
        styles = vars(book.wb)
        dates = styles["_date_formats"], styles["_timedelta_formats"]
        super().__init__(self, book.shared_strings, True, book.wb.epoch, *dates)
        own = dict(enumerate(styles["_number_formats"], BUILTIN_FORMATS_MAX_SIZE))
        formats, self._xml, self._uncalculated = BUILTIN_FORMATS | own, xml, uncalculated
        signs = [_sign_of(formats.get(style.numFmtId, "")) for style in styles["_cell_styles"]]
        plain = (str(n) for n, sign in enumerate(signs) if not sign and n not in dates[0])
        self._signs, self._plain_styles = dict(enumerate(signs)), {None, *plain}

    def read(self, size: int) -> bytes:
        """Give the XML, which must not have more rows, or longer ones, than any real sheet."""
        self.held += size
        if self.held > _MAX_ROW_BYTES or self.rows > MAX_CELLS // 10:
            raise UserError(f"it has a row of over {_MAX_ROW_BYTES >> 20} MiB, or too many rows")
        return self._xml.read(size)

    def parse_cell(self, element: Any) -> tuple[int, Any]:
        kind, place, text = element.get("t", "n"), element.get("r"), element.findtext(VALUE_TAG)
        if kind == "inlineStr" and len(element) == 1 and len(element[0]) == 1:
            text = element[0].findtext(_PLAIN_TEXT)
        elif kind != "s" and (kind != "n" or element.get("s") not in self._plain_styles):
            text = None
        if text and place:  # Most cells are such, and this is much quicker than the library.
            self.col_counter = column_index_from_string(place.rstrip(string.digits))
            text = self.shared_strings[int(text)] if kind == "s" else text
            return self.col_counter - 1, float(text) if kind == "n" else unescape(text)
        cell = super().parse_cell(element)
        if (value := cell["value"]) is None:
            if kind == "n" and element.find(FORMULA_TAG) is not None:
                self._uncalculated.append(place or "?")
                value = "#UNCALCULATED-FORMULA"  # Like an error, it is a bad cell.
        elif cell["data_type"] == "s":
            value = unescape(value)
        elif cell["data_type"] == "n" and (sign := self._signs.get(cell["style_id"] or 0)):
            value = Shown(value, sign)
        return cell["column"] - 1, value


def _old_tabs(file: File, stream: BinaryIO) -> list[_Tab]:
    """Open an .xls workbook."""
    import xlrd

    if file.size > _MAX_XLS_BYTES:
        raise Allowance(file).refusal(f"is past the limit of {_MAX_XLS_BYTES >> 20} MiB for .xls")
    options = {"logfile": io.StringIO(), "formatting_info": True, "ragged_rows": True}
    tabs = xlrd.open_workbook(file_contents=OLD_MAGIC + stream.read(), **options).sheets()
    return [_Tab(tab.name, tab.visibility, partial(_fill_old, tab)) for tab in tabs]


def _fill_old(tab: Any, sheet: Sheet) -> Iterator[None]:
    """Read a sheet of .xls, with its numbers converted as those of .xlsx are."""
    import xlrd

    book = tab.book
    formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    signs, epoch = [*map(_sign_of, formats)], MAC_EPOCH if book.datemode else WINDOWS_EPOCH

    def value_of(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return from_excel(cell.value, epoch, is_timedelta_format(formats[cell.xf_index]))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_NUMBER and signs[cell.xf_index]:
            return Shown(cell.value, signs[cell.xf_index])
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    sheet.merged = [(top, stop, column) for top, stop, column, _ in tab.merged_cells]
    for row, cells in enumerate(tab.get_rows()):
        sheet.put(row, enumerate(map(value_of, cells)))
        yield


def _sign_of(format: str) -> str:
    """Find the sign that a number format shows. A per cent sign in quotes scales nothing."""
    if "%" in _LITERAL.sub("", format):
        return "%"
    return unit_of(format.replace("[$", "[").replace("%", ""))
