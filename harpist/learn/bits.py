"""Numbers as keys that can be sorted, or put in bins, by their leading bits."""

import numpy as np


def ordered_bits(values: np.ndarray) -> np.ndarray:
    """Return a uint64 for each number, so that the keys compare as the numbers do."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # The sum turns -0.0 into 0.0.
    bits ^= bits >> 63 | np.int64(-(2**63))
    return bits.view(np.uint64)
