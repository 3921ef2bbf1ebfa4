"""Samples as many paths from each of several variants of a scenario."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.space import Space
from ..core.validate import per_channel, vector, whole_number
from ..engine.jobs import Task, TaskDraws
from ..engine.noise import task_rng
from ..policies.base import Policy
from .sampler import Sampler

Parameters: TypeAlias = Mapping[str, Array]


class MultiTaskSampler(Sampler):
    """Runs a policy on `n_tasks` tasks at a time, and returns the paths of each.

    A policy observes its task's initial state. One with `static_inputs` gets the task's simulator
    parameters there, in the order of their names.

    Args:
        tasks: Where tasks come from: a list to choose among, or a function that makes one from a
            NumPy generator. By default, each is a draw of the problem's initial state.
        options: Those of every sampler.

    Attributes:
        tasks: The present tasks.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy | None = None,
        *,
        tasks: Sequence[Task] | Callable[[np.random.Generator], Task] | None = None,
        n_tasks: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(problem, policy, **options)
        self._source = tasks if tasks is None or callable(tasks) else list(tasks)
        if self._source == []:
            raise InputError("tasks is empty")
        self._rng = task_rng(self._seed)
        self._parameter_names: list[str] | None = None
        if n_tasks is None and isinstance(self._source, list):
            self.update_tasks(self._source)
        else:
            count = whole_number("n_tasks", 4 if n_tasks is None else n_tasks, 1)
            self.update_tasks(self.sample_tasks(count))

    def sample_tasks(self, count: int) -> list[Task]:
        """New tasks. The present ones stay as they are."""
        count, source = whole_number("count", count, 1), self._source
        if source is None:
            return initial_state_tasks(self.problem.space, count, self._rng)
        if callable(source):
            return [source(self._rng) for _ in range(count)]
        return [source[i] for i in self._rng.choice(len(source), count, count > len(source))]

    def set_task(self, index: int, task: Task) -> None:
        """Replace one of the present tasks."""
        self.tasks[whole_number("index", index, 0, len(self.tasks) - 1)] = self._checked(task)

    def update_tasks(self, tasks: Sequence[Task] | None = None) -> None:
        """Replace all the present tasks, by default with as many new ones."""
        if tasks is not None and not len(tasks):
            raise InputError("tasks is empty")
        chosen = self.sample_tasks(len(self.tasks)) if tasks is None else tasks
        self.tasks: list[Task] = [self._checked(task) for task in chosen]

    def obtain_samples(
        self,
        itr: int,
        paths_per_task: int | None = None,
        parameters: Sequence[Parameters] | None = None,
    ) -> list[Paths]:
        """For each task, `paths_per_task` paths: by default `n_envs`.

        `parameters` gives each task policy parameters of its own, such as those adapted to it.
        """
        count = self._n_envs if paths_per_task is None else paths_per_task
        count = whole_number("paths_per_task", count, 1)
        if parameters is None:
            parameters = [self.policy.parameters] * len(self.tasks)
        if isinstance(parameters, Mapping) or len(parameters) != len(self.tasks):
            raise InputError(f"parameters must be a list of {len(self.tasks)}, one for each task")
        conditioned = list(map(self._conditioned, parameters, self.tasks))
        paths = self._collect(TaskDraws.of(self._draw(count, itr), self.tasks, conditioned))
        return [paths[start : start + count] for start in range(0, len(paths), count)]

    def _checked(self, task: Task) -> Task:
        if not isinstance(task, Task):
            raise InputError(f"a task must be a Task, not {task!r:.80}")
        names = sorted(task.parameters)
        if self._parameter_names is None:
            self._parameter_names = names
        if names != self._parameter_names:  # or one task's values would linger in the next
            raise InputError(
                f"every task must set the same parameters: {self._parameter_names}, not {names}"
            )
        if task.initial_state is None:
            return task
        size = self.problem.space.initial.size
        return Task(per_channel("initial_state", task.initial_state, size), task.parameters)

    def _conditioned(self, parameters: Parameters, task: Task) -> Parameters:
        shapes = {name: np.shape(values) for name, values in self.policy.parameters.items()}
        if {name: np.shape(values) for name, values in parameters.items()} != shapes:
            raise InputError(
                "each task's parameters must have the names and shapes of the policy's"
            )
        if not (size := len(parameters.get("static_inputs", ()))) or not task.parameters:
            return parameters
        values = np.concatenate([vector(*named) for named in sorted(task.parameters.items())])
        if len(values) != size:
            raise InputError(f"the policy has {size} static inputs for {len(values)} task values")
        return {**parameters, "static_inputs": values.astype(np.float32)}


def initial_state_tasks(space: Space, count: int, rng: np.random.Generator) -> list[Task]:
    if not space.initial_size:
        raise InputError(
            "tasks are draws of the initial state, and this problem's is fixed. Give it a law, "
            "such as Uniform(low, high)"
        )
    return list(map(Task, space.initial_states(rng.standard_normal((count, space.initial_size)))))
