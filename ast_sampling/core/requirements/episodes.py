"""Monitors a simulator that runs whole episodes, and cuts them where a requirement breaks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Ints, Tree, map_tree, step_mask
from ..errors import InvalidResult
from ..reader import read_distance, read_info, read_record, read_signals
from .monitor import Monitor, signal_named, verdicts
from .rules import Rules


class Batch(Monitor):
    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Array, Mapping[str, Any]]:
        inputs, (count, horizon) = (s_0.copy(), actions.copy()), actions.shape[:2]
        indices, arrays = pair("simulate_batch", self._inner.simulate_batch(actions, s_0))
        traces = batch_traces(arrays, count, horizon)
        info = {name: value for name, value in (arrays or {}).items() if name not in traces}
        indices = _per_episode("failure indices", indices, count)
        steps_run = _per_episode("steps_run", info.get("steps_run", [horizon] * count), count)
        lengths = np.where(indices >= 0, indices + 1, steps_run)
        if not (
            np.isin(indices, range(-1, horizon)) & np.isin(lengths, range(1, horizon + 1))
        ).all():
            raise InvalidResult(
                f"each failure index must be a whole number from -1 to {horizon - 1}, "
                f"and steps_run one from 1 to {horizon}"
            )
        facts = {
            name: _per_episode(name, info[name], count)
            for name in info.keys() & {"distance", "ruled_out"}
        }
        indices, series, facts = _judge(
            self._rules, inputs, indices.astype(int), lengths.astype(int), traces, facts
        )
        return indices, {**(arrays or {}), **facts, **series}


class Paths(Monitor):
    def batch_simulate_paths(self, paths: list[dict[str, Any]], reward_function: Any) -> Any:
        inputs = [(np.array(path["initial_state"]), np.array(path["actions"])) for path in paths]
        returned = self._inner.batch_simulate_paths(paths, reward_function)
        paths = paths if returned is None else list(returned)
        # The framework refuses whatever is skipped here.
        for path, episode in zip(paths, inputs, strict=False):
            if "failure_index" in path:
                info = read_info(path.get("info"))
                if "distance" in path:
                    info["distance"] = path.pop("distance")
                path["failure_index"], path["trace"], path["info"] = _judge_one(
                    self._rules, episode, path["failure_index"], path.get("trace"), info
                )
        return paths


class Episode(Monitor):
    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Any]:
        inputs = np.array(s_0), np.array(actions)
        index, trace = pair("simulate", self._inner.simulate(actions, s_0))
        info = read_info(self._inner.get_reward_info())
        index, trace, self._info = _judge_one(self._rules, inputs, index, trace, info)
        return index, trace


def pair(method: str, result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InvalidResult(f"{method} must return (failure index, trace), not {result!r:.80}")
    return result[0], result[1]


def batch_traces(arrays: Any, count: int, horizon: int) -> Tree:
    """Those of `simulate_batch`'s arrays that have a row for each step."""
    if not isinstance(arrays, Mapping | None):
        raise InvalidResult(f"simulate_batch must return a mapping of arrays, not {arrays!r:.80}")
    traces: Tree = {}
    for name, value in (arrays or {}).items():
        if isinstance(value, Mapping):
            traces[name] = batch_traces(value, count, horizon)
        elif np.shape(value)[:2] in ((count, horizon), (count, horizon + 1)):
            traces[name] = np.asarray(value)[:, -horizon:]
    return traces


def _per_episode(what: str, value: Any, count: int) -> Array:
    if (array := np.asarray(value)).size != count or array.dtype.kind not in "biuf":
        raise InvalidResult(f"simulate_batch's {what} must be {count} numbers")
    return array.reshape(count)


def _judge_one(
    rules: Rules, inputs: tuple[Floats, Floats], index: Any, trace: Any, info: Tree
) -> tuple[int, Tree, Tree]:
    initial_state, actions = inputs
    own = read_record(index, None, info, len(actions))
    trace = read_signals(trace, own.length, len(actions))  # NaN may follow a violation
    facts = {"ruled_out": np.array([bool(info.get("ruled_out"))])}
    if info.get("distance") is not None:
        facts["distance"] = np.array([read_distance(info["distance"], own.length)])
    indices, series, facts = _judge(
        rules,
        (initial_state[None], actions[None, : own.length]),
        np.array([own.failure_index]),
        np.array([own.length]),
        map_tree(lambda signal: signal[None], trace),
        facts,
    )
    trace |= map_tree(lambda signal: signal[0], series)
    return int(indices[0]), trace, info | map_tree(lambda fact: fact.item(), facts)


def _judge(
    rules: Rules,
    inputs: tuple[Floats, Floats],
    indices: Ints,
    lengths: Ints,
    traces: Tree,
    own: Tree,
) -> tuple[Ints, Tree, Tree]:
    """The new failure indices, and what to add to the traces and to the reward info.

    Args:
        own: The simulator's own `distance` and `ruled_out` for each episode, if it gives them.
    """
    count, horizon = inputs[1].shape[:2]
    signals = _named_signals(rules.signals, traces, horizon)
    is_end = (np.arange(horizon) == lengths[:, None] - 1) & (indices < 0)[:, None]
    series = verdicts(
        {name: each.after_each_step(signals, is_end) for name, each in rules.requirements.items()}
    )
    facts = {}
    if series:
        broken = np.any(list(series["violated"].values()), axis=0) & step_mask(lengths, horizon)
        is_broken = broken.any(axis=1)
        indices = np.where(is_broken, broken.argmax(axis=1), indices)
        lengths = np.where(is_broken, indices + 1, lengths)
        robustness = np.min(list(series["robustness"].values()), axis=0)
        # The simulator's own failure is at no distance, however well the requirements hold.
        np.minimum(robustness, 0.0, out=robustness, where=np.arange(horizon) == indices[:, None])
        least = robustness[np.arange(count), lengths - 1]
        if np.shape(distances := traces.get("distance", ()))[:2] == (count, horizon):
            distances = np.reshape(distances, (count, horizon, -1)).min(axis=2)
            series["distance"] = np.minimum(distances, robustness)
        # The simulator's own distance may owe something to the steps that are cut off.
        closest = np.minimum(least, own.get("distance", np.inf))
        facts["distance"] = np.where(is_broken, least, closest)
    if rules.has_validity:
        ruled_out = rules.rule_out(*inputs, traces, signals, lengths)
        facts["ruled_out"] = np.logical_or(ruled_out, own.get("ruled_out", False))
    return indices, series, facts


def _named_signals(names: list[str], traces: Tree, horizon: int) -> dict[str, Floats]:
    signals = {name: signal_named(name, traces, leading_axes=2) for name in names}
    for name, signal in signals.items():
        if (rows := signal.shape[1]) < horizon:
            raise InvalidResult(f"the signal {name!r} has {rows} rows for {horizon} steps")
    return signals
