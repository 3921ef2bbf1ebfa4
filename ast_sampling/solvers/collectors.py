"""The samplers as a learning solver uses them: within the budget, on the record and resumable."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Array, Tree
from ..core.episodes import Episodes
from ..core.errors import InputError
from ..core.paths import Paths
from ..engine.driver.evaluator import Evaluator
from ..engine.jobs import Loop
from ..policies.base import Policy
from ..policies.hierarchical import HierarchicalPolicy
from ..sampling.batch_sampler import cut
from ..sampling.hierarchical import high_paths
from ..sampling.multi_task import initial_state_tasks
from .batches import whole_batches

_EPISODES_PER_BATCH = 50
_MOST_VALUES = 2**23  # in a default batch, since an update holds over 100 bytes for each


class BatchOptions(Protocol):
    """Those of a learner's options that say how to collect."""

    loop: Loop
    batch_size: int | None
    tasks: int
    period: int


class Collected(NamedTuple):
    new: Paths  # the episodes just run, as the network saw them
    lesson: Paths  # what to learn from


class Collector:
    """Whole paths that hold a batch's steps. `policy` is what the workers run."""

    def __init__(self, policy: Policy, options: BatchOptions) -> None:
        self.policy, self._options = policy, options
        self._most_paths = _MOST_VALUES // policy.space.size
        episodes = min(_EPISODES_PER_BATCH, self._most_paths)
        self._steps = options.batch_size or episodes * policy.space.horizon
        self._paths: int | None = None
        self.state: Tree | None = None

    def resize(self, paths: int) -> None:
        """Collect this many from now on, errors included, unless `batch_size` is set."""
        self._paths = None if self._options.batch_size else min(paths, self._most_paths)

    def collect(
        self, evaluate: Evaluator, parameters: Mapping[str, Array], rng: np.random.Generator
    ) -> Collected:
        size, loop = evaluate.batch or self._paths, self._options.loop
        if size is None:
            paths = evaluate.sample(self._steps, parameters, loop)
            return Collected(paths, paths)
        batches, held = [], 0
        while held < (self._paths or self._steps):
            batches.append(evaluate.draw_paths(size, parameters, loop))
            held += size if self._paths else int(batches[-1].lengths.sum())
        paths = Paths.concatenate(batches)
        return Collected(paths, paths)


class StepCollector(Collector):
    """Exactly a batch's steps. The rest of the episode that is cut opens the next batch."""

    def __init__(self, policy: Policy, options: BatchOptions) -> None:
        super().__init__(policy, options)
        if self._steps < policy.space.horizon:
            raise InputError(f"batch_size must be at least the horizon, {policy.space.horizon}")

    def collect(
        self, evaluate: Evaluator, parameters: Mapping[str, Array], rng: np.random.Generator
    ) -> Collected:
        # The steps already learned from come along, since a recurrent state is built from them.
        carried, used = [], 0
        if (state := self.state) is not None:
            carried = [Paths(Episodes(**state["episodes"]), state["start"], state["steps"])]
            used = state["used"]
        wanted = self._steps + used - sum(int(each.lengths.sum()) for each in carried)
        new = evaluate.sample(wanted, parameters, self._options.loop)
        whole = Paths.concatenate([*carried, new])
        lesson, last = cut(self.policy.space, whole, used + self._steps), new[-1:]
        self.state = None
        if lesson.next_observation is not None:
            self.state = {"episodes": vars(last.episodes), "start": last.initial_states}
            self.state |= {"steps": last.steps, "used": int(lesson.lengths[-1])}
        is_free = lesson.agent_infos.get("is_free", True) & (np.arange(used + self._steps) >= used)
        infos = lesson.agent_infos | {"is_free": is_free}
        return Collected(new, replace(lesson, steps=lesson.steps | {"agent_infos": infos}))


class TaskCollector(Collector):
    """As many paths from each of some initial states, drawn afresh for each batch."""

    def __init__(self, policy: Policy, options: BatchOptions) -> None:
        super().__init__(policy, options)
        initial_state_tasks(policy.space, 1, np.random.default_rng(0))  # refuses a fixed one now

    def collect(
        self, evaluate: Evaluator, parameters: Mapping[str, Array], rng: np.random.Generator
    ) -> Collected:
        space, options = self.policy.space, self._options
        tasks = initial_state_tasks(space, options.tasks, rng)
        count = math.ceil(self._steps / space.horizon / options.tasks)
        count = whole_batches(count * options.tasks, evaluate.batch) // options.tasks
        paths = evaluate.sample_tasks(tasks, count, parameters, options.loop)
        return Collected(paths, paths)


class ManoeuvreCollector(Collector):
    """Holds each of the network's actions for a period, and learns from one step a manoeuvre."""

    def __init__(self, policy: Policy, options: BatchOptions) -> None:
        super().__init__(HierarchicalPolicy(policy, period=options.period), options)

    def collect(
        self, evaluate: Evaluator, parameters: Mapping[str, Array], rng: np.random.Generator
    ) -> Collected:
        paths = high_paths(super().collect(evaluate, self.policy.parameters, rng).new)
        return Collected(paths, paths)


COLLECTORS: dict[str, type[Collector]] = {
    "batch": Collector,
    "step": StepCollector,
    "multi-task": TaskCollector,
    "hierarchical": ManoeuvreCollector,
}
