"""`<SpeedAction>`."""

from ..document import Element
from ..entities import Entity
from ..world import World
from .base import Motion
from .transitions import Dynamics


class TargetSpeed:
    """A speed that is given outright, or by that of a `reference` entity."""

    def __init__(self, element: Element, reference: Entity | None) -> None:
        self._value, self._reference = element.number("value"), reference
        kinds = ("delta", "factor")
        self._is_factor = (
            bool(reference) and element.choice("speedTargetValueType", kinds) == "factor"
        )

    def __call__(self) -> float:
        if self._reference is None:
            return self._value
        speed = self._reference.speed
        return speed * self._value if self._is_factor else speed + self._value


class Speed(Motion):
    """Changes the speed, no faster than the vehicle's `<Performance>` allows, unless in a step."""

    suits_a_driver = True  # as its set speed

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(children="SpeedActionDynamics SpeedActionTarget")
        self._dynamics = Dynamics(element.child("SpeedActionDynamics"))
        target = element.child("SpeedActionTarget").child()
        if target.tag == "AbsoluteTargetSpeed":
            target.only("value")
        elif target.tag == "RelativeTargetSpeed":
            target.only("value entityRef speedTargetValueType continuous")
        else:
            target.refuse()
        is_relative = target.tag == "RelativeTargetSpeed"
        self._wanted = TargetSpeed(target, world.entity(target) if is_relative else None)
        self._is_continuous = target.flag("continuous", False)

    def start(self) -> None:
        actor, dynamics = self.actor, self._dynamics
        self._from, self._to = first, last = actor.scripted_speed, self._target()
        actor.target_speed = last
        self._elapsed, self._duration = 0.0, dynamics.span(last - first)
        if dynamics.dimension == "distance" and self._duration:
            # Every shape has the mean speed of a line, which may pass through a standstill.
            mean = abs(first + last) / 2
            if first * last < 0:
                mean = (first**2 + last**2) / (2 * abs(last - first))
            self._duration = self._duration / mean if first != last else 0.0
        if self._duration:
            limit = actor.max_acceleration if abs(last) > abs(first) else actor.max_deceleration
            self._duration = max(self._duration, dynamics.at_rate(last - first, limit))
        else:
            actor.set_speed(last)
            if not self._is_continuous:
                self.end()

    def advance(self, time_step: float) -> None:
        actor = self.actor
        self._elapsed += time_step
        target = self._target() if self._is_continuous else self._to
        speed = self._dynamics.shape.between(self._from, target, self._elapsed, self._duration)
        if self._is_continuous:
            actor.target_speed, now = target, actor.scripted_speed
            limit = actor.max_acceleration if abs(speed) > abs(now) else actor.max_deceleration
            most = limit * time_step if time_step else 0.0
            speed = max(now - most, min(now + most, speed))
        elif self._elapsed >= self._duration - 1e-9:
            self.end()
        actor.set_speed(speed)

    def _target(self) -> float:
        return max(-self.actor.max_speed, min(self.actor.max_speed, self._wanted()))
