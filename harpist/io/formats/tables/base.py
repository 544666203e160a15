"""What every table format tells about one file, before any worker reads its rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import Selection
from harpist.io.formats.parts import Part
from harpist.io.options import TableOptions
from harpist.io.sniffing.head import Head

MAX_SPARSE_COLUMNS = 2**25


class TableFile(ABC):
    """Made by one worker and copied to the others, so it holds no data."""

    format: ClassVar[str]
    is_sparse: ClassVar[bool] = False

    description: str
    names: Sequence[str] = ()  # Empty if only reading all the rows tells the width.
    has_names = False
    warning = ""
    # A column a column: how many sampled cells are numbers, and how many are text.
    votes: np.ndarray | None = None  # None if all are numbers.

    @abstractmethod
    def __init__(self, head: Head, options: TableOptions, first: "TableFile | None") -> None:
        """`first` is the input's first file, which settles what this one leaves in doubt."""
        self.file = head.file

    @staticmethod
    @abstractmethod
    def recognises(head: Head) -> bool: ...

    @abstractmethod
    def parts(self, selection: Selection) -> list[Part]:
        """Whose blocks are `Dense`, or `Sparse` with all columns, without row ids."""

    @property
    def is_empty(self) -> bool:
        return False

    def _require_uncompressed(self, head: Head) -> None:
        if head.compression:
            raise UserError(
                f"{head.file.path} is {self.format} inside {head.compression}; decompress it first"
            )
