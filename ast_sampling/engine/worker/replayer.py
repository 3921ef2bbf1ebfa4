"""Replays given actions through a worker's simulator, and says which episode is running."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...core.arrays import Floats, Ints
from ...core.faults import Fault, or_fault
from ...core.requirements.monitor import Monitor
from ...core.reward import ASTReward
from ...core.routes import run_episode, run_whole
from ...core.simulated import Record, Simulated
from ...core.simulator import ASTSimulator
from ...core.stepwise import StepwiseEpisode
from ...policies.base import Inputs
from ..blame import Watch

_MOST_SNAPSHOTS = 256


class Snapshots:
    """One worker's recent snapshots, by the inputs that led to them.

    They save time and nothing else: an episode has the same result and the same cost in steps
    whether or not a worker happens to hold its prefix.
    """

    def __init__(self) -> None:
        self._saved: OrderedDict[bytes, tuple[Any, StepwiseEpisode]] = OrderedDict()

    def play(
        self,
        simulator: ASTSimulator,
        monitor: Monitor,
        initial_state: Floats,
        actions: Floats,
        branch_step: int,
    ) -> Record:
        """Run an episode whose first `branch_step` actions are likely to be used again."""

        def key(steps: int) -> bytes:
            return initial_state.tobytes() + actions[:steps].tobytes()

        if known := next((n for n in range(branch_step, 0, -1) if key(n) in self._saved), 0):
            self._saved.move_to_end(key(known))
            state, prefix = self._saved[key(known)]
            simulator.restore_state(state)
            episode = prefix.branch()
        else:
            episode = monitor.start(simulator, initial_state)
        while len(episode) < branch_step and not episode.done:
            episode.step(actions[len(episode)])
        if known < branch_step and not episode.done:
            self._saved[key(branch_step)] = simulator.clone_state(), episode.branch()
            if len(self._saved) > _MOST_SNAPSHOTS:
                self._saved.popitem(last=False)
        return episode.play(actions)


# A worker reports back after this long, so that a failure reaches the disk without delay.
REPORT_SECONDS = 1.0


@dataclass(frozen=True)
class Replayer:
    simulator: ASTSimulator
    monitor: Monitor
    reward: ASTReward
    watch: Watch

    def run(self, route: str, inputs: Inputs) -> Simulated:
        """Simulate `inputs`. It may stop early, after an error or a long while."""
        if route in ("episode", "stepwise"):
            whole = partial(run_episode, self.simulator, layout=self.monitor.layout)
            simulate = whole if route == "episode" else self._stepwise
            outcomes = until_report(self._each(simulate, inputs))
            return Simulated.of_records(outcomes, inputs.actions.shape[1])
        self.watch.all(inputs)
        given = inputs.initial_states, inputs.actions, self.reward, self.monitor.layout
        return run_whole(self.simulator, route, *given)

    def branch(self, inputs: Inputs, branch_steps: Ints, snapshots: Snapshots) -> Simulated:
        """As the stepwise route, but from a snapshot wherever there is one."""
        episodes = self._each(
            partial(snapshots.play, self.simulator, self.monitor), inputs, branch_steps.tolist()
        )
        return Simulated.of_records(until_report(episodes), inputs.actions.shape[1])

    def _each(
        self, simulate: Callable[..., Record], inputs: Inputs, *more: Iterable[Any]
    ) -> Iterator[list[Record | Fault]]:
        episodes = zip(inputs.initial_states, inputs.actions, *more, strict=True)
        for row, arguments in enumerate(episodes):
            self.watch.one(row, *arguments[:2])
            yield [or_fault(partial(simulate, *arguments))]

    def _stepwise(self, initial_state: Floats, actions: Floats) -> Record:
        return self.monitor.start(self.simulator, initial_state).play(actions)


def until_report(groups: Iterable[list[Record | Fault]]) -> list[Record | Fault]:
    """Run groups of episodes until it is time to report, or an error has spoilt the simulator."""
    outcomes: list[Record | Fault] = []
    deadline = time.monotonic() + REPORT_SECONDS
    for group in groups:
        outcomes += group
        if any(map(_may_have_erred, group)) or time.monotonic() > deadline:
            break
    return outcomes


def _may_have_erred(outcome: Record | Fault) -> bool:
    return isinstance(outcome, Fault) or outcome.flaw is not None
