"""Reads a file in a registered format as documents, one in each row."""

from collections.abc import Iterator, Sequence

from harpist.errors import printable
from harpist.io.formats.columnar import as_objects
from harpist.io.formats.documents.base import Block, DocumentFile, as_bytes, as_cell, pick_columns
from harpist.io.formats.parts import Part
from harpist.io.formats.registered import RegisteredFile
from harpist.io.options import DocumentOptions
from harpist.io.sniffing.head import Head


class RegisteredDocuments(DocumentFile):
    """Documents in one of the columns, `names`, of a registered format."""

    format = "registered"

    def __init__(
        self, source: RegisteredFile, names: Sequence[str], options: DocumentOptions
    ) -> None:
        self.source, self.file, self.names = source, source.file, names
        text, positions = pick_columns(names, options, self.file.path)
        self.text, self.columns = names[text], list(positions)
        self.keys = {name: names[at] for name, at in positions.items()}
        self.description = f"{source.layout}, the text in '{printable(self.text)}'"

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Return False, because `RegisteredFile.find` asks the format itself."""
        return False

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return the whole file as one part, which is streamed."""
        return [_Batches(self)]


class _Batches(Part[Block]):
    """The documents of a registered format."""

    unit = "row"

    def __init__(self, table: RegisteredDocuments) -> None:
        self.file, self.size, self._table = table.file, table.file.size, table

    def stream(self, size: int) -> Iterator[Block]:
        table, first = self._table, 0
        for batch in table.source.batches(size, table.names, {table.text, *table.keys.values()}):
            texts = []
            for row, cell in enumerate(as_objects(batch[table.text]), first):
                if (text := as_bytes(cell)) is None:
                    problem = f"holds {printable(repr(cell))}, which is not text"
                    raise table.source.error(row, f"column '{printable(table.text)}' {problem}")
                texts.append(text)
            cells = {name: as_objects(batch[key]) for name, key in table.keys.items()}
            yield Block(texts, {name: [*map(as_cell, column)] for name, column in cells.items()})
            first += len(batch)
