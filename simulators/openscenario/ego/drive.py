"""One run of a scenario with the ego taken out of its hands, and what counts as a collision."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..player import Player
from .channels import PERCEPTION, disturb, misread
from .controllers import Decide, read_commands
from .course import Course
from .reference import DANGER, TOP_SPEED, ReferenceDriver
from .sensor import Sensor
from .traffic import Track
from .vehicle import Bicycle, Vehicle
from .view import Detection, LaneView, View

FAR = 1000.0  # m: the gap when there is nobody
NEVER = 100.0  # s: the time to collision when none is coming
_STANDING = 0.1  # m/s
# In the distance, a metre beside the ego's path counts as many, or parked cars and the next lane
# would hide how close the real encounter comes.
_BESIDE = 20.0
_NOT_ROAD = {"none", "border", "sidewalk", "walking", "curb", "median", "rail"}


@dataclass(frozen=True)
class Setup:
    """What is the same in every run. An action here has a value for every channel.

    Attributes:
        others: The other entities. An action starts with the speed and lateral position of each,
            and goes on with `PERCEPTION` and the dropout.
        waits: Whether the ego follows the script until the scenario activates its controller.
    """

    ego: str
    others: Sequence[str]
    waits: bool
    sensor: Sensor
    vehicle: Vehicle
    every_contact: bool


class Drive(ABC):
    """Steps the player and judges the ego. A subclass says how the ego moves.

    Attributes:
        gap, distance, time_to_collision: The least over the others, in the last step.
        hit: What the ego has collided with. If several, the one at the highest `impact_speed`.
        is_run_into: Whether another has hit it from behind in its lane, or backed into it at rest.
    """

    def __init__(self, player: Player, setup: Setup) -> None:
        self.player, self._setup, self._dt = player, setup, player.time_step
        self.entity = entity = player.entities[setup.ego]
        self.ego = Track(entity)
        self.tracks = [Track(player.entities[name]) for name in setup.others]
        self.hit: Track | None = None
        self.is_run_into = False
        self._excused: set[str] = set()  # for as long as they touch it
        self.impact_speed = 0.0
        self._is_reversing = (entity.speed or entity.target_speed) < 0
        # With nobody to come near, the distance is plainly that to the lane's edge.
        self._edge_weight = _BESIDE if any(x.entity.can_be_placed for x in self.tracks) else 1.0
        self._lay_course()
        self._measure()

    @property
    def heading(self) -> float:
        """The way of travel."""
        return self.entity.heading + math.pi * self._is_reversing

    @property
    def set_speed(self) -> float:
        wanted = self.entity.target_speed
        return max(-wanted if self._is_reversing else wanted, 0.0)

    @property
    def is_over(self) -> bool:
        """Whether the scenario has stopped, which does not save an ego that is about to crash."""
        return self.player.is_over and (
            self.time_to_collision > DANGER or abs(self.entity.speed) < _STANDING
        )

    @property
    def is_past_end(self) -> bool:
        """Whether it has driven off the end of the road, of which the view gives no warning."""
        return self.s > self.course.dead_end and self.entity.place.is_past_end

    def step(self, action: Sequence[float]) -> None:
        entity, dt = self.entity, self._dt
        for index, track in enumerate(self.tracks):
            disturb(track.entity, action[2 * index], action[2 * index + 1], dt)
        changes_gear = not entity.speed and entity.target_speed * (1 - 2 * self._is_reversing) < 0
        if not entity.is_driven and entity.speed:
            changes_gear = (entity.speed < 0) != self._is_reversing
        self._is_reversing ^= changes_gear
        takes_over = not entity.is_driven and (entity.controller_active or not self._setup.waits)
        # The script may have moved it to another lane, or given it another way to go.
        has_left = takes_over and self.player.time > 0
        if changes_gear or has_left or self._has_new_way():
            self._lay_course()
            self._follow(0.0)
        if takes_over or (changes_gear and entity.is_driven):
            entity.is_driven = True
            self._take_over()
        self._look(action)
        if entity.is_driven:
            x, y, heading, speed = self._move(action)
            if self._is_reversing:
                heading, speed = heading - math.pi, -speed
            entity.drive(x, y, heading, speed)
        self.player.step()
        self._measure()

    def _has_new_way(self) -> bool:
        (trajectory, route), entity = self.course.source, self.entity
        if entity.trajectory is not None:
            return entity.trajectory is not trajectory
        return trajectory is not None or entity.route is not route

    @abstractmethod
    def _take_over(self) -> None: ...

    @abstractmethod
    def _move(self, action: Sequence[float]) -> tuple[float, float, float, float]:
        """The ego's x, y, way of travel and speed at the end of this step."""

    def _look(self, action: Sequence[float]) -> None:  # noqa: B027
        """Called at every step, before the ego is taken over too."""

    def _lay_course(self) -> None:
        self.course = Course(self.player.network, self.entity, self.heading)
        self.s = self.ego.s = 0.0
        for track in self.tracks:
            track.s = 0.0

    def _follow(self, time_step: float) -> None:
        """Bring the tracks up to date, after a step of this length."""
        entity, course = self.entity, self.course
        course.limit = self.s + max(self._setup.sensor.range, 150.0) + 20
        self.s, self.offset, self.tangent = course.locate(entity.x, entity.y, self.s)
        self.ego.update(course, time_step)
        for track in self.tracks:
            track.update(course, time_step)
        self.others = [track for track in self.tracks if track.is_present]

    def _measure(self) -> None:
        self._follow(self._dt)
        ego, least, distance, soonest = self.ego, FAR, math.inf, NEVER
        for other in self.others:
            gap = ego.gap_to(other)
            least, other.closest = min(least, gap), min(other.closest, gap)
            if gap > 0:
                self._excused.discard(other.name)
                gap += _BESIDE * max(ego.room_beside(other), 0.0)
                soonest = min(soonest, ego.time_to_collision(other))
            elif self._is_blameless(other):
                gap = _STANDING
            else:
                soonest, speed = 0.0, math.hypot(other.vx - ego.vx, other.vy - ego.vy)
                if self.hit is None or speed > self.impact_speed:
                    self.hit, self.impact_speed = other, speed
            distance = min(distance, gap)
        room = (self.course.width(self.s) - ego.box.width) / 2 - abs(self.offset)
        self.is_off_road = room < -ego.box.width / 2 and self._is_off_road()
        if self.is_off_road:
            distance = min(distance, 0.0)
        elif not self.others or room < 0:
            distance = min(distance, self._edge_weight * max(room + ego.box.width / 2, 0.01))
        self.gap, self.distance, self.time_to_collision = least, distance, soonest

    def _is_blameless(self, other: Track) -> bool:
        """Scripted road users never react, and so run into an ego that has done no wrong."""
        if self._setup.every_contact or other.name in self._excused:
            return other.name in self._excused
        ego = self.ego
        is_standing = ego.moved < _STANDING * self._dt
        # Where it was as the step began, since a fast one may be anywhere by its end.
        behind = ego.s - other.s + (other.along - ego.along) * self._dt
        comes_from_behind = (
            behind > (ego.depth + other.depth) / 2 - 0.1
            and other.along > ego.along
            and math.cos(other.yaw) > 0.7
            and abs(ego.offset) + ego.span / 2 < self.course.width(self.s) / 2
        )
        if is_standing and other.kind in ("pedestrian", "bicycle"):
            self._excused.add(other.name)
        elif comes_from_behind or (is_standing and other.entity.speed < 0):
            self._excused.add(other.name)
            self.is_run_into = True
        return other.name in self._excused

    def _is_off_road(self) -> bool:
        network, place = self.player.network, self.entity.place
        if place.road is None or place.road.junction is not None:
            return False
        is_beyond = abs(place.offset) > network.lane_width(place) / 2 + 0.01
        return is_beyond or network.lane_type(place) in _NOT_ROAD


class ControlledDrive(Drive):
    """The controller under test drives, by what the sensor tells it."""

    def __init__(self, player: Player, setup: Setup, decide: Decide) -> None:
        super().__init__(player, setup)
        self._decide = decide
        self._scans: list[list[Detection]] = []
        self.steering = 0.0

    def _take_over(self) -> None:
        self._car = car = Bicycle(self._setup.vehicle, self.entity, self.heading, self._dt)
        car.steering = math.atan(car.wheelbase * self.course.curvature(self.s))

    def _look(self, action: Sequence[float]) -> None:
        sensor = self._setup.sensor
        scan = sensor.detect(self.ego, self.heading, self.others)
        dx, dy, faster, _, _, lost = action[-len(PERCEPTION) - 1 :]
        if lost > 0:
            reach = (1 - lost) * sensor.range
            scan = [each for each in scan if math.hypot(each.x, each.y) < reach]
        if dx or dy or faster:
            scan = [misread(each, dx, dy, faster) for each in scan]
        self._scans.append(scan)

    def _move(self, action: Sequence[float]) -> tuple[float, float, float, float]:
        car, course, s, dt, entity = self._car, self.course, self.s, self._dt, self.entity
        lane_error, delay = action[-3:-1]
        age = max(round((self._setup.sensor.latency + delay) / dt), 0)
        lane = LaneView(
            self.offset + lane_error,
            math.remainder(car.heading - self.tangent, math.tau),
            course.curvature(s),
            course.curvature(s + car.speed / 2),
            course.width(s),
        )
        view = View(
            self.player.time,
            dt,
            car.speed,
            self.set_speed,
            car.acceleration,
            car.steering,
            car.x,
            car.y,
            car.heading,
            entity.length,
            entity.width,
            car.wheelbase,
            self._is_reversing,
            lane,
            tuple(self._scans[max(len(self._scans) - 1 - age, 0)]),
        )
        car.step(*read_commands(self._decide(view), view))
        self.steering = car.steering
        return car.x, car.y, car.heading, car.speed


class ReferenceDrive(Drive):
    """The regulation's driver drives, by the truth."""

    _driver: ReferenceDriver | None = None
    _course: Course | None = None
    _top_speed = 0.0

    def _take_over(self) -> None:
        speed, limits = abs(self.entity.speed), self._setup.vehicle.limits(self.entity)
        self._driver = ReferenceDriver(self.player.network, speed, self._dt, limits)

    def _move(self, action: Sequence[float]) -> tuple[float, float, float, float]:
        driver = self._driver
        assert driver is not None
        if self._course is not self.course:
            self._course, self._kept_offset = self.course, self.offset
        self._top_speed = max(self._top_speed, driver.speed)
        scene = self.course, self.ego, self.heading, self.others
        way = driver.advance(self.player.time, self.set_speed, *scene)
        return *self.course.pose(self.s + way, self._kept_offset), driver.speed

    def danger_since(self, name: str) -> float:
        return math.inf if self._driver is None else self._driver.danger_since(name)

    def covers(self, name: str) -> bool:
        """Whether the regulation models the encounter with this entity, as it went in this run."""
        is_slow = self._top_speed <= TOP_SPEED + 0.01 and not self._is_reversing
        return self._driver is not None and is_slow and name in self._driver.modelled
