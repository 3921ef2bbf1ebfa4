"""SUMO's vehicles and pedestrians: where they are, and how each is disturbed."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from ast_sampling import InputError

from ..adapter import Channel
from ..geometry import Box, Move, Point, turn_of
from .network import Network, Track
from .sweeps import LONGEST_RIGID, AlongLanes, Straight, Sweep

_SIGHT = Channel("s", 12.0, 3.0, 0.0, 24.0, memory=3.0)
_SLOWEST_SEEN = 5.0  # m/s; a slower ego is noticed from as far away as one at this speed
_IGNORED = "junctionModel.ignoreIDs"
_RECOVERY_SECONDS = 5.0
_GENTLE_BRAKING = 1.0
_LANE_JUMP = 1.0
_LONGEST_SIDESTEP = 7.0  # m; beyond this and what its speed allows, one has been put elsewhere
_ALIGNED = math.cos(math.pi / 4)
_WALKING_AREA = re.compile(r":.*_w\d+_0")
_KINDS = {"bicycle": "bicycle", "pedestrian": "pedestrian"} | dict.fromkeys(
    ("truck", "trailer", "bus", "coach"), "truck"
)
# Of SUMO's speed mode: the bit that keeps braking comfortable, and the mode with no checks.
_COMFORTABLE, _UNCHECKED = 4, 32
_SPEED_SLACK = 0.01  # m/s


class _Place(NamedTuple):
    front: Point
    lane: str
    position: float


def _from_compass(degrees: float) -> float:
    """SUMO's angles run clockwise from north."""
    return math.radians(90 - degrees)


class RoadUser:
    """One that is in the network.

    Attributes:
        lane: Where its front is. Empty if it is parked beside the road, or off the network.
        box, move: Its outline, and the last step, as a rigid box. They are quick to compare.
        pose, sweep: The same as SUMO's lanes bend them. Ask before SUMO's next step.
        has_appeared: Whether it was put here in the last step, rather than having moved here.
    """

    channels: ClassVar[dict[str, Channel]]
    _domain_name: ClassVar[str]
    is_rounded = False

    def __init__(self, sumo: Any, network: Network, identifier: str) -> None:
        self._domain = domain = getattr(sumo, self._domain_name)
        self._network, self.id, self._dt = network, identifier, sumo.simulation.getDeltaT()
        self._size = domain.getLength(identifier), domain.getWidth(identifier)
        self.kind = _KINDS.get(domain.getVehicleClass(identifier), "car")
        self._ignored = domain.getParameter(identifier, _IGNORED)
        self._overlooks, self._sight = False, _SIGHT.mean
        self._look()
        self._before, self._reach, self.has_appeared = self._place, 0.0, True
        self.move: Move = self.box, self.box

    def _look(self) -> None:
        domain = self._domain
        x, y, self.height = domain.getPosition3D(self.id)  # the middle of the front
        self.lane: str = domain.getLaneID(self.id)
        self.speed: float = domain.getSpeed(self.id)
        self._place = _Place((x, y), self.lane, domain.getLanePosition(self.id))
        heading, back = self._heading(), self._size[0] / 2
        centre = x - back * math.cos(heading), y - back * math.sin(heading)
        self.box = Box(*centre, math.remainder(heading, math.tau), *self._size)

    def _heading(self) -> float:
        return _from_compass(self._domain.getAngle(self.id))

    def follow(self, was_teleported: bool) -> None:
        """Take in the step that SUMO has made."""
        before, speed, self._before = self.box, self.speed, self._place
        self._look()
        self.box = self.box._replace(heading=before.heading + turn_of((before, self.box)))
        self._reach = max(speed, self.speed) * self._dt
        moved = math.dist(self._before.front, self._place.front)
        self.has_appeared = was_teleported or moved > 2 * self._reach + _LONGEST_SIDESTEP
        self.move = (self.box, self.box) if self.has_appeared else self._path_from(before)
        for outdated in ("pose", "sweep"):
            vars(self).pop(outdated, None)

    def _path_from(self, before: Box) -> Move:
        raise NotImplementedError

    @property
    def slack(self) -> float:
        """How far `sweep` may lie from `move`."""
        return 0.0

    @cached_property
    def pose(self) -> Sweep:
        return Straight((self.box, self.box), {self.lane} - {""})

    @cached_property
    def sweep(self) -> Sweep:
        return Straight(self.move, {self._before.lane, self.lane} - {""})

    def is_off_road(self) -> bool:
        """Whether it has been put where its lane says nothing of whom it can meet."""
        raise NotImplementedError

    def leaves_lane(self) -> bool:
        """Whether it can meet those in the lanes beside its own."""
        raise NotImplementedError

    def disturb(self, values: Mapping[str, float], ego: "RoadUser", dt: float) -> None:
        """Have it overlook the ego at junctions and crossings while that is beyond its sight."""
        self._sight = values.get("sight", _SIGHT.mean)
        seconds_away = math.dist(self.box[:2], ego.box[:2]) / max(ego.speed, _SLOWEST_SEEN)
        if (overlooks := seconds_away > values.get("sight", math.inf)) != self._overlooks:
            ignored = f"{self._ignored} {ego.id}" if overlooks else self._ignored
            self._domain.setParameter(self.id, _IGNORED, ignored.strip())
            self._overlooks = overlooks

    def wariness(self, ego: "RoadUser") -> float:
        """How many times further from a crash it is than it looks, as long as it would give way.

        Someone who waits at the kerb is equally near whatever their sight, until they step out.
        """
        across = abs(math.sin(self.box.heading - ego.box.heading))
        return 1 + across * max(self._sight, 0) / _SIGHT.std


Key = tuple[type[RoadUser], str]
"""Vehicles and people have separate ids in SUMO."""


class Vehicle(RoadUser):
    _domain_name = "vehicle"
    channels: ClassVar = {
        "acceleration": Channel("m/s²", 0.0, 1.0, -8.0, 3.0, memory=1.0),
        "sight": _SIGHT,
    }

    def __init__(self, sumo: Any, network: Network, identifier: str) -> None:
        super().__init__(sumo, network, identifier)
        domain, self.is_controlled, self._commanded = self._domain, False, -1.0
        self.is_rounded = domain.getShapeClass(identifier).startswith("passenger")
        self._factor = domain.getSpeedFactor(identifier)
        self._mode = domain.getSpeedMode(identifier)
        self._limits = -domain.getEmergencyDecel(identifier), domain.getAccel(identifier)
        self._speed_error = 0.0

    def _path_from(self, before: Box) -> Move:
        # By default SUMO changes lanes in no time, after moving, so the car never drove the
        # diagonal. It is taken to have been in its new lane only at the step's end.
        heading = (before.heading + self.box.heading) / 2
        left_x, left_y = -math.sin(heading), math.cos(heading)
        aside = (self.box.x - before.x) * left_x + (self.box.y - before.y) * left_y
        if abs(aside) < _LANE_JUMP:
            return before, self.box
        x, y = self.box.x - aside * left_x, self.box.y - aside * left_y
        return before, self.box._replace(x=x, y=y)

    @property
    def slack(self) -> float:
        bend = self.box.length / 2 if self.box.length > LONGEST_RIGID else 0.0
        return bend + (self.box.length + self._reach) * abs(turn_of(self.move))

    @cached_property
    def pose(self) -> Sweep:
        if self.lane:
            track, position = self._track(self.lane), self._place.position
            if self._lies_on(track):
                left = _left_of(track, position, self._place.front)
                return AlongLanes(track, (position, position), (left, left), *self._size)
        return super().pose

    @cached_property
    def sweep(self) -> Sweep:
        if self.has_appeared:
            return self.pose
        if not isinstance(self.pose, AlongLanes):
            return super().sweep
        # It has driven in the nearest lane that leads here from where it was.
        lanes = self._network.lanes_of(self._network.lane(self.lane).edge)
        own, before, now = lanes.index(self.lane), self._before, self._place
        for _, lane in sorted((abs(index - own), lane) for index, lane in enumerate(lanes)):
            track = self._track(lane)
            start = track.spans.get(before.lane, (math.inf,))[0] + before.position
            if -1e-6 <= now.position - start <= self._reach + 1:
                left = _left_of(track, start, before.front)
                jumped = lane != self.lane and not self._domain.getLateralLanePosition(self.id)
                sides = left, left if jumped else _left_of(track, now.position, now.front)
                return AlongLanes(track, (start, now.position), sides, *self._size)
        return super().sweep

    def _track(self, lane: str) -> Track:
        # Inside a junction, the route's index is still that of the edge before it.
        driven = self._domain.getRouteIndex(self.id) + lane.startswith(":")
        edges = self._domain.getRoute(self.id)[:driven]
        reach = self.box.length + self._reach + 1 - self._place.position
        return self._network.track(lane, edges, reach, self._before.lane)

    def _lies_on(self, track: Track) -> bool:
        """It does not when it overtakes against the traffic, or has been turned by `moveToXY`."""
        position = self._place.position
        (x, y), (back_x, back_y) = track.point(position), track.point(position - self.box.length)
        return math.cos(math.atan2(y - back_y, x - back_x) - self.box.heading) > _ALIGNED

    def is_off_road(self) -> bool:
        return not self.lane and not self._domain.isStoppedParking(self.id)

    def leaves_lane(self) -> bool:
        if not self.lane:
            return False
        aside = abs(self._domain.getLateralLanePosition(self.id))
        return aside > max(self._network.lane(self.lane).width - self.box.width, 0) / 2 + 1e-6

    def disturb(self, values: Mapping[str, float], ego: RoadUser, dt: float) -> None:
        """Change the speed that its driver aims for. Added to SUMO's choice, it would be undone."""
        super().disturb(values, ego, dt)
        if not (acceleration := values.get("acceleration", 0.0)) and not self._speed_error:
            return
        self._domain.setSpeedFactor(self.id, self._factor)
        usual = max(self._domain.getAllowedSpeed(self.id), 0.1)
        error = self._speed_error * math.exp(-dt / _RECOVERY_SECONDS) + acceleration * dt
        self._speed_error = error = max(error, -usual)
        self._domain.setSpeedFactor(self.id, self._factor * (1 + max(error, 0) / usual))
        # A lower speed factor would only ever make it brake comfortably.
        wanted = max((usual + error - self.speed) / dt, min(acceleration, -_GENTLE_BRAKING))
        holds_back = error < 0 and wanted < self._limits[1]
        self._command(wanted if holds_back else None, self._mode & ~_COMFORTABLE, dt)

    def drive(self, acceleration: float | None, dt: float) -> None:
        """Accelerate whatever is in the way, or with None leave it to SUMO's driver."""
        self.is_controlled |= acceleration is not None
        self._commanded = self._command(acceleration, _UNCHECKED, dt)

    def refuse_help(self) -> None:
        """SUMO brakes for a stop or a lane's end whatever it is told, which could hide a crash."""
        if self.speed < self._commanded - _SPEED_SLACK:
            raise InputError(
                f"SUMO slowed {self.id} to {self.speed:.3g} m/s where the controller asked for "
                f"{self._commanded:.3g}, as it does for a stop on its route or a lane's end. "
                "Remove the stop, or have the controller return None there"
            )

    def _command(self, acceleration: float | None, mode: int, dt: float) -> float:
        """Returns the speed that it has asked for, or -1 for none."""
        self._domain.setSpeedMode(self.id, self._mode if acceleration is None else mode)
        speed = -1.0
        if acceleration is not None:
            possible = min(max(acceleration, self._limits[0]), self._limits[1])
            speed = max(0.0, self.speed + possible * dt)
        self._domain.setSpeed(self.id, speed)
        return speed


def _left_of(track: Track, station: float, point: Point) -> float:
    (x, y), (back_x, back_y) = track.point(station), track.point(station - 0.01)
    heading = math.atan2(y - back_y, x - back_x)
    return (point[1] - y) * math.cos(heading) - (point[0] - x) * math.sin(heading)


class Pedestrian(RoadUser):
    _domain_name = "person"
    channels: ClassVar = {"pace": Channel("m/s", 0.0, 0.3, -1.5, 2.0, memory=2.0), "sight": _SIGHT}

    def __init__(self, sumo: Any, network: Network, identifier: str) -> None:
        self._lanes = sumo.lane
        super().__init__(sumo, network, identifier)
        self.kind = "pedestrian"
        self._usual_speed = self._domain.getMaxSpeed(identifier)
        self._pace = 0.0

    def _heading(self) -> float:
        """The way that they walk. SUMO's angle swings by up to 90° with every step aside.

        It swings about the front, and so would put a shoulder where they have never stepped.
        """
        heading = super()._heading()
        if not self.lane:
            return heading
        if _WALKING_AREA.fullmatch(self.lane):  # it has no direction
            return heading if self.speed or not hasattr(self, "box") else self.box.heading
        along = _from_compass(self._lanes.getAngle(self.lane, self._place.position))
        return along if math.cos(heading - along) >= 0 else along + math.pi

    def is_off_road(self) -> bool:
        if not self.lane or _WALKING_AREA.fullmatch(self.lane):
            return not self.lane
        lane, place = self._network.lane(self.lane), self._place
        return math.dist(Track([(self.lane, lane)]).point(place.position), place.front) > lane.width

    def leaves_lane(self) -> bool:
        return True

    def _path_from(self, before: Box) -> Move:
        return before._replace(heading=self.box.heading), self.box  # people turn on the spot

    def disturb(self, values: Mapping[str, float], ego: RoadUser, dt: float) -> None:
        super().disturb(values, ego, dt)
        if (pace := values.get("pace", 0.0)) != self._pace:
            # At a speed of 0, SUMO would take them to be jammed.
            self._domain.setSpeed(self.id, max(self._usual_speed + pace, 0.05))
            self._pace = pace
