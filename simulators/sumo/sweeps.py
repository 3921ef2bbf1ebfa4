"""The ground that a road user covers in a step."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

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


def least_gap_of(one: Sweep, other: Sweep) -> float:
    """The least space between two sweeps at any one moment, or minus their deepest overlap."""
    strides = max(one.strides, other.strides)
    pairs = [
        (_lower_bound(*pair), pair)
        for stride in zip(_moves(one, strides), _moves(other, strides), strict=True)
        for pair in itertools.product(*stride)
    ]
    least = math.inf
    for bound, pair in sorted(pairs):
        if bound >= least:
            break
        least = min(least, least_gap(*pair))
    return least


def _moves(sweep: Sweep, strides: int) -> list[Sequence[Move]]:
    outlines = (sweep.outline(stride / strides) for stride in range(strides + 1))
    return [list(zip(*ends, strict=True)) for ends in itertools.pairwise(outlines)]


def _lower_bound(one: Move, other: Move) -> float:
    reach = (math.hypot(*a[3:]) / 2 + math.dist(a[:2], b[:2]) for a, b in (one, other))
    return math.dist(one[0][:2], other[0][:2]) - sum(reach)
