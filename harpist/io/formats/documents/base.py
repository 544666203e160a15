"""What every document format gives: blocks of raw texts, or of ready counts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import find_column, name_key
from harpist.io.formats.parts import Part
from harpist.io.options import DocumentOptions
from harpist.io.sniffing.head import Head

MAX_WORDS = 2**25

# A list of bytes with a text for each document, or a SciPy CSR array with a row of counts for each.
TextsOrCounts: TypeAlias = Any


@dataclass
class Block:
    """Some consecutive documents, with their ids and the columns that are kept."""

    content: TextsOrCounts
    columns: dict[str, Sequence[str]] = field(default_factory=dict)  # `id`, and those kept.
    rows: np.ndarray | None = None  # Within the file, if its lines are not one document each.

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, list) else self.content.shape[0]


class DocumentFile(ABC):
    """One file of documents. It is made by one worker and copied to the others, so holds none."""

    format: str
    has_columns: ClassVar[bool] = False
    has_counts: ClassVar[bool] = False

    description: str
    columns: Sequence[str] = ()  # Those of its blocks.
    documents: int | None = None  # Set, like `words`, where a header states it.
    words: int | None = None
    first_word = 0  # The id of the first word in ready counts.

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        self.file = head.file

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether a file starts like one of this format."""
        return False

    @abstractmethod
    def parts(self, words: int | None) -> list[Part[Block]]:
        """Divide the file into parts. `words` is the vocabulary's size, if that is known."""


def pick_columns(
    names: Sequence[str], options: DocumentOptions, path: str
) -> tuple[int, dict[str, int]]:
    """Find the position of the text's column, and those of `id` and of each column to keep."""
    keys = [name_key(name) for name in names]
    if options.text_column is None and "text" not in keys and len(names) > 1:
        raise UserError(
            f"{path} has no column named text; name the one to read with --text-column. "
            f"Its columns are {listing(names, 20)}."
        )
    try:
        text = find_column(
            options.text_column or ("text" if "text" in keys else "1"), names, "--text-column"
        )
        columns = {}
        if options.id_column is not None or "id" in keys:
            columns["id"] = find_column(options.id_column or "id", names, "--id-column")
        for name in options.keep_columns or ():
            if name != "id" or "id" not in columns:
                columns[name] = find_column(name, names, "--keep-columns")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return text, columns


def as_bytes(text: object) -> bytes | None:
    """Encode a text, or a list of its tokens, in UTF-8. Returns None for what is not text."""
    if isinstance(text, list) and all(isinstance(token, str) for token in text):
        text = " ".join(token.replace(" ", "_") for token in text)
    if isinstance(text, str | None):
        return (text or "").encode(errors="replace")
    return text if isinstance(text, bytes) else None
