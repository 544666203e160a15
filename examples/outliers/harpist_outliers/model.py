"""Uses a finished result, in any process."""

import numpy as np

from harpist import Result


class Outliers:
    """What `harpist.load(DIR).model` gives for a result of `harpist outliers`."""

    def __init__(self, result: Result) -> None:
        self.centre = result["centre"]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """How far each row lies from the median."""
        return np.linalg.norm(np.asarray(rows) - self.centre, axis=1)
