"""Episodes in which the policy and the simulators take turns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Floats, as_tree, leaves
from ...core.errors import InvalidResult
from ...core.faults import Fault, or_fault
from ...core.requirements.monitor import Monitor
from ...core.simulated import Record, Simulated
from ...core.simulator import ASTSimulator
from ...core.stepwise import StepwiseEpisode
from ...policies.base import Inputs, Policy, Unrolling
from ..blame import Watch
from ..jobs import Draw, Timings
from ..noise import blocks, noise_of
from .replayer import until_report


def run_closed_loop(
    simulators: Sequence[ASTSimulator],
    monitor: Monitor,
    policy: Policy,
    job: Draw,
    watch: Watch,
    timings: Timings,
) -> tuple[Inputs, Simulated]:
    """Run the job's episodes, as many at a time as there are simulators."""
    space, width = policy.space, len(simulators)
    noise = noise_of(policy, job, job.rows)
    inputs: list[Inputs] = []

    def groups() -> Iterator[list[Record | Fault]]:
        row = 0
        for _, slots in blocks(job.rows, width):
            count = slots.stop - slots.start
            # The policy always sees `width` rows, and an episode always in the same one.
            padded = np.zeros((width, policy.noise_size))
            padded[slots] = noise[row : row + count]
            unrolling = Unrolling(policy, padded, job.task.initial_state)
            lockstep = _Lockstep(unrolling, slots, watch, row, job.observed_size)
            outcomes = lockstep.run(simulators, monitor, timings)
            inputs.append(unrolling.inputs()[slots])
            yield outcomes
            row += count

    outcomes = until_report(groups())
    return Inputs.concatenate(inputs), Simulated.of_records(outcomes, space.horizon)


class _Lockstep:
    """A group of episodes, one in each of `slots`, that take each step together."""

    def __init__(
        self, unrolling: Unrolling, slots: slice, watch: Watch, first_row: int, observed_size: int
    ) -> None:
        self._unrolling, self._watch = unrolling, watch
        self._slots = range(slots.start, slots.stop)
        self._first_row = first_row
        self._observed = np.zeros((len(unrolling.actions), observed_size))
        self._running: dict[int, StepwiseEpisode] = {}
        self._outcomes: dict[int, Record | Fault] = {}
        watch.all(unrolling.inputs()[slots], first_row)

    def run(
        self, simulators: Sequence[ASTSimulator], monitor: Monitor, timings: Timings
    ) -> list[Record | Fault]:
        with timings.timing("simulator"):
            for slot in self._slots:
                self._attempt(slot, partial(self._reset, slot, simulators[slot], monitor))
        # Even a group that errs at once needs one step of the policy, to have agent infos.
        while self._running or not self._unrolling.steps:
            with timings.timing("policy"):
                actions = self._unrolling.step(self._observed if self._observed.size else None)
            self._watch.actions[self._unrolling.steps - 1] = actions[self._slots[0]]
            with timings.timing("simulator"):
                for slot in list(self._running):
                    self._attempt(slot, partial(self._step, slot, actions[slot]))
        return [self._outcomes[slot] for slot in self._slots]

    def _attempt(self, slot: int, move: Any) -> None:
        self._watch.turn_to(self._first_row + slot - self._slots[0])
        if (outcome := or_fault(move)) is not None:
            self._outcomes[slot] = outcome
            self._running.pop(slot, None)

    def _reset(self, slot: int, simulator: ASTSimulator, monitor: Monitor) -> None:
        initial_state = self._unrolling.initial_states[slot]
        self._running[slot] = monitor.start(simulator, initial_state)
        self._observe(slot)

    def _step(self, slot: int, action: Floats) -> Record | None:
        episode = self._running[slot]
        episode.step(action)
        if episode.done:
            return episode.record()
        self._observe(slot)
        return None

    def _observe(self, slot: int) -> None:
        if size := self._observed.shape[1]:
            self._observed[slot] = checked_observation(self._running[slot].observation, size)


def checked_observation(observation: Any, size: int) -> Floats:
    observed = flat_observation(observation)
    if len(observed) != size or not np.isfinite(observed).all():
        raise InvalidResult(f"the observation must be {size} finite numbers, not {observed}")
    return observed


def flat_observation(observation: Any) -> Floats:
    """A simulator's observation, which may be an array or a mapping of them, as one vector."""
    if isinstance(observation, Mapping):
        parts = [leaf.ravel() for _, leaf in leaves(as_tree(observation)) if leaf.dtype.kind != "U"]
        return np.concatenate([*parts, np.empty(0)])
    return np.asarray([] if observation is None else observation, np.float64).ravel()
