"""The default controller. It is plain on purpose: a stand-in to be tested, and an example."""

import math
from dataclasses import dataclass, field

from .view import Detection, View

_STANDSTILL_GAP = 3.0  # m
_FULL_BRAKING = 9.0  # m/s²
_MARGIN = 0.3  # m, beside the ego


def keep_lane(view: View) -> float:
    """The steering that follows the lane in a controller's `view`.

        def controller(view):
            return view.set_speed - view.speed, keep_lane(view)

    It closes an offset in about two seconds.
    """
    lane, reach = view.lane, max(3.0, 0.8 * view.speed)
    curve = 0.7 * lane.curvature + 0.3 * lane.curvature_ahead
    return math.atan(view.wheelbase * (curve - lane.offset / reach**2 - 2 * lane.heading / reach))


@dataclass
class CruiseControl:
    """Adaptive cruise control, with lane keeping and emergency braking.

    Args:
        set_speed: In m/s. By default the scenario's.
        time_gap: The seconds that it keeps behind a lead.
        comfortable_braking: The most that it brakes outside an emergency, in m/s².
        emergency_braking: It brakes fully once a collision takes this much to avoid, in m/s².
    """

    set_speed: float | None = None
    time_gap: float = 1.6
    comfortable_braking: float = 3.0
    emergency_braking: float = 4.0
    _brakes_until: float = field(default=-math.inf, init=False, repr=False)

    def __call__(self, view: View) -> tuple[float, float]:
        wanted = view.set_speed if self.set_speed is None else self.set_speed
        acceleration = min(wanted - view.speed, 1.5)
        if (lead := view.lead) is not None:
            spare = lead.gap - _STANDSTILL_GAP - self.time_gap * view.speed
            closing = view.speed - max(lead.speed_along, 0.0)
            acceleration = min(acceleration, 0.25 * spare - 0.7 * closing)
        acceleration = max(acceleration, -self.comfortable_braking)
        # Once it has begun, it goes on for as long as anything is still to be hit.
        limit = self.emergency_braking if view.time > self._brakes_until else 0.5
        for each in view.objects:
            if _braking_to_avoid(each, view) > limit:
                self._brakes_until = view.time + 0.3
        if view.time <= self._brakes_until:
            acceleration = -_FULL_BRAKING
        return acceleration, keep_lane(view)


def _braking_to_avoid(other: Detection, view: View) -> float:
    """In m/s², to stop a metre short. It is 0 if the object will be out of the way by then."""
    closing = view.speed - other.speed_along
    if closing <= 0 or other.x < 0:
        return 0.0
    arrival = max(other.gap, 0.0) / closing
    beside = other.offset + other.speed_across * arrival - view.lane.offset
    if arrival > 4 or abs(beside) > (other.span + view.width) / 2 + _MARGIN:
        return 0.0
    return closing**2 / (2 * max(other.gap - 1.0 - 0.2 * closing, 0.01))
