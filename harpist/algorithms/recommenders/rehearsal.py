"""Runs a recommender on tiny data, so that its kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

import harpist


def rehearsal_of(name: str) -> Callable[[dict[str, Any]], object]:
    """Make the rehearsal of the plugin of this name."""
    ratings = np.array([[1, 1, 1], [1, 2, 2], [2, 1, 3]])
    return lambda options: harpist.run(name, ratings, in_process=True, **options | {"epochs": 1})
