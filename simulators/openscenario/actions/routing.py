"""Actions that give an entity a route or a trajectory."""

import math

from .. import positions, routes, trajectories
from ..document import Element
from ..entities import Entity
from ..roads import Place
from ..world import World
from .base import LATERAL, LONGITUDINAL, PrivateAction, Steering

_NEEDS_TIMES = "needs a trajectory whose times are all given, and not all the same"


class AssignRoute(PrivateAction):
    """Says which way the actor takes at junctions."""

    suits_a_driver = True

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(children="Route CatalogReference")
        self._route = world.checked(element.child("Route"))

    def start(self) -> None:
        self.actor.route = routes.read(self._route, self.world)


class AcquirePosition(PrivateAction):
    """Gives the actor the shortest route to a position."""

    suits_a_driver = True

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(children="Position")
        self._position = world.checked(element.child())

    def start(self) -> None:
        here = self.world.present(self.actor, self.element).place
        goal = positions.resolve(self._position, self.world)
        self.actor.route = routes.between(self.world.network, here, goal)


class FollowTrajectory(Steering):
    """Moves along a curve: by its times if there is `<Timing>`, or else at the actor's speed."""

    suits_a_driver = True  # as its lane

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(
            "initialDistanceOffset",
            "TimeReference TrajectoryFollowingMode TrajectoryRef Trajectory CatalogReference",
        )
        # With no model of a driver to lag behind the curve, the two modes are one.
        element.child("TrajectoryFollowingMode").choice("followingMode", ("position", "follow"))
        self._shape = world.checked((element.find("TrajectoryRef") or element).child("Trajectory"))
        actor.can_be_placed = True
        self._start_s = element.amount("initialDistanceOffset", 0.0)
        element.child("TimeReference").only(children="None Timing")
        self._timing = timing = element.child("TimeReference").find("Timing")
        if timing is not None:
            timing.only("domainAbsoluteRelative scale offset")
            self.domains = LATERAL | LONGITUDINAL
            domain = timing.choice("domainAbsoluteRelative", ("absolute", "relative"))
            self._is_relative = domain == "relative"
            self._scale, self._offset = timing.number("scale"), timing.number("offset")
            if self._scale <= 0:
                timing.refuse_value("scale", "a positive number")
            parts = self._shape.child("Shape").child()
            times = {
                each.number(name)
                for each in (parts, *parts.children())
                for name in ("time", "startTime", "stopTime", "timeStart", "timeEnd")
                if each.has(name)
            }
            if len(times) < 2:
                timing.refuse(_NEEDS_TIMES)
            if self._start_s:
                element.refuse("with both initialDistanceOffset and <Timing> is not supported")

    def start(self) -> None:
        actor = self.actor
        here = actor.scripted_place if actor.is_present else None
        self._curve = curve = trajectories.read(self._shape, self.world, here)
        if self._start_s > curve.length + 1e-6:
            self.element.refuse_value("initialDistanceOffset", f"at most {curve.length:g}")
        s = self._start_s
        if self._timing is not None:
            if curve.times is None:
                self._timing.refuse(_NEEDS_TIMES)
            self._zero = self._offset + (self.world.time if self._is_relative else 0.0)
            self._lead = 0.0  # what the disturbance of speed has added up to
            s = self._timed_s = curve.s_at(self._clock(0.0))
        if actor.is_driven:
            s = curve.s_of(actor.x, actor.y)
        # Unless it is told how to face, an entity in reverse backs along the curve.
        self._is_backing = (
            not curve.is_oriented and self._timing is None and actor.scripted_speed < 0
        )
        actor.trajectory, actor.trajectory_s = curve, s
        actor.trajectory_sign = self._facing_sign(s)
        actor.put(self._place_at(s, here))
        if self._timing is not None:
            speed = curve.speed_at(self._clock(0.0)) / self._scale
            actor.set_speed(speed * actor.trajectory_sign)
            actor.target_speed = actor.scripted_speed

    def advance(self, time_step: float) -> None:
        if self._timing is None or not time_step:
            return
        actor, curve, clock = self.actor, self._curve, self._clock(time_step)
        s = curve.s_at(min(clock, curve.end_time))
        overrun = max(clock - curve.end_time, 0.0) * self._scale
        actor.trajectory_sign = self._facing_sign(s)
        if overrun < time_step - 1e-9:
            actor.set_speed(actor.trajectory_sign * (s - self._timed_s) / (time_step - overrun))
            actor.target_speed = actor.scripted_speed
        self._lead += actor.trajectory_sign * actor.extra_speed() * time_step
        self._timed_s = s + abs(actor.scripted_speed) * min(overrun, time_step)

    def move(self, time_step: float) -> Place:
        actor, curve = self.actor, self._curve
        travel = actor.trajectory_sign * actor.speed * time_step
        s = actor.trajectory_s + travel if self._timing is None else self._timed_s + self._lead
        if self._timing is None and curve.is_closed:
            s %= curve.length
        actor.trajectory_s = s
        place = self._place_at(s, actor.scripted_place)
        if self._timing is not None and not self._lead:  # it may turn on the spot
            place = place.facing(curve.pose_at(self._clock(time_step))[2])
        self._end_if_due(travel, time_step)
        return place

    def keep_up(self, time_step: float) -> None:
        actor = self.actor
        x, y, heading = self._curve.at(actor.trajectory_s)
        travel = (actor.x - x) * math.cos(heading) + (actor.y - y) * math.sin(heading)
        actor.trajectory_s += travel
        self._end_if_due(travel, time_step)

    def end(self) -> None:
        if self.is_running:
            self.actor.trajectory, self.actor.keeps_to_lane = None, True
        super().end()

    def _end_if_due(self, travel: float, time_step: float) -> None:
        curve, s = self._curve, self.actor.trajectory_s
        if self._timing is not None:
            is_due = self._clock(time_step) >= curve.end_time - 1e-9
        else:
            is_due = not curve.is_closed and (s >= curve.length if travel > 0 else travel < 0 >= s)
        if is_due:
            self.end()

    def _clock(self, later: float) -> float:
        """The trajectory's own time. Until its first vertex is due, the actor waits there."""
        return max((self.world.time + later - self._zero) / self._scale, self._curve.start_time)

    def _facing(self, s: float) -> float:
        return self._curve.facing(s) + (math.pi if self._is_backing else 0.0)

    def _facing_sign(self, s: float) -> int:
        return -1 if math.cos(self._facing(s) - self._curve.at(s)[2]) < -1e-6 else 1

    def _place_at(self, s: float, near: Place | None) -> Place:
        x, y, _ = self._curve.at(s)
        return self.world.network.locate(x, y, self._facing(s), near, self.actor.route)
