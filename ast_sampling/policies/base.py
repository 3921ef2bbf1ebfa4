"""What every policy can do, and how it is unrolled over an episode."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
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

    def watch(self, observed_size: int) -> None:  # noqa: B027
        """Make room for this many values from the simulator at the end of each observation."""

    def begin(self, noise: Floats) -> tuple[Floats, Any]:
        """The initial states for `noise`, (n, initial_size), and the first recurrent state."""
        return self.space.initial_states(noise), None

    @abstractmethod
    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        """One step's actions, (n, channels), the next recurrent state, and agent infos."""

    def unroll(self, noise: Floats) -> Inputs:
        """Whole open-loop episodes for `noise`, (n, space.size)."""
        unrolling = Unrolling(self, noise)
        for _ in range(self.space.horizon):
            unrolling.step()
        return unrolling.inputs()


class Unrolling:
    """A policy partway through n episodes."""

    def __init__(self, policy: Policy, noise: Floats) -> None:
        self._policy = policy
        initial_noise, self._noise = policy.space.split(noise)
        self.initial_states, self._state = policy.begin(initial_noise)
        self.actions = np.tile(policy.space.disturbance.mode, (*self._noise.shape[:2], 1))
        self.steps = 0
        self._infos: dict[str, Array] = {}
        self._observed: Floats | None = None

    def step(self, observed: Floats | None = None) -> Floats:
        """The next actions, (n, channels), given what the simulators show, (n, size)."""
        space, step = self._policy.space, self.steps
        previous = self.actions[:, step - 1] if step else None
        observations = observe(space, step, self.initial_states, previous, observed)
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
    if space.initial_size:
        observations[:, 1:actions_from] = space.initial.standardise(initial_states)
    if previous is not None:
        observations[:, actions_from:observed_from] = space.disturbance.standardise(previous)
    if observed is not None:
        observations[:, observed_from:] = observed
    return observations
