"""What the Gymnasium, highway-env and SUMO adapters share: named channels and a controller."""

import copy
import functools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ast_sampling import ASTSimulator, Gaussian, InputError, one_of, warn_no_effect

Floats = NDArray[Any]

MOTION_UNITS = {"x": "m", "y": "m", "heading": "rad", "speed": "m/s"}

warn_once = functools.cache(warn_no_effect)
"""An adapter is built anew whenever a parameter changes."""


class Adapter(ASTSimulator):
    """A stepwise simulator that keeps its arguments, as given, in attributes of their names."""

    _failed = False
    _ended = False
    _info: Mapping[str, Any] = {}

    def is_goal(self) -> bool:
        return self._failed

    def is_terminal(self) -> bool:
        return self._ended

    def get_reward_info(self) -> Mapping[str, Any]:
        return self._info

    def _take_channels(self, offered: Collection[str], given: Sequence[str]) -> None:
        """Follow the names in the problem's law, if the user has listed no channels."""
        is_named = not given or any(name in offered for name in given)
        if self.get_parameters()["channels"] is None and is_named:
            self.set_parameters({"channels": list(given)})
        else:
            match_channels("channels", offered, given)

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Build it anew if an argument changes, since much is derived from them."""
        arguments = self.get_parameters()
        for name in parameters:
            one_of("simulator parameter", name, arguments)
        if any(repr(value) != repr(arguments[name]) for name, value in parameters.items()):
            rebuilt = type(self)(**{**arguments, **parameters})
            self.close()
            self.__dict__ = rebuilt.__dict__


class Channel(NamedTuple):
    """A bounded Gaussian whose correlation falls to 1/e in `memory` seconds."""

    unit: str
    mean: float
    std: float
    low: float
    high: float
    memory: float


def law_of(channels: Mapping[str, Channel], dt: float) -> Gaussian:
    if not channels:
        raise InputError("there is nothing to disturb: name another road user besides the ego")
    units, mean, std, low, high, memories = zip(*channels.values(), strict=True)
    correlations = [math.exp(-dt / memory) for memory in memories]
    return Gaussian(std, mean, low, high, [*channels], autocorrelation=correlations, units=units)


def chosen(channels: Sequence[str] | None, offered: Mapping[str, Channel]) -> dict[str, Channel]:
    """The offered channels that the user lists, in that order. All of them by default."""
    listed = offered if channels is None else names("channels", channels)
    return {one_of("channel", name, offered): offered[name] for name in listed}


def match_channels(field: str, own: Collection[str], given: Sequence[str]) -> None:
    """Refuse a law whose channels would reach other inputs than their names say."""
    if len(given) != len(own) or any(a in own and a != b for a, b in zip(given, own, strict=True)):
        raise InputError(
            f"the problem has the channels {list(given)} for the simulator's {field} {list(own)}. "
            "They must match in number and order"
        )


def by_name(channels: Collection[str], values: Floats) -> dict[str, float]:
    return dict(zip(channels, map(float, values), strict=True))


def fresh(controller: Any) -> Any:
    """The controller for one episode, with no memory of another."""
    try:
        return controller() if isinstance(controller, type) else copy.deepcopy(controller)
    except TypeError as error:
        raise InputError(
            f"the controller cannot be made afresh for each episode ({error}). "
            "Give a function, or a class that needs no arguments"
        ) from error


def function(field: str, value: Any) -> Any:
    if not callable(value):
        raise InputError(
            f"{field} must be a function, not {value!r:.80}. "
            f'In a problem file, write {field} = {{ use = "file.py:name" }}'
        )
    return value


def names(field: str, value: Any) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(name, str) for name in value):
        raise InputError(f"{field} must be a list of names, not {value!r:.80}")
    if repeated := [name for name in value if value.count(name) > 1]:
        raise InputError(f"{field} lists {repeated[0]!r} twice")
    return list(value)


def table(field: str, value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{field} must be a table of names and values, not {value!r:.80}")
    return dict(value or {})


def number(field: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{field} must be a number from {low:g} to {high:g}, not {value!r:.80}")
    return float(value)


def label(identifier: str) -> str:
    """An id such as `flow.0` as a name that a formula can use."""
    return re.sub(r"^(?=\d)", "id_", re.sub(r"\W", "_", identifier, flags=re.ASCII))
