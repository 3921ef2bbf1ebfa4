"""Steps highway-env's road, with disturbed neighbours around the ego."""

import contextlib
import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ast_sampling import Actor, Gaussian, InputError, Lane, Signals, one_of, require_extra

from .. import adapter
from ..adapter import MOTION_UNITS, Adapter, Floats, warn_once
from ..geometry import Box, least_gap
from . import traffic
from .constants import warn_if_retuned
from .observation import Observer
from .traffic import LANE_WIDTH, LENGTH, WIDTH, Start

_EGO = {"lane": 0, "x": 0.0, "speed": 29.0}
_NEIGHBOURS = {
    "cutter": {"lane": 1, "x": 29.0, "speed": 23.0, "to_lane": 0, "change_at": 0.5},
    "slow": {"lane": 1, "x": 85.0, "speed": 21.0},
}
_UNITS = {"distance": "m", "gap": "m", "road_margin": "m", "speed": "m/s", "acceleration": "m/s²"}
_PICTURE_SIZE = (600, 150)
_CONFIG_KEYS = ("observation", "action", "policy_frequency", "lanes_count", "ego_spacing")
_NO_DRIVERS_CONSTANTS = {"LENGTH", "WIDTH", "HISTORY_SIZE", "DELTA_SPEED"}
_UNREAD_CONSTANTS = {
    "KP_A": "on IDM, which tracks no set speed",
    "TAU_ACC": "on IDM, which tracks no set speed",
    "TAU_HEADING": "once highway-env is imported. Set KP_HEADING, its inverse",
    "TAU_LATERAL": "once highway-env is imported. Set KP_LATERAL, its inverse",
    "TAU_PURSUIT": "on a straight road",
}


@dataclass
class _Episode:
    observer: Observer
    controller: Any
    starts: dict[str, Start]
    cars: dict[str, Any]
    steps: int = 0


class Highway(Adapter):
    """A straight road in highway-env. Fails when the ego touches another car.

    Args:
        controller: Maps highway-env's observation to its action. By default IDM and MOBIL drive.
        config: What `controller` was trained with, where that was not highway-v0's default:
            `observation`, `action`, `policy_frequency`, `lanes_count` and `ego_spacing`.
        driver: Constants of highway-env's `IDMVehicle` to change for the default ego.
        ego: Its `lane`, from 0 on the left, and its `x` and `speed`.
        neighbours: The same for each by name, and optionally `to_lane` and `change_at`.
        channels: The names of the action's values. By default, all that `disturbance` can have.
        initial_state: The names of the initial state's values, such as `cutter_x`.
    """

    def __init__(
        self,
        controller: Any = None,
        *,
        config: Mapping[str, Any] | None = None,
        driver: Mapping[str, float] | None = None,
        ego: Mapping[str, float] | None = None,
        neighbours: Mapping[str, Mapping[str, float]] | None = None,
        lanes: int = 2,
        time_step: float = 0.1,
        channels: Sequence[str] | None = None,
        initial_state: Sequence[str] = (),
    ) -> None:
        require_extra("highway", "highway-env", "highway_env")
        self.controller, self.config, self.driver = controller, config, driver
        self.ego, self.neighbours, self.lanes = ego, neighbours, lanes
        self.channels, self.initial_state = channels, initial_state
        # highway-env's steering becomes unstable in longer steps.
        self.time_step = adapter.number("time_step", time_step, 0.001, 0.25)
        _check_lanes("lanes", lanes)
        self._config = self._read_config()
        self._steps_a_decision = max(1, round(1 / (self._config["policy_frequency"] * time_step)))
        others = adapter.table("neighbours", _NEIGHBOURS if neighbours is None else neighbours)
        if not others or "ego" in others or not all(str(name).isidentifier() for name in others):
            raise InputError(
                "neighbours needs one or more cars, named with letters, digits and _, and none "
                f"of them 'ego'. Got {list(others)}"
            )
        cars = {"ego": _EGO | adapter.table("ego", ego)} | others
        self._starts = {name: Start.read(name, car, lanes) for name, car in cars.items()}
        offered = {f"{car}_{kind}": law for car in others for kind, law in traffic.CHANNELS.items()}
        blind = [] if controller is None else self._examine_config()
        self._unseen = [f"{car}_{kind}" for car in others for kind in blind]
        self._refuse_unseen(adapter.names("channels", channels or []))
        seen = {name: law for name, law in offered.items() if name not in self._unseen}
        self._channels = adapter.chosen(channels, seen)
        variable = [f"{car}_{key}" for car in cars for key in ("x", "speed")]
        variable += [f"{car}_change_at" for car in others]
        for name in adapter.names("initial_state", initial_state):
            one_of("name in initial_state:", name, variable)
        for car, start in self._starts.items():
            if f"{car}_change_at" in initial_state and start.to_lane == start.lane:
                warn_once(f"{car}_change_at in initial_state", "without a to_lane to change to")
        self._warn_of_driver()

    def _read_config(self) -> dict[str, Any]:
        if self.controller is None and self.config:
            raise InputError("config describes what a controller sees and does, so give controller")
        if self.controller is not None:
            adapter.function("controller", self.controller)
            if self.driver:
                raise InputError("driver tunes the default ego, so give it or controller, not both")
        config = {"policy_frequency": 1} | adapter.table("config", self.config)
        for key in config:
            one_of("key of config:", key, _CONFIG_KEYS)
        adapter.number("config.policy_frequency", config["policy_frequency"], 0.01, 1000)
        adapter.number("config.ego_spacing", config.get("ego_spacing", 1), 0, 50)
        _check_lanes("config.lanes_count", config.get("lanes_count", 1))
        return config

    def _examine_config(self) -> list[str]:
        """Warn of what a controller will not get. Returns the kinds of error that it cannot see."""
        # Not `_observer`, since one that draws pictures could not be sent to a worker.
        observer, frequency = Observer(self._config, self.lanes), self._config["policy_frequency"]
        for key in observer.unread_keys():
            warn_once(f"config.{key}", "in highway-env, whose type has no such argument")
        if not math.isclose(
            actual := 1 / (self._steps_a_decision * self.time_step), frequency, rel_tol=0.01
        ):
            warn_once(
                f"config.policy_frequency={frequency:g}",
                f"between steps of {self.time_step:g} s, so the controller decides at {actual:.3g} "
                "Hz. Choose a time_step that divides its period",
            )
        this_road = Observer({"lanes_count": self.lanes} | self._config, self.lanes)
        if not observer.scales_like(this_road):
            warn_once(
                f"lanes={self.lanes}",
                "on the scale of y in observations, which is that of highway-v0's 4 lanes. Give "
                "config the lanes_count that the controller was trained with",
            )
        return observer.blind_sensors()

    def _refuse_unseen(self, channels: Sequence[str]) -> None:
        if unseen := [name for name in channels if name in self._unseen]:
            raise InputError(
                f"the channel {unseen[0]} cannot reach the controller: its observation, "
                f"{self._config.get('observation')}, does not show that error. Leave it out"
            )

    def _warn_of_driver(self) -> None:
        for name in map(str, adapter.table("driver", self.driver)):
            if name in _UNREAD_CONSTANTS:
                warn_once(f"driver.{name}", _UNREAD_CONSTANTS[name])
            elif self.lanes == 1 and name.startswith(("LANE_CHANGE_", "POLITENESS", "KP_")):
                warn_once(f"driver.{name}", "on a road of one lane")

    @cached_property
    def _observer(self) -> Observer:
        from highway_env.vehicle.behavior import IDMVehicle

        warn_if_retuned(IDMVehicle)
        constants = [name for name in dir(IDMVehicle) if name.isupper()]
        tunable = [name for name in constants if isinstance(getattr(IDMVehicle, name), Real)]
        for name, value in adapter.table("driver", self.driver).items():
            one_of("key of driver:", name, sorted(set(tunable) - _NO_DRIVERS_CONSTANTS))
            adapter.number(f"driver.{name}", value, -1000, 1000)
        return Observer(self._config, self.lanes)

    def disturbance(self) -> Gaussian:
        """The default law of `channels`."""
        if self._unseen and self.channels is None:
            warn_once(", ".join(self._unseen), "on this observation, so the law leaves it out")
        return adapter.law_of(self._channels, self.time_step)

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        self._refuse_unseen(action)
        self._take_channels(self._channels, action)
        adapter.match_channels("initial_state", self.initial_state, initial_state)

    def describe_signals(self) -> Signals:
        units = {f"{car}_{key}": unit for car in self._starts for key, unit in MOTION_UNITS.items()}
        actors = [
            Actor(car, f"{car}_x", f"{car}_y", f"{car}_heading", "car", LENGTH, WIDTH, car == "ego")
            for car in self._starts
        ]
        lanes = [
            Lane([(traffic.ROAD_FROM, y), (traffic.ROAD_TO, y)], LANE_WIDTH)
            for y in LANE_WIDTH * -np.arange(self._observer.lanes)
        ]
        return Signals(self.time_step, _UNITS | units, actors, lanes)

    def reset(self, s_0: Floats) -> Floats:
        from highway_env.vehicle.behavior import IDMVehicle

        varied = adapter.by_name(self.initial_state, s_0)
        starts = {
            car: Start(*(varied.get(f"{car}_{key}", old) for key, old in start._asdict().items()))  # type: ignore[arg-type]
            for car, start in self._starts.items()
        }
        observer = self._observer
        env, road = observer.env, observer.new_road()
        ego_class = IDMVehicle if self.controller is None else env.action_type.vehicle_class
        cars = {
            car: start.place(ego_class if car == "ego" else IDMVehicle, road)
            for car, start in starts.items()
        }
        vars(cars["ego"]).update(self.driver or {})
        observer.begin(cars["ego"])
        controller = None if self.controller is None else adapter.fresh(self.controller)
        self._episode = _Episode(observer, controller, starts, cars)
        return self._measure(self._boxes())

    def closed_loop_step(self, action: Floats) -> Floats:
        values, episode = adapter.by_name(self._channels, action), self._episode
        errors = {
            car: {kind: values.get(f"{car}_{kind}", 0.0) for kind in traffic.CHANNELS}
            for car in episode.cars
            if car != "ego"
        }
        before, time = self._boxes(), episode.steps * self.time_step
        with contextlib.ExitStack() as perception:
            for car in errors:
                perception.enter_context(traffic.misperceived(episode.cars[car], errors[car]))
            self._drive_ego()
        for car in errors:
            traffic.drive(episode.cars[car], episode.starts[car], time, self.time_step, errors[car])
        # Not `road.step`, which throws cars apart one step before it calls them crashed.
        for vehicle in episode.cars.values():
            vehicle.step(self.time_step)
        episode.steps += 1
        return self._measure(before)

    def _drive_ego(self) -> None:
        observer, controller = self._episode.observer, self._episode.controller
        if controller is not None and self._episode.steps % self._steps_a_decision == 0:
            decision = controller(observer.observe())
            if decision is None:
                raise ValueError("the controller returned None instead of an action")
            observer.env.action_type.act(decision)
        observer.env.vehicle.act()

    def _boxes(self) -> list[Box]:
        return [traffic.box_of(vehicle) for vehicle in self._episode.cars.values()]

    def _measure(self, before: list[Box]) -> Floats:
        cars, after = self._episode.cars, self._boxes()
        own, *others = zip(before, after, strict=True)
        gap = min(least_gap(own, other) for other in others)
        ego, box = cars["ego"], after[0]
        self._failed = ego.crashed = gap <= 0
        # What follows a crash between two neighbours is not modelled.
        self._ended = any(
            abs(one[1].x - other[1].x) < 2 * LENGTH and least_gap(one, other) <= 0
            for one, other in itertools.combinations(others, 2)
        )
        reach = (LENGTH * abs(math.sin(box.heading)) + WIDTH * abs(math.cos(box.heading))) / 2
        off_centre = abs(box.y + (self.lanes - 1) * LANE_WIDTH / 2)
        info = {
            "distance": gap,
            "gap": gap,
            "road_margin": self.lanes * LANE_WIDTH / 2 - off_centre - reach,
            "speed": float(ego.speed),
            "acceleration": float(ego.action["acceleration"]),
        }
        for (car, vehicle), box in zip(cars.items(), after, strict=True):
            motion = zip(MOTION_UNITS, (*box[:3], float(vehicle.speed)), strict=True)
            info |= {f"{car}_{key}": value for key, value in motion}
        self._info = info
        return np.array([*info.values()])

    def clone_state(self) -> Any:
        return copy.deepcopy((self._episode, self._failed, self._ended, self._info))

    def restore_state(self, state: Any) -> None:
        self._episode, self._failed, self._ended, self._info = copy.deepcopy(state)

    def render(self) -> Floats:
        # Not `env.render`, which needs a display driver and draws nothing on the dummy one.
        import pygame
        from highway_env.road.graphics import RoadGraphics, WorldSurface
        from highway_env.vehicle.graphics import VehicleGraphics

        env = self._episode.observer.env
        env.vehicle.color = VehicleGraphics.RED if self._failed else VehicleGraphics.EGO_COLOR
        surface = WorldSurface(_PICTURE_SIZE, 0, pygame.Surface(_PICTURE_SIZE))
        surface.centering_position = env.config["centering_position"]
        surface.move_display_window_to(env.vehicle.position)
        RoadGraphics.display(env.road, surface)
        RoadGraphics.display_traffic(env.road, surface, offscreen=True)
        del env.vehicle.color  # or a controller that sees pictures would see it
        return pygame.surfarray.array3d(surface).swapaxes(0, 1)


def _check_lanes(field: str, lanes: Any) -> None:
    if not isinstance(lanes, int) or not 1 <= lanes <= 20:
        raise InputError(f"{field} must be a whole number from 1 to 20, not {lanes!r:.80}")
