"""How close two road users come, during a step as well as at its ends."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A turn is followed in pieces of this many radians, which misplace a car's corner by 2.5 cm.
_LARGEST_TURN = 0.02

Point = tuple[float, float]


class Box(NamedTuple):
    """A rectangle by its centre, in metres and in radians anticlockwise from the x axis."""

    x: float
    y: float
    heading: float
    length: float
    width: float


Move = tuple[Box, Box]
"""Where a road user is at the start of a step, and at its end."""


def turn_of(move: Move) -> float:
    return math.remainder(move[1].heading - move[0].heading, math.tau)


def least_gap(one: Move, other: Move) -> float:
    """The least space between two boxes that move steadily, or minus their deepest overlap."""
    turns = turn_of(one), turn_of(other)
    pieces = 1 + int(max(map(abs, turns)) / _LARGEST_TURN)
    x, y = other[0].x - one[0].x, other[0].y - one[0].y
    dx, dy = other[1].x - one[1].x - x, other[1].y - one[1].y - y
    gaps = []
    for piece in range(pieces):
        middle = (piece + 0.5) / pieces
        # The boxes touch when the offset between them lies in the sum of their sides and its path.
        spans = [(dx / pieces, dy / pieces)]
        for (box, _), turn in zip((one, other), turns, strict=True):
            heading = box.heading + middle * turn
            cos, sin = math.cos(heading), math.sin(heading)
            spans += [(box.length * cos, box.length * sin), (-box.width * sin, box.width * cos)]
        gaps.append(_distance_to_sum(x + middle * dx, y + middle * dy, spans))
    return min(gaps)


def gap_at_rest(one: Box, other: Box) -> float:
    """What `least_gap` gives for boxes that stand apart, several times faster. Else at most 0."""
    nearest, are_apart = math.inf, False
    for (x, y, heading, length, width), box in ((one, other), (other, one)):
        cos, sin = math.cos(heading), math.sin(heading)
        x, y = (box.x - x) * cos + (box.y - y) * sin, (box.y - y) * cos - (box.x - x) * sin
        cos, sin = math.cos(box.heading - heading) / 2, math.sin(box.heading - heading) / 2
        ax, ay, bx, by = box.length * cos, box.length * sin, -box.width * sin, box.width * cos
        length, width = length / 2, width / 2
        if abs(x) - abs(ax) - abs(bx) > length or abs(y) - abs(ay) - abs(by) > width:
            are_apart = True
        px, py, qx, qy = ax + bx, ay + by, ax - bx, ay - by
        for cx, cy in ((x + px, y + py), (x - px, y - py), (x + qx, y + qy), (x - qx, y - qy)):
            cx, cy = (cx if cx > 0 else -cx) - length, (cy if cy > 0 else -cy) - width
            squared = (cx * cx if cx > 0 else 0.0) + (cy * cy if cy > 0 else 0.0)
            if squared < nearest:
                nearest = squared
    return math.sqrt(nearest) if are_apart else 0.0


def entry_along(box: Box, start: Point, end: Point) -> float | None:
    """How far from `start` to `end`, as a share, the line enters the box. None if it misses."""
    cos, sin = math.cos(box.heading), math.sin(box.heading)
    x, y, dx, dy = start[0] - box.x, start[1] - box.y, end[0] - start[0], end[1] - start[1]
    along = time_within(x * cos + y * sin, dx * cos + dy * sin, box.length / 2)
    across = time_within(y * cos - x * sin, dy * cos - dx * sin, box.width / 2)
    first = max(along[0], across[0], 0.0)
    return first if first <= min(along[1], across[1], 1.0) else None


def time_within(offset: float, rate: float, reach: float) -> tuple[float, float]:
    """From when until when an offset that changes steadily is within `reach` of zero."""
    if -1e-9 < rate < 1e-9:
        return (-math.inf, math.inf) if abs(offset) <= reach else (math.inf, -math.inf)
    middle, half = -offset / rate, reach / abs(rate)
    return middle - half, middle + half


def lines_cross(one: Sequence[Point], other: Sequence[Point]) -> bool:
    """Whether two polylines cross. To run along each other is not to cross."""
    first, second = np.array(one) @ [1, 1j], np.array(other) @ [1, 1j]
    # Two segments cross if each has its ends on different sides of the other.
    straddles = []
    for line, points in ((first, second), (second, first)):
        is_left = (np.diff(line).conj()[:, None] * (points - line[:-1, None])).imag > 1e-9
        straddles.append(is_left[:, :-1] != is_left[:, 1:])
    return bool((straddles[0] & straddles[1].T).any())


def _distance_to_sum(x: float, y: float, spans: list[tuple[float, float]]) -> float:
    """From a point to the Minkowski sum of segments centred on the origin; negative inside it."""
    upward = [(dx, dy) if (dy, dx) > (0, 0) else (-dx, -dy) for dx, dy in spans]
    upward.sort(key=lambda span: math.atan2(abs(span[1]), span[0]))
    # In that order the spans are the edges of half the polygon, and the other half mirrors them.
    corner_x, corner_y = (-sum(axis) / 2 for axis in zip(*upward, strict=True))
    beyond, nearest = -math.inf, math.inf
    for dx, dy in upward:
        if (length := math.hypot(dx, dy)) > 1e-9:
            for to_x, to_y in ((x - corner_x, y - corner_y), (-x - corner_x, -y - corner_y)):
                along, outward = (to_x * dx + to_y * dy) / length, (to_x * dy - to_y * dx) / length
                beyond = max(beyond, outward)
                nearest = min(nearest, math.hypot(max(-along, along - length, 0), outward))
        corner_x, corner_y = corner_x + dx, corner_y + dy
    return nearest if beyond > 0 else beyond
