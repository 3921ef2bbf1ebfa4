"""Steps a SUMO scenario, with disturbed road users around the ego."""

import logging
import math
import os
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ast_sampling import Actor, Gaussian, InputError, Signals, require_extra

from .. import adapter
from ..adapter import MOTION_UNITS, Adapter, Floats
from .road_users import Key, Pedestrian, Vehicle
from .scenario import Scenario, unload
from .survey import Survey, is_over, survey
from .traffic import Traffic, present

logger = logging.getLogger(__name__)

_UNITS = {"distance": "m", "gap": "m", "speed": "m/s", "acceleration": "m/s²"}
_FARTHEST_WATCHED = 100.0  # m; beyond it, only the named are followed
_STANDING = 0.1  # m/s


class Sumo(Adapter):
    """A SUMO scenario. Fails when the ego touches a vehicle, or a pedestrian while it moves.

    Args:
        config: The .sumocfg file.
        ego: The id of the vehicle under test. An episode starts when it enters the network.
        vehicles, pedestrians: The ids of those to disturb and to trace.
        controller: Maps the signals to the ego's acceleration, or to None for SUMO's own choice.
        time_step: In seconds. By default the configuration's.
        channels: The names of the action's values. By default, all that `disturbance` can have.
    """

    starts_on_use = True
    # libsumo holds one simulation a process. This is the episode that it belongs to.
    _running: ClassVar[list[dict[str, float]] | None] = None

    def __init__(
        self,
        config: str | os.PathLike[str],
        ego: str,
        *,
        vehicles: Sequence[str] = (),
        pedestrians: Sequence[str] = (),
        controller: Any = None,
        time_step: float | None = None,
        channels: Sequence[str] | None = None,
    ) -> None:
        require_extra("sumo", "SUMO", "libsumo")
        self._scenario = Scenario(config, time_step)
        self.config, self.ego, self.time_step = self._scenario, ego, time_step
        self.vehicles, self.pedestrians, self.channels = vehicles, pedestrians, channels
        self.controller = None if controller is None else adapter.function("controller", controller)
        if not isinstance(ego, str):
            raise InputError(f"ego must be a vehicle's id, as text, not {ego!r:.80}")
        others: list[Key] = [(Vehicle, each) for each in adapter.names("vehicles", vehicles)]
        others += [(Pedestrian, each) for each in adapter.names("pedestrians", pedestrians)]
        if pedestrians and not self._scenario.has_pedestrians:
            raise InputError(
                "with the pedestrian.model nonInteracting, pedestrians and vehicles pass through "
                "each other. Use striping, which is SUMO's default"
            )
        if ego in vehicles:
            raise InputError(f"{ego!r} is the ego, so cannot be among the disturbed vehicles")
        labels = ["ego", *(adapter.label(identifier) for _, identifier in others)]
        adapter.names("the scenario, once its ids are made into names of signals,", labels)
        self._named = dict(zip(labels, [(Vehicle, ego), *others], strict=True))
        offered = {
            f"{name}_{quantity}": law
            for name, (kind, _) in zip(labels[1:], others, strict=True)
            for quantity, law in kind.channels.items()
        }
        if not offered:
            raise InputError("there is nothing to disturb: list ids in vehicles or pedestrians")
        self._channels = adapter.chosen(channels, offered)
        self._history: list[dict[str, float]] = []

    def __getstate__(self) -> dict[str, Any]:
        """Without what points into libsumo."""
        live = ("_survey", "_sumo", "_traffic", "_traced")
        return {name: value for name, value in vars(self).items() if name not in live}

    def disturbance(self) -> Gaussian:
        """The default law of `channels`."""
        return adapter.law_of(self._channels, self._scenario.dt)

    @cached_property
    def _survey(self) -> Survey:
        Sumo._running = self._history = []
        found = survey(self._scenario, self._named)
        if found.unchecked:
            logger.warning(
                "SUMO has no collisions inside these junctions on the ego's route, so a crash "
                "there can be missed: %s. They are unregulated, or have no internal lanes",
                ", ".join(found.unchecked),
            )
        return found

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        self._take_channels(self._channels, action)
        if initial_state:
            raise InputError("SUMO's scenario sets the initial state, so leave initial_state empty")

    def describe_signals(self) -> Signals:
        units = {f"{who}_{key}": unit for who in self._named for key, unit in MOTION_UNITS.items()}
        actors = []
        for name in self._named:
            user, is_ego = self._survey.first_seen[name], name == "ego"
            pose = f"{name}_x", f"{name}_y", f"{name}_heading"
            shown = 1.0 if is_ego else f"{name}_present"
            actors.append(Actor(name, *pose, user.kind, *user.box[3:], is_ego, shown))
        return Signals(self._scenario.dt, _UNITS | units, actors, self._survey.lanes)

    def reset(self, s_0: Floats) -> Floats:
        # Reloading is exact, and SUMO's loadState is not.
        self._traced = dict(self._survey.first_seen)
        Sumo._running = self._history = []
        self._sumo = self._scenario.load()
        self._sumo.simulationStep(self._survey.start_time)
        self._traffic = Traffic(self._sumo, self._survey.network)
        self._controller = adapter.fresh(self.controller)
        return self._measure()

    def closed_loop_step(self, action: Floats) -> Floats:
        values = adapter.by_name(self._channels, action)
        if Sumo._running is not (history := self._history):  # another instance has taken libsumo
            self.reset(np.empty(0))
            for earlier in history:
                self._step(earlier)
        return self._step(values)

    def _step(self, values: dict[str, float]) -> Floats:
        ego, dt = self._traced["ego"], self._scenario.dt
        for name, key in self._named.items():
            if name != "ego" and key in self._traffic.users:
                channels = {quantity: f"{name}_{quantity}" for quantity in key[0].channels}
                own = {
                    quantity: values[each] for quantity, each in channels.items() if each in values
                }
                self._traffic.users[key].disturb(own, ego, dt)
        if self._controller is not None:
            assert isinstance(ego, Vehicle)
            ego.drive(self._decide(), dt)
        self._history.append(values)
        self._sumo.simulationStep()
        observation = self._measure()
        if isinstance(ego, Vehicle) and not (self._failed or self._ended):
            ego.refuse_help()
        return observation

    def _decide(self) -> float | None:
        acceleration = self._controller(dict(self._info))
        if acceleration is None:
            return None
        if not isinstance(acceleration, Real) or not math.isfinite(acceleration):
            raise ValueError(f"the controller must return m/s² or None, not {acceleration!r:.80}")
        return float(acceleration)

    def _measure(self) -> Floats:
        here = present(self._sumo)
        self._failed, self._ended = False, self._named["ego"] not in here
        if not self._ended:  # else it has arrived, and the last signals stand
            self._follow(here)
            self._info = self._signals()
            self._failed, self._ended = self._info["distance"] <= 0, is_over(self._sumo)
        return np.array([*self._info.values()])

    def _follow(self, here: dict[Key, Any]) -> None:
        centre, named = self._sumo.vehicle.getPosition(self.ego), self._named.values()
        # Whoever can be reached within the next step must already be watched.
        radius = _FARTHEST_WATCHED * max(self._scenario.dt, 1)
        self._traffic.follow(
            key
            for key, domain in here.items()
            if key[0] is Vehicle or self._scenario.has_pedestrians
            if key in named or math.dist(domain.getPosition(key[1]), centre) < radius
        )
        users = self._traffic.users
        self._traced |= {name: users[key] for name, key in self._named.items() if key in here}

    def _signals(self) -> dict[str, float]:
        traffic, own = self._traffic, self._named["ego"]
        ego, distance = traffic.users[own], math.inf
        assert isinstance(ego, Vehicle)
        gaps = {key: traffic.gap(ego, user) for key, user in traffic.users.items() if key != own}
        for key in traffic.collided_with(own):
            gaps[key] = min(gaps.get(key, 0.0), 0.0)
        for key, apart in gaps.items():
            if key[0] is Pedestrian and ego.speed < _STANDING:
                apart = max(apart, _STANDING - ego.speed)
            if apart <= 0:
                distance = min(distance, apart)
            # Undisturbed traffic in the next lane would hide how close the disturbed come.
            elif key in self._named.values():
                distance = min(distance, apart * traffic.users[key].wariness(ego))
        signals = {
            "distance": _FARTHEST_WATCHED if distance == math.inf else distance,
            "gap": min([_FARTHEST_WATCHED, *gaps.values()]),
            "speed": ego.speed,
            "acceleration": self._sumo.vehicle.getAcceleration(self.ego),
        }
        for name, key in self._named.items():
            user, is_here = self._traced[name], key in traffic.users
            motion = zip(MOTION_UNITS, (*user.box[:3], user.speed * is_here), strict=True)
            signals |= {f"{name}_{quantity}": value for quantity, value in motion}
            if user is not ego:
                signals[f"{name}_present"] = float(is_here)
        return signals

    def close(self) -> None:
        if Sumo._running is self._history:
            Sumo._running = None
            unload()
