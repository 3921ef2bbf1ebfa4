"""Tells the author of a simulator adapter what is wrong with it, and how to mend it."""

import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..core.faults import Fault
from ..core.flags import Flag
from ..core.options import Count, Options, Whole
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.simulator import ROUTES, defines
from ..core.space import Space
from ..engine.driver.comparing import mismatches
from ..engine.driver.dispatcher import STARTUP_TIMEOUT
from ..engine.driver.evaluator import Evaluator, open_evaluator
from ..engine.driver.pool_settings import PoolSettings, StartupTimeout, Timeout
from ..engine.driver.script_check import AnotherSystem, refuse_another_system
from ..engine.worker.state import Setup, Worker
from ..inventory.origins import is_ours
from ..policies.base import Inputs
from . import probes
from .defects import CheckReport, Defect

_DEFAULT_TIMEOUT = 60.0
_PROBED_EPISODES = 4
_REMEDIES = {
    "errors": "Every action that the disturbance allows must give a verdict. Mend the simulator, "
    "or if only the wild episodes break it, bound the disturbance with low and high.",
    "shapes": "Return a failure index from -1 to horizon - 1, as many rows of trace for each step, "
    "observations of one size, and no NaN.",
    "determinism": "Take all randomness from the actions, or seed the simulator's own generator "
    "at the start of each episode. If noise cannot be avoided, search with --repeats.",
    "leaking state": "Reset everything at the start of each episode: positions, filters, "
    "counters and random generators.",
    "another system": "Some state that this process set up does not reach the workers. Give "
    "Problem a function that sets it and then builds the simulator.",
    "routes": "Make every form of the simulator compute the same, or remove one.",
    "clone and restore": "Copy all state, deeply, in both clone_state and restore_state.",
    "mutation": "Copy the array before changing it. What is stored must be what was simulated.",
    "distance": "Make the distance smaller the closer an episode comes to failing, and 0 when it "
    "fails. Take the least over the episode.",
    "undisturbed failure": "Change the initial state or the failure condition, so that it takes "
    "a disturbance to fail.",
}


class CheckOptions(Options):
    episodes: Annotated[
        Count, Field(ge=3, le=10_000), Flag("N", "how many different episodes to try")
    ] = 24
    seed: Annotated[Whole, Flag("N", "the same seed tries the same episodes")] = 0
    budget: Annotated[Count, Flag("STEPS", "the budget to estimate the time of")] = 100_000
    workers: Annotated[Whole, Field(le=1), Flag("N", "1, or 0 to run in this process")] = 1
    timeout: Timeout = None
    startup_timeout: StartupTimeout = STARTUP_TIMEOUT

    def pool(self) -> PoolSettings:
        timeout = self.timeout or (_DEFAULT_TIMEOUT if self.workers else None)
        given = self.model_dump(include={"workers", "startup_timeout"})
        return PoolSettings.read(given | {"timeout": timeout}, "option")


def check_problem(problem: Problem, options: CheckOptions) -> CheckReport:
    inputs = _trial_inputs(problem.space, options.episodes, np.random.default_rng(options.seed))
    with open_evaluator(Setup(problem), options.pool(), stop_when_broken=False) as evaluate:
        examiner = _Examiner(evaluate, inputs)
        found: dict[str, str] = {}
        for name, message in examiner.examine():
            found.setdefault(name, message)
    defects = [Defect(name, message, _REMEDIES[name]) for name, message in found.items()]
    laws = *problem.disturbance.parts(), *problem.space.initial.parts()
    if not all(is_ours(type(each).__module__) for each in laws):
        examiner.notes.append("it has a law of your own, which only `check-law` tests.")
    return CheckReport(defects, examiner.notes, examiner.steps_per_second, options.budget)


def _trial_inputs(space: Space, count: int, rng: np.random.Generator) -> Inputs:
    """The undisturbed episode, then noise with ever stronger steady pushes, which tend to fail."""
    normals = rng.standard_normal((count, space.size))
    strength = np.concatenate([np.zeros(count // 4), np.geomspace(0.3, 8, count - count // 4)])
    space.split(normals)[1][:] += strength[:, None, None] * rng.standard_normal(
        (count, 1, space.channels)
    )
    if not space.has_disturbance:
        normals *= np.sqrt(np.maximum(strength, 1))[:, None]
    initial_states, actions = space.from_normal(normals)
    initial_states[:1], actions[:1] = space.undisturbed()
    return Inputs(initial_states, actions)


def _abilities(worker: Worker) -> tuple[str, list[str], bool]:
    can_clone = defines(worker.simulator, "clone_state") or defines(
        worker.simulator, "restore_state"
    )
    return worker.route, worker.monitor.routes, can_clone


class _Examiner:
    def __init__(self, evaluate: Evaluator, inputs: Inputs) -> None:
        self._evaluate, self._pool, self._inputs = evaluate, evaluate.dispatcher.pool, inputs
        self.notes: list[str] = []
        self.steps_per_second = 0.0

    def examine(self) -> Iterator[tuple[str, str]]:
        """Each defect found, as the name of a check and a message."""
        route, routes, can_clone = self._pool.run_on_each(_abilities)[0]
        # A few episodes first, so that a simulator that always hangs costs little.
        first = Paths.concatenate(
            [self._evaluate.run_undisturbed(), self._evaluate.replay(self._inputs[1:2])]
        )
        if len(first.errors) == 2:
            yield from _errors(first)
            return
        baseline = self._replay_afresh(route)
        yield from _errors(baseline)
        if baseline.episodes.failed[0] and self._evaluate.space.flat_parameters.any():
            self.notes.append("it fails in the middle of the ranges, with no disturbance.")
        elif baseline.episodes.failed[0] and self._evaluate.space.has_mode:
            step = baseline.episodes.failure_indices[0] + 1
            yield "undisturbed failure", f"it fails at step {step} with no disturbance"
        yield from self._judge_distance(baseline, route)
        self._inputs = self._inputs[~baseline.episodes.errored]
        if not len(self._inputs):
            return
        if baseline.errors:
            baseline = self._replay_afresh(route)

        instability = self._instability(baseline, route)
        yield from [instability] if instability else self._compare_routes(baseline, route, routes)
        try:
            if not instability:
                refuse_another_system(self._evaluate, self._inputs[-1:])
        except AnotherSystem as error:
            yield "another system", f"in a worker and in this process, {error.difference}"
        for other in routes:
            for what in self._probe(probes.mutation, other):
                yield "mutation", f"{_method(other)} changes {what} that it is given"
        if "episode" in routes:
            yield from (("shapes", f"the trace {each}") for each in self._probe(probes.trace_shape))
        if "stepwise" in routes:
            yield from (("shapes", each) for each in self._probe(probes.observation_shape))
        if can_clone and "stepwise" in routes and not instability:
            for each in self._probe(probes.cloning, self._inputs.actions[len(self._inputs) // 2]):
                yield "clone and restore", each

    def _replay_afresh(self, route: str) -> Paths:
        self._pool.replace(0)
        return self._evaluate.replay(self._inputs, route=route)

    def _instability(self, baseline: Paths, route: str) -> tuple[str, str] | None:
        started = time.perf_counter()
        backwards = self._evaluate.replay(self._inputs[::-1], route=route)[::-1]
        self.steps_per_second = float(backwards.lengths.sum()) / (time.perf_counter() - started)
        if difference := _difference(baseline, self._replay_afresh(route)):
            return (
                "determinism",
                f"a fresh simulator gives another result for the same inputs: {difference}",
            )
        if difference := _difference(baseline, backwards):
            return (
                "leaking state",
                f"an episode's result depends on the episodes before it: {difference}",
            )
        return None

    def _compare_routes(
        self, baseline: Paths, route: str, routes: list[str]
    ) -> Iterator[tuple[str, str]]:
        for other in routes:
            # An unnamed trace is the observation on one route, and anything at all on another.
            if other != route and (
                difference := _difference(baseline, self._replay_afresh(other), "trace")
            ):
                yield "routes", f"{_method(route)} and {_method(other)} disagree: {difference}"

    def _judge_distance(self, paths: Paths, route: str) -> Iterator[tuple[str, str]]:
        episodes = paths.episodes
        failed, survived = (
            episodes.distances[episodes.failed],
            episodes.distances[episodes.survived],
        )
        if not len(failed):
            self.notes.append(
                f"none of the {len(paths)} trial episodes failed, so failing went untested."
            )
        if np.isnan(episodes.distances).all():
            self.notes.append(f"{_method(route)} gives no distance. One finds failures far sooner.")
        elif len(survived) and np.nanmax(failed, initial=-np.inf) > (
            closest := np.nanmin(survived)
        ):
            yield (
                "distance",
                (
                    f"an episode failed at a distance of {np.nanmax(failed):.4g}, "
                    f"yet one survived at {closest:.4g}"
                ),
            )
        elif len(failed) and len(survived) and np.ptp(np.append(failed, survived)) == 0:
            yield "distance", f"it is {failed[0]:.4g} whether an episode fails or survives"
        elif (failed > 0).any() or (survived < 0).any():
            self.notes.append(
                "the distance is not 0 where failing begins. Solvers do best if it is."
            )

    def _probe(self, probe: Callable[..., str | None], *arguments: Any) -> Iterator[str]:
        """The probe's first complaint, over episodes from the mildest to the wildest."""
        inputs = self._inputs
        for row in np.unique(np.linspace(0, len(inputs) - 1, _PROBED_EPISODES).astype(int)):
            trial = inputs.initial_states[row], inputs.actions[row]
            if isinstance(reply := self._pool.call(probe, *trial, *arguments), Fault):
                self._pool.replace(0)
                if probe is probes.cloning:  # other faults show when the routes are compared
                    yield reply.message
            elif reply:
                yield reply
                return


def _method(route: str) -> str:
    return "closed_loop_step" if route == "stepwise" else ROUTES[route][0]


def _errors(paths: Paths) -> Iterator[tuple[str, str]]:
    for error in paths.errors.values():
        count = f"{len(paths.errors)} of {len(paths)} episodes ended in an error"
        message = f"{count}, such as: {error.message}\n{error.traceback}".rstrip()
        yield "shapes" if error.kind == "invalid" else "errors", message


def _difference(ours: Paths, theirs: Paths, ignored: str = "") -> str | None:
    """The first way in which two runs of the same inputs differ."""
    pairs = zip(ours, theirs, strict=True)
    return next((each.words for pair in pairs for each in mismatches(*pair, ignored)), None)
