"""The line that the ego is meant to drive, and where things are along it and across it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..entities import Entity
from ..roads import Network

_SPACING = 2.0  # m between knots, which arcs join
_USUAL_WIDTH = 3.5  # m, where there is no road


class Knot(NamedTuple):
    x: float
    y: float
    heading: float
    cos: float
    sin: float
    width: float


class Course:
    """The ego's trajectory if it has one, and else its lane, along its route. Laid as needed.

    Args:
        heading: The way of travel, which in reverse is not the way that the ego faces.

    Attributes:
        limit: How far along it may be laid. Beyond that it is taken to go straight on.
        dead_end: The last knot before its road ends, if it has been laid that far.
    """

    def __init__(self, network: Network, ego: Entity, heading: float) -> None:
        self.source, self.limit = (ego.trajectory, ego.route), 0.0
        follow = _along_lane if ego.trajectory is None else _along_trajectory
        self._more = follow(network, ego, heading)
        self._knots: list[Knot] = []
        self._curvatures: list[float] = []
        self.dead_end, self._was_past_end = math.inf, True
        self._lay(1)

    def _lay(self, index: int) -> None:
        knots = self._knots
        while len(knots) <= index:
            x, y, heading, width, is_past_end = next(self._more)
            if is_past_end and not self._was_past_end:
                self.dead_end = min(self.dead_end, (len(knots) - 1) * _SPACING)
            self._was_past_end = is_past_end
            if knots:
                self._curvatures.append(
                    math.remainder(heading - knots[-1].heading, math.tau) / _SPACING
                )
            knots.append(Knot(x, y, heading, math.cos(heading), math.sin(heading), width))

    def _index(self, s: float) -> int:
        index = int(s / _SPACING) if s > 0 else 0
        if index >= len(self._curvatures):
            self._lay(index + 1)
        return index

    def curvature(self, s: float) -> float:
        return self._curvatures[self._index(s)]

    def width(self, s: float) -> float:
        return self._knots[self._index(s)].width

    def pose(self, s: float, offset: float) -> tuple[float, float, float]:
        knot = self._knots[index := self._index(s)]
        way = s - index * _SPACING
        turn = self._curvatures[index] * way
        middle, heading = knot.heading + turn / 2, knot.heading + turn
        x = knot.x + way * math.cos(middle) - offset * math.sin(heading)
        return x, knot.y + way * math.sin(middle) + offset * math.cos(heading), heading

    def locate(self, x: float, y: float, near: float) -> tuple[float, float, float]:
        """How far along a point is, how far to the left, and the heading there."""
        knots, index, way = self._knots, self._index(near if near < self.limit else self.limit), 0
        while True:
            kx, ky, heading, cos, sin, _ = knots[index]
            along = (x - kx) * cos + (y - ky) * sin
            if along < 0 and index and way <= 0:
                index, way = index - 1, -1
            elif along > _SPACING and way >= 0 and index * _SPACING < self.limit:
                index, way = index + 1, 1
                self._lay(index + 1)
            else:
                break
        left, curvature = (y - ky) * cos - (x - kx) * sin, self._curvatures[index]
        if abs(curvature) > 1e-7 and abs(along) < 2 * _SPACING and left * curvature < 0.9:
            across = 1 - left * curvature
            turn = math.atan2(along * curvature, across)
            along, left = turn / curvature, (1 - math.hypot(along * curvature, across)) / curvature
            heading += turn
        return index * _SPACING + along, left, heading


Points = Iterator[tuple[float, float, float, float, bool]]


def _along_lane(network: Network, ego: Entity, heading: float) -> Points:
    place = network.locate(ego.x, ego.y, heading, ego.place, ego.route)
    route, width = ego.route, _USUAL_WIDTH
    # An ego that is put beside the road is meant to drive there.
    is_in_lane = place.road is not None and abs(place.offset) <= network.lane_width(place) / 2
    place = network.advance(place, 0.0, 0.0 if is_in_lane else None, route)
    while True:
        if place.road is not None:
            width = network.lane_width(place) or width
        yield place.x, place.y, place.heading, width, place.is_past_end
        place = network.advance(place, _SPACING, None, route)


def _along_trajectory(network: Network, ego: Entity, heading: float) -> Points:
    trajectory, place = ego.trajectory, ego.place
    assert trajectory is not None
    has_lane = place is not None and place.road is not None
    width = (network.lane_width(place) if place and has_lane else 0.0) or _USUAL_WIDTH
    s = trajectory.s_of(ego.x, ego.y)
    is_forward = math.cos(trajectory.at(s)[2] - heading) >= 0
    while True:
        x, y, tangent = trajectory.at(s)
        yield x, y, tangent if is_forward else tangent + math.pi, width, False
        s += _SPACING if is_forward else -_SPACING
