"""Experiments that `check` runs inside a worker on the bare simulator. Each may complain."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Floats, as_tree, leaves
from ..core.routes import run_episode
from ..core.stepwise import StepwiseEpisode
from ..engine.worker.closed_loop import flat_observation
from ..engine.worker.state import Worker


def mutation(worker: Worker, initial_state: Floats, actions: Floats, route: str) -> str | None:
    simulator, s_0, given = worker.simulator, initial_state.copy(), actions.copy()
    with worker.watching(initial_state, actions):
        if route == "episode":
            simulator.simulate(given, s_0)
        elif route == "batch":
            simulator.simulate_batch(given[None], s_0[None])
        elif route == "paths":
            simulator.batch_simulate_paths(
                [{"initial_state": s_0, "actions": given}], worker.reward
            )
        else:
            length = worker.monitor.start(simulator, initial_state).play(actions).length
            simulator.reset(s_0)
            for action in given[:length]:
                simulator.closed_loop_step(action)
    if not np.array_equal(given, actions):
        return "the action array"
    return None if np.array_equal(s_0, initial_state) else "the initial state array"


def trace_shape(worker: Worker, initial_state: Floats, actions: Floats) -> str | None:
    with worker.watching(initial_state, actions):
        record = run_episode(worker.simulator, initial_state, actions, worker.monitor.layout)
    for name, rows in record.misfits.items():
        return f"{name!r} has {rows} rows for an episode of {record.length} steps"
    return None


def observation_shape(worker: Worker, initial_state: Floats, actions: Floats) -> str | None:
    with worker.watching(initial_state, actions):
        episode = worker.monitor.start(worker.simulator, initial_state)
        sizes = [len(flat_observation(episode.observation))]
        while not episode.done:
            episode.step(actions[len(episode)])
            sizes.append(len(flat_observation(episode.observation)))
    if sizes[0] and len(set(sizes)) > 1:
        return f"the observation has {' and '.join(map(str, sorted(set(sizes))))} values in turn"
    return None


def cloning(worker: Worker, initial_state: Floats, actions: Floats, other: Floats) -> str | None:
    simulator, start = (
        worker.simulator,
        partial(worker.monitor.start, worker.simulator, initial_state),
    )
    with worker.watching(initial_state, actions):
        middle = len(_play(start(), actions)) // 2
    with worker.watching(initial_state, actions):
        _play(prefix := start(), actions[:middle])
        state = simulator.clone_state()
        expected = _play(prefix.branch(), actions[middle:])
    # Twice, since a snapshot that is restored without a copy is spoilt by the first use.
    for attempt in ("after restore_state", "after restoring the same snapshot a second time"):
        with worker.watching(initial_state, actions):
            simulator.restore_state(state)
            found = _play(prefix.branch(), actions[middle:])
        if len(found) != len(expected) or not all(map(_equal, found, expected)):
            return f"the same actions give another episode {attempt}"
        with worker.watching(initial_state, other):
            _play(start(), other)
    return None


def _play(episode: StepwiseEpisode, actions: Floats) -> list[dict[str, Any]]:
    steps = []
    for action in actions:
        episode.step(action)
        step = {"observation": episode.observation, "failed": episode.failed, "info": episode.info}
        steps.append(dict(leaves(as_tree(step))))
        if episode.done:
            break
    return steps


def _equal(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return one.keys() == other.keys() and all(
        np.array_equal(one[name], other[name]) for name in one
    )
