"""Drives a simulator's stepwise form through one episode."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from .arrays import Floats
from .errors import InvalidResult
from .reader import Record, read_distance, read_info, read_rows


class Steppable(Protocol):
    """The stepwise form of an `ASTSimulator`."""

    def reset(self, s_0: Floats) -> Any: ...
    def closed_loop_step(self, action: Floats) -> Any: ...
    def is_goal(self) -> bool: ...
    def is_terminal(self) -> bool: ...
    def get_reward_info(self) -> Mapping[str, Any]: ...


class StepwiseEpisode:
    """One episode, from `reset` until it fails, ends early or reaches the horizon."""

    def __init__(self, simulator: Steppable, initial_state: Floats, horizon: int) -> None:
        self.simulator = simulator
        self.horizon = horizon
        self.observation = simulator.reset(np.array(initial_state))
        self.done = False
        self._failed = False
        self._distance = math.nan
        self._infos: list[Mapping[str, Any]] = []
        self._observations: list[Mapping[str, Any]] = []

    def __len__(self) -> int:
        return len(self._infos)

    @property
    def info(self) -> Mapping[str, Any]:
        """The reward info of the last step."""
        return self._infos[-1]

    def step(self, action: Floats) -> None:
        self.observation = self.simulator.closed_loop_step(np.array(action))
        verdict = self.simulator.is_goal()
        if verdict is None or verdict != verdict:
            raise InvalidResult(f"is_goal must return True or False, not {verdict!r}")
        info = read_info(self.simulator.get_reward_info())
        distance = read_distance(info.get("distance"))
        if distance < self._distance or math.isnan(self._distance):
            self._distance = distance
        self._infos.append(info)
        self._observations.append(read_info({"trace": self.observation}))
        self._failed = bool(verdict)
        self.done = self._failed or len(self) == self.horizon or self.simulator.is_terminal()

    def play(self, actions: Floats) -> Record:
        """Take the rest of `actions`, until the episode is done."""
        while not self.done:
            self.step(actions[len(self)])
        return self.record()

    def record(self) -> Record:
        index = len(self) - 1 if self._failed else -1
        observed, trace = read_rows(self._observations), read_rows(self._infos)
        # Beside named signals, the observation is only checked for NaN.
        if not trace.keys() - {"distance"}:
            trace |= observed
        return Record(index, len(self), self._distance, trace, self.info, self._infos)

    def branch(self) -> Self:
        """A copy of the steps so far, to go with a snapshot of the simulator."""
        branch = copy.copy(self)
        branch._infos, branch._observations = list(self._infos), list(self._observations)
        return branch
