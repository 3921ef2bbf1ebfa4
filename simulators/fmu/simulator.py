"""A co-simulation FMU of FMI 2 or 3, run through FMPy."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ast_sampling import (
    Actor,
    ASTSimulator,
    InputError,
    Lane,
    Signals,
    SimulatorError,
    flat_signals,
    one_of,
    require_extra,
)

from ..adapter import Floats, match_channels, names, table
from ..external import TrackedFile, build_each
from .description import Description, Group, Variable
from .instance import Instance, State, Unpacked


class _Progress(NamedTuple):
    """An episode so far."""

    s_0: Floats
    steps: int = 0
    values: Sequence[Any] = ()  # of the outputs, then of the failure flag and the distance
    has_ended: bool = False


class FMU(ASTSimulator):
    """Holds each action on the FMU's inputs for one time step. See docs/fmu.md.

    Args:
        file: The .fmu.
        inputs: The inputs that the action's channels set, in their order.
        initial_state: The parameters or start values that the initial state sets, in its order.
        parameters: Fixed values, by name.
        outputs: The variables to record as signals, or a mapping from signals' names to them. By
            default, every output that is a number or a boolean.
        failure: The variable that is true, or not 0, when the system has failed.
        distance: The variable that says how close it is. Without `failure`, it fails at 0.
        time_step: In seconds. By default the one in the model description.
        restart: "reload" loads the FMU anew for each episode, for one whose reset is faulty.
        actors, lanes: What its signals show, for rewards and reports.
    """

    starts_on_use = True

    def __init__(
        self,
        file: str | os.PathLike[str],
        inputs: Sequence[str],
        *,
        initial_state: Sequence[str] = (),
        parameters: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | Mapping[str, str] | None = None,
        failure: str | None = None,
        distance: str | None = None,
        time_step: float | None = None,
        restart: str = "reset",
        actors: Sequence[Actor | Mapping[str, Any]] = (),
        lanes: Sequence[Lane | Mapping[str, Any]] = (),
    ) -> None:
        require_extra("fmi", "an FMU", "fmpy")
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"file must be the path of an FMU, not {file!r:.80}")
        self._model = model = Description(Path(file).absolute())
        self._inputs = _find_each(model, "inputs", inputs)
        self._initial = _find_each(model, "initial_state", initial_state)
        self._fixed: dict[Variable, list[Any]] = {}
        self.set_parameters(table("parameters", parameters))
        self._outputs = _read_outputs(model, outputs, distance)
        self._verdict = {
            field: model.find(field, name)
            for field, name in (("failure", failure), ("distance", distance))
            if name is not None
        }
        self._read = Group([*self._outputs.values(), *self._verdict.values()])
        self._signals = self._read_signals(time_step, actors, lanes)
        self._reloads = one_of("restart", restart, ("reset", "reload")) == "reload"
        self._unpacked: Unpacked | None = None
        self._instance: Instance | None = None
        self._is_used = False
        self._history: list[Floats] = []
        self._progress = _Progress(np.empty(0))
        # Only then does the framework see these methods, and use them.
        if model.can_save_state and not self._reloads:
            vars(self).update(clone_state=self._clone, restore_state=self._restore)

    def _read_signals(self, time_step: float | None, actors: Any, lanes: Any) -> Signals:
        if time_step is None and not (time_step := self._model.time_step):
            raise InputError(f"{self._model.file.name} names no step size, so give time_step")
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
        return vars(self) | {"_unpacked": None, "_instance": None}  # a copy loads its own

    def get_parameters(self) -> dict[str, Any]:
        return dict(super().get_parameters()) | {"file": TrackedFile(self._model.file)}

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Change the FMU's fixed parameters, from the next episode on."""
        for name, value in _dotted(parameters).items():
            variable = self._model.find("parameters", name)
            for field, group in (("inputs", self._inputs), ("initial_state", self._initial)):
                if variable in group.variables:
                    raise InputError(f"{name} is in both parameters and {field}")
            self._fixed[variable] = variable.fixed_values(value)

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        match_channels("inputs", [each.name for each in self._inputs.owners], action)
        match_channels("initial_state", [each.name for each in self._initial.owners], initial_state)

    def describe_signals(self) -> Signals:
        if self._instance is None:  # so that an FMU that cannot run is refused before the search
            self._load()
        return self._signals

    def reset(self, s_0: Floats) -> Floats:
        values = [value for each in self._fixed.values() for value in each]
        values += _values_for(self._initial, s_0)
        instance = self._fresh_instance()
        self._is_used = True
        instance.initialise(Group([*self._fixed, *self._initial.variables]), values)
        self._history, self._progress = [], _Progress(s_0.copy(), 0, instance.get(self._read))
        return self._observation()

    def closed_loop_step(self, action: Floats) -> Floats:
        instance, steps, length = self._running(), self._progress.steps, self._signals.time_step
        assert length is not None
        instance.set(self._inputs, _values_for(self._inputs, action))
        has_ended = instance.step(self._model.start_time + steps * length, length)
        self._history.append(action.copy())
        values = instance.get(self._read)
        if any(value != value for value in values):  # a NaN flag would pass for a failure
            culprit = self._read.owners[np.isnan(np.array(values, float)).argmax()]
            raise SimulatorError(f"{self._model.file.name} gave NaN for {culprit.name}")
        self._progress = _Progress(self._progress.s_0, steps + 1, values, has_ended)
        return self._observation()

    def is_goal(self) -> bool:
        if "failure" in self._verdict:
            return bool(self._progress.values[-len(self._verdict)])
        return "distance" in self._verdict and self._progress.values[-1] <= 0

    def is_terminal(self) -> bool:
        return self._progress.has_ended

    def get_reward_info(self) -> dict[str, Any]:
        info: dict[str, Any] = {}
        values, start = self._progress.values, 0
        for name, variable in self._outputs.items():
            if variable.shape:
                row = np.array(values[start : start + variable.size], variable.dtype)
                info[name] = row.reshape(variable.shape)
            else:
                info[name] = bool(values[start]) if variable.type == "Boolean" else values[start]
            start += variable.size
        return info | ({"distance": float(values[-1])} if "distance" in self._verdict else {})

    def close(self) -> None:
        try:
            self._unload()
        finally:
            if self._unpacked is not None:
                self._unpacked.remove()
            self._unpacked = None

    def _observation(self) -> Floats:
        values = self._progress.values
        return np.array(values[: len(values) - len(self._verdict)], float)

    def _running(self) -> Instance:
        if self._instance is None:
            raise SimulatorError("the FMU is not running; call reset first")
        return self._instance

    def _fresh_instance(self) -> Instance:
        if self._instance is None:
            return self._load()
        if self._is_used and (self._reloads or not self._instance.try_reset()):
            self._reloads = True
            return self._load()
        return self._instance

    def _load(self) -> Instance:
        is_spent = self._model.is_single_use or (self._instance and self._instance.is_lost)
        self._unload()
        self._is_used = False
        if self._unpacked is not None and not is_spent:
            # A library may stay in memory and refuse a second instance. A copy of it will not.
            with contextlib.suppress(SimulatorError):
                self._instance = Instance(self._model, self._unpacked.folder)
        if self._instance is None:
            self.close()
            self._unpacked = Unpacked(self._model.file)
            self._instance = Instance(self._model, self._unpacked.folder)
        return self._instance

    def _unload(self) -> None:
        instance, self._instance = self._instance, None
        if instance is not None:
            instance.close()

    def _clone(self) -> tuple[State, _Progress, list[Floats]]:
        return self._running().save(), self._progress, list(self._history)

    def _restore(self, snapshot: tuple[State, _Progress, list[Floats]]) -> None:
        state, progress, history = snapshot
        if not self._running().try_restore(state):  # the FMU has been loaded anew since
            self.reset(progress.s_0)
            for action in history:
                self.closed_loop_step(action)
        self._progress, self._history = progress, list(history)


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


def _values_for(group: Group, given: Floats) -> list[Any]:
    return [owner.nearest(value) for owner, value in zip(group.owners, given.tolist(), strict=True)]
