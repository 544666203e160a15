"""Keeps each user's best scores so far in a heap, with the least of them first."""

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load
from harpist.kernels.words import at

_LANES = 32


@kernel
def merge_into(
    scores: np.ndarray,
    items: np.ndarray,
    rows: np.ndarray,
    block: np.ndarray,
    first: int,
    offsets: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Take a block's scores, of the users `rows` and the items from `first`, into their heaps.

    User u has seen the items seen[offsets[u] : offsets[u + 1]], which are left out.
    """
    width = block.shape[1]
    for line, row in enumerate(rows):
        heap, names, is_masked = scores[row], items[row], False
        for start in range(0, width, _LANES):
            is_whole = start + _LANES <= width
            if is_whole and not bits(load(block, line * width + start, _LANES) > heap[0]):
                continue
            if not is_masked:
                is_masked = True
                for entry in range(offsets[row], offsets[row + 1]):
                    if 0 <= at(seen, entry) - first < width:
                        block[line, at(seen, entry) - first] = -np.inf
            for column in range(start, min(width, start + _LANES)):
                if block[line, column] > heap[0]:
                    _replace_least(heap, names, block[line, column], first + column)


@helper
def _replace_least(heap: np.ndarray, names: np.ndarray, score: float, name: int) -> None:
    """Put a score in the place of the least, and let it sink to where it belongs."""
    place, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and at(heap, child + 1) < at(heap, child):
            child += 1
        if at(heap, child) >= score:
            break
        heap[place], names[place] = at(heap, child), at(names, child)
        place, child = child, 2 * child + 1
    heap[place], names[place] = score, name
