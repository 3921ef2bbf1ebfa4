"""The crosswalk's physics, compiled. Every form of the simulator runs this one kernel."""

import math
from typing import Any

import numba
from numpy.typing import NDArray

Floats = NDArray[Any]

# A state is the car's values followed by each pedestrian's.
CAR_X, CAR_SPEED, CAR_ACCELERATION, IS_TRACKING, CAR_SIZE = range(5)
X, Y, SPEED_X, SPEED_Y, TRACKED_X, TRACKED_Y, TRACKED_SPEED_X, TRACKED_SPEED_Y = range(8)
PEDESTRIAN_SIZE = 8
# A pedestrian's part of an action. Channels 2 and 3, noise on speed, do not reach the tracker.
ACCELERATION, POSITION_NOISE, CHANNELS = 0, 4, 6

CAR_SIGNALS = ("car_x", "car_speed", "distance", "centre_distance")
PEDESTRIAN_SIGNALS = ("pedestrian_x", "pedestrian_y", "tracked_x", "tracked_y")

TOP_WALKING_SPEED = 4.5
TRACKER_ALPHA, TRACKER_BETA = 0.85, 0.005
ROAD_FROM, ROAD_TO = -1.5, 4.5
DESIRED_SPEED, HEADWAY, LEAST_GAP = 11.17, 1.5, 4.0
TOP_ACCELERATION, COMFORTABLE_BRAKING = 3.0, 2.0
HIT_X, HIT_Y, HIT_SPEED = 2.5, 1.4, 0.5


@numba.njit(inline="always")
def _walk_and_track(state: Floats, at: int, action: Floats, channel: int, dt: float) -> None:
    for axis in range(2):
        push, speed = action[channel + ACCELERATION + axis], state[at + SPEED_X + axis]
        position = state[at + X + axis] + dt * (speed + 0.5 * dt * push)
        speed = min(max(speed + dt * push, -TOP_WALKING_SPEED), TOP_WALKING_SPEED)
        state[at + X + axis], state[at + SPEED_X + axis] = position, speed

        tracked, tracked_speed = position, speed
        if state[IS_TRACKING]:
            tracked, tracked_speed = (
                state[at + TRACKED_X + axis],
                state[at + TRACKED_SPEED_X + axis],
            )
        tracked += dt * tracked_speed
        residual = position + action[channel + POSITION_NOISE + axis] - tracked
        state[at + TRACKED_X + axis] = tracked + TRACKER_ALPHA * residual
        state[at + TRACKED_SPEED_X + axis] = tracked_speed + TRACKER_BETA / dt * residual


@numba.njit(inline="always")
def _drive(state: Floats, braking: float) -> float:
    """The intelligent driver model, behind the nearest pedestrian that is tracked in the road."""
    speed, gap, lead_speed = state[CAR_SPEED], math.inf, 0.0
    for at in range(CAR_SIZE, len(state), PEDESTRIAN_SIZE):
        ahead = abs(state[at + TRACKED_X] - state[CAR_X])
        if ROAD_FROM < state[at + TRACKED_Y] < ROAD_TO and ahead < gap:
            gap, lead_speed = ahead, state[at + TRACKED_SPEED_X]
    wanted = DESIRED_SPEED - speed
    if gap < math.inf:
        closing = (
            speed * (lead_speed - speed) / (2 * math.sqrt(TOP_ACCELERATION * COMFORTABLE_BRAKING))
        )
        crowding = (LEAST_GAP + HEADWAY * speed - closing) / max(gap, 1e-6)
        wanted = TOP_ACCELERATION * (1 - (speed / DESIRED_SPEED) ** 4 - crowding**2)
    return min(max(wanted, -braking), TOP_ACCELERATION)


# With its signature given, it compiles on import and so not under an episode's time-out.
@numba.njit(
    "void(f8[:, ::1], f8[:, :, ::1], f8, f8, i8[::1], f8[:, :, ::1], f8[:, :, :, ::1])", cache=True
)
def advance(
    states: Floats,
    actions: Floats,
    dt: float,
    braking: float,
    failure_indices: Floats,
    car_signals: Floats,
    pedestrian_signals: Floats,
) -> None:
    """Step each of `states`, in place, through its actions until it fails.

    Fills `failure_indices`, `car_signals`, (signal, n, steps), and `pedestrian_signals`,
    (signal, n, steps, pedestrian).
    """
    pedestrians = pedestrian_signals.shape[3]
    for episode in range(len(states)):
        state = states[episode]
        failure_indices[episode] = -1
        for step in range(actions.shape[1]):
            for i in range(pedestrians):
                at = CAR_SIZE + i * PEDESTRIAN_SIZE
                _walk_and_track(state, at, actions[episode, step], i * CHANNELS, dt)
            state[IS_TRACKING] = 1.0
            state[CAR_X] += dt * state[CAR_SPEED]
            state[CAR_SPEED] += dt * state[CAR_ACCELERATION]
            state[CAR_ACCELERATION] = _drive(state, braking)

            clearance = nearest = math.inf
            for i in range(pedestrians):
                at = CAR_SIZE + i * PEDESTRIAN_SIZE
                dx, dy = abs(state[at + X] - state[CAR_X]), abs(state[at + Y])
                clearance = min(clearance, max(dx - HIT_X, dy - HIT_Y))
                nearest = min(nearest, math.sqrt(dx * dx + dy * dy))
                pedestrian_signals[0, episode, step, i] = state[at + X]
                pedestrian_signals[1, episode, step, i] = state[at + Y]
                pedestrian_signals[2, episode, step, i] = state[at + TRACKED_X]
                pedestrian_signals[3, episode, step, i] = state[at + TRACKED_Y]
            car_signals[0, episode, step] = state[CAR_X]
            car_signals[1, episode, step] = state[CAR_SPEED]
            car_signals[2, episode, step] = max(clearance, HIT_SPEED - state[CAR_SPEED])
            car_signals[3, episode, step] = nearest
            if clearance <= 0 and state[CAR_SPEED] > HIT_SPEED:
                failure_indices[episode] = step
                break
