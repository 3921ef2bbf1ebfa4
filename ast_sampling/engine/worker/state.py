"""What a worker holds, and how it turns a job into a finished piece."""

import contextlib
import copy
import sys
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
from ...inventory.files import Load, file_log
from ...inventory.origins import tracked_modules
from ...policies.base import Inputs, Policy
from ...policies.nominal import NominalPolicy
from ...workers.beacon import Beacon
from ...workers.importing import importer
from ..blame import Watch
from ..jobs import BatchSettings, Draw, Fresh, Piece, Replay, Reply, Timings
from ..noise import block_size, blocks, noise_of
from .building import build_simulator, is_the_only_one, may_close_for_good, reseed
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
    is_own_process: bool = False
    startup_timeout: float | None = None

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
        self._setup, self._beacon, self._is_used = setup, beacon, False
        # In the user's process, the driver lists the modules that are there already.
        self._reported = set() if setup.is_own_process else set(sys.modules)
        with file_log().listening():
            self._build()
        has_formulas = setup.problem.requirements or isinstance(setup.problem.validity, str)
        self._minds_the_clock = bool(has_formulas) or any(
            part.needs_signals for _, part in parts_of(self.reward)
        )
        self.paused: Any = None  # a stepper's episode, between two of its calls
        self._block: tuple[object, Inputs] | None = None

    @property
    def simulator(self) -> ASTSimulator:
        return self.simulators[0]

    def _build(self) -> None:
        setup = self._setup
        try:
            for _ in range(setup.n_envs):
                self.simulators.append(build_simulator(setup.problem.simulator, setup.n_envs > 1))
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
        self._snapshots = Snapshots()

    def can_fail(self) -> bool:
        return bool(self._setup.problem.requirements) or self.simulator.has_own_failure

    def can_rebuild(self) -> bool:
        """Whether this process can have a second simulator after its first."""
        if is_the_only_one(self.simulator, self._setup.problem.simulator):
            return False
        return not (self._setup.is_own_process and may_close_for_good(self.simulator))

    def refuse_unknown_signals(self) -> bool:
        """Returns whether that took an episode."""
        initial_states, actions = self.space.undisturbed()
        self._watch.one(0, initial_states[0], actions[0])
        try:
            return self.monitor.refuse_unknown_signals(self.simulator, self.reward)
        finally:
            self._watch.stop()

    def _refresh(self, fresh: Fresh, inputs: Inputs, first: int) -> None:
        if self._is_used and self.can_rebuild():
            self._watch.all(inputs)  # which gets the blame, if it cannot be built
            self._beacon.light(self._setup.startup_timeout)
            self.close()
            self._build()
        if fresh.reseed is not None:
            reseed(self.simulator, [fresh.reseed, first], self._setup.is_own_process)

    def _loads(self) -> list[Load]:
        """The modules that were imported and the files that were read since the last call."""
        loads = [Load(None, file) for file in file_log().take()]
        if len(sys.modules) != len(self._reported):
            new = tracked_modules().items()
            loads += [
                Load(name, str(each.__file__)) for name, each in new if name not in self._reported
            ]
            self._reported = set(sys.modules)
        root = importer.receiver.root
        return [
            Load(module, file.removeprefix(root))
            for module, file in loads
            if not file_log().is_scratch(file)  # as an FMU's code is, once it is unpacked
        ]

    def prepare_for(self, settings: BatchSettings, first: int) -> None:
        """Get ready for episodes numbered from `first`."""
        context.current.set(self._context)
        self._context.release_folders()
        self._context.log_root, self._watch.first = settings.log_root, first
        self.monitor.expect(settings.rows)
        self._set_parameters(settings.simulator_parameters)
        self._is_used = True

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

    def run(self, job: Replay | Draw, first: int, settings: BatchSettings, batch: int) -> Reply:
        """Run episodes of `job`, numbered from `first`."""
        timings = Timings()
        with timings.timing("total"), file_log().listening():
            if settings.fresh is not None and isinstance(job, Replay):
                self._watch.first = first
                self._refresh(settings.fresh, job.inputs, first)
            self.prepare_for(settings, first)
            inputs, simulated = self._simulate(job, settings.route or self.route, batch, timings)
            self._watch.all(inputs)  # the validity rule and the reward are user code too
            piece = self.finish(inputs, simulated, first, settings)
            self._context.release_folders()
            self._watch.stop()
        return Reply(piece, timings, self._loads())

    def finish(
        self, inputs: Inputs, simulated: Simulated, first: int, settings: BatchSettings
    ) -> Piece:
        """Judge, slice and score episodes that have been simulated."""
        self.monitor.judge(simulated, inputs.initial_states, inputs.actions)
        return score(self.space, self.reward, inputs, simulated, first, settings, self.signals)

    def _simulate(
        self, job: Replay | Draw, route: str, batch: int, timings: Timings
    ) -> tuple[Inputs, Simulated]:
        if isinstance(job, Draw):
            self._set_parameters(job.task.parameters)
            if job.loop != "open":
                self.policy.parameters = dict(job.parameters)
                return run_closed_loop(
                    self.simulators, self.monitor, self.policy, job, self._watch, timings
                )
        with timings.timing("policy"):
            inputs = job.inputs if isinstance(job, Replay) else self.draw(job, batch)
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

    def draw(self, job: Draw, batch: int) -> Inputs:
        """The inputs of an open-loop job."""
        self.policy.parameters = dict(job.parameters)
        parts, size = [], block_size(self.space) * job.joined_blocks
        for block, rows in blocks(job.rows, size):
            # A slow simulator gets a block's episodes a few at a time, so the last block is kept.
            key = (batch, job.stream, job.substream, block)
            if self._block is None or self._block[0] != key:
                noise = noise_of(self.policy, job, range(block * size, (block + 1) * size))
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
        simulators, self.simulators = self.simulators, []
        for simulator in simulators:
            if (
                isinstance(simulator, ASTSimulator)
                and simulator is not self._setup.problem.simulator
            ):
                simulator.close()
