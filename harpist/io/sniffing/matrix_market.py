"""The lines at the top of a Matrix Market file."""

import re
from typing import NamedTuple

from harpist.errors import UserError, printable
from harpist.io.parsing.records import Syntax, count_lines
from harpist.io.sniffing.head import Head

SYNTAX = Syntax(" ", quote="", comment="%")

_BANNER = re.compile(
    rb"%%MatrixMarket\s+matrix\s+coordinate\s+(real|double|(?:unsigned-)?integer|pattern)\s+general",
    re.IGNORECASE,
)
_SIZES = re.compile(
    rb"(?:[ \t]*(?:%[^\r\n]*)?[\r\n])*[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]*(?:\r\n?|\n|$)"
)


class MatrixHeader(NamedTuple):
    """What a Matrix Market file states about its entries, and where they start."""

    rows: int
    columns: int
    entries: int
    width: int  # The fields of an entry: 2 if it has no value, or else 3.
    start: int
    lines: int

    @staticmethod
    def of(head: Head) -> "MatrixHeader":
        """Read the banner and the sizes, or refuse a kind of matrix that Harpist cannot read."""
        banner, sizes = _BANNER.match(head.data, head.start), _SIZES.match(head.data, head.start)
        if not banner or not sizes:
            line = printable(head.data.splitlines()[0].decode())
            raise UserError(
                f"{head.file.path} starts with '{line}', but Matrix Market must be 'coordinate', "
                "'general' and not complex, with a line of three sizes above its entries"
            )
        rows, columns, entries = map(int, sizes.groups())
        width = 2 if banner[1].lower() == b"pattern" else 3
        return MatrixHeader(rows, columns, entries, width, sizes.end(), count_lines(sizes[0]))


def is_matrix_market(head: Head) -> bool:
    """Say whether a file starts with Matrix Market's banner."""
    return head.data[head.start :][:14].lower() == b"%%matrixmarket"
