"""What a controller sees: highway-env's observation, as it was on the road of its training."""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from ast_sampling import InputError

from . import traffic
from .traffic import Start

# highway-v0 starts the ego within 2.5% of one place, so no start is below this share of another.
_EARLIEST_START = 0.95
# Large enough to cross a cell of any usual grid.
_TRIAL_ERRORS = {"sensor_x": 7.0, "sensor_y": 4.0, "sensor_speed": 7.0}


class Observer:
    """highway-v0 under `config`, which makes observations and reads actions. It is never stepped.

    An observation depends on more than the cars: y is scaled by the number of lanes, and the
    ego's x counts from the start of the road. Both are taken from highway-v0 itself.
    """

    def __init__(self, config: Mapping[str, Any], lanes: int) -> None:
        from highway_env.envs.highway_env import HighwayEnv

        try:
            self.env = HighwayEnv({**copy.deepcopy(config), "vehicles_count": 0})
        except (AttributeError, KeyError, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(f"highway-env refuses config: {error!r}") from error
        traffic.check_sizes()
        self.env.reset(seed=0)
        self._usual_start = float(self.env.vehicle.position[0])
        self._ranges = [getattr(part, "features_range", None) for part in self._parts()]
        self.lanes, self._network = lanes, traffic.network(lanes, start=0.0)

    def _parts(self) -> Iterator[Any]:
        """The observation types, those inside a tuple or a dictionary of them too."""
        waiting = [self.env.observation_type]
        while waiting:
            yield (part := waiting.pop())
            inner = getattr(
                part, "observation_types", getattr(part, "agents_observation_types", [])
            )
            waiting += inner.values() if isinstance(inner, Mapping) else inner

    def new_road(self) -> Any:
        from highway_env.road.road import Road

        self.env.np_random = np.random.default_rng(0)
        self.env.road = Road(traffic.network(self.lanes), np_random=self.env.np_random)
        return self.env.road

    def begin(self, ego: Any) -> None:
        """Start an episode with this ego, on the last `new_road`."""
        start = float(ego.position[0])
        is_early = start < _EARLIEST_START * self._usual_start
        self._shift = self._usual_start - start if is_early else 0.0
        self.env.vehicle = ego
        self.env.define_spaces()
        for part, ranges in zip(self._parts(), self._ranges, strict=True):
            if ranges is not None:
                part.features_range = ranges
            if hasattr(part, "viewer"):  # which would give black frames on SDL's dummy driver
                part.viewer.enabled = True

    def observe(self) -> Any:
        with self._as_in_training():
            return self.env.observation_type.observe()

    @contextlib.contextmanager
    def _as_in_training(self) -> Iterator[None]:
        """Moves the scene to a road that starts at 0, and as far along it as the ego would be."""
        road = self.env.road
        network, places = road.network, [(car, car.position, car.lane) for car in road.vehicles]
        road.network = self._network
        for car in road.vehicles:
            car.position = np.add(car.position, [self._shift, 0.0])
            car.lane = self._network.get_lane(car.lane_index)
        try:
            yield
        finally:
            road.network = network
            for car, position, lane in places:
                car.position, car.lane = position, lane

    def blind_sensors(self) -> list[str]:
        """The kinds of sensor error that leave the observation as it is, wherever the car is."""
        scenes = list(itertools.product((-3.0, 12.0, 40.0), (15.0, 0.0), (1, -1)))
        return [
            kind
            for kind, error in _TRIAL_ERRORS.items()
            if all(
                np.array_equal(
                    self._sight(x, speed, {}), self._sight(x, speed, {kind: sign * error})
                )
                for x, speed, sign in scenes
            )
        ]

    def _sight(self, x: float, speed: float, errors: Mapping[str, float]) -> Any:
        """The observation of one neighbour, flattened."""
        from gymnasium.spaces import flatten
        from highway_env.vehicle.behavior import IDMVehicle

        road = self.new_road()
        self.begin(Start(0, 0.0, 25.0, 0, 0.0).place(self.env.action_type.vehicle_class, road))
        car = Start(0, x, speed, 0, 0.0).place(IDMVehicle, road)
        car.heading = 0.1  # so that its speed shows in vy too
        with traffic.misperceived(car, dict.fromkeys(_TRIAL_ERRORS, 0.0) | dict(errors)):
            return flatten(self.env.observation_space, self.observe())

    def scales_like(self, other: Self) -> bool:
        return self._ranges == other._ranges

    def unread_keys(self) -> Iterator[str]:
        """Those of the observation's and the action's tables that highway-env passes over."""
        for table in ("observation", "action"):
            kinds = type(getattr(self.env, f"{table}_type")).__mro__
            read = {name for kind in kinds for name in inspect.signature(kind).parameters}
            yield from (
                f"{table}.{key}" for key in self.env.config[table] if key not in {"type", *read}
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """pygame's clock and canvas cannot be copied, and hold nothing of an episode."""
        for viewer in (part.viewer for part in self._parts() if hasattr(part, "viewer")):
            memo |= {id(each): each for each in (viewer.clock, viewer.sim_surface)}
        copied = memo[id(self)] = copy.copy(self)
        vars(copied).update(copy.deepcopy(vars(self), memo))
        return copied
