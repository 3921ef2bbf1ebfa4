"""A co-simulation FMU of FMI 2 or 3, run through FMPy."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ast_sampling import (
    Actor,
    ASTSimulator,
    InputError,
    Lane,
    Signals,
    SimulatorError,
    episode_plan,
    flat_signals,
    one_of,
    require_extra,
)

from ..adapter import Floats, match_channels, names, table
from ..external import TrackedFile, build_each
from .clock import Clock
from .control import Control
from .description import Description, Group, Variable
from .run import Reading, Start, Wiring
from .session import Restart, Session, Snapshot

_RESTARTS = {"reset": Restart.RESET, "reload": Restart.RELOAD}


class FMU(ASTSimulator):
    """Holds each action on the FMU's inputs for one time step. See docs/fmu.md.

    Args:
        file: The .fmu.
        inputs: The inputs that the action's channels set, in their order. With a controller, a
            channel may instead be added to one of `controls`, or to `observation.SIGNAL`.
        initial_state: The parameters or start values that the initial state sets, in its order.
        parameters: Fixed values, by name.
        outputs: The variables to record as signals, or a mapping from signals' names to them. By
            default, every output that is a number or a boolean.
        failure: The variable that is true, or not 0, when the system has failed.
        distance: The variable that says how close it is. Without `failure`, it fails at 0.
        controller: Maps the signals, by name, to the values of `controls`, once an action.
        controls: The inputs that the controller sets.
        time_step: The seconds in an action. By default the step in the model description.
        communication_step: The seconds in one call of the FMU. By default its own step if that
            is fixed, and else `time_step`.
        stop_time: What the FMU is told. By default the time at the problem's horizon.
        restart: "reload" never resets the FMU, for one that a reset crashes.
        actors, lanes: What its signals show, for rewards and reports.
    """

    starts_on_use = True

    def __init__(
        self,
        file: str | os.PathLike[str],
        inputs: Sequence[str] = (),
        *,
        initial_state: Sequence[str] = (),
        parameters: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | Mapping[str, str] | None = None,
        failure: str | None = None,
        distance: str | None = None,
        controller: Any = None,
        controls: Sequence[str] | None = None,
        time_step: float | None = None,
        communication_step: float | None = None,
        stop_time: float | None = None,
        restart: str = "reset",
        actors: Sequence[Actor | Mapping[str, Any]] = (),
        lanes: Sequence[Lane | Mapping[str, Any]] = (),
    ) -> None:
        require_extra("fmi", "an FMU", "fmpy")
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"file must be the path of an FMU, not {file!r:.80}")
        self._model = model = Description(Path(file).absolute())
        self._outputs = _read_outputs(model, outputs, distance)
        self._control = Control(model, inputs, controller, controls, self._outputs)
        self._initial = _find_each(model, "initial_state", initial_state)
        self._fixed: dict[Variable, list[Any]] = {}
        self.set_parameters(table("parameters", parameters))
        self._verdict = {
            field: model.find(field, name)
            for field, name in (("failure", failure), ("distance", distance))
            if name is not None
        }
        if time_step is None and not (time_step := model.time_step):
            raise InputError(f"{model.file.name} names no step size, so give time_step")
        self._signals = self._read_signals(time_step, actors, lanes)
        self._clock = Clock.of(model, time_step, communication_step, stop_time)
        self._restart = _RESTARTS[one_of("restart", restart, _RESTARTS)]
        self._session: Session | None = None
        self._running_controller: Any = None
        self._reading = Reading(())
        # Only then does the framework see these methods, and use them. A snapshot holds nothing of
        # a controller's memory, or of a subclass's.
        has_all_state = controller is None and not self._overrides("reset", "closed_loop_step")
        if model.can_save_state and self._restart is Restart.RESET and has_all_state:
            vars(self).update(clone_state=self._clone, restore_state=self._restore)

    def _overrides(self, *methods: str) -> bool:
        return any(getattr(type(self), name) is not getattr(FMU, name) for name in methods)

    def _read_signals(self, time_step: float, actors: Any, lanes: Any) -> Signals:
        named = self._outputs | {k: v for k, v in self._verdict.items() if k == "distance"}
        units = {name: each.unit for name, each in named.items() if each.unit}
        signals = Signals(
            time_step, units, build_each("actors", Actor, actors), build_each("lanes", Lane, lanes)
        )
        blank = flat_signals({name: np.zeros((1, *each.shape)) for name, each in named.items()})
        for actor in signals.actors:
            actor.poses(blank)  # which refuses a signal that does not exist
        return signals

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None, "_running_controller": None}  # a copy loads its own

    def get_parameters(self) -> dict[str, Any]:
        return dict(super().get_parameters()) | {"file": TrackedFile(self._model.file)}

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Change the FMU's fixed parameters, from the next episode on."""
        for name, value in _dotted(parameters).items():
            variable = self._model.find("parameters", name)
            if variable in self._control.searched.variables:
                raise InputError(
                    f"{name} is in both parameters and inputs. It starts at its undisturbed value; "
                    "to start it at another, list it in initial_state"
                )
            if variable in self._initial.variables:
                raise InputError(f"{name} is in both parameters and initial_state")
            self._fixed[variable] = variable.fixed_values(value)

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        match_channels("inputs", self._control.channels, action)
        match_channels("initial_state", [each.name for each in self._initial.owners], initial_state)

    def describe_signals(self) -> Signals:
        # So that what cannot run is refused before the search.
        self._planned_start()
        self._control.new_controller()
        self._loaded()
        return self._signals

    def reset(self, s_0: Floats) -> Floats:
        undisturbed, stop_time = self._planned_start()
        initial = self._initial.by_variable(self._initial.nearest(s_0.tolist()))
        self._running_controller = self._control.new_controller()
        start = Start({**undisturbed, **self._fixed, **initial}, stop_time)
        self._reading = self._loaded().begin(start)
        return np.array(self._reading.signals, float)

    def _planned_start(self) -> Start:
        """What the problem adds to an episode's start."""
        # A subclass that takes its own steps may make anything of an action.
        if (plan := episode_plan(self)) is None or self._overrides("closed_loop_step"):
            return Start({}, self._clock.stop(None))
        control, stop_time = self._control, self._clock.stop(plan.horizon)
        if plan.undisturbed is None:
            return Start({}, stop_time)
        values = control.searched_values(plan.undisturbed.tolist())
        return Start(control.searched.by_variable(values), stop_time)

    def closed_loop_step(self, action: Floats) -> Floats:
        session, channels = self._running(), action.tolist()
        inputs = self._control.searched_values(channels)
        if (controller := self._running_controller) is not None:
            inputs += self._control.commanded_values(channels, controller, self._named_signals())
        self._reading = session.act(inputs)
        return np.array(self._reading.signals, float)

    @property
    def has_own_failure(self) -> bool:
        return type(self) is not FMU or bool(self._verdict)

    def is_goal(self) -> bool:
        return self._reading.has_failed

    def is_terminal(self) -> bool:
        return self._reading.has_ended

    def get_reward_info(self) -> dict[str, Any]:
        distance = {"distance": self._reading.distance} if "distance" in self._verdict else {}
        return self._named_signals() | distance

    def _named_signals(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        values, start = self._reading.signals, 0
        for name, variable in self._outputs.items():
            if variable.shape:
                row = np.array(values[start : start + variable.size], variable.dtype)
                named[name] = row.reshape(variable.shape)
            else:
                named[name] = bool(values[start]) if variable.type == "Boolean" else values[start]
            start += variable.size
        return named

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def _loaded(self) -> Session:
        if self._session is None:
            inputs, signals = self._control.inputs, Group(self._outputs.values())
            wiring = Wiring(self._model.file.name, self._clock, inputs, signals, self._verdict)
            self._session = Session(self._model, wiring, self._restart)
        return self._session

    def _running(self) -> Session:
        if self._session is None:
            raise SimulatorError("the FMU is not running; call reset first")
        return self._session

    def _clone(self) -> Snapshot:
        return self._running().save()

    def _restore(self, snapshot: Snapshot) -> None:
        self._reading = self._loaded().restore(snapshot)


def _find_each(model: Description, field: str, listed: Any) -> Group:
    return Group(model.find(field, name) for name in names(field, listed))


def _read_outputs(model: Description, outputs: Any, distance: str | None) -> dict[str, Variable]:
    if outputs is None:
        every = model.variables.items()
        named = {name: v for name, v in every if v.causality == "output" and v.is_number}
    elif isinstance(outputs, Mapping):
        named = {signal: model.find("outputs", name) for signal, name in outputs.items()}
    else:
        named = {each.name: each for each in _find_each(model, "outputs", outputs).variables}
    if "distance" in named and named["distance"].name != distance:
        raise InputError(
            'a signal called "distance" would be taken for the distance to failure. If it is, say '
            f'distance = "{named["distance"].name}". If not, leave it out of outputs, or rename it '
            f'there: outputs = {{ new_name = "{named["distance"].name}", ... }}'
        )
    return named


def _dotted(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `brake.delay = 1` as a table in a table, and FMUs have dots in their names."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        flat |= _dotted(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
