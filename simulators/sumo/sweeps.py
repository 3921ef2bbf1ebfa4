"""The ground that a road user covers in a step."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..adapter import Floats
from ..geometry import Box, Move, Point, least_gap, turn_of
from .network import Track

LONGEST_RIGID = 5.0  # m; a longer vehicle bends with its lanes, as it does in SUMO
_STRIDE = 2.0  # m; a bend is followed in straight moves of up to this length


@dataclass(frozen=True)
class Straight:
    """A rigid box that moves steadily."""

    move: Move
    lanes: set[str]
    strides = 1

    def outline(self, fraction: float) -> list[Box]:
        start, end = self.move
        x, y = start.x + fraction * (end.x - start.x), start.y + fraction * (end.y - start.y)
        return [Box(x, y, start.heading + fraction * turn_of(self.move), end.length, end.width)]


@dataclass(frozen=True)
class AlongLanes:
    """A vehicle whose front goes between two `stations` of a track, and `left` of its middle."""

    track: Track
    stations: tuple[float, float]
    left: tuple[float, float]
    length: float
    width: float

    @property
    def lanes(self) -> set[str]:
        return self.track.lanes_between(self.stations[0] - self.length, self.stations[1])

    @property
    def strides(self) -> int:
        return 1 + int((self.stations[1] - self.stations[0]) / _STRIDE)

    def outline(self, fraction: float) -> list[Box]:
        front, left = (low + fraction * (high - low) for low, high in (self.stations, self.left))
        count = math.ceil(self.length / LONGEST_RIGID)
        each = self.length / count
        joints = [self.track.point(front - joint * each) for joint in range(count + 1)]
        return [self._section(*ends, each, left) for ends in itertools.pairwise(joints)]

    def _section(self, front: Point, back: Point, longest: float, left: float) -> Box:
        heading = math.atan2(front[1] - back[1], front[0] - back[0])
        length = min(math.dist(front, back), longest)
        cos, sin = math.cos(heading), math.sin(heading)
        x, y = front[0] - length / 2 * cos - left * sin, front[1] - length / 2 * sin + left * cos
        return Box(x, y, heading, length, self.width)


Sweep = Straight | AlongLanes


@dataclass(frozen=True)
class Rounded:
    """A car without its corners, as two boxes that lie just inside SUMO's octagon."""

    sweep: Sweep

    @property
    def strides(self) -> int:
        return self.sweep.strides

    def outline(self, fraction: float) -> list[Box]:
        return [
            box._replace(length=long * box.length, width=wide * box.width)
            for box in self.sweep.outline(fraction)
            for long, wide in ((1, 0.6), (0.8, 1))
        ]


def least_gap_of(one: Sweep | Rounded, other: Sweep | Rounded) -> float:
    """The least space between two sweeps at any one moment, or minus their deepest overlap."""
    strides = max(one.strides, other.strides)
    own, others = _moves(one, strides), _moves(other, strides)
    (centres, radii), (other_centres, other_radii) = _circles(own), _circles(others)
    apart = abs(centres[:, :, None] - other_centres[:, None])
    bounds = apart - radii[:, :, None] - other_radii[:, None]
    least = math.inf
    for stride, i, j in zip(*np.unravel_index(bounds.argsort(None), bounds.shape), strict=True):
        if bounds[stride, i, j] >= least:
            break
        least = min(least, least_gap(own[stride][i], others[stride][j]))
    return least


def _moves(sweep: Sweep | Rounded, strides: int) -> list[list[Move]]:
    """For each stride, the move of each section."""
    outlines = (sweep.outline(stride / strides) for stride in range(strides + 1))
    return [list(zip(*ends, strict=True)) for ends in itertools.pairwise(outlines)]


def _circles(moves: list[list[Move]]) -> tuple[Floats, Floats]:
    """The centres, as complex numbers, and the radii of circles that hold each move."""
    x, y, _, length, width = np.moveaxis(np.array(moves), -1, 0)
    ends = x + 1j * y
    return ends.mean(axis=-1), (np.hypot(length, width)[..., 0] + abs(np.diff(ends)[..., 0])) / 2
