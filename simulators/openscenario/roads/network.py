"""Finding places on a network of roads, moving along its lanes, and measuring between places."""

from collections.abc import Iterable
from functools import cached_property
from math import cos, hypot, inf, sin

import numpy as np

from ast_sampling import Lane

from .curves import MOST_LENGTH, shifted, wrapped
from .drawing import strips_of
from .road import Exit, OffRoad, Place, Road
from .ways import Route, shortest_way, stretches_of

_SPACING = 4.0  # of the points from which a search of all roads starts, in metres
_NEAR = 30.0  # from further away, a place is no guide to the next
_STRIDE = 1.0  # the longest step along a lane that bends
_OVERSHOOT = 1e-4  # an s past a road's end by this little is rounding


class Network:
    """With no roads, every place has only a pose, and moves straight on."""

    def __init__(self, roads: Iterable[Road] = ()) -> None:
        self.roads = {road.id: road for road in roads}
        self._ways: dict[tuple[Road, int, Road], list[Exit] | None] = {}

    def __deepcopy__(self, memo: object) -> "Network":
        return self

    def at_lane(
        self, road_id: str, lane: int, s: float, offset: float = 0.0, direction: int | None = None
    ) -> Place:
        """Headed along the lane: with its traffic, unless a `direction` is given."""
        road, s = self._checked(road_id, s)
        lanes = road.section_at(s).lanes
        if lane and lane not in lanes:
            known = ", ".join(map(str, sorted(lanes)))
            raise OffRoad(f"{road} has no lane {lane} at s = {s:g}. Its lanes there are {known}")
        return road.in_lane(lane, s, offset, direction or (lanes[lane].traffic if lane else 1))

    def at_road(self, road_id: str, s: float, t: float, direction: int = 1) -> Place:
        road, s = self._checked(road_id, s)
        return road.beside_line(s, t, direction)

    def locate(
        self,
        x: float,
        y: float,
        heading: float,
        near: Place | None = None,
        route: Route | None = None,
    ) -> Place:
        """Where a pose is on the roads. Where they overlap, it stays on that of `near`."""
        if not self.roads:
            return Place(x, y, heading, lane_heading=heading)
        if near is None or (road := near.road) is None or hypot(x - near.x, y - near.y) > _NEAR:
            return self._search(x, y, heading, route)
        ahead = (x - near.x) * cos(near.lane_heading) + (y - near.y) * sin(near.lane_heading)
        place, lane = road.locate(x, y, heading, near.s + near.direction * ahead), near.lane
        for _ in range(8):  # a step may cross several short roads
            if 0 <= place.s <= road.length:
                break
            if (way := _exit(road, 1 if place.s > 0 else -1, lane, route)) is None:
                break
            road, lane = way.road, way.lanes.get(lane, lane)
            place = road.locate(x, y, heading, road.end(-way.direction))
        if len(self.roads) == 1 or road.distance_outside(place) == 0:
            return place
        return self._search(x, y, heading, route, place)

    def advance(
        self,
        place: Place,
        distance: float,
        offset: float | None = None,
        route: Route | None = None,
        along_reference: bool = False,
    ) -> Place:
        """The place `distance` further along its lane, at `offset` from that lane's centre.

        The distance is along its own path, or else in s. At a junction it follows `route`, or takes
        the straightest way. Past a dead end it goes straight on.
        """
        if (road := place.road) is None:
            aside = 0.0 if offset is None else offset - place.offset
            x, y = shifted(place.x, place.y, place.lane_heading, distance, aside)
            return place._replace(x=x, y=y, heading=place.lane_heading, offset=place.offset + aside)
        if not (left := abs(distance)) <= MOST_LENGTH:
            raise OffRoad(f"{distance:g} m is too far to go along a road")
        s, lane, sign = place.s, place.lane, 1 if distance >= 0 else -1
        going, section = place.direction * sign, road.section_at(s)
        offset = place.offset if offset is None else offset
        while left > 0:
            end = section.end if going > 0 else section.start
            room, scale, stride = (end - s) * going, 1.0, left
            if not (along_reference or (road.is_straight and section.is_even) or room <= 0):
                stride, joint = min(left, _STRIDE), road.line.joint_after(s, going)
                to_joint = (joint - s) * going
                middle = s + going * min(stride, room, to_joint) / 2
                centre, slope, _ = section.span(lane, middle)
                scale = max(hypot(1 - road.line.at(middle)[3] * (centre + offset), slope), 0.05)
                if to_joint < min(room, stride / scale):  # the curvature may jump there
                    s, left = joint, left - to_joint * scale
                    continue
            if stride < room * scale:
                s, left = s + going * stride / scale, left - stride
                continue
            if room > 0:
                s, left = end, left - room * scale
            t = section.span(lane, s)[0] + offset
            if (after := road.section_after(section, going)) is not None:
                linked, section = road.lane_after(section, lane, going), after
                s += going * 1e-9  # so that s tells which of the two sections it is in
            elif (way := _exit(road, going, lane, route)) is None:
                s += going * left
                break
            else:
                x, y, heading, *_ = road.in_lane(lane, s, offset, going)
                offset *= going * way.direction
                road, going, linked = way.road, way.direction, way.lanes.get(lane)
                section = road.section_at(s := road.end(-going))
                t = road.locate(x, y, heading, s).t if linked is None else t
            if linked is None:  # its lane ends, so it is in whichever lane is there
                linked = section.lane_at(s, t)
                offset = t - section.span(linked, s)[0]
            lane = linked
        return road.in_lane(lane, s, offset, going * sign)

    def in_lane(self, place: Place, lane: int) -> Place:
        """The same point, with its offset counted from another lane."""
        if (road := place.road) is None:
            raise OffRoad("there are no lanes, since the scenario names no road network")
        s = min(max(place.s, 0.0), road.length)
        centre = self.at_lane(road.id, lane, s, 0.0, place.direction)
        return place._replace(lane=lane, offset=place.t - centre.t, lane_heading=centre.heading)

    def relane(self, place: Place) -> Place:
        """The same point, with its offset counted from the lane that it is in."""
        if place.road is None:
            return place
        lane = place.road.section_at(place.s).lane_at(place.s, place.t)
        return place if lane == place.lane else self.in_lane(place, lane)

    def lane_beside(self, place: Place, count: int) -> int:
        """The id that is `count` lanes toward rising t. The centre line is not counted."""
        lane = place.lane + count
        if place.lane and lane * place.lane <= 0:
            lane += 1 if count > 0 else -1
        return lane

    def lane_width(self, place: Place) -> float:
        """Infinite where there are no roads."""
        road = place.road
        return inf if road is None else road.section_at(place.s).span(place.lane, place.s)[2]

    def lane_type(self, place: Place) -> str:
        if place.road is None or not place.lane:
            return "none"
        return place.road.section_at(place.s).lanes[place.lane].type

    def curvature(self, place: Place) -> float:
        """Of the lane's centre line. Positive if it turns left, going in the place's direction."""
        if (road := place.road) is None:
            return 0.0
        s, section = place.s, road.section_at(place.s)
        bend, (t, slope, _) = road.line.at(s)[3], section.span(place.lane, s)
        along = max(1 - bend * t, 0.05)
        if section.is_even or not 0 <= s <= road.length:
            return place.direction * bend / along
        low, high = max(s - 0.01, section.start), min(s + 0.01, section.end)
        swerve = (section.span(place.lane, high)[1] - section.span(place.lane, low)[1]) / (
            high - low
        )
        turning = bend * (along**2 + 2 * slope**2) + along * swerve
        return place.direction * turning / hypot(along, slope) ** 3

    def separation(
        self, a: Place, b: Place, along_lane: bool = False, route: Route | None = None
    ) -> tuple[float, float] | None:
        """How far `b` is ahead of `a` and to its left, by the shortest way. None if there is none.

        It is measured in s and t, or along and from the centre of the lane of `a`.
        """
        if a.road is None or b.road is None:
            return None
        found = []
        if a.road is b.road:
            found.append(_measured(a, b, 1 if b.s >= a.s else -1, [], along_lane))
            if 2 * abs(b.s - a.s) <= a.road.length:  # no way round can be shorter
                return found[0]
        for direction in (1, -1):
            if (way := self._way(a.road, direction, b.road, route)) is not None:
                found.append(_measured(a, b, direction, way, along_lane))
        return min(found, key=lambda each: abs(each[0]), default=None)

    def lanes_to_draw(self) -> list[Lane]:
        return list(self._strips)

    @cached_property
    def _strips(self) -> list[Lane]:
        return [strip for road in self.roads.values() for strip in strips_of(road)]

    def _way(self, road: Road, going: int, goal: Road, route: Route | None) -> list[Exit] | None:
        way: list[Exit] = []
        here = road, going
        while route and len(way) < len(route.stretches) and (step := route.exit_from(*here)):
            way.append(step)
            if step.road is goal:
                return way
            here = step.road, step.direction
        if (key := (road, going, goal)) not in self._ways:
            self._ways[key] = shortest_way(*key)
        return self._ways[key]

    def _checked(self, road_id: str, s: float) -> tuple[Road, float]:
        if not self.roads:
            raise OffRoad("the scenario names no road network")
        if (road := self.roads.get(road_id)) is None:
            known = ", ".join(list(self.roads)[:12]) + (", ..." if len(self.roads) > 12 else "")
            raise OffRoad(f"there is no road {road_id}. The roads are {known}")
        if not -_OVERSHOOT <= s <= road.length + _OVERSHOOT:
            raise OffRoad(f"s = {s:g} is outside {road}, which is {road.length:g} m long")
        return road, min(max(s, 0.0), road.length)

    @cached_property
    def _samples(self) -> tuple[list[tuple[Road, float]], np.ndarray, np.ndarray]:
        """Stations on all roads, their points as complex numbers, and how far the lanes reach."""
        stations = [(road, s) for road in self.roads.values() for s in road.line.stations(_SPACING)]
        points = [complex(*road.line.at(s)[:2]) for road, s in stations]
        reaches = []
        for road, s in stations:
            section = road.section_at(s)
            spans = (section.span(lane, s) for lane in (section.leftmost, section.rightmost))
            reaches.append(max(abs(t) + width / 2 for t, _, width in spans))
        return stations, np.array(points), np.array(reaches)

    def _search(
        self, x: float, y: float, heading: float, route: Route | None, known: Place | None = None
    ) -> Place:
        stations, points, reaches = self._samples
        distances = np.abs(points - complex(x, y))
        close = np.flatnonzero(distances - reaches <= distances.min() + _SPACING)
        places = {} if known is None else {known.road: known}
        for i in close[np.argsort(distances[close], kind="stable")].tolist():
            if (road := stations[i][0]) not in places:
                places[road] = road.locate(x, y, heading, stations[i][1])

        def misfit(place: Place) -> tuple[float, bool, float]:
            assert place.road is not None
            askew = abs(wrapped(heading - place.lane_heading))
            lane = place.road.section_at(place.s).lanes[place.lane]
            return (
                round(place.road.distance_outside(place), 6),
                route is not None and place.road not in route.roads,
                askew + 0.1 * abs(place.offset) + 0.2 * (lane.traffic != place.direction),
            )

        return min(places.values(), key=misfit)


def _exit(road: Road, direction: int, lane: int, route: Route | None) -> Exit | None:
    if route is not None and (way := route.exit_from(road, direction)) is not None:
        return way
    ways = road.exits[direction]
    return next((each for each in ways if lane in each.lanes), ways[0] if ways else None)


def _measured(
    a: Place, b: Place, direction: int, way: list[Exit], along_lane: bool
) -> tuple[float, float]:
    stretches, sign = stretches_of(a, direction, way, b.s), direction * a.direction
    flip, last = direction * stretches[-1].direction, stretches[-1].road
    if not along_lane:
        length = sum((each.stop - each.start) * each.direction for each in stretches)
        return sign * length, a.direction * (flip * b.t - a.t)
    length, lane = 0.0, a.lane
    for stretch, onward in zip(stretches, [*way, None], strict=True):
        part, lane = stretch.road.along_lane(lane, stretch.start, stretch.stop)
        length += part
        if onward is not None:
            x, y, heading, *_ = stretch.road.in_lane(lane, stretch.stop, 0.0, 1)
            entry = onward.road.end(-onward.direction)
            lane = onward.lanes.get(lane) or onward.road.locate(x, y, heading, entry).lane
    beside = b.t - last.section_at(b.s).span(lane, b.s)[0]
    return sign * length, a.direction * (flip * beside - a.offset)
