"""An OpenSCENARIO file, with the controller under test driving its ego."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ast_sampling import (
    Actor,
    Disturbance,
    InputError,
    Problem,
    Signals,
    SimulatorError,
    episode_plan,
    one_of,
)

from .. import adapter
from ..adapter import MOTION_UNITS, Adapter, Floats
from ..external import TrackedFile, build_each
from .constraints import named_values
from .ego import channels as laws
from .ego.controllers import read_controller
from .ego.drive import Setup
from .ego.episode import UNITS, Episode, explain_ruling_out
from .ego.script import Script, find_ego, rehearse, warn_of_dropped_actions
from .ego.sensor import Sensor
from .ego.traffic import kind_of
from .ego.vehicle import Vehicle
from .parameters import BrokenConstraint
from .player import Player, Scenario
from .recording import REPLAY_EGO
from .variations import Variation, is_variation

T = TypeVar("T")
_WHOLE = ("int", "integer", "unsignedInt", "unsignedShort")

AVOIDABLE = "always(abs(avoidable) > 0.5)"
"""The validity rule that rules out collisions that the reference driver has too."""


class OpenScenario(Adapter):
    """A scenario whose ego fails by colliding or by leaving the road. See docs/openscenario.md.

        simulator = OpenScenario("cut_in.xosc", controller=MyController)
        result = search(simulator.problem({"Ego_speed_kph": Uniform(30, 60)}))

    Args:
        file: A scenario, or a file of variations of one.
        controller: Maps a `View` to an acceleration and a steering angle: a function or class, the
            path of an FMU, or a program's command as a list. By default `CruiseControl`.
        ego: The entity that it drives. By default the one called Ego, or else the only one with a
            controller, or else the only vehicle.
        parameters: Fixed values for the scenario's parameters, by name.
        initial_state: The parameters that the initial state sets. By default the problem's names.
        channels: The names of the action's values. By default the problem's, or else all that
            `disturbance` has.
        time_step: Of the scenario, the sensor and the controller, in seconds.
        sensor, vehicle: A `Sensor` and a `Vehicle`, or tables of their arguments.
        every_contact: Whether it is a failure too to be hit from behind, or while standing to
            be walked, cycled or backed into.
    """

    starts_on_use = True

    def __init__(
        self,
        file: str | os.PathLike[str],
        controller: Any = None,
        *,
        ego: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        initial_state: Sequence[str] | None = None,
        channels: Sequence[str] | None = None,
        time_step: float = 0.05,
        sensor: Sensor | Mapping[str, Any] | None = None,
        vehicle: Vehicle | Mapping[str, Any] | None = None,
        every_contact: bool = False,
    ) -> None:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"file must be the path of a scenario, not {file!r:.80}")
        if not isinstance(every_contact, bool):
            raise InputError(f"every_contact must be true or false, not {every_contact!r:.80}")
        self._path, self._controller = Path(file).absolute(), read_controller(controller)
        self._is_variation = is_variation(self._path)
        varied = Variation(self._path) if self._is_variation else None
        self._scenario_path = varied.scenario_file if varied else self._path
        self._fixed = (varied.fixed if varied else {}) | adapter.table("parameters", parameters)
        if (
            REPLAY_EGO in self.scenario.parameters
        ):  # an exported failure, whose ego is ours to drive
            self._fixed[REPLAY_EGO] = False
        self._dt = adapter.number("time_step", time_step, 0.001, 0.5)
        self._scripts: dict[tuple[Any, ...], Script] = {}
        self._episode: Episode | None = None
        self._is_matched = self._is_running = False

        entities = self._example.entities
        name = find_ego(entities, ego)
        if not entities[name].is_present:
            raise InputError(f"the ego, {name}, is not placed at the scenario's start")
        others = [each for each in entities if each != name]
        self._labels = {name: "ego"} | _labels(others)
        self._usual = rehearse(self._start_example(), name)
        warn_of_dropped_actions(self._example, name)
        for each in others:
            if each in self._usual.absent and entities[each].can_be_placed:  # or the player warns
                where = entities[each].element.where
                adapter.warn_once(f"{where}: {each}", "in the script, which ends without adding it")
        parts = _one("sensor", Sensor, sensor), _one("vehicle", Vehicle, vehicle)
        self._setup = Setup(name, others, self._usual.activates, *parts, every_contact)

        self._laws: dict[str, adapter.Channel] = {}
        for each in others:
            self._laws |= laws.motion_channels(self._labels[each], entities[each])
        self._laws |= laws.PERCEPTION
        self._offered = [*self._laws, laws.DROPOUT]
        self._lists_channels, self._lists_state = channels is not None, initial_state is not None
        self._use_channels(self._usual_channels() if channels is None else channels)
        self._use_state(() if initial_state is None else initial_state)
        self._units = UNITS | {f"ego_{key}": unit for key, unit in MOTION_UNITS.items()}
        for each in others:
            motion = MOTION_UNITS | {"present": ""}
            self._units |= {f"{self._labels[each]}_{key}": unit for key, unit in motion.items()}

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario(self._scenario_path)

    @cached_property
    def _example(self) -> Player:
        return self._start_example()

    def _start_example(self) -> Player:
        try:
            return self.scenario.start(self._fixed, self._dt)
        except BrokenConstraint:  # the searched parameters may mend it; `check_channels` knows
            return self.scenario.start({}, self._dt)

    def __getstate__(self) -> dict[str, Any]:
        kept = {k: v for k, v in vars(self).items() if k not in ("scenario", "_example")}
        return kept | {"_episode": None}

    @property
    def files(self) -> list[Path]:
        """The scenario, its catalogs and road, and the controller's FMU or program."""
        return list(dict.fromkeys([*self.scenario.files, self._path, *self._controller.files]))

    def get_parameters(self) -> dict[str, Any]:
        given = dict(super().get_parameters()) | {"file": TrackedFile(self._path)}
        is_default = given["controller"] is None
        return given if is_default else given | {"controller": self._controller.settings}

    def disturbance(self) -> Disturbance | None:
        """The default law of the channels."""
        return laws.default_law(self._channels, self._laws, self._dt) if self._channels else None

    def horizon(self, values: Iterable[Mapping[str, Any]] = ()) -> int:
        """The steps that cover the scenario, also with each of these sets of parameters' values."""
        allowed = (
            both for each in values if self.scenario.allows(both := self._fixed | dict(each))
        )
        seconds = max([self._usual.seconds, *(self._script(each).seconds for each in allowed)])
        # An ego that brakes takes longer than the script's.
        return math.ceil((seconds + min(max(seconds / 4, 5.0), 15.0)) / self._dt)

    def problem(self, initial_state: Any = None, **options: Any) -> Problem:
        """A `Problem` with the default disturbance and horizon, unless `options` give them.

        The initial state maps parameters to laws. By default it is what a variation file varies.
        """
        if initial_state is None and self._is_variation:
            initial_state = Variation(self._path).law
        options = {"disturbance": self.disturbance(), "name": self._path.stem} | options
        options["files"] = [*self.files, *options.get("files", ())]
        arguments: dict[str, Any] = {"horizon": 1, "initial_state": initial_state, **options}
        problem = Problem(self, **arguments)
        if "horizon" in options:
            return problem
        law, values = problem.space.initial, []
        if law.size:
            # The middle, and corners of the ranges, where a scenario tends to last longest.
            signs = np.random.default_rng(0).choice([-2.5, 2.5], (12, 1, law.size))
            names = self._state if self._lists_state else law.names
            for state in law.from_normal(np.vstack([0 * signs[:1], signs]))[:, 0]:
                values.append(self._values(names, law.levels(), state))
        return problem.replace(horizon=self.horizon(values))

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        is_named = not action or any(name in self._offered for name in action)
        if self._lists_channels or (not is_named and len(action) == len(self._channels)):
            adapter.match_channels("channels", self._channels, action)
        else:
            self._use_channels(action)
        if self._lists_state:
            adapter.match_channels("initial_state", self._state, initial_state)
        else:
            self._use_state(initial_state)
        if not self._state:
            self.scenario.values(self._fixed)  # which refuses a broken constraint
        self._is_matched = True

    def _usual_channels(self) -> list[str]:
        """The sensor's, and those of the entities that move, or may with other parameters."""
        moving = self._usual.moving | {name for name, _ in self._example.begun}
        labels = [self._labels[name] for name in self._setup.others if name in moving]
        own = [name for name in self._offered if name.rpartition("_")[0] in labels]
        return [*own, *laws.PERCEPTION, laws.DROPOUT]

    def _use_channels(self, names: Sequence[str]) -> None:
        self._channels = adapter.names("channels", names)
        self._columns = [
            self._offered.index(one_of("channel", name, self._offered)) for name in self._channels
        ]

    def _use_state(self, names: Sequence[str]) -> None:
        self._state = adapter.names("initial_state", names)
        for name in self._state:
            one_of("scenario parameter in initial_state:", name, self.scenario.parameters)
            if name in self._fixed:
                raise InputError(f"{name} is in both parameters and initial_state")

    def describe_signals(self) -> Signals:
        self._controller.start(self._dt)  # so that what cannot run is refused before the search
        actors = []
        for name, label in self._labels.items():
            entity, is_ego = self._example.entities[name], name == self._setup.ego
            kind = kind_of(entity).replace("obstacle", "car")
            size = max(entity.length, 0.01), max(entity.width, 0.01)
            pose = f"{label}_x", f"{label}_y", f"{label}_heading"
            shown = 1.0 if is_ego else f"{label}_present"
            actors.append(Actor(name, *pose, kind, *size, is_ego, shown))
        return Signals(self._dt, self._units, actors, self._example.network.lanes_to_draw())

    def overrides(self, s_0: Floats) -> dict[str, Any]:
        """The values that the scenario's parameters are given in an episode that starts so."""
        plan = episode_plan(self)
        if plan is not None and not self._is_matched:
            self.check_channels(plan.channels, list(plan.initial_state))
        if len(s_0) != len(self._state):
            raise InputError(f"the initial state has {len(s_0)} values for {self._state}")
        levels = [{}] * len(s_0) if plan is None else list(plan.initial_state.values())
        return self._fixed | self._values(self._state, levels, s_0)

    def _values(self, names: Sequence[str], levels: Sequence[Any], s_0: Floats) -> dict[str, Any]:
        """Each of its parameter's own type, so that any law can set a whole number or a flag."""
        values, declared = (
            named_values(names, list(levels), np.asarray(s_0, float)),
            self.scenario.parameters,
        )
        for name, value in values.items():
            kind = declared[one_of("parameter", name, declared)].type
            if isinstance(value, float) and kind == "boolean":
                values[name] = value >= 0.5
            elif isinstance(value, float) and (kind in _WHOLE or value.is_integer()):
                values[name] = round(value)
        return values

    def _script(self, overrides: Mapping[str, Any]) -> Script:
        if (key := tuple(overrides.items())) not in self._scripts:
            if len(self._scripts) > 1000:
                self._scripts.clear()
            self._scripts[key] = rehearse(self.scenario.start(overrides, self._dt), self._setup.ego)
        return self._scripts[key]

    def _begin(self, s_0: Floats, horizon: int | None) -> Episode | None:
        """None if the scenario's constraints exclude it."""
        overrides = self.overrides(s_0)
        start, script = (
            partial(self.scenario.start, overrides, self._dt),
            partial(self._script, overrides),
        )
        try:
            return Episode(start, script, self._setup, self._controller.start(self._dt), horizon)
        except BrokenConstraint:
            explain_ruling_out("the parameters break one of the scenario's constraints")
            return None

    def _in_full(self, actions: Floats) -> Any:
        """With a zero for each channel that is not in use."""
        if actions.shape[-1] != len(self._columns):
            raise InputError(f"an action has {actions.shape[-1]} values for {self._channels}")
        full = np.zeros((*actions.shape[:-1], len(self._offered)))
        full[..., self._columns] = actions
        return full.tolist()

    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Any]:
        episode = self._begin(s_0, len(actions))
        rows = [self._blank_row()] if episode is None else []
        for action in self._in_full(np.asarray(actions)) if episode else ():
            assert episode is not None
            episode.step(action)
            rows.append(episode.row())
            if episode.has_ended:
                break
        self._note(episode)
        trace: dict[str, Any] = dict(zip(self._units, np.array(rows).T, strict=True))
        trace["ruled_out"] = np.zeros(len(rows), bool)
        trace["ruled_out"][-1] = is_ruled_out = episode is None or episode.is_ruled_out
        least = float(trace["distance"].min())
        self._info = {"distance": least, "steps_run": len(rows), "ruled_out": is_ruled_out}
        return len(rows) - 1 if self._failed else -1, trace

    def reset(self, s_0: Floats) -> Floats:
        plan = episode_plan(self)
        self._episode = self._begin(s_0, None if plan is None else plan.horizon)
        self._is_running = True
        observation = self._observe()
        self._failed = self._ended = False
        return observation

    def closed_loop_step(self, action: Floats) -> Floats:
        if not self._is_running:
            raise SimulatorError("the scenario is not running; call reset first")
        if self._episode is not None:
            self._episode.step(self._in_full(np.asarray(action)))
        return self._observe()

    def _observe(self) -> Floats:
        episode = self._episode
        row = self._blank_row() if episode is None else episode.row()
        self._note(episode)
        is_ruled_out = episode is None or episode.is_ruled_out
        self._info = dict(zip(self._units, row, strict=True), ruled_out=is_ruled_out)
        return np.array(row)

    def _note(self, episode: Episode | None) -> None:
        self._failed = episode is not None and episode.has_failed
        self._ended = episode is None or episode.has_ended

    def _blank_row(self) -> list[float]:
        """For an episode that cannot start."""
        return [{"distance": 1.0, "avoidable": -1.0}.get(name, 0.0) for name in self._units]

    def close(self) -> None:
        self._controller.close()


def _one(field: str, kind: type[T], given: Any) -> T:
    if not isinstance(given, kind | Mapping | None):
        raise InputError(f"{field} must be a table or a {kind.__name__}, not {given!r:.80}")
    return build_each(field, kind, [given or {}])[0]


def _labels(names: Sequence[str]) -> dict[str, str]:
    """What each entity is called in signals and channels."""
    labels: dict[str, str] = {}
    for name in names:
        label = adapter.label(name)
        while label in ("ego", "sensor", "impact", *labels.values()):
            label += "_"
        labels[name] = label
    return labels
