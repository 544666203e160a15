"""The columns in which a prediction may only rise, or only fall."""

from collections.abc import Sequence

import numpy as np

from harpist import UserError
from harpist.algorithms.trees.binning.binner import Binner
from harpist.learn.encoder import Encoder
from harpist.learn.examples import LabelledTable


class Monotone:
    """Reads the entries of `--monotone`, such as `price-`."""

    def __init__(self, entries: Sequence[str], table: LabelledTable, encoder: Encoder) -> None:
        self.columns: dict[int, int] = {}  # The direction, by the place among the numbers.
        assert encoder.target is not None
        if entries and len(encoder.target.classes or ()) > 2:
            raise UserError(
                f"--monotone takes two classes at most, but {encoder.target.columns[0]!r} has more"
            )
        names = encoder.sources()[0][: len(encoder.numbers.names)] if entries else []
        names += encoder.texts.durations
        for entry in map(str.strip, entries):
            if len(entry) < 2 or entry[-1] not in "+-":
                raise UserError(f"--monotone: end each column with + or -, as in {entry}+")
            name = table.column(entry[:-1], "--monotone") if encoder.layouts else entry[:-1]
            if name not in names:
                is_category = name in encoder.texts.categories
                kind = (
                    "holds categories, which have no order"
                    if is_category
                    else "is no numeric feature"
                )
                raise UserError(f"--monotone: column {name!r} {kind}")
            direction = 1 if entry[-1] == "+" else -1
            if self.columns.setdefault(names.index(name), direction) != direction:
                raise UserError(f"--monotone: column {name!r} cannot both rise and fall")

    def directions(self, binner: Binner) -> np.ndarray:
        """Give each of the trees' features 1, -1 or 0."""
        of_cuts = np.zeros(len(binner.cuts.columns), np.int64)
        for column, direction in self.columns.items():
            of_cuts[binner.cuts.columns == column] = direction
        return binner.of_cuts(of_cuts, np.zeros(len(binner.lookups), np.int64))
