"""The options of `als`."""

from pathlib import Path
from typing import NamedTuple

from harpist.algorithms.recommenders.comparison import Candidate

USUAL_EPOCHS = 12


class AlsSettings(NamedTuple):
    """What the user asked for. None is to follow from the data."""

    candidates: list[Candidate]
    epochs: int | None
    alpha: float | None
    holdout: float | None
    top: int
    exact_ids: bool
    item_names: Path | None
