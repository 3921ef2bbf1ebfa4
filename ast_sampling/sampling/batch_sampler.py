"""Samples batches of paths from a policy, on a pool of stateful workers."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..core.arrays import map_tree
from ..core.errors import InputError
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.simulator import ROUTES
from ..core.space import Space
from ..core.validate import one_of, positive, whole_number
from ..policies.base import Policy
from ..policies.nominal import NominalPolicy
from .batch import Batch
from .dispatcher import STARTUP_TIMEOUT, Dispatcher, check_pool_options
from .jobs import LOOPS, Draw, Loop, Terms
from .worker import Setup


class BatchSampler:
    """Runs a policy against a problem's simulator, and returns sliced and scored paths.

    Args:
        policy: Its parameters travel to the workers with each batch. The default is nominal.
        workers: The number of processes, or 0 to run in this one. It never changes the result.
        loop: In "open", the policy draws whole action sequences and the simulator replays them.
            In "closed" they take turns and the policy observes the simulator; in "closed-hidden"
            it does not.
        n_envs: The episodes that a worker runs side by side in a closed loop, each in a simulator
            of its own. Times the horizon, it is also the default batch size.
        route: How to replay an open loop: "batch", "paths", "episode" or "stepwise". The default
            is the fastest that the simulator offers.
        distance_scale: The unit of the reward's `scaled_distance`.
        timeout, startup_timeout, recycle_after: As for `search`.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy | None = None,
        *,
        workers: int = 1,
        loop: Loop = "open",
        n_envs: int = 1,
        seed: int = 0,
        route: str | None = None,
        distance_scale: float = 1.0,
        timeout: float | None = None,
        startup_timeout: float = STARTUP_TIMEOUT,
        recycle_after: int | None = None,
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a Problem, not {problem!r:.80}")
        self.problem = problem
        self.policy = NominalPolicy(problem) if policy is None else policy
        if not isinstance(self.policy, Policy) or _shape(self.policy.space) != _shape(
            problem.space
        ):
            raise InputError("policy must be a Policy made for this problem's horizon and channels")
        one_of("loop", loop, LOOPS)
        if route is not None and one_of("route", route, ROUTES) != "stepwise" and loop != "open":
            raise InputError(f"a closed loop is stepwise, so it cannot take the route {route!r}")
        check_pool_options(workers, timeout, startup_timeout, recycle_after)
        self._loop = loop
        self._n_envs = whole_number("n_envs", n_envs, 1)
        self._seed = whole_number("seed", seed, 0)
        self._terms = Terms(distance_scale=positive("distance_scale", distance_scale))
        self._setup = Setup(problem, self.policy, route, 1 if loop == "open" else self._n_envs)
        self._pool_options: dict[str, Any] = {
            "workers": int(workers),
            "timeout": timeout,
            "startup_timeout": startup_timeout,
            "recycle_after": recycle_after,
        }
        self._dispatcher: Dispatcher | None = None
        self._observed_size = 0

    def start_worker(self) -> None:
        """Start the workers. Each builds its simulator, reward and policy, once."""
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(self._setup, **self._pool_options)
            try:
                self._observed_size = self._dispatcher.observed_size(self._loop)
                self.policy.watch(self._observed_size)
            except BaseException:
                self.shutdown_worker()
                raise

    def shutdown_worker(self) -> None:
        """End the workers. They can be started again."""
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher is not None:
            dispatcher.pool.close()

    def __enter__(self) -> Self:
        self.start_worker()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown_worker()

    def obtain_samples(
        self, itr: int, batch_size: int | None = None, whole_paths: bool = True
    ) -> Paths:
        """The fewest paths that hold `batch_size` steps. The seed and `itr` fix their randomness.

        With `whole_paths=False` there are exactly that many steps, and a path that had to be cut
        is marked as truncated.
        """
        space, dispatcher = self.problem.space, self._started()
        if batch_size is None:
            batch_size = space.horizon * self._n_envs
        quota, stream = whole_number("batch_size", batch_size, 1), whole_number("itr", itr, 0)
        parameters = self.policy.parameters
        job = Draw(
            range(sys.maxsize), parameters, self._seed, stream, self._loop, self._observed_size
        )
        batch = Batch(job, self._terms, space.horizon, quota=quota)
        for _ in dispatcher.run(batch):
            pass
        paths = Paths.concatenate([piece.paths for piece in batch.in_order()])
        return paths if whole_paths else _cut(space, paths, quota)

    def set_simulator_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Have every simulator, replacements too, get these through `set_parameters`."""
        merged = {**self._terms.simulator_parameters, **parameters}
        self._terms = replace(self._terms, simulator_parameters=merged)

    def run_on_workers(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The value of `function(worker, *arguments)` in each worker.

        `worker` has `index`, `simulator`, `simulators`, `reward` and `policy`.
        """
        return self._started().pool.run_on_each(function, *arguments)

    def _started(self) -> Dispatcher:
        if self._dispatcher is None:
            raise InputError("the workers are not running; call start_worker() or use `with`")
        return self._dispatcher


def _shape(space: Space) -> tuple[int, ...]:
    return space.horizon, space.channels, space.initial.size, space.initial_size


def _cut(space: Space, paths: Paths, steps: int) -> Paths:
    """`paths` with the last one cut so that there are `steps` in all."""
    if paths.lengths.sum() == steps:
        return paths
    kept = map_tree(lambda flat: flat[:steps], paths.steps)
    last = map_tree(lambda flat: flat[paths.starts[-1] :], kept)
    length = len(last["rewards"])
    surprises, norms = space.measure(paths.initial_states[-1:], last["actions"][None])
    ending = {
        "lengths": length,
        "failure_indices": -1,
        "distances": np.min(last["env_infos"].get("distance", np.nan)),
        "surprises": surprises.sum(),
        "log_likelihoods": space.log_peaks[:length].sum() - surprises.sum(),
        "returns": last["rewards"].sum(),
        "norms": norms.sum(),
    }
    columns = {name: np.append(getattr(paths.episodes, name)[:-1], ending[name]) for name in ending}
    episodes = replace(paths.episodes, **columns)
    return replace(paths, episodes=episodes, steps=kept, next_observation=paths.observations[steps])
