"""A car approaches pedestrians whom it sees through a noisy sensor.

After Koren, Alsaif, Lee and Kochenderfer 2018, "Adaptive stress testing for autonomous vehicles".
docs/reference.md gives the model.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ast_sampling import Actor, ASTSimulator, Gaussian, InputError, Lane, Signals

from . import kernel

Floats = NDArray[Any]

# name, unit, variance and bound of each of a pedestrian's channels
_CHANNELS = (
    ("pedestrian_acceleration_x", "m/s²", 0.1, 1.0),
    ("pedestrian_acceleration_y", "m/s²", 0.01, 1.0),
    ("sensor_speed_x", "m/s", 0.1, 3.0),
    ("sensor_speed_y", "m/s", 0.1, 3.0),
    ("sensor_x", "m", 0.1, 3.0),
    ("sensor_y", "m", 0.1, 3.0),
)
_PEDESTRIAN_SIDE = 0.6


class Crosswalk(ASTSimulator):
    """Fails when the moving car touches a pedestrian.

    The initial state is each pedestrian's x, y and y-speed, then the car's speed and x. An action
    has six channels for each pedestrian; see `disturbance`.

    Args:
        dt: The time step, in seconds.
        braking: The car's hardest braking, in m/s².
    """

    def __init__(self, dt: float = 0.1, pedestrians: int = 1, braking: float = 9.0) -> None:
        for name, value in (("dt", dt), ("braking", braking)):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}")
        if not isinstance(pedestrians, int) or pedestrians < 1:
            raise InputError(f"pedestrians must be a whole number from 1, not {pedestrians!r}")
        self.dt, self.pedestrians, self.braking = dt, pedestrians, braking

    def disturbance(self) -> Gaussian:
        """The benchmark's law for this many pedestrians."""
        suffixes = [f"_{i}" for i in range(self.pedestrians)] if self.pedestrians > 1 else [""]
        _, units, variances, bounds = zip(*_CHANNELS * self.pedestrians, strict=True)
        names = [channel[0] + suffix for suffix in suffixes for channel in _CHANNELS]
        return Gaussian(
            np.sqrt(variances), low=np.negative(bounds), high=bounds, names=names, units=units
        )

    def describe_signals(self) -> Signals:
        # The two rectangles touch where the kernel sees a collision.
        side = _PEDESTRIAN_SIDE
        length, width = 2 * kernel.HIT_X - side, 2 * kernel.HIT_Y - side
        actors = [Actor("car", "car_x", length=length, width=width, is_ego=True)]
        for i in [f"[{i}]" for i in range(self.pedestrians)] if self.pedestrians > 1 else [""]:
            pose = f"pedestrian_x{i}", f"pedestrian_y{i}", math.pi / 2
            actors.append(Actor(f"pedestrian{i}", *pose, "pedestrian", side, side))
        units = dict.fromkeys((*kernel.CAR_SIGNALS, *kernel.PEDESTRIAN_SIGNALS), "m")
        lane_width = (kernel.ROAD_TO - kernel.ROAD_FROM) / 2
        lanes = [Lane([(-200, y), (200, y)], lane_width) for y in (0, lane_width)]
        return Signals(self.dt, units | {"car_speed": "m/s"}, actors, lanes)

    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Floats, dict[str, Floats]]:
        return self._advance(self._start(s_0), actions)

    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, dict[str, Floats]]:
        (index,), signals = self._advance(self._start([s_0]), [actions])
        kept = slice(index + 1 if index >= 0 else None)
        trace = {name: signal[0, kept] for name, signal in signals.items()}
        self._info = {"distance": trace["distance"].min()}
        return int(index), trace

    def batch_simulate_paths(self, paths: list[dict[str, Any]], reward_function: Any) -> None:
        states = self._start([path["initial_state"] for path in paths])
        indices, signals = self._advance(states, [path["actions"] for path in paths])
        for row, path in enumerate(paths):
            path["failure_index"] = indices[row]
            path["trace"] = {name: signal[row] for name, signal in signals.items()}

    def reset(self, s_0: Floats) -> Floats:
        self._state, self._failed, self._info = self._start([s_0]), False, {}
        return self._state[0].copy()

    def closed_loop_step(self, action: Floats) -> Floats:
        (index,), signals = self._advance(self._state, [[action]])
        self._failed = bool(index == 0)
        self._info = {name: signal[0, 0] for name, signal in signals.items()}
        return self._state[0].copy()

    def is_goal(self) -> bool:
        return self._failed

    def get_reward_info(self) -> dict[str, Any]:
        return self._info

    def clone_state(self) -> Any:
        return self._state.copy(), self._failed, self._info

    def restore_state(self, state: Any) -> None:
        values, self._failed, self._info = state
        self._state = values.copy()

    def _start(self, initial_states: Any) -> Floats:
        given = np.asarray(initial_states, np.float64)
        if given.shape[1:] != (3 * self.pedestrians + 2,):
            raise InputError(
                f"the crosswalk's initial state has {3 * self.pedestrians + 2} values: x, y and "
                f"y-speed for each pedestrian, then the car's speed and x. Got {given.shape[-1]}"
            )
        states = np.zeros((len(given), kernel.CAR_SIZE + self.pedestrians * kernel.PEDESTRIAN_SIZE))
        states[:, [kernel.CAR_SPEED, kernel.CAR_X]] = given[:, -2:]
        for column, offset in enumerate((kernel.X, kernel.Y, kernel.SPEED_Y)):
            states[:, kernel.CAR_SIZE + offset :: kernel.PEDESTRIAN_SIZE] = given[:, column:-2:3]
        return states

    def _advance(self, states: Floats, actions: Any) -> tuple[Floats, dict[str, Floats]]:
        actions = np.require(actions, np.float64, ["C", "W"])
        # The kernel checks no bounds.
        if actions.shape[::2] != (len(states), kernel.CHANNELS * self.pedestrians):
            raise InputError(
                f"the crosswalk takes {kernel.CHANNELS * self.pedestrians} channels for each of "
                f"{len(states)} episodes, not actions of shape {actions.shape}"
            )
        count, steps, _ = actions.shape
        indices = np.empty(count, np.int64)
        car = np.zeros((len(kernel.CAR_SIGNALS), count, steps))
        people = np.zeros((len(kernel.PEDESTRIAN_SIGNALS), count, steps, self.pedestrians))
        kernel.advance(states, actions, self.dt, self.braking, indices, car, people)
        signals = dict(zip(kernel.CAR_SIGNALS, car, strict=True))
        for name, signal in zip(kernel.PEDESTRIAN_SIGNALS, people, strict=True):
            signals[name] = signal if self.pedestrians > 1 else signal[..., 0]
        return indices, signals
