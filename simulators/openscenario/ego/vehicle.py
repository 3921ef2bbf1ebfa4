"""A kinematic bicycle, whose brakes, engine and steering lag and saturate."""

import math
from dataclasses import dataclass, fields

from ...adapter import number
from ..entities import Entity

GRAVITY = 9.80665


@dataclass(frozen=True)
class Vehicle:
    """How the ego answers its commands. A limit that is None is the scenario's, for that vehicle.

    Attributes:
        acceleration_lag, steering_lag: First-order time constants, in seconds.
        max_acceleration, max_deceleration: In m/s², both positive.
        max_steering, max_steering_rate: Of the front wheels, in radians and radians a second.
        friction: Of the road. Braking has the first call on it, and cornering gets the rest.
    """

    acceleration_lag: float = 0.2
    steering_lag: float = 0.1
    max_acceleration: float | None = None
    max_deceleration: float | None = None
    max_steering: float | None = None
    max_steering_rate: float = 1.0
    friction: float = 1.0

    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is not None or each.default is not None:
                low = 0.0 if each.name.endswith("lag") else 0.001
                high = 1.5 if each.name == "max_steering" else 100.0
                number(f"vehicle.{each.name}", value, low, high)

    def limits(self, entity: Entity) -> tuple[float, float]:
        """The most that this entity can brake, and accelerate. Both are positive."""
        grip = self.friction * GRAVITY
        braking = min(self.max_deceleration or entity.max_deceleration, grip)
        return braking, min(self.max_acceleration or entity.max_acceleration, grip)


class Bicycle:
    """The state of the rear axle, facing the way of travel. Braking never reverses it."""

    def __init__(self, vehicle: Vehicle, entity: Entity, heading: float, time_step: float) -> None:
        self.x, self.y, self.heading, self.speed = entity.x, entity.y, heading, abs(entity.speed)
        self.acceleration = self.steering = self._force = 0.0
        self.wheelbase = entity.wheelbase or 0.6 * entity.length
        self._dt, self._grip = time_step, vehicle.friction * GRAVITY
        self._top_speed = max(entity.max_speed, self.speed)
        self._brakes, self._engine = vehicle.limits(entity)
        self._lock = min(vehicle.max_steering or entity.max_steering or 0.5, 1.5)
        self._turn = vehicle.max_steering_rate * time_step
        lags = vehicle.acceleration_lag, vehicle.steering_lag
        self._shares = [-math.expm1(-time_step / lag) if lag else 1.0 for lag in lags]
        # The mean over the step, so that a stopping distance does not depend on the step's length.
        self._mean_share = 1 - self._shares[0] * lags[0] / time_step

    def step(self, acceleration: float, steering: float) -> None:
        dt, speed = self._dt, self.speed
        change = min(max(acceleration, -self._brakes), self._engine) - self._force
        force = self._force + self._mean_share * change
        self._force += self._shares[0] * change
        turn = self._shares[1] * (min(max(steering, -self._lock), self._lock) - self.steering)
        self.steering += min(max(turn, -self._turn), self._turn)

        self.speed, way = travel(speed, force, dt, self._top_speed)
        self.acceleration = (self.speed - speed) / dt
        curvature = math.tan(self.steering) / self.wheelbase
        # Tyres that brake at their limit still steer a little, as anti-lock brakes see to.
        spare = max(self._grip**2 - force**2, (0.3 * self._grip) ** 2) ** 0.5
        if abs(curvature) * speed * speed > spare:
            curvature = math.copysign(spare / speed**2, curvature)
        middle = self.heading + curvature * way / 2
        self.x += way * math.cos(middle)
        self.y += way * math.sin(middle)
        self.heading += curvature * way


def travel(
    speed: float, acceleration: float, seconds: float, top_speed: float = math.inf
) -> tuple[float, float]:
    """The speed after so many seconds, and the way covered."""
    if (after := speed + acceleration * seconds) < 0:
        return 0.0, speed * speed / (-2 * acceleration)
    after = min(after, top_speed)
    return after, (speed + after) / 2 * seconds
