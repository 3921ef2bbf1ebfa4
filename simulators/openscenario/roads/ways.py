"""Ways through a network, from road to road."""

import heapq
from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

from .road import Exit, OffRoad, Place, Road


class Stretch(NamedTuple):
    road: Road
    direction: int
    start: float
    stop: float

    @property
    def length(self) -> float:
        return abs(self.stop - self.start)


class Route:
    """Stretches of road end to end. Distances on it are along the reference lines."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches, self.roads = list(stretches), {each.road for each in stretches}
        self.length = sum(each.length for each in stretches)
        self._exits: dict[tuple[Road, int], Exit] = {}
        for before, after in pairwise(stretches):
            for here, sign, there in ((before, 1, after), (after, -1, before)):
                key = here.road, sign * here.direction
                way = next(
                    each
                    for each in here.road.exits[key[1]]
                    if (each.road, each.direction) == (there.road, sign * there.direction)
                )
                if self._exits.setdefault(key, way) is not way and sign > 0:
                    raise OffRoad(f"it leaves {here.road} by two ways, which is not supported")

    def exit_from(self, road: Road, direction: int) -> Exit | None:
        return self._exits.get((road, direction))

    def at(self, distance: float) -> tuple[Stretch, float]:
        """The stretch at a distance from the start, and the s there."""
        if not -1e-6 <= distance <= self.length + 1e-6:
            raise OffRoad(f"{distance:g} m is outside the route, which has {self.length:g} m")
        for stretch in self.stretches:
            if distance <= stretch.length or stretch is self.stretches[-1]:
                break
            distance -= stretch.length
        return stretch, stretch.start + stretch.direction * min(max(distance, 0), stretch.length)

    def distance_of(self, place: Place) -> float | None:
        passed = 0.0
        for stretch in self.stretches:
            along = (place.s - stretch.start) * stretch.direction
            if place.road is stretch.road and -1e-6 <= along <= stretch.length + 1e-6:
                return passed + along
            passed += stretch.length
        return None


def shortest_way(
    road: Road, direction: int, goal: Road, is_lawful: bool = False
) -> list[Exit] | None:
    """The exits to take from the end of `road` onto `goal`. A lawful way goes with the traffic."""
    order, seen = count(), set()
    queue: list[tuple[float, int, Road, int, list[Exit]]] = [(0.0, -1, road, direction, [])]
    while queue:
        length, _, road, direction, way = heapq.heappop(queue)
        if way and road is goal:
            return way
        for each in road.exits[direction]:
            key = each.road, each.direction
            if key not in seen and (not is_lawful or _goes_with_traffic(each)):
                seen.add(key)
                heapq.heappush(queue, (length + each.road.length, next(order), *key, [*way, each]))
    return None


def stretches_of(start: Place, direction: int, way: Sequence[Exit], stop: float) -> list[Stretch]:
    """From `start` through the exits of `way`, up to `stop` on the last road."""
    assert start.road is not None
    stretches, road, s = [], start.road, start.s
    for each in way:
        stretches.append(Stretch(road, direction, s, road.end(direction)))
        road, direction, s = each.road, each.direction, each.road.end(-each.direction)
    return [*stretches, Stretch(road, direction, s, stop)]


def _goes_with_traffic(way: Exit) -> bool:
    lanes = way.road.section_at(way.road.end(-way.direction)).lanes
    entered = way.lanes.values() or lanes
    return any(lanes[lane].traffic == way.direction for lane in entered)
