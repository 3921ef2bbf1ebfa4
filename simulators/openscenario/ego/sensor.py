"""What can be seen from the ego's front bumper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ast_sampling import InputError

from ...adapter import number
from ...geometry import Point, entry_along
from .traffic import Track
from .view import Detection

# As shares of the length and the width. None stands for the nearest point.
_OUTLINE = ((0.0, 0.0), (-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5), None)


@dataclass(frozen=True)
class Sensor:
    """Sees an object if it has a clear line to its centre, a corner or its nearest point.

    Or to where the middle or an edge of the field of view meets it.

    Attributes:
        range, height: In metres. It sees the top of a tall object over a low one.
        field_of_view_degrees: From edge to edge, about the way of travel.
        latency: The age of what it reports, in seconds, before any `sensor_delay`.
        occlusion: Whether objects hide each other.
    """

    range: float = 150.0
    field_of_view_degrees: float = 120.0
    height: float = 0.5
    latency: float = 0.1
    occlusion: bool = True

    def __post_init__(self) -> None:
        number("sensor.range", self.range, 0, 2000)
        number("sensor.field_of_view_degrees", self.field_of_view_degrees, 0, 360)
        number("sensor.height", self.height, 0, 10)
        number("sensor.latency", self.latency, 0, 10)
        if not isinstance(self.occlusion, bool):
            raise InputError(f"sensor.occlusion must be true or false, not {self.occlusion!r:.80}")

    def detect(self, ego: Track, heading: float, others: Sequence[Track]) -> list[Detection]:
        """Those in sight, the nearest first. `heading` is the way of travel."""
        cos, sin = math.cos(heading), math.sin(heading)
        eye = ego.box.x + ego.box.length / 2 * cos, ego.box.y + ego.box.length / 2 * sin
        seen = []
        for other in others:
            if self._sees(eye, cos, sin, other, others):
                x, y, facing, length, width = other.box
                x, y = x - eye[0], y - eye[1]
                pose = (
                    x * cos + y * sin,
                    y * cos - x * sin,
                    math.remainder(facing - heading, math.tau),
                )
                body = math.hypot(other.vx, other.vy), length, width
                in_lane = ego.room_ahead(other), other.offset, other.span, other.along, other.across
                seen.append(Detection(other.name, other.kind, *pose, *body, *in_lane))
        if len(seen) > 1:
            seen.sort(key=lambda each: math.hypot(each.x, each.y))
        return seen

    def _sees(
        self, eye: Point, cos: float, sin: float, target: Track, others: Sequence[Track]
    ) -> bool:
        x, y, heading, length, width = target.box
        x, y = x - eye[0], y - eye[1]
        distance, edge = math.hypot(x, y), math.cos(self.field_of_view_degrees * math.pi / 360)
        if distance > self.range + target.radius:
            return False
        can_hide = self.occlusion and len(others) > 1
        if not can_hide and distance <= self.range and x * cos + y * sin >= edge * distance:
            return True
        side = math.sin(self.field_of_view_degrees * math.pi / 360)
        if abs(y * cos - x * sin) * edge - (x * cos + y * sin) * side > target.radius:
            return False  # wholly beyond the nearer edge
        ux, uy = math.cos(heading), math.sin(heading)
        for share in _OUTLINE:
            if share is None:
                along = min(max(-x * ux - y * uy, -length / 2), length / 2)
                across = min(max(x * uy - y * ux, -width / 2), width / 2)
            else:
                along, across = share[0] * length, share[1] * width
            dx, dy = x + along * ux - across * uy, y + along * uy + across * ux
            distance = math.hypot(dx, dy)
            if distance > self.range or dx * cos + dy * sin < edge * distance - 1e-9:
                continue
            if not can_hide or not self._is_hidden(eye, dx, dy, target, others):
                return True
        # A long object may lie across the field of view, with none of those points in it.
        for ahead, left in ((1.0, 0.0), (edge, side), (edge, -side)):
            ux, uy = cos * ahead - sin * left, sin * ahead + cos * left
            if abs(x * uy - y * ux) > target.radius or x * ux + y * uy < -target.radius:
                continue
            dx, dy = ux * self.range, uy * self.range
            part = entry_along(target.box, eye, (eye[0] + dx, eye[1] + dy))
            if part is not None and not (
                can_hide and self._is_hidden(eye, part * dx, part * dy, target, others)
            ):
                return True
        return False

    def _is_hidden(
        self, eye: Point, dx: float, dy: float, target: Track, others: Sequence[Track]
    ) -> bool:
        length = math.hypot(dx, dy)
        for other in others:
            if other is target:
                continue
            x, y, reach = other.box.x - eye[0], other.box.y - eye[1], other.radius * length
            if abs(x * dy - y * dx) <= reach and -reach <= x * dx + y * dy <= length**2 + reach:
                share = entry_along(other.box, eye, (eye[0] + dx, eye[1] + dy))
                rise = target.entity.height - self.height
                if share is not None and other.entity.height >= self.height + share * rise:
                    return True
        return False
