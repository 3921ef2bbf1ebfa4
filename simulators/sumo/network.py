"""SUMO's lanes: where they run, and which of them meet."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..geometry import Point, lines_cross


class SumoLane(NamedTuple):
    """`offsets` are the positions of the points of `shape`, in the metres that vehicles count."""

    edge: str
    shape: Sequence[Point]
    offsets: list[float]
    width: float
    junctions: frozenset[str]
    conflicts: frozenset[str]
    """Itself, its twin in the other direction, and its foes in a junction."""


class Track:
    """A line through successive lanes. Stations are metres along it, from the last lane's start."""

    def __init__(self, lanes: Sequence[tuple[str, SumoLane]]) -> None:
        self.spans: dict[str, tuple[float, float]] = {}
        self._stations: list[float] = []
        self._points: list[Point] = []
        start = -sum(lane.offsets[-1] for _, lane in lanes[:-1])
        for name, lane in lanes:
            self.spans[name] = start, start + lane.offsets[-1]
            self._stations += [start + offset for offset in lane.offsets]
            self._points += lane.shape
            start += lane.offsets[-1]

    def point(self, station: float) -> Point:
        """Beyond either end, the line goes straight on."""
        after = min(max(bisect.bisect(self._stations, station), 1), len(self._stations) - 1)
        (x, y), (next_x, next_y) = self._points[after - 1 : after + 1]
        low, high = self._stations[after - 1 : after + 1]
        share = (station - low) / (high - low) if high > low else 0
        return x + share * (next_x - x), y + share * (next_y - y)

    def lanes_between(self, low: float, high: float) -> set[str]:
        return {lane for lane, (start, end) in self.spans.items() if start <= high and low <= end}


class Network:
    """The network that libsumo has loaded. Each fact is asked for once, when it is first needed."""

    def __init__(self, sumo: Any) -> None:
        self._sumo = sumo
        self.lane = cache(self._lane)
        self.ways_from = cache(self._ways_from)
        self.is_bridge = cache(self._is_bridge)
        self.is_unchecked = cache(self._is_unchecked)

    def _lane(self, name: str) -> SumoLane:
        lanes, edges = self._sumo.lane, self._sumo.edge
        edge, shape = lanes.getEdgeID(name), lanes.getShape(name)
        drawn = [0.0, *itertools.accumulate(map(math.dist, shape, shape[1:]))]
        offsets = np.multiply(drawn, lanes.getLength(name) / (drawn[-1] or 1)).tolist()
        offsets[-1] = lanes.getLength(name)
        junctions = frozenset({edges.getFromJunction(edge), edges.getToJunction(edge)})
        conflicts = frozenset({name, lanes.getBidiLane(name), *lanes.getInternalFoes(name)} - {""})
        return SumoLane(edge, shape, offsets, lanes.getWidth(name), junctions, conflicts)

    def lanes_of(self, edge: str) -> list[str]:
        return [f"{edge}_{index}" for index in range(self._sumo.edge.getLaneNumber(edge))]

    def _ways_from(self, edge: str) -> list[list[str]]:
        """Each way across the junction at its end: a lane of it, inner lanes, and the next."""
        ways = []
        for lane in self.lanes_of(edge):
            for target, _, _, _, inner, *_ in self._sumo.lane.getLinks(lane):
                way = [lane]
                while inner:
                    way.append(inner)
                    inner = self._sumo.lane.getLinks(inner)[0][4]
                ways.append([*way, target])
        return ways

    def track(self, lane: str, edges: Sequence[str], reach: float, came_by: str) -> Track:
        """`lane`, and `reach` metres before it along the `edges` that have been driven.

        Where two lanes of an edge lead to the same one, it keeps to the lane `came_by`.
        """
        lanes = [lane]
        for edge in reversed(edges):
            if reach <= 0:
                break
            ways = [way for way in self.ways_from(edge) if lanes[0] in way[1:]]
            if not ways:
                break
            way = max(ways, key=lambda way: came_by in way)
            before = way[: way.index(lanes[0], 1)]
            lanes[:0] = before
            reach -= sum(self.lane(each).offsets[-1] for each in before)
        return Track([(each, self.lane(each)) for each in lanes])

    def adjoin(self, one: str, other: str) -> bool:
        return not self.lane(one).junctions.isdisjoint(self.lane(other).junctions)

    def _is_bridge(self, one: str, other: str) -> bool:
        """Whether two lanes cross with no junction. Most networks give a bridge no height."""
        shapes = self.lane(one).shape, self.lane(other).shape
        return not self.adjoin(one, other) and lines_cross(*shapes)

    def _is_unchecked(self, junction: str) -> bool:
        """Whether ways cross there, yet none has a foe: it is unregulated, or has no lanes."""
        edges = [each for each in self._sumo.junction.getIncomingEdges(junction) if each[0] != ":"]
        ways = [way for edge in edges for way in self.ways_from(edge)]
        if any(self._sumo.lane.getInternalFoes(lane) for way in ways for lane in way[1:-1]):
            return False
        return any(
            lines_cross(list(self._line(one)), list(self._line(other)))
            for one, other in itertools.combinations(ways, 2)
            if one[0] != other[0] and one[-1] != other[-1] and not self._is_footway(one, other)
        )

    def _is_footway(self, *ways: list[str]) -> bool:
        return any(way[-1].startswith(":") for way in ways)  # it leads to a walking area

    def _line(self, way: list[str]) -> Iterator[Point]:
        yield self.lane(way[0]).shape[-1]
        for lane in way[1:-1]:
            yield from self.lane(lane).shape
        yield self.lane(way[-1]).shape[0]
