"""Drives a simulator's stepwise form through one episode."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from .arrays import Floats, Tree
from .errors import InvalidResult
from .reader import read_distance, read_flag, read_info, read_rows, read_ruled_out
from .rows import split_step
from .simulated import Record


class Steppable(Protocol):
    """The stepwise form of an `ASTSimulator`."""

    def reset(self, s_0: Floats) -> Any: ...
    def closed_loop_step(self, action: Floats) -> Any: ...
    def is_goal(self) -> bool: ...
    def is_terminal(self) -> bool: ...
    def get_reward_info(self) -> Mapping[str, Any]: ...


class StepMonitor(Protocol):
    """Judges a running episode by a problem's requirements and validity rule."""

    def after_step(
        self, action: Floats, row: Tree, distance: float, failed: bool, has_ended: bool
    ) -> tuple[Tree, float, bool]:
        """The step's row of the trace, its distance and whether it fails, as the rules see them."""

    def copy(self) -> Self: ...


class StepwiseEpisode:
    """One episode, from `reset` until it fails, ends early or reaches the horizon.

    Args:
        has_goal: False for a simulator that can fail only by breaking a requirement.
    """

    def __init__(
        self,
        simulator: Steppable,
        initial_state: Floats,
        horizon: int,
        monitor: StepMonitor | None = None,
        has_goal: bool = True,
        rows_per_step: int = 1,
    ) -> None:
        self.simulator = simulator
        self.horizon = horizon
        self.observation = simulator.reset(np.array(initial_state))
        self.done = self.failed = False
        self._monitor, self._has_goal, self._rows_per_step = monitor, has_goal, rows_per_step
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
        simulator = self.simulator
        self.observation = simulator.closed_loop_step(np.array(action))
        observed = read_info({"trace": self.observation})
        failed = self._has_goal and read_flag("the result of is_goal", simulator.is_goal())
        info = read_info(simulator.get_reward_info())
        if self._rows_per_step > 1:
            info = split_step(info, self._rows_per_step)
        distance = read_distance(info.get("distance")) if self._has_goal else math.nan
        if "ruled_out" in info:
            info["ruled_out"] = read_ruled_out(info)
        has_ended = not failed and (len(self) + 1 == self.horizon or self._is_terminal())
        if self._monitor is not None:
            if self.observation is not None and not _has_signals(info):
                info |= observed
            info, distance, failed = self._monitor.after_step(
                action, info, distance, failed, has_ended
            )
        if distance < self._distance or math.isnan(self._distance):
            self._distance = distance
        self._infos.append(info)
        self._observations.append(observed)
        self.failed, self.done = failed, failed or has_ended

    def _is_terminal(self) -> bool:
        answer = self.simulator.is_terminal()
        return answer is not None and read_flag("the result of is_terminal", answer)

    def play(self, actions: Floats) -> Record:
        """Take the rest of `actions`, until the episode is done."""
        while not self.done:
            self.step(actions[len(self)])
        return self.record()

    def record(self) -> Record:
        observed, observed_flaw = read_rows(self._observations)
        trace, flaw = read_rows(self._infos)
        if flaw := observed_flaw or flaw:  # every step is kept, so it is an error already
            raise InvalidResult(flaw.message)
        if not _has_signals(trace):
            trace |= observed
        index = len(self) - 1 if self.failed else -1
        return Record(index, len(self), self._distance, trace, self.info, step_infos=self._infos)

    def branch(self) -> Self:
        """A copy of the steps so far, to go with a snapshot of the simulator."""
        branch = copy.copy(self)
        branch._infos, branch._observations = list(self._infos), list(self._observations)
        branch._monitor = self._monitor and self._monitor.copy()
        return branch


def _has_signals(info: Mapping[str, Any]) -> bool:
    """If not, the observation stands in for them."""
    return len(info) > ("distance" in info)
