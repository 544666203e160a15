"""A bird, and the rules by which it turns. The CPU and the GPU compile the same `steered`."""

import math
from typing import Any, NamedTuple

import numpy as np

# A bird's heading is a unit vector. `slot` is the row of its document's vector.
POSE = ("x", "y", "heading_x", "heading_y")
BIRD = np.dtype([*((name, np.float32) for name in POSE), ("id", np.int32), ("slot", np.int32)])

GROUP = 16  # Consecutive birds of a cell, which look at the same sample of neighbours.
_BIRDS_IN_SIGHT = 113  # At the start; as for the published 3,600 documents.
SOFTENING = 0.01  # Added to a squared distance, so that two birds on one spot feel no force.


class Rules(NamedTuple):
    """The sky is a square whose edges wrap around."""

    sky: float
    radius: float
    speed: float
    turn: float
    separation: float
    alignment: float
    cohesion: float
    similar: float  # The cosine from which two documents are.
    graded: bool  # Whether a neighbour counts by how far its cosine is from that.
    neighbours: int  # The most that a bird looks at.

    @property
    def cells(self) -> int:
        """Along one side of the grid. A cell is at least the radius wide."""
        return int(np.clip(self.sky / self.radius / 1.001, 1, 2048))


PUBLISHED = Rules(300.0, 30.0, 3.0, 0.35, 5.0, 3.0, 3.0, similar=0.0, graded=False, neighbours=128)


def tuned(birds: int, radius: float = PUBLISHED.radius) -> Rules:
    """Sharper turns and graded forces sort birds better, in a sky that grows with their number."""
    sky = radius * max(1, math.pi * birds / _BIRDS_IN_SIGHT) ** 0.5
    return PUBLISHED._replace(sky=sky, radius=radius, turn=1.0, separation=2.0, graded=True)


def steered(pose: Any, forces: Any, rules: Rules) -> tuple[float, float, float, float]:
    """The next pose. `forces` are the sums of separation, alignment and cohesion, as x and y."""
    wish_x = wish_y = 0.0
    weights = rules.separation, rules.alignment, rules.cohesion
    for rule in range(3):
        x, y = forces[2 * rule], forces[2 * rule + 1]
        length = math.sqrt(x * x + y * y)
        if length > 0:
            wish_x = wish_x + weights[rule] * x / length
            wish_y = wish_y + weights[rule] * y / length

    x, y, length = pose[2], pose[3], math.sqrt(wish_x**2 + wish_y**2)
    cosine, sine = math.cos(rules.turn), math.sin(rules.turn)
    if length > 0 and wish_x * x + wish_y * y >= cosine * length:
        x, y = wish_x / length, wish_y / length
    elif length > 0:
        sine = sine if x * wish_y >= y * wish_x else -sine
        x, y = x * cosine - y * sine, x * sine + y * cosine
    to_x, to_y, sky = pose[0] + rules.speed * x, pose[1] + rules.speed * y, rules.sky
    # With `%` the CPU would steer one bird at a time. `abs` undoes a rounding to below zero.
    to_x, to_y = to_x - sky * math.floor(to_x / sky), to_y - sky * math.floor(to_y / sky)
    return abs(to_x), abs(to_y), x, y


def sample_offset(seed: int, cell: int, group: int, total: int) -> int:
    """Where a group starts to take every so many of its `total` neighbours."""
    mixed = (seed + cell * 40503 + group * 9973) & 0x7FFFFFFF
    mixed = (mixed * 1103515245 + 12345) & 0x7FFFFFFF
    return ((mixed ^ mixed >> 15) * 1103515245 & 0x7FFFFFFF) * total >> 31
