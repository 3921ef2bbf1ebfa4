"""The careful and competent human driver of UN Regulation No. 157, Annex 4, Appendix 3.

It keeps its lane and its speed, and avoids a collision by braking alone. The regulation models a
cut-in, a cut-out and a lead that brakes hard. To anything else, this driver reacts with the same
delays and brakes, from the moment that it is in sight and on course to be hit.
docs/openscenario.md gives the sources, and what is our own reading.
"""

import math
from collections.abc import Sequence

from ..roads import Network
from .course import Course
from .sensor import Sensor
from .traffic import Track
from .vehicle import GRAVITY, travel

# The regulation's.
WANDERING = 0.375  # m from the centre of its lane, beyond which a vehicle is changing lanes
RISK_EVALUATION = 0.4  # s
REACTION = 0.75  # s from then until the brakes begin
BUILD_UP = 0.6  # s to full braking
BRAKING = 0.774 * GRAVITY
BRAKING_WHEN_WRAPPED = 0.85 * GRAVITY  # once a vehicle that cuts in is wholly in front
DANGER = 2.0  # s: of time to collision in a cut-in, and of headway in a cut-out
HARD_BRAKING = 5.0  # m/s², of a lead
TOP_SPEED = 60 / 3.6

# Ours. They lean to "avoidable", since to call a collision unavoidable is to excuse it.
FORESIGHT = 6.0  # s of time to collision, or more if it takes long to stop
_NOTICED_BRAKING = 2.0  # m/s², of a lead, or less if its own brakes are weak
_CLOSE = 3.0  # s: any braking is noticed that would use up the gap so soon
_MARGIN = 0.3  # m, beside the ego
_RESUMING = 1.0  # m/s²
_EYES = Sensor(range=300.0, field_of_view_degrees=200.0, height=1.2)


class ReferenceDriver:
    """Drives exactly along the course, at the offset that it starts with.

    Args:
        limits: The most that the vehicle can brake, and accelerate, on this road.

    Attributes:
        modelled: The entities that have cut in, braked hard, or been revealed by a cut-out.
    """

    def __init__(
        self, network: Network, speed: float, time_step: float, limits: tuple[float, float]
    ) -> None:
        self._brakes, self._engine = limits
        self._network, self._dt = network, time_step
        self.speed, self._braking = speed, 0.0
        self.modelled: set[str] = set()
        self._cut_in_at: dict[str, float] = {}
        self._brake_at: dict[str, float] = {}
        self._speeds: dict[str, float] = {}
        self._leads: set[str] = set()  # that it has followed, in the middle of the lane
        self._cut_out: tuple[float, float] | None = None  # when, and how far along the course

    def advance(
        self,
        time: float,
        set_speed: float,
        course: Course,
        ego: Track,
        heading: float,
        others: Sequence[Track],
    ) -> float:
        """How far it drives in the next step."""
        seen = {each.name for each in _EYES.detect(ego, heading, others)}
        demand, is_clear = 0.0, True
        for other in others:
            braking = (self._speeds.get(other.name, other.along) - other.along) / self._dt
            self._speeds[other.name] = other.along
            room, is_in_the_way = ego.room_ahead(other), ego.room_beside(other) < _MARGIN
            if other.s < ego.s:
                self._brake_at.pop(other.name, None)
                continue
            if other.entity.speed < 0:
                self.modelled.discard(other.name)
            elif _is_traffic(other):
                self._watch_lanes(time, course.width(ego.s), ego, other)
            delay = self._delay(time, ego, other, braking, other.name in seen)
            if delay is not None:
                planned = self._brake_at.get(other.name, math.inf)
                # What it sees now began during the last step.
                self._brake_at[other.name] = min(planned, max(time - self._dt, 0.0) + delay)
            is_leaving = not is_in_the_way and other.across * (other.offset - ego.offset) > 0.2
            is_closing = self.speed > max(other.along, 0.0)
            has_reacted = self._brake_at.get(other.name, math.inf) < time + self._dt / 2
            # Its foot stays on the brake, or each new delay would take more of the gap.
            is_wary = has_reacted and is_in_the_way and (braking > 0 or room < DANGER * self.speed)
            if delay is None and (is_leaving or not (is_closing or is_wary)):
                self._brake_at.pop(other.name, None)
            elif has_reacted and is_closing:
                is_wrapped = other.name in self._cut_in_at and _is_wrapped(ego, other)
                demand = max(demand, BRAKING_WHEN_WRAPPED if is_wrapped else BRAKING)
            elif is_wary:
                demand = max(demand, min(braking, BRAKING))
            if other.name in self._brake_at or (is_in_the_way and room < DANGER * set_speed):
                is_clear = False
        before = self._braking
        self._braking = min(before + demand / BUILD_UP * self._dt, demand, self._brakes)
        acceleration = -(before + self._braking) / 2
        if not demand and (is_clear or set_speed < self.speed):
            wanted = (set_speed - self.speed) / self._dt
            acceleration = min(max(wanted, -3.0, -self._brakes), _RESUMING, self._engine)
        self.speed, way = travel(self.speed, acceleration, self._dt)
        return way

    def danger_since(self, name: str) -> float:
        """When this entity became the danger that it is now. Infinite if it is none."""
        return self._brake_at.get(name, math.inf) - RISK_EVALUATION - REACTION

    def _watch_lanes(self, time: float, width: float, ego: Track, other: Track) -> None:
        """Note when a vehicle ahead leaves the middle of its lane, for ours or from it."""
        name, apart = other.name, abs(other.offset)
        if apart <= WANDERING:
            if name not in self._cut_in_at:
                self._leads.add(name)
        elif name in self._leads:
            self._leads.remove(name)
            # The margin is for a scenario that sets exactly this headway.
            if ego.room_ahead(other) <= 1.05 * DANGER * self.speed:
                self._cut_out = time, other.s
        elif width / 2 < apart < 1.5 * width:
            place = self._network.locate(*other.box[:3], other.entity.place)
            left = place.offset * place.direction
            if place.road is not None and -math.copysign(1, other.offset) * left > WANDERING:
                if other.across * other.offset < 0:
                    self._cut_in_at.setdefault(name, time)
                    self.modelled.add(name)
            else:
                self._cut_in_at.pop(name, None)

    def _delay(
        self, time: float, ego: Track, other: Track, braking: float, is_seen: bool
    ) -> float | None:
        """The seconds until it would brake for `other`. None if that is no danger now."""
        name, closing, whole = other.name, self.speed - other.along, RISK_EVALUATION + REACTION
        room, is_in_the_way = ego.room_ahead(other), ego.room_beside(other) < _MARGIN
        brakes = min(max(self._brakes, 1e-3), BRAKING)
        foresight = max(FORESIGHT, DANGER + self.speed / brakes)
        if name in self._cut_in_at and closing > 0 and room < DANGER * closing:
            return max(self._cut_in_at[name] + RISK_EVALUATION - time, 0.0) + REACTION
        if self._cut_out is not None and is_in_the_way and other.s > self._cut_out[1]:
            since = time - self._cut_out[0]
            if since <= RISK_EVALUATION and 0 < room < foresight * closing:
                self.modelled.add(name)
                return whole - since
        if not is_seen:
            return None
        if _is_traffic(other):
            if not is_in_the_way or (name in self._cut_in_at and not _is_wrapped(ego, other)):
                return None
            if braking > HARD_BRAKING and other.along >= 0:
                self.modelled.add(name)
            if braking > _NOTICED_BRAKING * brakes / BRAKING and room < foresight * self.speed:
                return whole
            if braking > 0 and room < _CLOSE * closing + braking * _CLOSE**2 / 2:
                return whole
        return whole if ego.time_to_collision(other, _MARGIN) < foresight else None


def _is_traffic(other: Track) -> bool:
    """Whether it is a motor vehicle that faces the ego's way."""
    return other.kind in ("car", "truck") and math.cos(other.yaw) > 0.7


def _is_wrapped(ego: Track, other: Track) -> bool:
    return abs(other.offset - ego.offset) <= max(abs(other.span - ego.span) / 2, WANDERING)
