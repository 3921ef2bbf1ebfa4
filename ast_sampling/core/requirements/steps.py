"""Monitors a simulator step by step, so that it stops where a requirement breaks."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..arrays import Floats, Tree, map_tree
from ..errors import InvalidResult
from ..reader import read_distance, read_info, read_rows
from ..simulator import ASTSimulator, defines
from .monitor import Monitor, signal_named, verdicts

_NUMBERS = (float, int, np.number, np.bool_)


def step_signals(simulator: ASTSimulator, observation: Any) -> Tree:
    """The last step's row of the trace, as `StepwiseEpisode` would make it."""
    info = read_info(simulator.get_reward_info())
    if observation is not None and len(info) == ("distance" in info):
        info["trace"] = copy.deepcopy(observation)
    return info


@dataclass
class _Episode:
    """What the monitor remembers. `rows` are kept only for a validity function."""

    initial_state: Floats
    signals: dict[str, Floats]
    bounds: dict[str, float]
    actions: list[Floats] = field(default_factory=list)
    rows: list[Tree] = field(default_factory=list)
    has_failed: bool = False
    has_ended: bool = False

    def copy(self) -> Self:
        signals = map_tree(np.copy, self.signals)
        return replace(self, signals=signals, actions=list(self.actions), rows=list(self.rows))


class Stepwise(Monitor):
    def reset(self, s_0: Floats) -> Any:
        self._episode = _Episode(
            np.array(s_0),
            {name: np.zeros(self._horizon) for name in self._rules.signals},
            dict.fromkeys(self._rules.requirements, math.inf),
        )
        self._can_fail, self._info = defines(self._inner, "is_goal"), {}
        return self._inner.reset(s_0)

    def closed_loop_step(self, action: Floats) -> Any:
        episode, step = self._episode, len(self._episode.actions)
        episode.actions.append(np.array(action))
        observation = self._inner.closed_loop_step(action)
        failed = self._inner.is_goal() if self._can_fail else False
        if failed is None or failed != failed:
            raise InvalidResult(f"is_goal must return True or False, not {failed!r}")
        row = step_signals(self._inner, observation)
        self._remember(row, step)
        episode.has_ended = not failed and bool(
            step + 1 == self._horizon or self._inner.is_terminal()
        )
        episode.bounds = {
            name: formula.after_step(episode.signals, step, episode.has_ended, episode.bounds[name])
            for name, formula in self._rules.requirements.items()
        }
        episode.has_failed = bool(failed) or any(each < 0 for each in episode.bounds.values())
        self._info = self._judged(row)
        return observation

    def is_goal(self) -> bool:
        return self._episode.has_failed

    def is_terminal(self) -> bool:
        return self._episode.has_ended

    def _remember(self, row: Tree, step: int) -> None:
        for name, values in self._episode.signals.items():
            is_plain = isinstance(value := row.get(name), _NUMBERS)
            values[step] = value if is_plain else signal_named(name, row, leading_axes=0)
        if self._rules.function:
            self._episode.rows.append(row)

    def _judged(self, row: Tree) -> Tree:
        episode = self._episode
        info = row | verdicts(episode.bounds)
        if episode.bounds:
            distances = [*info["robustness"].values(), 0.0 if episode.has_failed else math.inf]
            if self._can_fail and row.get("distance") is not None:
                distances.append(read_distance(row["distance"]))
            info["distance"] = min(distances)
        if self._rules.has_validity:
            is_over = episode.has_failed or episode.has_ended
            info["ruled_out"] = bool(row.get("ruled_out")) or (is_over and self._is_ruled_out())
        return info

    def _is_ruled_out(self) -> bool:
        episode, length = self._episode, len(self._episode.actions)
        ruled_out = self._rules.rule_out(
            episode.initial_state[None],
            np.array([episode.actions]),
            map_tree(lambda signal: signal[None], read_rows(episode.rows)),
            map_tree(lambda signal: signal[None, :length], episode.signals),
            np.array([length]),
        )
        return bool(ruled_out[0])


class Cloning(Stepwise):
    def clone_state(self) -> Any:
        return self._inner.clone_state(), self._episode.copy(), self._info

    def restore_state(self, state: Any) -> None:
        inner_state, episode, self._info = state
        self._inner.restore_state(inner_state)
        self._episode = episode.copy()
