"""The cars on highway-env's road: where they start, and how the neighbours drive.

highway-env's y axis points to the right of the road. Everything that users see has it to the left.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from ast_sampling import InputError, one_of

from ..adapter import Channel, number, table, warn_once
from ..geometry import Box

LENGTH, WIDTH, LANE_WIDTH = 5.0, 2.0, 4.0
ROAD_FROM, ROAD_TO = -1000.0, 20_000.0
TOP_SPEED = 40.0

CHANNELS = {
    "acceleration": Channel("m/s²", 0.0, 1.0, -8.0, 3.0, memory=1.0),
    "steering": Channel("rad", 0.0, 0.005, -0.03, 0.03, memory=1.0),
    "sensor_x": Channel("m", 0.0, 1.0, -5.0, 5.0, memory=1.0),
    "sensor_y": Channel("m", 0.0, 0.2, -1.0, 1.0, memory=1.0),
    "sensor_speed": Channel("m/s", 0.0, 0.5, -2.5, 2.5, memory=1.0),
}

# What a neighbour's tyres and engine allow, in m/s². highway-env itself has no limit sideways.
_HARDEST_BRAKING, _HARDEST_ACCELERATION, _HARDEST_CORNERING = 8.0, 3.0, 4.0
_LANE_KEEPING_SECONDS = 1.2


class Start(NamedTuple):
    """Where a car starts, and the lane that it changes to after `change_at` seconds."""

    lane: int
    x: float
    speed: float
    to_lane: int
    change_at: float

    @classmethod
    def read(cls, name: str, given: Any, lanes: int) -> Self:
        values = table(name, given)
        for key in values:
            one_of(f"key of {name}:", key, cls._fields[:3] if name == "ego" else cls._fields)
        if missing := [key for key in cls._fields[:3] if key not in values]:
            raise InputError(f"{name}.{missing[0]} is missing")
        if "change_at" in values and values.get("to_lane", values["lane"]) == values["lane"]:
            warn_once(f"{name}.change_at", "without a to_lane to change to")
        values = {"to_lane": values["lane"], "change_at": 0.0} | values
        for key in ("lane", "to_lane"):
            if not number(f"{name}.{key}", values[key], 0, lanes - 1).is_integer():
                raise InputError(f"{name}.{key} must be a whole number, not {values[key]}")
        return cls(
            int(values["lane"]),
            number(f"{name}.x", values["x"], ROAD_FROM, ROAD_TO / 2),
            number(f"{name}.speed", values["speed"], 0, TOP_SPEED),
            int(values["to_lane"]),
            number(f"{name}.change_at", values["change_at"], -math.inf, math.inf),
        )

    def place(self, vehicle_class: Any, road: Any) -> Any:
        speed = min(max(self.speed, 0.0), TOP_SPEED)  # a searched one may be any number
        vehicle = vehicle_class(road, [self.x, self.lane * LANE_WIDTH], 0.0, speed)
        vehicle.timer = 0.0  # MOBIL's clock, which would otherwise depend on x
        road.vehicles.append(vehicle)
        return vehicle


def network(lanes: int, start: float = ROAD_FROM) -> Any:
    from highway_env.road.road import RoadNetwork

    return RoadNetwork.straight_road_network(lanes, start, ROAD_TO - start, speed_limit=TOP_SPEED)


def check_sizes() -> None:
    """Refuse sizes that a script has set on highway-env's classes: gaps would not follow them."""
    from highway_env.road.lane import StraightLane
    from highway_env.vehicle.behavior import IDMVehicle
    from highway_env.vehicle.controller import MDPVehicle

    sizes = [(StraightLane, "DEFAULT_WIDTH", LANE_WIDTH)]
    for kind in (IDMVehicle, MDPVehicle):
        sizes += [(kind, "LENGTH", LENGTH), (kind, "WIDTH", WIDTH)]
    for kind, name, usual in sizes:
        if (size := getattr(kind, name)) != usual:
            raise InputError(
                f"{kind.__name__}.{name} has been set to {size}, and Highway needs {usual:g}. "
                "For other sizes, use GymnasiumSystem"
            )


def box_of(vehicle: Any) -> Box:
    x, y = vehicle.position.tolist()
    return Box(x, -y, -float(vehicle.heading), LENGTH, WIDTH)


def drive(vehicle: Any, start: Start, time: float, dt: float, errors: Mapping[str, float]) -> None:
    """Choose a neighbour's controls: IDM and lane keeping, plus its driver's errors."""
    vehicle.enable_lane_change, vehicle.KP_LATERAL = False, 1 / _LANE_KEEPING_SECONDS
    if time + dt / 2 > start.change_at:
        vehicle.target_lane_index = (*vehicle.lane_index[:2], start.to_lane)
    vehicle.act()
    hardest_braking = min(_HARDEST_BRAKING, vehicle.speed / dt)  # it never reverses
    # IDM divides by the speed that it wants, and so creeps when that is 0.
    intended = vehicle.action["acceleration"] if vehicle.target_speed else -vehicle.speed / dt
    acceleration = intended + errors["acceleration"]
    steering = vehicle.action["steering"] - errors["steering"]
    sharpest = math.atan2(_HARDEST_CORNERING * LENGTH, vehicle.speed**2)
    vehicle.action = {
        "acceleration": min(max(acceleration, -hardest_braking), _HARDEST_ACCELERATION),
        "steering": min(max(steering, -sharpest), sharpest),
    }


@contextlib.contextmanager
def misperceived(vehicle: Any, errors: Mapping[str, float]) -> Iterator[None]:
    """Puts a neighbour where the ego believes it is, though still in its true lane."""
    position, speed = vehicle.position, vehicle.speed
    vehicle.position = position + [errors["sensor_x"], -errors["sensor_y"]]  # noqa: RUF005
    vehicle.speed = speed + errors["sensor_speed"]
    try:
        yield
    finally:
        vehicle.position, vehicle.speed = position, speed
