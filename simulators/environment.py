"""Any Gymnasium environment, with the user's controller under test.

docs/environments.md describes it.
"""

import contextlib
import copy
import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ast_sampling import Actor, InputError, Lane, Signals, require_extra

from . import adapter
from .adapter import Adapter, Floats, warn_once
from .addresses import Address, Key
from .external import build_each
from .highway.constants import Constants, own_constants


class Step(NamedTuple):
    """What a step gave, before any disturbance of the observation. `env` is unwrapped."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    action: Any
    env: Any


Reading = str | Callable[[Step], Any]
"""A function of a step, or an address in it such as `info.crashed`."""


class GymnasiumSystem(Adapter):
    """A Gymnasium environment and its controller, disturbed by name.

    Args:
        env: A registered id, or a function that makes the environment.
        controller: Maps an observation to an action.
        channels: What each of the action's values disturbs. It is added to `observation[2]` or
            `action[0]`, and replaces a parameter such as `env.gravity`.
        failure: Whether a step has failed. By default, when `distance` is 0 or less.
        distance: How close a step is to failing.
        signals: What to trace, by name. By default the observation, action and reward.
        initial_state: What each of its values sets: `env.length`, `options.low` or `seed`.
        env_arguments: For making the environment.
        seed, options: For its `reset`, in every episode.
        time_step: In seconds. By default the environment's `dt`, if it has one.
        units, actors, lanes: What the signals mean, for rewards and reports.
    """

    def __init__(
        self,
        env: str | Callable[..., Any],
        controller: Any,
        channels: Sequence[str] = (),
        *,
        failure: Reading | None = None,
        distance: Reading | None = None,
        signals: Mapping[str, Reading] | None = None,
        initial_state: Sequence[str] = (),
        env_arguments: Mapping[str, Any] | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
        time_step: float | None = None,
        units: Mapping[str, str] | None = None,
        actors: Sequence[Actor | Mapping[str, Any]] = (),
        lanes: Sequence[Lane | Mapping[str, Any]] = (),
    ) -> None:
        require_extra("gymnasium", "a Gymnasium environment", "gymnasium")
        if not isinstance(env, str) and not callable(env):
            raise InputError(f"env must be an id or a function that makes one, not {env!r:.80}")
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed must be a whole number from 0, not {seed!r:.80}")
        if failure is None and distance is None and signals is None:
            raise InputError("say what a failure is: give failure, distance, or signals to require")
        self.env, self.controller = env, adapter.function("controller", controller)
        self.channels, self.initial_state = channels, initial_state
        self.failure, self.distance, self.signals = failure, distance, signals
        self.env_arguments = adapter.table("env_arguments", env_arguments)
        self.seed, self.options = seed, adapter.table("options", options)
        self.time_step, self.units = time_step, adapter.table("units", units)
        self.actors = build_each("actors", Actor, actors)
        self.lanes = build_each("lanes", Lane, lanes)
        self._channels = _targets("channels", channels, ("observation", "action", "env"))
        self._initial = _targets("initial_state", initial_state, ("env", "options", "seed"))
        self._failure = None if failure is None else _reader("failure", failure)
        usual = {name: name for name in ("observation", "action", "reward")}
        traced = usual if signals is None else adapter.table("signals", signals)
        if distance is not None and traced.get("distance", distance) != distance:
            warn_once("signals.distance", "beside the argument distance")
        traced |= {} if distance is None else {"distance": distance}
        self._readers = {name: _reader(name, reading) for name, reading in traced.items()}
        self._originals: list[tuple[Address, Any]] = []
        self._warn_of_unused()

    def _warn_of_unused(self) -> None:
        if self.seed and "seed" in self._initial:
            warn_once("seed", "on episodes, since initial_state sets it")
        for name in self.options:
            if f"options.{name}" in self._initial:
                warn_once(f"options.{name}", "on episodes, since initial_state sets it")
        for name in map(str, self.units):
            if not any(
                name == each or name.startswith((f"{each}[", f"{each}.")) for each in self._readers
            ):
                warn_once(f"units.{name}", f"since the signals are {', '.join(self._readers)}")

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own environment, since many cannot be copied."""
        live = ("_env", "_constants", "_controller", "_observation")
        return {k: v for k, v in vars(self).items() if k not in live} | {"_originals": []}

    @cached_property
    def _env(self) -> Any:
        if isinstance(self.env, str) and self.env.startswith("highway_env:"):
            with contextlib.suppress(ImportError):  # which Gymnasium reports
                importlib.import_module("highway_env")  # so that its constants are seen untouched
        self._constants: Constants = {}
        with own_constants(self._constants):
            env = self._make()
            env.reset(seed=int(self.seed), options=self._options())  # some attributes begin here
        return env

    def _call(self, method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """The environment's `reset` or `step`, with the constants that it has set on classes."""
        with own_constants(self._constants) if self._constants else contextlib.nullcontext():
            return method(*arguments, **named)

    def _make(self) -> Any:
        import gymnasium

        arguments = copy.deepcopy(self.env_arguments)
        if callable(self.env):
            env = self.env(**arguments)
        else:
            try:
                env = gymnasium.make(self.env, **{"disable_env_checker": True} | arguments)
            except (gymnasium.error.Error, ImportError, TypeError) as error:
                raise InputError(f"Gymnasium cannot make {self.env!r}: {error}") from None
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"env must make a gymnasium.Env, not {env!r:.80}")
        return env

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        adapter.match_channels("channels", self._channels, action)
        adapter.match_channels("initial_state", self._initial, initial_state)

    @property
    def has_own_failure(self) -> bool:
        return type(self) is not GymnasiumSystem or (self.failure, self.distance) != (None, None)

    def describe_signals(self) -> Signals:
        # A wrong address is refused here, before any search.
        env = self._env
        for address in (*self._channels.values(), *self._initial.values()):
            if address.root == "env":
                address.read(env.unwrapped)
            elif address.root in ("observation", "action"):
                space = getattr(env, f"{address.root}_space")
                _shifted(address, address.keys, space.sample(), space, 0.0)
        readings = [self.failure, self.distance, *(self.signals or {}).values()]
        if any(isinstance(each, str) and each not in Step._fields for each in readings):
            self._observation, _ = self._call(
                env.reset, seed=int(self.seed), options=self._options()
            )
            self._advance(adapter.fresh(self.controller)(self._observation))
        time_step, own = self.time_step, getattr(env.unwrapped, "dt", None)
        if time_step is None and isinstance(own, Real):
            time_step = float(own)
        return Signals(time_step, self.units, self.actors, self.lanes)

    def _options(self) -> dict[str, Any] | None:
        return copy.deepcopy(self.options) or None

    def reset(self, s_0: Floats) -> Any:
        values = adapter.by_name(self._initial, s_0)
        self._restore_parameters()
        options = self._options() or {}
        for name, address in self._initial.items():
            if address.root == "options":
                address.write(options, values[name])
        # Before, for a parameter that reset reads, and after, for a state that it sets.
        self._set_parameters(self._initial, values)
        seed = round(values.get("seed", self.seed))
        self._observation, _ = self._call(self._env.reset, seed=seed, options=options or None)
        self._set_parameters(self._initial, values)
        self._controller = adapter.fresh(self.controller)
        self._failed = self._ended = False
        return self._flat_observation()

    def closed_loop_step(self, action: Floats) -> Any:
        env, values = self._env, adapter.by_name(self._channels, action)
        self._set_parameters(self._channels, values)
        seen = self._disturbed("observation", self._observation, env.observation_space, values)
        if (command := self._controller(seen)) is None:
            raise ValueError("the controller returned None instead of an action")
        self._advance(self._disturbed("action", command, env.action_space, values))
        return self._flat_observation()

    def _advance(self, command: Any) -> None:
        step = Step._make((*self._call(self._env.step, command), command, self._env.unwrapped))
        self._observation = step.observation
        self._info = {name: _traceable(read(step)) for name, read in self._readers.items()}
        if self._failure is not None:
            self._failed = self._failure(step)
        elif "distance" in self._info:
            self._failed = self._info["distance"] <= 0
        self._ended = bool(step.terminated or step.truncated)

    def _disturbed(self, root: str, value: Any, space: Any, amounts: Mapping[str, float]) -> Any:
        for name, address in self._channels.items():
            if address.root == root:
                value = _shifted(address, address.keys, value, space, amounts[name])
        return value

    def _set_parameters(self, targets: Mapping[str, Address], values: Mapping[str, float]) -> None:
        for name, address in targets.items():
            if address.root == "env":
                if all(address is not known for known, _ in self._originals):
                    self._originals.append((address, address.read(self._env.unwrapped)))
                address.write(self._env.unwrapped, values[name])

    def _restore_parameters(self) -> None:
        """So that the next `reset` sees nothing of the last episode."""
        while self._originals:
            address, original = self._originals.pop()
            address.write(self._env.unwrapped, original)

    def _flat_observation(self) -> Any:
        from gymnasium.spaces import flatten

        space = self._env.observation_space
        return flatten(space, self._observation) if space.is_np_flattenable else None

    def render(self) -> Any:
        if self._env.render_mode != "rgb_array":
            raise InputError('to render, set render_mode to "rgb_array" in env_arguments')
        return self._env.render()

    def close(self) -> None:
        if "_env" in vars(self):
            self._restore_parameters()  # a class's attribute, or a borrowed environment's, lives on
            vars(self).pop("_env").close()


def _targets(field: str, names: Sequence[str], roots: Sequence[str]) -> dict[str, Address]:
    targets = {name: Address.parse(field, name, roots) for name in adapter.names(field, names)}
    for root in targets.keys() & {"env", "options"}:
        raise InputError(f"{field}: say which value to set, as in {root}.NAME")
    return targets


def _reader(field: str, reading: Reading) -> Callable[[Step], Any]:
    if not isinstance(reading, str):
        return adapter.function(field, reading)
    if ":" in reading:  # meant as file.py:name
        adapter.function(field, reading)
    address = Address.parse(field, reading, Step._fields)
    return lambda step: address.read(getattr(step, address.root))


def _traceable(value: Any) -> Any:
    """`value`, with each tuple of unlike parts, which no array can hold, as a table by position."""
    if isinstance(value, Mapping):
        return {name: _traceable(part) for name, part in value.items()}
    if not isinstance(value, tuple):
        return value
    parts = {str(index): _traceable(part) for index, part in enumerate(value)}
    shapes = {None if isinstance(part, dict) else np.shape(part) for part in parts.values()}
    return parts if len(shapes) > 1 or None in shapes else value


def _shifted(address: Address, keys: Sequence[Key], value: Any, space: Any, amount: float) -> Any:
    """A copy of `value`, of `space`, with `amount` added to the part that `keys` lead to."""
    from gymnasium import spaces

    if keys and isinstance(space, spaces.Dict | spaces.Tuple):
        key, parts = keys[0], dict(value) if isinstance(space, spaces.Dict) else list(value)
        inner = address.part(space.spaces, key)
        parts[key] = _shifted(address, keys[1:], value[key], inner, amount)  # type: ignore[index]
        return parts if isinstance(parts, dict) else tuple(parts)
    if isinstance(space, spaces.Discrete) and not keys:
        return int(space.start + (value - space.start + round(amount)) % space.n)
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"{address.text} names no numbers in {space!r:.200}")
    array: Any = np.array(value, np.float64).reshape(space.shape)
    try:
        array[tuple(keys)] += amount if space.dtype.kind == "f" else round(amount)
    except IndexError:
        raise InputError(f"{address.text} is not within the shape {space.shape}") from None
    if not isinstance(space, spaces.Box):
        start = getattr(space, "start", 0)
        array = start + (array - start) % getattr(space, "nvec", 2)
    elif address.root == "action" or space.dtype.kind != "f":
        array = array.clip(space.low, space.high)
    return array.astype(space.dtype)
