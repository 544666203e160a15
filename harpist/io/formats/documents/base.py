"""What every document format gives: blocks of raw texts, or of ready counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from harpist.io.formats.parts import Part
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.parsing.records import Records
from harpist.io.storage.file import File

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


@dataclass(frozen=True)
class DocumentFile:
    """One file of documents. It is made by one worker and copied to the others, so holds none."""

    file: File
    format: str
    description: str
    parts: Callable[[int | None], Sequence[Part[Block]]]  # Given the vocabulary's size, if known.
    columns: Sequence[str] = ()  # Those of its blocks.
    has_columns: bool = False
    has_counts: bool = False
    documents: int | None = None  # Set, like `words`, where a header states it.
    words: int | None = None
    first_word: int = 0  # The id of the first word in ready counts.


def one_part(
    layout: TextLayout, decode: Callable[[Records], Block], _: object
) -> list[Part[Block]]:
    """Serve as the `parts` of a text file, once its layout and decoder are bound."""
    return [TextPart(layout, decode)]
