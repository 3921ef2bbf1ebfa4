"""What a worker holds, and how it turns a job into a finished piece."""

import atexit
import contextlib
import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...core import context
from ...core.arrays import Floats
from ...core.errors import InputError
from ...core.problem import Problem
from ...core.reward import parts_of
from ...core.routes import choose_route
from ...core.simulated import Simulated
from ...core.simulator import ROUTES, ASTSimulator, defines
from ...policies.base import Inputs, Policy
from ...policies.nominal import NominalPolicy
from ...workers.beacon import Beacon
from ..blame import Watch
from ..jobs import BatchSettings, Draw, Piece, Replay, Timings
from ..noise import block_noise, block_size, blocks
from .closed_loop import flat_observation, run_closed_loop
from .replayer import Replayer, Snapshots
from .scoring import score


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to build its state. The policy is the nominal one by default."""

    problem: Problem
    policy: Policy | None = None
    route: str | None = None
    n_envs: int = 1

    def __call__(self, index: int, beacon: Beacon) -> "Worker":
        return Worker(self, index, beacon)


class Worker:
    """A worker's state, built once. `BatchSampler.run_on_workers` passes it to a function.

    Attributes:
        index: The worker's number, from 0.
        simulators: One for each environment. Open-loop episodes use only the first.
        reward, policy: This worker's copies.
    """

    def __init__(self, setup: Setup, index: int, beacon: Beacon) -> None:
        self.index = index
        self._context = context.WorkerContext(index, beacon.set_last_words)
        context.current.set(self._context)
        self.space = setup.problem.space
        self._watch = Watch(self.space, beacon, self._context)
        self.reward = setup.problem.reward
        self.policy = (
            NominalPolicy(setup.problem) if setup.policy is None else copy.copy(setup.policy)
        )
        self.simulators: list[ASTSimulator] = []
        self._borrowed = setup.problem.simulator
        try:
            for _ in range(setup.n_envs):
                self.simulators.append(self._build_simulator(setup))
            self.simulator.check_channels(self.space.disturbance.names, self.space.initial.names)
            for simulator in self.simulators:
                context.assign(simulator, self.space)
            self.monitor = setup.problem.monitor(self.simulator)
            self.signals = self.monitor.signals
            self.reward.prepare(self.signals)
            self.route = choose_route(self.simulator, self.monitor.routes, self.reward, setup.route)
        except BaseException:
            self.close()
            raise
        has_formulas = setup.problem.requirements or isinstance(setup.problem.validity, str)
        self._minds_the_clock = bool(has_formulas) or any(
            part.needs_signals for _, part in parts_of(self.reward)
        )
        self.paused: Any = None  # a stepper's episode, between two of its calls
        self._snapshots = Snapshots()
        self._block: tuple[object, Inputs] | None = None

    @property
    def simulator(self) -> ASTSimulator:
        return self.simulators[0]

    @staticmethod
    def _build_simulator(setup: Setup) -> ASTSimulator:
        given = setup.problem.simulator
        if not isinstance(given, ASTSimulator):
            return given()
        try:
            return copy.deepcopy(given)
        except Exception:
            # Only in-process, since it would not have reached a worker process either.
            if setup.n_envs > 1:
                raise InputError(
                    "the simulator cannot be copied; give Problem a function that builds it"
                ) from None
            atexit.unregister(given.close)
            atexit.register(given.close)  # and no sooner, since its owner may use it again
            return given

    def prepare_for(self, settings: BatchSettings, first: int) -> None:
        """Get ready for episodes numbered from `first`."""
        context.current.set(self._context)
        self._context.release_folders()
        self._context.log_root, self._watch.first = settings.log_root, first
        self._set_parameters(settings.simulator_parameters)

    def _set_parameters(self, parameters: Mapping[str, Any]) -> None:
        for simulator in self.simulators if parameters else ():
            simulator.set_parameters(parameters)
        if parameters and self._minds_the_clock:
            time_step = self.simulator.describe_signals().time_step
            if time_step != self.signals.time_step:
                raise InputError(
                    "parameters cannot change the time step, which this problem's formulas or "
                    "rewards have read. Make a problem for each time step"
                )

    def run(
        self, job: Replay | Draw, first: int, settings: BatchSettings, batch: int
    ) -> tuple[Piece, Timings]:
        """Run episodes of `job`, numbered from `first`, and say how long that took."""
        timings = Timings()
        with timings.timing("total"):
            self.prepare_for(settings, first)
            inputs, simulated = self._simulate(job, settings.route or self.route, batch, timings)
            self._watch.all(inputs)  # the validity rule and the reward are user code too
            piece = self.finish(inputs, simulated, first, settings)
            self._context.release_folders()
            self._watch.stop()
        return piece, timings

    def finish(
        self, inputs: Inputs, simulated: Simulated, first: int, settings: BatchSettings
    ) -> Piece:
        """Judge, slice and score episodes that have been simulated."""
        self.monitor.judge(simulated, inputs.initial_states, inputs.actions)
        return score(self.space, self.reward, inputs, simulated, first, settings)

    def _simulate(
        self, job: Replay | Draw, route: str, batch: int, timings: Timings
    ) -> tuple[Inputs, Simulated]:
        if isinstance(job, Draw):
            self._set_parameters(job.task.parameters)
            self.policy.parameters = dict(job.parameters)
            if job.loop != "open":
                return run_closed_loop(
                    self.simulators, self.monitor, self.policy, job, self._watch, timings
                )
        with timings.timing("policy"):
            inputs = job.inputs if isinstance(job, Replay) else self._draw(job, batch)
        with timings.timing("simulator"):
            simulated = self._replay(job, inputs, route)
        return inputs[: len(simulated)], simulated

    def _replay(self, job: Replay | Draw, inputs: Inputs, route: str) -> Simulated:
        replayer = Replayer(self.simulator, self.monitor, self.reward, self._watch)
        # A simulator that runs whole batches is faster at that than at any part of an episode.
        can_branch = (
            route in ("episode", "stepwise")
            and "stepwise" in self.monitor.routes
            and defines(self.simulator, "clone_state", "restore_state")
        )
        if can_branch and isinstance(job, Replay) and job.branch_steps is not None:
            return replayer.branch(inputs, job.branch_steps, self._snapshots)
        return replayer.run(route, inputs)

    def _draw(self, job: Draw, batch: int) -> Inputs:
        parts = []
        for block, rows in blocks(job.rows, block_size(self.space)):
            # A slow simulator gets a block's episodes a few at a time, so the last block is kept.
            key = (batch, job.stream, job.substream, block)
            if self._block is None or self._block[0] != key:
                noise = block_noise(self.policy, job, block)
                self._block = key, self.policy.unroll(noise, job.task.initial_state)
            parts.append(self._block[1][rows])
        return Inputs.concatenate(parts)

    def observed_size(self, loop: str) -> int:
        """How many values the simulator shows a policy in this loop. Refuses one it cannot run."""
        name = type(self.simulator).__name__
        if loop != "open" and "stepwise" not in self.monitor.routes:
            raise InputError(
                f"a closed loop needs {name} to define {', '.join(ROUTES['stepwise'])}"
            )
        if loop != "closed":
            return 0
        initial_state = self.space.initial.mode.copy()
        with self.watching(initial_state, self.space.disturbance.mode):
            size = len(flat_observation(self.simulator.reset(initial_state)))
        if not size:
            raise InputError(f"{name}.reset returns no observation; use the loop 'closed-hidden'")
        return size

    @contextlib.contextmanager
    def watching(self, initial_state: Floats, actions: Floats) -> Iterator[None]:
        """Holds direct use of the simulator to an episode's time-out."""
        self._watch.one(0, initial_state, actions)
        yield
        self._watch.stop()

    def close(self) -> None:
        self._context.release_folders()
        for simulator in self.simulators:
            if isinstance(simulator, ASTSimulator) and simulator is not self._borrowed:
                simulator.close()
