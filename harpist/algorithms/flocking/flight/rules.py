"""A bird, and the rules by which it turns. The CPU and the GPU compile the same `steered`."""

import math
from typing import NamedTuple

import numpy as np

# A bird's heading is a unit vector. `slot` is the row of its document's vector.
Pose = tuple[float, float, float, float]
POSE = ("x", "y", "heading_x", "heading_y")
BIRD = np.dtype([*((name, np.float32) for name in POSE), ("id", np.int32), ("slot", np.int32)])

GROUP = 16  # Consecutive birds of a cell, which look at the same sample of neighbours.
_BIRDS_IN_SIGHT = 113  # What a bird sees at the start, as with the published 3,600 documents.
SOFTENING = 0.01  # Added to a squared distance, so that two birds on one spot feel no force.


class Rules(NamedTuple):
    """The settings of a flight, named as the flags are. The sky is a square whose edges wrap."""

    sky: float
    radius: float
    speed: float
    turn: float
    separation: float
    alignment: float
    cohesion: float
    similar: float  # Two documents are similar if their cosine is at least this.
    graded: bool  # Whether a neighbour counts by how far its cosine is from that.
    neighbours: int  # The most neighbours that a bird looks at.

    @property
    def cells(self) -> int:
        """The number of cells along one side of the grid. Each is at least the radius wide."""
        return int(np.clip(self.sky / self.radius / 1.001, 1, 2048))


PUBLISHED = Rules(300.0, 30.0, 3.0, 0.35, 5.0, 3.0, 3.0, similar=0.0, graded=False, neighbours=128)


def default_rules(birds: int, radius: float = PUBLISHED.radius) -> Rules:
    """Return the rules for this many birds on the grid, in a sky that grows with their number.

    Turns are sharper than the published ones and forces are graded, which sorts the birds better.
    """
    sky = radius * max(1, math.pi * birds / _BIRDS_IN_SIGHT) ** 0.5
    return PUBLISHED._replace(sky=sky, radius=radius, turn=1.0, separation=2.0, graded=True)


def steered(pose: Pose, forces: np.ndarray, rules: Rules) -> Pose:
    """Return a bird's next pose.

    `forces` has the x and y of its summed separation, alignment and cohesion, in that order.
    """
    desired_x = desired_y = 0.0
    weights = rules.separation, rules.alignment, rules.cohesion
    for rule in range(3):
        x, y = forces[2 * rule], forces[2 * rule + 1]
        length = math.sqrt(x * x + y * y)
        if length > 0:
            desired_x = desired_x + weights[rule] * x / length
            desired_y = desired_y + weights[rule] * y / length

    at_x, at_y, heading_x, heading_y = pose
    x, y, length = heading_x, heading_y, math.sqrt(desired_x**2 + desired_y**2)
    cosine, sine = math.cos(rules.turn), math.sin(rules.turn)
    if length > 0 and desired_x * x + desired_y * y >= cosine * length:
        x, y = desired_x / length, desired_y / length
    elif length > 0:
        sine = sine if x * desired_y >= y * desired_x else -sine
        x, y = x * cosine - y * sine, x * sine + y * cosine
    to_x, to_y, sky = at_x + rules.speed * x, at_y + rules.speed * y, rules.sky
    # With `%` the CPU would steer one bird at a time. `abs` undoes a rounding to below zero.
    to_x, to_y = to_x - sky * math.floor(to_x / sky), to_y - sky * math.floor(to_y / sky)
    return abs(to_x), abs(to_y), x, y


def sample_offset(seed: int, cell: int, group: int, total: int) -> int:
    """Choose where a group's evenly spaced sample of its `total` neighbours starts."""
    mixed = (seed + cell * 40503 + group * 9973) & 0x7FFFFFFF
    mixed = (mixed * 1103515245 + 12345) & 0x7FFFFFFF
    return ((mixed ^ mixed >> 15) * 1103515245 & 0x7FFFFFFF) * total >> 31
