"""What every sampler shares: a policy, a pool of workers, and their life cycle."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.no_effect import warn_no_effect
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.simulator import ROUTES
from ..core.validate import positive, whole_number
from ..engine.driver.batch import Batch
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.pool_settings import PoolSettings
from ..engine.jobs import LOOPS, BatchSettings, Draw, Job, Loop, Timings
from ..engine.worker.state import Setup
from ..policies.base import Policy, shape_of
from ..policies.nominal import NominalPolicy

logger = logging.getLogger(__name__)


class Sampler:
    """Runs a policy against a problem's simulator.

    Args:
        policy: Its parameters travel to the workers with each batch. The default is nominal.
        loop: In "open", the policy draws whole action sequences and the simulator replays them.
            In "closed" they take turns and the policy observes the simulator; in "closed-hidden"
            it does not.
        n_envs: The episodes that a worker runs side by side in a closed loop, each in a simulator
            of its own.
        route: How to replay an open loop: "batch", "paths", "episode" or "stepwise". The default
            is the fastest that the simulator offers.
        distance_scale: The unit of the reward's `scaled_distance`.
        update_filters: Merge each batch, in episode order, into the policy's running filters.
            They are frozen while it is collected.
        pool: `workers`, `timeout`, `startup_timeout`, `recycle_after` and `cluster`, as for
            `search`. None of them changes the result.

    Attributes:
        statistics: The last batch's `steps`, and the `policy_seconds`, `simulator_seconds` and
            `worker_seconds` that it took, summed over the workers.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy | None = None,
        *,
        loop: Loop = "open",
        n_envs: int = 1,
        seed: int = 0,
        route: str | None = None,
        distance_scale: float = 1.0,
        update_filters: bool = False,
        **pool: Any,
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a Problem, not {problem!r:.80}")
        policy = NominalPolicy(problem) if policy is None else policy
        if not isinstance(policy, Policy) or shape_of(policy.space) != shape_of(problem.space):
            raise InputError("policy must be a Policy made for this problem's horizon and channels")
        one_of("loop", loop, LOOPS)
        if route is not None and one_of("route", route, ROUTES) != "stepwise" and loop != "open":
            raise InputError(f"a closed loop is stepwise, so it cannot take the route {route!r}")
        self.problem, self.policy = problem, policy
        self.statistics: dict[str, float] = {}
        self._loop, self._updates_filters = loop, update_filters
        self._n_envs = whole_number("n_envs", n_envs, 1)
        self._seed = whole_number("seed", seed, 0)
        self._batch_settings = BatchSettings(
            distance_scale=positive("distance_scale", distance_scale)
        )
        self._setup = Setup(problem, policy, route, 1 if loop == "open" else self._n_envs)
        self._pool_settings = PoolSettings.read(pool, "option")
        self._pool_settings.warn_of_unused(pool)
        if update_filters and type(policy).update_filters is Policy.update_filters:
            warn_no_effect("update_filters", f"on {type(policy).__name__}, which has no filters")
        self._pools = contextlib.ExitStack()
        self._dispatcher: Dispatcher | None = None
        self._observed_size = 0

    def start_worker(self) -> None:
        """Start the workers. Each builds its simulator, reward and policy, once."""
        if self._dispatcher is None:
            self._dispatcher = self._open_pool()
            try:
                self._observed_size = self._dispatcher.observed_size(self._loop)
                self.policy.watch(self._observed_size)
            except BaseException:
                self.shutdown_worker()
                raise

    def shutdown_worker(self) -> None:
        """End the workers. They can be started again."""
        self._dispatcher = None
        self._pools.close()

    def __enter__(self) -> Self:
        self.start_worker()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown_worker()

    def set_simulator_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Have every simulator, replacements too, get these through `set_parameters`."""
        merged = {**self._batch_settings.simulator_parameters, **parameters}
        self._batch_settings = replace(self._batch_settings, simulator_parameters=merged)

    def run_on_workers(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The value of `function(worker, *arguments)` in each worker.

        `worker` has `index`, `simulator`, `simulators`, `reward` and `policy`.
        """
        return self._started().pool.run_on_each(function, *arguments)

    def _open_pool(self) -> Dispatcher:
        options = self._pool_settings.pool_options()
        return self._pools.enter_context(Dispatcher(self._setup, **options))

    def _started(self) -> Dispatcher:
        if self._dispatcher is None:
            raise InputError("the workers are not running; call start_worker() or use `with`")
        return self._dispatcher

    def _draw(self, count: int, itr: int) -> Draw:
        stream, parameters = whole_number("itr", itr, 0), self.policy.parameters
        return Draw(range(count), parameters, self._seed, stream, self._loop, self._observed_size)

    def _collect(self, job: Job, **limits: Any) -> Paths:
        dispatcher, horizon = self._started(), self.problem.horizon
        batch = Batch(job, self._batch_settings, horizon, **limits)
        dispatcher.timings = timings = Timings()
        for _ in dispatcher.run(batch):
            pass
        paths = Paths.concatenate([piece.paths for piece in batch.in_order()])
        self._finish(paths.steps, int(paths.episodes.costs(horizon).sum()), timings)
        return paths

    def _finish(self, steps: Mapping[str, Any] | None, steps_run: int, timings: Timings) -> None:
        """Log a batch, and learn the filters from its `steps`."""
        self.statistics = {
            "steps": steps_run,
            "policy_seconds": timings.policy,
            "simulator_seconds": timings.simulator,
            "worker_seconds": timings.total,
        }
        message = "ran %d steps: %.3f s in the policy, %.3f s in the simulator"
        logger.info(message, steps_run, timings.policy, timings.simulator)
        if self._updates_filters and steps is not None:
            self.policy.update_filters(steps)
