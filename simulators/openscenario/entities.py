"""A scenario's road users and objects, and how each moves in a step."""

import math
from typing import TYPE_CHECKING

from ..adapter import warn_once
from ..geometry import Box
from .document import Element
from .roads import Network, Place
from .roads.curves import shifted

if TYPE_CHECKING:
    from .actions.base import Motion, Steering
    from .routes import Route
    from .trajectories import Trajectory

_STANDING = 1e-3  # m/s
_ALONG = math.cos(math.radians(10))  # at a wider angle to its lane, an entity does not follow it
_CATEGORY = {
    "Vehicle": "vehicleCategory",
    "Pedestrian": "pedestrianCategory",
    "MiscObject": "miscObjectCategory",
}


class Entity:
    """One `<ScenarioObject>`, in metres, seconds and radians.

    Actions write `scripted_speed` and `scripted_place`. The entity's real state adds the
    disturbances to those, or is what a driver gave.

    Attributes:
        x, y, heading, speed: Of the reference point, which for a vehicle is the rear axle's middle.
        centre_x, centre_y: The centre of the bounding box, in the entity's own frame.
        speed_disturbance: Added to the scripted speed, and never larger than it: so what stands
            stays, and nothing turns back.
        lateral_disturbance: To the left of the scripted path.
        target_speed: That of the latest action to ask for one, whether it is driven or not.
        can_be_placed: Whether the scenario has any action that gives it a position.
        keeps_to_lane: Whether it follows its lane whichever way it faces, as it does in esmini
            once a trajectory has ended.
        is_driven: Whether `drive` moves it, in place of the storyboard.
        controller_domains: Which of "lateral" and "longitudinal" the scenario has activated.
        trajectory_s, trajectory_sign: How far it is along its `trajectory`, and 1 if it faces
            toward the end of that, or else -1.
    """

    def __init__(self, element: Element, network: Network) -> None:
        element.only("name", "CatalogReference ObjectController " + " ".join(_CATEGORY))
        self.name, self.element, self.network = element.text("name"), element, network
        self.has_controller = bool(element.children("ObjectController"))
        self.controller_domains: set[str] = set()
        self._describe(element.child(*_CATEGORY))

        self.is_present = self.is_deleted = self.is_driven = self.can_be_placed = False
        self.keeps_to_lane = False
        self.x = self.y = self.heading = self.speed = self.acceleration = 0.0
        self.scripted_speed = self.speed_disturbance = self.lateral_disturbance = 0.0
        self.target_speed = 0.0
        self.travelled = self.standing_time = 0.0
        self.scripted_place: Place = Network().locate(0.0, 0.0, 0.0)
        self.route: Route | None = None
        self.trajectory: Trajectory | None = None
        self.trajectory_s, self.trajectory_sign = 0.0, 1
        self.actions: list[Motion] = []
        self.steering: Steering | None = None
        self._place: Place | None = None
        self._last_place: Place | None = None
        self._straight_to: Place | None = None
        self._driven_to: tuple[float, float, float, float] | None = None
        self._last_speed = 0.0

    def _describe(self, body: Element) -> None:
        self.kind, self.category = body.tag, body.text(_CATEGORY[body.tag])
        # A hitch alone pulls nothing, but a <Trailer> does.
        body.only(
            f"name mass model model3d role {_CATEGORY[body.tag]}",
            "ParameterDeclarations BoundingBox Performance Axles Properties TrailerHitch "
            "TrailerCoupler",
        )
        box = body.child("BoundingBox")
        centre, size = box.child("Center"), box.child("Dimensions")
        self.centre_x, self.centre_y = centre.number("x"), centre.number("y")
        self.length, self.width = size.amount("length"), size.amount("width")
        self.height, self.mass = size.amount("height"), body.amount("mass", 0.0)
        self.max_speed = self.max_acceleration = self.max_deceleration = math.inf
        if (limits := body.find("Performance")) is not None:
            # The limits on jerk bind only in followingMode="follow", which is refused.
            limits.only(
                "maxSpeed maxAcceleration maxDeceleration maxAccelerationRate maxDecelerationRate"
            )
            self.max_speed = limits.amount("maxSpeed")
            self.max_acceleration = limits.amount("maxAcceleration")
            self.max_deceleration = limits.amount("maxDeceleration")
        self.wheelbase = self.max_steering = 0.0
        if (axles := body.find("Axles")) and (front := axles.find("FrontAxle")):
            self.wheelbase = front.number("positionX") - axles.child("RearAxle").number("positionX")
            self.max_steering = front.number("maxSteering")

    @property
    def controller_active(self) -> bool:
        return bool(self.controller_domains)

    @property
    def centre(self) -> tuple[float, float]:
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return (
            self.x + self.centre_x * cos - self.centre_y * sin,
            self.y + self.centre_x * sin + self.centre_y * cos,
        )

    @property
    def box(self) -> Box:
        x, y = self.centre
        return Box(x, y, self.heading, self.length, self.width)

    @property
    def place(self) -> Place:
        """Where the reference point really is on the road."""
        if self._place is None:
            near = self._last_place if self.is_driven else self.scripted_place
            self._place = self._last_place = self.network.locate(
                self.x, self.y, self.heading, near, self.route
            )
        return self._place

    @property
    def way(self) -> float:
        """The direction in which a positive speed takes it."""
        follows_lane = not (self.is_driven or self.steering or self._goes_straight())
        return self.scripted_place.lane_heading if follows_lane else self.heading

    def drive(self, x: float, y: float, heading: float, speed: float) -> None:
        """Give a driven entity the state that it has at the end of the coming step."""
        self._driven_to = x, y, heading, speed

    def set_speed(self, speed: float) -> None:
        self.scripted_speed = speed
        if not self.is_driven:
            self.speed = speed + self.extra_speed() if self.speed_disturbance else speed

    def extra_speed(self) -> float:
        most = abs(self.scripted_speed)
        return max(-most, min(most, self.speed_disturbance))

    def put(self, place: Place) -> None:
        """Set the scripted place at once. A driven entity stays where it is."""
        if self.is_driven:
            return
        self.is_present = not self.is_deleted
        self.scripted_place = self._last_place = place
        self.x, self.y, self.heading = place.x, place.y, place.heading
        self._place = place if self.steering is None else None
        if aside := self.lateral_disturbance:
            self.x -= aside * math.sin(place.heading)
            self.y += aside * math.cos(place.heading)
            self._place = None

    def move(self, time_step: float) -> None:
        x, y = self.x, self.y
        if self.is_driven:
            if self._driven_to is not None:
                self.x, self.y, self.heading, self.speed = self._driven_to
                self._place = None
            if self.steering is not None:
                self.steering.keep_up(time_step)
        else:
            if self._driven_to is not None:  # handed back, so the script goes on from here
                self.scripted_place, self.scripted_speed = self.place, self.speed
                self._driven_to = None
            self.set_speed(self.scripted_speed)
            if self.steering is not None:
                self.put(self.steering.move(time_step))
            elif self._goes_straight():
                self.put(self._straight_on(self.speed * time_step))
            else:
                self.put(self.along_lane(self.speed * time_step))
        if time_step:
            self.travelled += math.hypot(self.x - x, self.y - y)
            self.acceleration = (self.speed - self._last_speed) / time_step
            is_standing = abs(self.speed) < _STANDING and abs(self._last_speed) < _STANDING
            self.standing_time = self.standing_time + time_step if is_standing else 0.0
        self._last_speed = self.speed

    def _goes_straight(self) -> bool:
        """Once it has set off across its lane, no other lane that it meets turns it."""
        place = self.scripted_place
        is_across = math.cos(place.heading - place.lane_heading) < _ALONG
        return (is_across or place is self._straight_to) and not self.keeps_to_lane

    def _straight_on(self, distance: float) -> Place:
        start = self.scripted_place
        if not distance:
            return start
        if start is not self._straight_to:
            warn_once(
                f"{self.element.where}: the lane",
                f"on {self.name}, which faces across it, and so goes the way that it faces. "
                "In esmini it would slide along the lane",
            )
        x, y = shifted(start.x, start.y, start.heading, distance, 0.0)
        self._straight_to = self.network.locate(x, y, start.heading, start, self.route)
        return self._straight_to

    def along_lane(self, distance: float, offset: float | None = None) -> Place:
        """The scripted place after `distance`, at the same angle to the lane.

        At a road's dead end the entity stops.
        """
        start = self.scripted_place
        if not distance and offset is None:
            return start
        place = self.network.advance(start, distance, offset, self.route)
        if place.is_past_end and not start.is_past_end:
            self.set_speed(0.0)
            return start
        if yaw := start.heading - start.lane_heading:
            return place._replace(heading=place.lane_heading + yaw)
        return place
