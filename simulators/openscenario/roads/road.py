"""One road: its reference line, its lanes, and places on it."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from math import atan2, ceil, cos, hypot, pi, sin
from typing import NamedTuple

from ast_sampling import InputError

from .curves import Chain, Clothoid, Point, Profile, wrapped


class OffRoad(InputError):
    """There is no such road, lane, s or way."""


class Place(NamedTuple):
    """A pose, and where it is on the roads.

    Attributes:
        t, offset: From the reference line and from the centre of `lane`, to the left of rising s.
        direction: 1 if it faces rising s, else -1.
        lane_heading: The lane's tangent in that direction.
    """

    x: float
    y: float
    heading: float
    road: "Road | None" = None
    s: float = 0.0
    t: float = 0.0
    lane: int = 0
    offset: float = 0.0
    direction: int = 1
    lane_heading: float = 0.0

    @property
    def is_past_end(self) -> bool:
        return self.road is not None and not -1e-6 <= self.s <= self.road.length + 1e-6

    def facing(self, heading: float) -> "Place":
        """The same point with another heading, and the direction that goes with it."""
        if self.road is None:
            return Place(self.x, self.y, heading, lane_heading=heading)
        if cos(heading - self.lane_heading) > -1e-9:
            return self._replace(heading=heading)
        back = wrapped(self.lane_heading + pi)
        return self._replace(heading=heading, direction=-self.direction, lane_heading=back)


@dataclass(eq=False)
class RoadLane:
    """`links` has the lanes that it leads to, toward rising s (1) and falling s (-1)."""

    type: str
    width: Profile
    links: dict[int, list[int]]
    traffic: int  # 1 if traffic goes toward rising s, else -1


class Section:
    """A stretch of road with one set of lanes. Lane 0 is the centre line, and has no width."""

    def __init__(self, start: float, end: float, lanes: dict[int, RoadLane], shift: Profile):
        self.start, self.end, self.lanes, self._shift = start, end, lanes, shift
        self.rightmost, self.leftmost = min(*lanes, 0), max(*lanes, 0)
        self.is_even = False
        if all(each.is_constant(start) for each in (shift, *(x.width for x in lanes.values()))):
            self._spans = {lane: self.span(lane, start) for lane in (0, *lanes)}
            self.is_even = True

    def span(self, lane: int, s: float) -> tuple[float, float, float]:
        """The t of a lane's centre, the slope of that t along s, and the lane's width."""
        if self.is_even:
            return self._spans[lane]
        inside = min(max(s, self.start), self.end)
        (t, slope, _), side, width = self._shift.at(inside), 1 if lane > 0 else -1, 0.0
        for each in range(side, lane + side, side):
            width, widening, _ = self.lanes[each].width.at(inside)
            share = side / 2 if each == lane else side
            t, slope = t + share * width, slope + share * widening
        return t, slope if inside == s else 0.0, width

    def lane_at(self, s: float, t: float) -> int:
        """The lane that holds a point, or the outermost on its side."""
        is_left = t > self.span(0, s)[0]
        side = 1 if (is_left and self.leftmost) or not self.rightmost else -1
        outermost = self.leftmost if side > 0 else self.rightmost
        for lane in range(side, outermost, side):
            centre, _, width = self.span(lane, s)
            if width > 0 and side * (t - centre) <= width / 2:
                return lane
        return outermost


class Exit(NamedTuple):
    """A way from the end of one road onto `road`, in `direction`. `lanes` maps old to new."""

    road: "Road"
    direction: int
    lanes: dict[int, int]


@dataclass(eq=False, repr=False)
class Road:
    """`exits` has the ways on from its end (1) and from its start (-1), the straightest first."""

    id: str
    line: Chain
    sections: list[Section]
    junction: str | None
    is_left_hand: bool
    exits: dict[int, list[Exit]] = field(default_factory=lambda: {1: [], -1: []})

    def __post_init__(self) -> None:
        self.length = self.line.length
        self._starts = [section.start for section in self.sections]
        self.is_straight = all(
            isinstance(each, Clothoid) and each.at(0)[3] == each.at(each.length)[3] == 0
            for each in self.line.curves
        )

    def __repr__(self) -> str:
        return f"road {self.id}"

    def end(self, direction: int) -> float:
        """The s at which one leaves it, going in `direction`."""
        return self.length if direction > 0 else 0.0

    def section_at(self, s: float) -> Section:
        return self.sections[(bisect_right(self._starts, s) or 1) - 1]

    def section_after(self, section: Section, direction: int) -> Section | None:
        i = self.sections.index(section) + direction
        return self.sections[i] if 0 <= i < len(self.sections) else None

    def in_lane(self, lane: int, s: float, offset: float, direction: int) -> Place:
        centre, slope, _ = self.section_at(s).span(lane, s)
        x, y, heading, curvature = self.line.at(s)
        t = centre + offset
        x, y = x - t * sin(heading), y + t * cos(heading)
        if slope:
            heading += atan2(slope, 1 - curvature * centre)
        heading = wrapped(heading if direction > 0 else heading + pi)
        return Place(x, y, heading, self, s, t, lane, offset, direction, heading)

    def beside_line(self, s: float, t: float, direction: int) -> Place:
        """Headed along the reference line."""
        point = x, y, heading, _ = self.line.at(s)
        x, y = x - t * sin(heading), y + t * cos(heading)
        return self.holding(x, y, wrapped(heading if direction > 0 else heading + pi), s, t, point)

    def locate(self, x: float, y: float, heading: float, near_s: float) -> Place:
        s, t, point = self.line.project(x, y, near_s)
        return self.holding(x, y, heading, s, t, point)

    def holding(self, x: float, y: float, heading: float, s: float, t: float, on: Point) -> Place:
        section = self.section_at(s)
        lane = section.lane_at(s, t)
        centre, slope, _ = section.span(lane, s)
        tangent = on[2] + atan2(slope, 1 - on[3] * centre) if slope else on[2]
        direction = 1 if cos(heading - tangent) > -1e-9 else -1
        tangent = wrapped(tangent if direction > 0 else tangent + pi)
        return Place(x, y, heading, self, s, t, lane, t - centre, direction, tangent)

    def distance_outside(self, place: Place) -> float:
        """How far a place in this road's coordinates is from its lanes."""
        width = self.section_at(place.s).span(place.lane, place.s)[2]
        beyond = max(-place.s, place.s - self.length, 0.0)
        return hypot(beyond, max(abs(place.offset) - width / 2, 0.0))

    def lane_after(self, section: Section, lane: int, direction: int) -> int | None:
        """What a lane becomes in the road's next section. None if it ends."""
        after = self.section_after(section, direction)
        if after is None or lane == 0:
            return lane
        return next((x for x in section.lanes[lane].links[direction] if x in after.lanes), None)

    def along_lane(self, lane: int, start: float, stop: float) -> tuple[float, int]:
        """The length of a lane's centre line between two values of s, and its id at the second."""
        direction, section, length = 1 if stop >= start else -1, self.section_at(start), 0.0
        while True:
            is_last = section is self.section_at(stop)
            end = stop if is_last else section.end if direction > 0 else section.start
            length += self._centre_length(section, lane, *sorted((start, end)))
            if is_last or (after := self.section_after(section, direction)) is None:
                return length, lane
            linked = self.lane_after(section, lane, direction)
            lane = after.lane_at(end, section.span(lane, end)[0]) if linked is None else linked
            section, start = after, end

    def _centre_length(self, section: Section, lane: int, low: float, high: float) -> float:
        # A parallel at t is shorter than the line by t times the angle that it turns through.
        count = 1 if section.is_even else max(ceil((high - low) / 2), 1)
        stations = [low + (high - low) * i / count for i in range(count + 1)]
        points = [(s, section.span(lane, s)[0], self.line.at(s)[2]) for s in stations]
        return sum(
            hypot(s1 - s0 - (t0 + t1) / 2 * (h1 - h0), t1 - t0)
            for (s0, t0, h0), (s1, t1, h1) in pairwise(points)
        )
