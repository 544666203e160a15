"""Cuts the slices of a rotating model into groups of rows, for threads to take in turns.

With T threads, a worker's visit of a slice has T rounds. In round r, thread t takes its own
examples of group (t + r) % T, so no two threads change one row.
"""

import math
from typing import NamedTuple

import numpy as np

from harpist.kernels.dealing import deal_by_weight

__all__ = ["Grid", "Slice"]

_FEWEST_EXAMPLES = 4096  # Of one thread in one round. Fewer are not worth handing out.
_MOST_OF_A_GROUP = 0.125  # A row with more of a group's examples would hold up every round.


class Slice(NamedTuple):
    """The rows of one slice, group after group.

    Attributes:
        members: The id of each row.
        edges: Group g has the rows from edges[g] to edges[g + 1].
        copies: For each group, its rows for the ids that all groups have. They are its first.
    """

    members: np.ndarray
    edges: np.ndarray
    copies: np.ndarray


class Grid:
    """The place of each id's row. A slice's groups have about equally many examples.

    An id with too many examples for one group, such as the commonest word, gets a copy of its row
    in every group of its slice. The algorithm spreads the id's examples over those, and merges them
    after each visit.

    Args:
        examples: How many examples each id has, on all workers.
        slices: Each id's slice.
        count: The number of slices.
        order: The ids, in the order that a group is to list them.
        workers: The number of workers.
        threads: The threads of each.

    Attributes:
        threads: The groups in a slice. That is `threads`, or fewer if the examples are few.
        slices: The rows of each slice.
        groups: Each id's first group, counted through all slices.
        rows: Each id's row within its group.
        is_copied: For each id, whether every group of its slice has a row for it.
    """

    def __init__(
        self,
        examples: np.ndarray,
        slices: np.ndarray,
        count: int,
        order: np.ndarray,
        workers: int,
        threads: int,
    ) -> None:
        in_a_visit = int(examples.sum()) // (count * workers)
        self.threads = min(threads, max(1, math.isqrt(in_a_visit // _FEWEST_EXAMPLES)))
        self.groups, self.rows = slices * self.threads, np.empty(len(slices), np.int32)
        self.is_copied = np.zeros(len(slices), bool)
        self.slices = [self._cut(ids, examples[ids]) for ids in _split(order, slices[order], count)]

    def _cut(self, ids: np.ndarray, examples: np.ndarray) -> Slice:
        """Deal one slice's ids to its groups, and record their places."""
        copied, dealt = ids[:0], np.zeros(len(ids), np.int64)
        if self.threads > 1:
            is_heavy = examples * self.threads > _MOST_OF_A_GROUP * examples.sum()
            copied, ids = ids[is_heavy], ids[~is_heavy]
            dealt = deal_by_weight(examples[~is_heavy], self.threads)
        self.is_copied[copied] = True
        self.groups[ids] += dealt
        groups = [np.concatenate([copied, own]) for own in _split(ids, dealt, self.threads)]
        for members in groups:
            self.rows[members] = np.arange(len(members))
        edges = np.cumsum([0, *map(len, groups)])
        return Slice(np.concatenate(groups), edges, edges[:-1, None] + np.arange(len(copied)))


def _split(ids: np.ndarray, parts: np.ndarray, count: int) -> list[np.ndarray]:
    """List the ids of each part, in the order that they have."""
    ends = np.bincount(parts, minlength=count).cumsum()
    return np.split(ids[np.argsort(parts, kind="stable")], ends[:-1])
