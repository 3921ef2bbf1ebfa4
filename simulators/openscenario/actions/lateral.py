"""`<LaneChangeAction>` and `<LaneOffsetAction>`.

Offsets are kept as to the actor's left, since their sign on the road flips where two roads meet
head to head.
"""

import math

from ast_sampling import InputError

from ..document import Element
from ..entities import Entity
from ..roads import Place
from ..world import World
from .base import Steering
from .transitions import SHAPES, Dynamics


class _Sideways(Steering):
    def _on_road(self) -> Place:
        place = self.world.present(self.actor, self.element).scripted_place
        if place.road is None:
            self.element.refuse(f"needs a road under {self.actor.name}")
        return place

    def _moved(self, ahead: float, left: float, yaw: float) -> Place:
        place = self.actor.along_lane(ahead, left * self.actor.scripted_place.direction)
        return place._replace(heading=place.lane_heading + yaw)

    def stop(self) -> None:
        actor = self.actor
        is_steering = actor.steering is self
        super().stop()
        if is_steering and actor.is_present:
            place = actor.scripted_place
            if isinstance(self, LaneChange):  # it was counted from a lane that it has not reached
                place = self.world.network.relane(place)
            actor.put(place._replace(heading=place.lane_heading))


class LaneChange(_Sideways):
    """Moves to another lane. The speed is along the path, so the sideways part is taken from it."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only("targetLaneOffset", "LaneChangeActionDynamics LaneChangeTarget")
        self._dynamics = Dynamics(element.child("LaneChangeActionDynamics"))
        self._offset = element.number("targetLaneOffset", 0.0)
        target = element.child("LaneChangeTarget").child("AbsoluteTargetLane", "RelativeTargetLane")
        is_relative = target.tag == "RelativeTargetLane"
        target.only("value entityRef" if is_relative else "value")
        self._lane = target.integer("value")
        self._reference = world.entity(target) if is_relative else None

    def start(self) -> None:
        if self.actor.is_driven or self.actor.is_deleted:
            self.stop()
            return
        network, place, lane = self.world.network, self._on_road(), self._lane
        try:
            if self._reference is not None:
                other = self.world.present(self._reference, self.element).place
                lane = network.lane_beside(other, lane * other.direction)
                if other.road is not place.road:
                    lane = self._same_lane_here(network.in_lane(other, lane), place)
            place = network.in_lane(place, lane)
        except InputError as error:
            self.element.refuse(f"cannot take {self.actor.name} to lane {lane}: {error}")
        self.actor.scripted_place = place
        self._from, self._to = place.offset * place.direction, self._offset * place.direction
        self._done, self._span = 0.0, self._dynamics.span(self._to - self._from)

    def _same_lane_here(self, other: Place, place: Place) -> int:
        """Lanes are numbered road by road, so follow the reference's to where the actor is."""
        network = self.world.network
        if (apart := network.separation(other, place)) is None:
            return other.lane
        beside = network.advance(other, apart[0], 0.0, along_reference=True)
        return beside.lane if beside.road is place.road else other.lane

    def move(self, time_step: float) -> Place:
        actor, shape = self.actor, self._dynamics.shape
        place, travel = actor.scripted_place, abs(actor.speed) * time_step
        if not self._span:
            self.end()
            return self._moved(actor.speed * time_step, self._to, 0.0)
        if not travel:
            return place
        now = place.offset * place.direction
        progress = time_step
        if self._dynamics.dimension == "distance":
            slope = (
                shape.between(self._from, self._to, self._done + travel, self._span) - now
            ) / travel
            progress = travel / math.hypot(1, slope)
        aside = shape.between(self._from, self._to, self._done + progress, self._span) - now
        if abs(aside) > travel:  # too slow to keep to the timing
            progress, aside = progress * travel / abs(aside), math.copysign(travel, aside)
        self._done += progress
        ahead = math.copysign(math.sqrt(travel**2 - aside**2), actor.speed)
        if self._done >= self._span - 1e-9 and abs(now + aside - self._to) < 1e-6:
            self.end()
            return self._moved(ahead, self._to, 0.0)
        yaw = math.atan2(aside * math.copysign(1, actor.speed), abs(ahead))
        return self._moved(ahead, now + aside, yaw)


class LaneOffset(_Sideways):
    """Moves to an offset from the centre of the actor's lane."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only("continuous", "LaneOffsetActionDynamics LaneOffsetTarget")
        dynamics = element.child("LaneOffsetActionDynamics")
        dynamics.only("dynamicsShape maxLateralAcc")
        self._shape = SHAPES[dynamics.choice("dynamicsShape", SHAPES)]
        self._acceleration = dynamics.amount("maxLateralAcc", math.inf)
        target = element.child("LaneOffsetTarget").child(
            "AbsoluteTargetLaneOffset", "RelativeTargetLaneOffset"
        )
        is_relative = target.tag == "RelativeTargetLaneOffset"
        target.only("value entityRef" if is_relative else "value")
        self._offset = target.number("value")
        self._reference = world.entity(target) if is_relative else None
        self._is_continuous = element.flag("continuous")

    def start(self) -> None:
        if self.actor.is_driven or self.actor.is_deleted:
            self.stop()
            return
        place = self._on_road()
        self._from, self._to = place.offset * place.direction, self._target(place)
        bend = self._shape.bend * abs(self._to - self._from)
        self._elapsed = self._duration = 0.0
        if bend:
            self._duration = (
                math.sqrt(bend / self._acceleration) if self._acceleration else math.inf
            )

    def _target(self, place: Place) -> float:
        if self._reference is None:
            return self._offset * place.direction
        other = self.world.present(self._reference, self.element).place
        if (apart := self.world.network.separation(place, other)) is None:
            self.element.refuse(f"finds no road from {self.actor.name} to {self._reference.name}")
        facing = 1 if math.cos(other.lane_heading - place.lane_heading) > 0 else -1
        if other.road is place.road:
            facing = other.direction * place.direction
        return place.offset * place.direction + apart[1] + self._offset * facing

    def move(self, time_step: float) -> Place:
        place, ahead = self.actor.scripted_place, self.actor.speed * time_step
        reference = self._reference
        if (
            self._is_continuous
            and reference
            and reference.is_present
            and reference is not self.actor
        ):
            self._to = self._target(place)
        self._elapsed += time_step
        left = self._shape.between(self._from, self._to, self._elapsed, self._duration)
        yaw = 0.0
        if self._elapsed < self._duration - 1e-9:
            yaw = math.atan((left - place.offset * place.direction) / ahead) if ahead else 0.0
        elif not self._is_continuous:
            self.end()
        return self._moved(ahead, left, yaw)
