"""What every policy can do, and how it is unrolled over an episode."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Floats, Tree, map_tree
from ..core.problem import Problem
from ..core.space import Space


@dataclass(frozen=True)
class Inputs:
    """What n episodes are given, before any is sliced."""

    initial_states: Floats  # (n, state)
    actions: Floats  # (n, horizon, channels)
    agent_infos: Tree = field(default_factory=dict)  # (n, horizon, ...)
    observed: Floats | None = None  # (n, horizon, size): what the simulator showed, if anything

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(
            self.initial_states[rows],
            self.actions[rows],
            map_tree(lambda info: info[rows], self.agent_infos),
            None if self.observed is None else self.observed[rows],
        )

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        observed = [part.observed for part in parts if part.observed is not None]
        return cls(
            np.concatenate([part.initial_states for part in parts]),
            np.concatenate([part.actions for part in parts]),
            {
                name: np.concatenate([part.agent_infos[name] for part in parts])
                for name in parts[0].agent_infos
            },
            np.concatenate(observed) if observed else None,
        )


class Policy(ABC):
    """Turns standard-normal noise into initial states and actions, for n episodes at a time.

    A policy keeps nothing between calls: randomness and recurrent state are passed in.
    `parameters` is all that can change, and all that travels to the workers.
    """

    def __init__(self, problem: Problem) -> None:
        self.space = problem.space
        self.parameters: dict[str, Array] = {}

    @property
    def noise_channels(self) -> int:
        """How many normals each step takes."""
        return self.space.channels

    @property
    def noise_size(self) -> int:
        return self.space.initial_size + self.space.horizon * self.noise_channels

    def watch(self, observed_size: int) -> None:  # noqa: B027
        """Make room for this many values from the simulator at the end of each observation."""

    def update_filters(self, steps: Mapping[str, Any]) -> None:  # noqa: B027
        """Merge the `observations` and `rewards` of `steps` into the policy's running filters."""

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the parameters, filters included, as an .npz file that `load_policy` reads."""
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **self.parameters)
        Path(file).write_bytes(content.getvalue())

    def begin(self, noise: Floats, given: Floats | None = None) -> tuple[Floats, Any]:
        """The initial states, and the first recurrent state.

        The states come from `noise`, (n, initial_size), unless they are `given`, (n, state).
        """
        return (self.space.initial_states(noise) if given is None else given), None

    @abstractmethod
    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        """One step's actions, (n, channels), the next recurrent state, and agent infos."""

    def unroll(self, noise: Floats, initial_state: Floats | None = None) -> Inputs:
        """Whole open-loop episodes for `noise`, (n, noise_size)."""
        unrolling = Unrolling(self, noise, initial_state)
        for _ in range(self.space.horizon):
            unrolling.step()
        return unrolling.inputs()


class Unrolling:
    """A policy partway through n episodes, which all start from `initial_state` if it is given."""

    def __init__(self, policy: Policy, noise: Floats, initial_state: Floats | None = None) -> None:
        self._policy = policy
        initial_noise, step_noise = np.split(noise, [policy.space.initial_size], axis=1)
        self._noise = step_noise.reshape(len(noise), policy.space.horizon, policy.noise_channels)
        given = None if initial_state is None else np.tile(initial_state, (len(noise), 1))
        self.initial_states, self._state = policy.begin(initial_noise, given)
        self.actions = np.tile(policy.space.disturbance.mode, (*self._noise.shape[:2], 1))
        self.steps = 0
        self._infos: dict[str, Array] = {}
        self._observed: Floats | None = None

    def observations(self, observed: Floats | None) -> Floats:
        """What the policy sees before its next step."""
        previous = self.actions[:, self.steps - 1] if self.steps else None
        return observe(self._policy.space, self.steps, self.initial_states, previous, observed)

    def step(self, observed: Floats | None = None) -> Floats:
        """The next actions, (n, channels), given what the simulators show, (n, size)."""
        step, observations = self.steps, self.observations(observed)
        previous = self.actions[:, step - 1] if step else None
        self.actions[:, step], self._state, infos = self._policy.act(
            observations, previous, self._state, self._noise[:, step]
        )
        for name, info in infos.items():
            self._infos[name] = self._with_step(self._infos.get(name), info)
        if observed is not None:
            self._observed = self._with_step(self._observed, observed)
        self.steps += 1
        return self.actions[:, step]

    def _with_step(self, series: Array | None, values: Array) -> Array:
        if series is None:
            series = np.zeros(self.actions.shape[:2] + values.shape[1:], values.dtype)
        series[:, self.steps] = values
        return series

    def inputs(self) -> Inputs:
        return Inputs(self.initial_states, self.actions, self._infos, self._observed)


def shape_of(space: Space) -> tuple[int, ...]:
    """What must be equal for a policy of one problem to run on another."""
    return space.horizon, space.channels, space.initial.size, space.initial_size


def observation_size(space: Space, observed_size: int = 0) -> int:
    return 1 + space.initial.size + space.channels + observed_size


def observe(
    space: Space,
    step: int | Array,
    initial_states: Floats,
    previous: Floats | None,
    observed: Floats | None,
) -> Floats:
    """What a policy sees, (n, size).

    That is step / horizon, the standardised initial state, the standardised previous action
    (zero at first), and what the simulator shows, if its state is observed.
    """
    size = observation_size(space, 0 if observed is None else observed.shape[1])
    observations = np.zeros((len(initial_states), size), np.float32)
    actions_from = 1 + space.initial.size
    observed_from = actions_from + space.channels
    observations[:, 0] = step / space.horizon
    # Where it is not searched, the episodes of one call share it.
    distinct = initial_states if space.initial_size else initial_states[:1]
    observations[:, 1:actions_from] = space.initial.standardise(distinct)
    if previous is not None:
        spreads = space.disturbance.standardise(previous)  # heavy tails go beyond a float32
        observations[:, actions_from:observed_from] = spreads.clip(-1e30, 1e30)
    if observed is not None:
        observations[:, observed_from:] = observed
    return observations
