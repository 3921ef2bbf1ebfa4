"""A simulator with a problem's rules built in, for `Problem.monitored`. The engine needs none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array, Floats, map_tree
from ..reward import ASTReward
from ..routes import run_whole
from ..signals import Signals
from ..simulated import Simulated
from ..simulator import ASTSimulator, defines
from .monitor import Monitor

_PASSED_ON = ("check_channels", "render", "close")


class StandIn(ASTSimulator):
    """Has the forms that `inner` has, and also fails where a requirement breaks."""

    def __init__(self, inner: ASTSimulator, monitor: Monitor, reward: ASTReward) -> None:
        self._inner, self._monitor, self._reward = inner, monitor, reward
        self._info: Mapping[str, Any] = {}
        forms: dict[str, dict[str, Any]] = {
            "batch": {"simulate_batch": self._simulate_batch},
            "paths": {"batch_simulate_paths": self._simulate_paths},
            "episode": {"simulate": self._simulate},
            "stepwise": {
                "reset": self._reset,
                "closed_loop_step": self._step,
                "is_goal": lambda: self._episode.failed,
            },
        }
        for route in monitor.routes:
            vars(self).update(forms[route])
        if defines(inner, "clone_state", "restore_state"):
            vars(self).update(clone_state=self._clone, restore_state=self._restore)
        vars(self).update(
            {name: getattr(inner, name) for name in _PASSED_ON if defines(inner, name)}
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def _simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Any]:
        simulated = self._run(np.asarray(actions)[None], np.asarray(s_0)[None])
        self._info = map_tree(lambda values: values[0], self._facts(simulated))
        trace = map_tree(lambda signal: signal[0, : simulated.lengths[0]], simulated.traces)
        return int(simulated.failure_indices[0]), trace

    def _simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Array, Mapping[str, Any]]:
        simulated = self._run(actions, s_0)
        return simulated.failure_indices, self._facts(simulated) | simulated.traces

    def _simulate_paths(self, paths: list[dict[str, Any]], reward_function: Any) -> None:
        for path in paths:
            path["failure_index"], path["trace"] = self._simulate(
                path["actions"], path["initial_state"]
            )
            path["info"] = self._info

    def _run(self, actions: Floats, s_0: Floats) -> Simulated:
        inner, monitor = self._inner, self._monitor
        if monitor.routes[0] == "stepwise":
            records = [monitor.start(inner, s_0[i]).play(actions[i]) for i in range(len(s_0))]
            simulated = Simulated.of_records(records, actions.shape[1])
        else:
            simulated = run_whole(
                inner, monitor.routes[0], s_0, actions, self._reward, monitor.layout
            )
        monitor.judge(simulated, s_0, actions)
        if simulated.faults:
            raise simulated.faults[min(simulated.faults)].as_error("an episode ended in an error")
        return simulated

    @staticmethod
    def _facts(simulated: Simulated) -> dict[str, Any]:
        distance = {} if np.isnan(simulated.distances).any() else {"distance": simulated.distances}
        return simulated.infos | distance | {"steps_run": simulated.lengths}

    def _reset(self, s_0: Floats) -> Any:
        self._episode, self._info = self._monitor.start(self._inner, s_0), {}
        return self._episode.observation

    def _step(self, action: Floats) -> Any:
        self._episode.step(action)
        self._info = self._episode.info
        return self._episode.observation

    def is_terminal(self) -> bool:
        return self._episode.done

    def get_reward_info(self) -> Mapping[str, Any]:
        return self._info

    def describe_signals(self) -> Signals:
        return self._monitor.signals

    def get_parameters(self) -> Mapping[str, Any]:
        return self._inner.get_parameters()

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        self._inner.set_parameters(parameters)

    def _clone(self) -> Any:
        return self._inner.clone_state(), self._episode.branch(), self._info

    def _restore(self, state: Any) -> None:
        inner_state, episode, self._info = state
        self._inner.restore_state(inner_state)
        self._episode = episode.branch()
