"""A policy in two levels: one picks manoeuvres, and the other carries them out."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import InputError
from ..core.validate import whole_number
from .base import Policy, shape_of


class HierarchicalPolicy(Policy):
    """Every `period` steps, the action of `high` becomes the manoeuvre.

    `low` finds the standardised manoeuvre at the end of its observation, and gives the actions.
    With no `low`, the manoeuvre is held as the action.

    The agent infos are those of `low`, the `manoeuvre`, `is_decision` for the steps that picked
    one, and those of `high` under names that start with `high.`.
    """

    def __init__(self, high: Policy, low: Policy | None = None, *, period: int) -> None:
        for level in (high,) if low is None else (high, low):
            if not isinstance(level, Policy) or isinstance(level, HierarchicalPolicy):
                raise InputError(f"each level must be a flat Policy, not {level!r:.80}")
        if low is high or (low is not None and shape_of(low.space) != shape_of(high.space)):
            raise InputError("the two levels must be two policies for the same problem")
        self.space, self.high, self.low = high.space, high, low
        self.period = whole_number("period", period, 1)
        if not self.space.channels:
            raise InputError("the problem has no disturbance, and so no manoeuvre to choose")
        if (
            low is None
            and not self.space.disturbance.used_normals(self.space.horizon).any(axis=1).all()
        ):
            raise InputError("a Held law holds its values itself, so use a flat policy")

    def __copy__(self) -> Self:
        return type(self)(copy.copy(self.high), copy.copy(self.low), period=self.period)

    @property
    def parameters(self) -> dict[str, Array]:
        low = {} if self.low is None else _prefixed("low.", self.low.parameters)
        own = {"period": np.array(self.period), "has_low": np.array(self.low is not None)}
        return _prefixed("high.", self.high.parameters) | low | own

    @parameters.setter
    def parameters(self, parameters: dict[str, Array]) -> None:
        self.high.parameters = level_of("high", parameters)
        if self.low is not None:
            self.low.parameters = level_of("low", parameters)

    @property
    def noise_channels(self) -> int:
        return self.space.channels * (1 if self.low is None else 2)

    def watch(self, observed_size: int) -> None:
        self.high.watch(observed_size)
        if self.low is not None:
            self.low.watch(observed_size + self.space.channels)

    def begin(self, noise: Floats, given: Floats | None = None) -> tuple[Floats, Any]:
        initial_states, high_state = self.high.begin(noise, given)
        low_state = self.low and self.low.begin(noise, initial_states)[1]
        return initial_states, (0, None, high_state, low_state)

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        step, manoeuvres, high_state, low_state = state
        high_noise, low_noise = np.split(noise, [self.space.channels], axis=1)
        is_decision = step % self.period == 0
        infos: dict[str, Array] = {}
        if is_decision:
            manoeuvres, high_state, own = self.high.act(
                observations, previous, high_state, high_noise
            )
            infos = _prefixed("high.", own)
        actions = manoeuvres
        if self.low is not None:
            seen = self.low_observations(observations, manoeuvres)
            actions, low_state, own = self.low.act(seen, previous, low_state, low_noise)
            infos |= own
        infos |= {"manoeuvre": manoeuvres, "is_decision": np.full(len(noise), is_decision)}
        return actions, (step + 1, manoeuvres, high_state, low_state), infos

    def low_observations(self, observations: Floats, manoeuvres: Floats) -> Floats:
        goals = self.space.disturbance.standardise(manoeuvres)
        return np.hstack([observations, goals], dtype=np.float32)

    def update_filters(self, steps: Mapping[str, Any]) -> None:
        if not len(steps["rewards"]):
            return
        self.high.update_filters(high_steps(steps))
        if self.low is not None:
            seen = self.low_observations(steps["observations"], steps["agent_infos"]["manoeuvre"])
            self.low.update_filters({"observations": seen, "rewards": steps["rewards"]})


def high_steps(steps: Mapping[str, Any]) -> dict[str, Any]:
    """The steps of a hierarchical policy as its high level sees them: one a manoeuvre.

    A manoeuvre's reward is the sum over its steps, the last one included.
    """
    infos = steps["agent_infos"]
    firsts = np.flatnonzero(infos["is_decision"])
    return {
        "observations": steps["observations"][firsts],
        "actions": infos["manoeuvre"][firsts],
        "rewards": np.add.reduceat(steps["rewards"], firsts),
        "agent_infos": {name: info[firsts] for name, info in level_of("high", infos).items()},
    }


def level_of(level: str, named: Mapping[str, Array]) -> dict[str, Array]:
    prefix = f"{level}."
    return {name.removeprefix(prefix): named[name] for name in named if name.startswith(prefix)}


def _prefixed(prefix: str, named: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: value for name, value in named.items()}
