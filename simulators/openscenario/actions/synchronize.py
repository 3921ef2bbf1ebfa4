"""`<SynchronizeAction>`.

The standard fixes the arrival, and leaves the speeds before it open. These are esmini's: two
phases of equal and opposite acceleration, with a stop between them if there is time to spare.
"""

import math

from .. import positions
from ..document import Element
from ..entities import Entity
from ..roads import Place
from ..world import World
from .base import Motion
from .speed import TargetSpeed

_HARD_BRAKING = 8.0  # m/s²
_ON_PROFILE = 0.1  # m/s


class _Goal:
    """Where an entity is bound."""

    def __init__(self, entity: Entity, position: Element, tolerance: float, world: World) -> None:
        self._entity, self._tolerance = entity, tolerance
        self._place: Place = positions.resolve(position, world)
        self._curve: object = None
        self._s = 0.0

    def ahead(self) -> float:
        """The distance to it along the entity's way. It is negative if the goal is behind."""
        entity, goal = self._entity, self._place
        if (curve := entity.trajectory) is not None:
            if curve is not self._curve:
                self._curve, self._s = curve, curve.s_of(goal.x, goal.y)
            return (self._s - entity.trajectory_s) * entity.trajectory_sign
        if apart := entity.network.separation(entity.place, goal, route=entity.route):
            return apart[0]
        x, y = goal.x - entity.x, goal.y - entity.y
        side = x * math.cos(entity.heading) + y * math.sin(entity.heading)
        return math.copysign(math.hypot(x, y), side)

    def remaining(self, sign: float) -> float:
        """What is left for an entity that goes forward (1) or in reverse (-1)."""
        return self.ahead() * sign - self._tolerance


class Synchronize(Motion):
    """Sets the actor's speed so that it reaches one position as a master reaches another."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(
            "masterEntityRef targetToleranceMaster targetTolerance",
            "TargetPositionMaster TargetPosition FinalSpeed",
        )
        self._master = world.entity(element, "masterEntityRef")
        self._ends = [
            (entity, world.checked(element.child(f"TargetPosition{suffix}")), tolerance)
            for entity, suffix in ((actor, ""), (self._master, "Master"))
            for tolerance in [element.amount(f"targetTolerance{suffix}", 0.0)]
        ]
        self._final: TargetSpeed | None = None
        self._steady: tuple[float, float] | None = None  # its metres, and its seconds
        if (final := element.find("FinalSpeed")) is not None:
            speed = final.child("AbsoluteSpeed", "RelativeSpeedToMaster")
            speed.only(
                "value speedTargetValueType", "TargetDistanceSteadyState TargetTimeSteadyState"
            )
            is_relative = speed.tag == "RelativeSpeedToMaster"
            if not is_relative:
                speed.amount("value")
            self._final = TargetSpeed(speed, self._master if is_relative else None)
            if (steady := speed.find()) is not None:
                is_timed = steady.tag == "TargetTimeSteadyState"
                self._steady = (
                    (0.0, steady.amount("time")) if is_timed else (steady.amount("distance"), 0.0)
                )

    def start(self) -> None:
        self._goal, self._master_goal = (_Goal(*each, self.world) for each in self._ends)
        self._master_sign = 0.0
        self._first_phase = 0.0  # the sign of its acceleration
        self._is_steady = self._is_stopping = False
        # At time 0 there is no motion to continue, so the action picks the speed to start with.
        self._is_last_phase = self._steady is not None and self.world.time == 0

    def advance(self, time_step: float) -> None:
        actor, master = self.actor, self._master
        if actor.is_driven or not master.is_present:
            self.stop()
            return
        self._master_sign = self._master_sign or math.copysign(1, self._master_goal.ahead())
        distance = self._goal.remaining(1)
        master_distance = self._master_goal.remaining(self._master_sign)
        closing = master.speed * self._master_sign
        time = master_distance / closing if closing > 1e-6 else math.inf
        final = None if self._final is None else max(self._final(), 0.0)
        if min(distance, master_distance) < 1e-6 or time < time_step or closing < -_ON_PROFILE:
            if final is not None:
                actor.set_speed(final)
            self.end()
        elif final is not None:
            actor.set_speed(self._speed_to_arrive_at(final, distance, time, time_step))
        elif time == math.inf:
            actor.set_speed(0.0)
        else:
            speed = actor.scripted_speed
            actor.set_speed(max(speed + 2 * (distance / time - speed) / time * time_step, 0.0))

    def _speed_to_arrive_at(self, final: float, distance: float, time: float, step: float) -> float:
        if self._steady is not None and final:
            stretch = self._steady[0] + self._steady[1] * final
            distance, time = distance - stretch, time - stretch / final
            self._is_steady = self._is_steady or min(distance, time) < 1e-6
        if self._is_steady:
            return final
        if time == math.inf:  # the master stands, so wait for it and then plan anew
            self._first_phase, self._is_last_phase = 0.0, self._steady is not None
            return 0.0
        speed, mean = self.actor.scripted_speed, distance / time
        on_line = 2 * mean - final  # from this speed, one steady acceleration arrives on time
        if self._is_stopping:
            self._is_stopping, self._first_phase = speed > _HARD_BRAKING * step, 0.0
            return max(speed - _HARD_BRAKING * step, 0.0)
        if self._is_last_phase:
            return max(on_line, 0.0)
        sign = math.copysign(1, on_line - speed)
        if self._first_phase and (abs(on_line - speed) < _ON_PROFILE or sign != self._first_phase):
            self._is_last_phase = True
            return speed
        self._first_phase = sign
        turning = mean + sign * math.sqrt(((mean - speed) ** 2 + (mean - final) ** 2) / 2)
        acceleration = (2 * turning - speed - final) / time
        if turning < 0:
            self._is_stopping = speed > final
            braking = (speed**2 + final**2) / (2 * distance)
            acceleration = -(_HARD_BRAKING if self._is_stopping else braking)
        return max(speed + acceleration * step, 0.0)
