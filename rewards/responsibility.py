"""Responsibility-sensitive safety: Shalev-Shwartz, Shammah and Shashua 2017.

Corso, Du, Driggs-Campbell and Kochenderfer 2019 use it to find the ego's own faults.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .encounters import DrivingReward, Encounter, Floats, along, positive, rate_of

_STANDSTILL = 0.1  # m/s
_ROUNDING = 1e-6


class RSS(DrivingReward):
    """The failing step earns the ego's blame, from 0 to 1.

    A step is dangerous when the gap to the actor that the ego hits is unsafe both along and across
    the ego's heading. The ego must then, after `response_time`, act on the gap that became unsafe
    last: brake if it is driving towards the other, or stop drifting towards it. The blame is the
    share of such steps in which it did not. Two that meet head-on must both have room to stop.

    Args:
        acceleration, lateral_acceleration: The most that anyone gains while responding, in m/s².
        braking, lateral_braking: The least that a response must brake.
        hardest_braking: The most that an actor ahead may brake.
        lateral_margin: The gap, in metres, that must be left when both have stopped drifting.
        correct_lane_braking: Takes the place of `braking` for the ego against oncoming traffic.
            Give it if the ego keeps to its own lane, where RSS asks less of it.
    """

    def __init__(
        self,
        response_time: float = 0.5,
        acceleration: float = 2.0,
        braking: float = 4.0,
        hardest_braking: float = 8.0,
        lateral_acceleration: float = 0.2,
        lateral_braking: float = 0.8,
        lateral_margin: float = 0.1,
        correct_lane_braking: float | None = None,
    ) -> None:
        self.response_time = positive("response_time", response_time)
        self.acceleration = positive("acceleration", acceleration)
        self.braking = positive("braking", braking)
        self.hardest_braking = positive("hardest_braking", hardest_braking)
        self.lateral_acceleration = positive("lateral_acceleration", lateral_acceleration)
        self.lateral_braking = positive("lateral_braking", lateral_braking)
        self.lateral_margin = positive("lateral_margin", lateral_margin)
        self.correct_lane_braking = correct_lane_braking
        if correct_lane_braking is not None:
            positive("correct_lane_braking", correct_lane_braking)

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        return np.where(info["is_goal"], self._of_nearest(info, self._blame_so_far), 0.0)

    def _blame_so_far(self, encounter: Encounter) -> Floats:
        # The road is taken to run as the ego first points, so that steering shows as drift.
        ego, other, ahead = encounter.ego, encounter.other, encounter.ego.direction[:, :1]
        is_behind = encounter.offset(ahead) > 0
        speed, others_speed = along(ego.velocity, ahead), along(other.velocity, ahead)
        is_oncoming = is_behind & (others_speed < -_STANDSTILL)
        braking = np.where(is_oncoming, self.correct_lane_braking or self.braking, self.braking)
        towards = np.where(is_behind, 1, -1)
        safe_ahead = self._approach(towards * speed, is_behind, braking)
        safe_ahead += self._approach(-towards * others_speed, ~is_behind, self.braking)

        aside = 1j * ahead * np.where(encounter.offset(1j * ahead) < 0, -1, 1)
        drift, others_drift = along(ego.velocity, aside), along(other.velocity, -aside)
        lateral = self.lateral_acceleration, self.lateral_braking
        closing = self._travel(drift, *lateral) + self._travel(others_drift, *lateral)
        safe_aside = self.lateral_margin + np.maximum(closing, 0)

        unsafe_ahead = _run_lengths(encounter.gap(ahead) < np.maximum(safe_ahead, 0))
        unsafe_aside = _run_lengths(encounter.gap(aside) < safe_aside)
        danger = np.minimum(unsafe_ahead, unsafe_aside) * self._time_step
        must_respond = danger > self.response_time + _ROUNDING
        is_improper = np.where(
            unsafe_ahead <= unsafe_aside,
            self._goes_on(speed, braking, towards),
            self._goes_on(drift, self.lateral_braking),
        )
        duties = np.cumsum(must_respond, axis=1)
        return np.cumsum(must_respond & is_improper, axis=1) / np.maximum(duties, 1)

    def _approach(self, speed: Floats, is_behind: Floats, braking: Floats | float) -> Floats:
        """The most that an actor takes of the gap, at this speed towards the other.

        One that is leaving brakes as hard as it can. One that stands may set off forwards.
        """
        is_coming = speed > np.where(is_behind, -_STANDSTILL, _STANDSTILL)
        leaving = np.minimum(speed, 0) ** 2 / (2 * self.hardest_braking)
        return np.where(is_coming, self._travel(speed, self.acceleration, braking), -leaving)

    def _travel(self, speed: Floats, acceleration: float, braking: Floats | float) -> Floats:
        """How far an actor goes if it speeds up until it responds, and then brakes to a stop."""
        later = speed + self.response_time * acceleration
        return (speed + later) / 2 * self.response_time + np.maximum(later, 0) ** 2 / (2 * braking)

    def _goes_on(self, speed: Floats, braking: Floats | float, sign: Floats | int = 1) -> Floats:
        """Whether it moves the way of `sign`, and slows by less than `braking`."""
        gain = sign * rate_of(speed, self._time_step)
        return (sign * speed > _STANDSTILL) & (gain > _ROUNDING - braking)


def _run_lengths(flags: Floats) -> Floats:
    """For how many steps in a row, up to each, `flags` has held."""
    steps = np.arange(1, flags.shape[1] + 1)
    return steps - np.maximum.accumulate(np.where(flags, 0, steps), axis=1)
