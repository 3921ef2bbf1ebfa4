"""Follows the scenario's entities from step to step, in the world and along the ego's course."""

import math

from ...geometry import gap_at_rest, least_gap, time_within
from ..entities import Entity
from .course import Course

_KINDS = {"bicycle": "bicycle", "motorbike": "car"} | dict.fromkeys(
    ("truck", "trailer", "semitrailer", "bus", "train", "tram"), "truck"
)


def kind_of(entity: Entity) -> str:
    if entity.kind == "Vehicle":
        return _KINDS.get(entity.category, "car")
    return "pedestrian" if entity.kind == "Pedestrian" else "obstacle"


class Track:
    """The truth about one entity.

    Attributes:
        box, before: Where it is, and where it was a step ago. The same if it was put here.
        vx, vy: The velocity of its centre.
        s, offset: Of its centre, along the course and to the left of it.
        yaw: Its heading, relative to the course.
        depth, span: The room that it takes along the course, and across it.
        along, across: Its velocity in those directions.
        moved: The most that any point of it has moved in the last step.
        closest: Its least gap to the ego so far.
    """

    def __init__(self, entity: Entity) -> None:
        self.entity, self.name, self.kind = entity, entity.name, kind_of(entity)
        self.box = self.before = entity.box
        self.is_present = self.has_jumped = False
        self.vx = self.vy = self.moved = self.s = self.offset = self.yaw = 0.0
        self.depth = self.span = self.along = self.across = self._speed = 0.0
        self.closest = math.inf
        self._state: tuple[float, ...] = ()
        self.radius = math.hypot(entity.length, entity.width) / 2

    def update(self, course: Course, time_step: float) -> None:
        """After a step of this length. With 0, only the course has changed."""
        if time_step:
            entity = self.entity
            state = entity.x, entity.y, entity.heading, entity.speed, entity.is_present
            if state == self._state and not self.moved and self.s < course.limit - 20:
                return  # it is parked
            self._state = state
            self._move(time_step)
        if self.is_present:
            self._place(course)

    def _move(self, time_step: float) -> None:
        entity, before, was_present = self.entity, self.box, self.is_present
        self.is_present = entity.is_present
        x, y, heading, _, _ = self.box = entity.box
        dx, dy, speed = x - before.x, y - before.y, entity.speed
        way = math.hypot(dx, dy)
        # One that is teleported does not sweep the road between.
        if was_present and way <= (1.5 * max(abs(speed), self._speed) + 20) * time_step:
            self.before, self.vx, self.vy = before, dx / time_step, dy / time_step
            turn = abs(math.remainder(heading - before.heading, math.tau))
            self.has_jumped, self.moved = False, way + turn * self.radius
        else:
            self.before, self.has_jumped, self.moved = self.box, True, 1e-9
            self.vx, self.vy = speed * math.cos(entity.way), speed * math.sin(entity.way)
        self._speed = abs(speed)

    def _place(self, course: Course) -> None:
        x, y, heading, length, width = self.box
        self.s, self.offset, tangent = course.locate(x, y, self.s)
        cos, sin = math.cos(tangent), math.sin(tangent)
        self.along, self.across = self.vx * cos + self.vy * sin, self.vy * cos - self.vx * sin
        self.yaw = yaw = heading - tangent
        cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
        self.depth, self.span = length * cos + width * sin, length * sin + width * cos

    def gap_to(self, other: "Track") -> float:
        """The space between them. Where they may have touched, the least during the step."""
        gap = gap_at_rest(self.box, other.box)
        if gap > self.moved + other.moved:
            return gap
        if other.has_jumped:
            return least_gap((self.box, self.box), (other.box, other.box))
        return least_gap((self.before, self.box), (other.before, other.box))

    def room_ahead(self, other: "Track") -> float:
        return other.s - self.s - (self.depth + other.depth) / 2

    def room_beside(self, other: "Track") -> float:
        return abs(other.offset - self.offset) - (self.span + other.span) / 2

    def time_to_collision(self, other: "Track", margin: float = 0.0) -> float:
        """If both keep their speeds along the course, and the other its speed across it too."""
        reach = (self.span + other.span) / 2 + margin
        beside = time_within(other.offset - self.offset, other.across, reach)
        reach = (self.depth + other.depth) / 2
        level = time_within(other.s - self.s, other.along - self.along, reach)
        first = max(beside[0], level[0], 0.0)
        return first if first <= beside[1] and first <= level[1] else math.inf
