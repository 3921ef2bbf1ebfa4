"""Drives a Toolbox simulator and its reward as the Toolbox does, behind our own contract.

The reward is called here, beside the simulator, for two reasons. It must get the simulator's info
untouched by our keys. And it is all that tells survivors apart, so it has to become their distance.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Floats, Tree, as_tree, leaves
from ...core.errors import InvalidResult
from ...core.reader import read_episode, read_info, read_rows
from ...core.reward import ASTReward
from ...core.signals import Signals
from ...core.simulator import ASTSimulator
from ...core.validate import numbers
from . import bases
from .bounds import Layout

# Names that mean something to us, and may mean anything in the user's simulator.
_RESERVED = ("distance", "reward")


class _ToolboxSimulator(ASTSimulator):
    _info: Tree

    def __init__(
        self, simulator: bases.ASTSimulator, reward: bases.ASTReward, action: Layout, state: Layout
    ) -> None:
        self.simulator, self.reward, self._action, self._state = simulator, reward, action, state

    def _give_reward(self, action: Floats, info: Any, is_goal: bool, is_terminal: bool) -> float:
        if isinstance(info, Mapping):
            info = {**info, "is_goal": is_goal, "is_terminal": is_terminal}
        value = self.reward.give_reward(action=self._action.of(action), info=info)
        if (array := numbers("give_reward's result", value, finite=False)).size != 1:
            raise InvalidResult(f"give_reward must return one number, not {value!r:.80}")
        return array.item()

    def get_reward_info(self) -> Mapping[str, Any]:
        return self._info

    def describe_signals(self) -> Signals:
        return self.simulator.describe_signals()

    def get_parameters(self) -> Mapping[str, Any]:
        return {"simulator": self.simulator, "reward": self.reward}

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        self.simulator.set_parameters(parameters)

    def close(self) -> None:
        self.simulator.close()


class OpenLoopToolboxSimulator(_ToolboxSimulator):
    """For `open_loop=True`, where only the last step's reward sees what `simulate` did."""

    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Tree]:
        simulator, horizon = self.simulator, len(actions)
        simulator.reset(self._state.of(s_0))
        given = np.array([self._action.of(action) for action in actions])
        result: Any = simulator.simulate(actions=given, s_0=self._state.of(s_0))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InvalidResult(f"simulate must return (terminal index, info), not {result!r:.80}")
        record = read_episode((result[0], None), None, horizon)
        length, failed = record.length, record.failure_index >= 0
        trace = _own_signals(_series(result[1], length))
        simulator._path_length, simulator._is_terminal = length, length == horizon
        final = simulator.get_reward_info()
        final = read_info(final) if isinstance(final, Mapping) else copy.deepcopy(final)

        # The Toolbox scores the earlier steps before it simulates. Doing so afterwards gives the
        # same, and whatever `reset` leaves behind is then this episode's and not another's.
        simulator.reset(self._state.of(s_0))
        rewards = np.zeros(horizon)
        for step, action in enumerate(actions[: length - 1]):
            simulator.step(self._action.of(action))
            rewards[step] = self._give_reward(action, simulator.get_reward_info(), False, False)
        last = length - 1
        rewards[last] = self._give_reward(actions[last], final, failed, length == horizon)
        self._info = {"rewards": rewards, "distance": _distance(rewards.sum(), failed)}
        return record.failure_index, trace | {"reward": rewards[:length]}


class ClosedLoopToolboxSimulator(_ToolboxSimulator):
    """For `open_loop=False`, where each step's reward sees that step's info."""

    def reset(self, s_0: Floats) -> Any:
        self._s_0, self._steps, self._return = s_0, 0, 0.0
        return self._shown(self.simulator.reset(self._state.of(s_0)))

    def closed_loop_step(self, action: Floats) -> Any:
        simulator = self.simulator
        observation = simulator.step(self._action.of(action))
        self._steps += 1
        self._failed = simulator.is_goal()
        self._is_over = bool(simulator.is_terminal()) or self._steps >= simulator.c_max_path_length
        info = simulator.get_reward_info()
        signals = _own_signals(read_info(info)) if isinstance(info, Mapping) else {}
        reward = self._give_reward(action, info, self._failed, self._is_over)
        self._return += reward
        self._info = signals | {"reward": reward}
        if self._failed or self._is_over:
            self._info["distance"] = _distance(self._return, self._failed)
        return self._shown(observation)

    def _shown(self, observation: Any) -> Any:
        is_hidden = observation is None or self.simulator.blackbox_sim_state
        return self._s_0 if is_hidden else observation

    def is_goal(self) -> bool:
        return self._failed

    def is_terminal(self) -> bool:
        return self._is_over


class ToolboxReward(ASTReward):
    """Passes on the rewards that one of the simulators above reports."""

    def __init__(self, is_stepwise: bool) -> None:
        self.needs_step_info = is_stepwise

    def give_reward(self, action: Floats, info: Mapping[str, Any]) -> float:
        return info["reward"] if self.needs_step_info else info["rewards"][info["step"]]


def _distance(total: float, failed: bool) -> float:
    """0 for a failure. A survivor's is minus its return, bent below 1 so as to stay positive."""
    return 0.0 if failed else -total if total <= -1 else 1 / (2 + total)


def _series(diagnostics: Any, length: int) -> Tree:
    """Those parts of what `simulate` returned that have a row for each step. It may be anything."""
    if isinstance(diagnostics, list) and all(isinstance(row, Mapping) for row in diagnostics):
        diagnostics = read_rows(diagnostics[:length])[0]
    named = as_tree(diagnostics if isinstance(diagnostics, Mapping) else {"trace": diagnostics})
    return {name: each[:length] for name, each in leaves(named) if each.shape[:1] >= (length,)}


def _own_signals(signals: Tree) -> Tree:
    return {f"own_{name}" if name in _RESERVED else name: each for name, each in signals.items()}
