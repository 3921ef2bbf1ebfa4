"""The distance from one entity to another or to a place, in the standard's coordinate systems."""

import math

from ..geometry import Box, gap_at_rest
from .document import Element
from .entities import Entity
from .roads import Place

ATTRIBUTES = "freespace coordinateSystem relativeDistanceType routingAlgorithm alongRoute"
_KINDS = ("longitudinal", "lateral", "euclidianDistance", "cartesianDistance")


class Measure:
    """The way of measuring that an action or a condition asks for in its attributes."""

    def __init__(self, element: Element, kind: str = "euclidianDistance") -> None:
        system = "entity"
        is_new = element.has("coordinateSystem") or element.has("relativeDistanceType")
        if element.flag("alongRoute", False) and not is_new:  # version 1.0
            system, kind = "road", "longitudinal"
        self._system = element.choice("coordinateSystem", ("entity", "road", "lane"), system)
        kind = element.choice("relativeDistanceType", _KINDS, kind)
        self.axis = _KINDS.index(kind) if kind in _KINDS[:2] else None
        self._is_freespace = element.flag("freespace")
        element.choice("routingAlgorithm", ("undefined", "assignedRoute", "shortest"), "")

    def between(self, one: Entity, other: Entity | Place) -> float | None:
        """Positive if `other` is ahead, or to the left. None if no road joins the two."""
        if self.axis is None:
            x, y = other.x - one.x, other.y - one.y
            distance = gap_at_rest(one.box, _box(other)) if self._is_freespace else math.hypot(x, y)
            ahead = x * math.cos(one.heading) + y * math.sin(one.heading)
            return math.copysign(distance, ahead)
        if (span := self.span(one, other)) is None:
            return None
        return max(span[0], 0.0) + min(span[1], 0.0)

    def closing_speed(self, one: Entity, other: Entity | Place) -> float:
        """How fast `between` falls, if both keep their speeds."""
        toward = one.heading
        if self.axis is None:
            toward = math.atan2(other.y - one.y, other.x - one.x)
            toward += math.pi * (math.cos(toward - one.heading) < 0)
        closing = 0.0
        for each, sign in ((one, 1), (other, -1)):
            if not isinstance(each, Entity):
                continue
            axis = toward
            if self.axis is not None and self._system != "entity":
                axis = each.place.lane_heading
                axis += math.pi * (math.cos(axis - one.place.lane_heading) < 0)
            axis += math.pi / 2 if self.axis else 0.0
            closing += sign * each.speed * math.cos(each.heading - axis)
        return closing

    def span(self, one: Entity, other: Entity | Place) -> tuple[float, float] | None:
        """The least and the greatest coordinate of a point of `other`, from a point of `one`."""
        if self._system != "entity":
            return self._span_on_road(one, other)
        angle = one.heading + (math.pi / 2 if self.axis else 0.0)
        cos, sin = math.cos(angle), math.sin(angle)
        if not self._is_freespace:
            middle = (other.x - one.x) * cos + (other.y - one.y) * sin
            return middle, middle
        (x, y), box = one.centre, _box(other)
        middle, turn = (box.x - x) * cos + (box.y - y) * sin, box.heading - angle
        own = one.width if self.axis else one.length
        reach = (own + box.length * abs(math.cos(turn)) + box.width * abs(math.sin(turn))) / 2
        return middle - reach, middle + reach

    def _span_on_road(self, one: Entity, other: Entity | Place) -> tuple[float, float] | None:
        network, origin, extents = one.network, one.place, []
        for each in (one, other):
            places = [each.place if isinstance(each, Entity) else each]
            if self._is_freespace and isinstance(each, Entity):
                places = [
                    network.locate(x, y, each.heading, each.place, each.route)
                    for x, y in _corners(each.box)
                ]
            coordinates = []
            for place in places:
                found = network.separation(origin, place, self._system == "lane", one.route)
                if found is None:
                    return None
                coordinates.append(found[self.axis or 0])
            extents.append((min(coordinates), max(coordinates)))
        return extents[1][0] - extents[0][1], extents[1][1] - extents[0][0]


def _box(thing: Entity | Place) -> Box:
    return thing.box if isinstance(thing, Entity) else Box(thing.x, thing.y, 0.0, 0.0, 0.0)


def _corners(box: Box) -> list[tuple[float, float]]:
    cos, sin = math.cos(box.heading), math.sin(box.heading)
    return [
        (box.x + ahead * cos - left * sin, box.y + ahead * sin + left * cos)
        for ahead in (box.length / 2, -box.length / 2)
        for left in (box.width / 2, -box.width / 2)
    ]
