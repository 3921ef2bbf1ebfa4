"""Skips the steps that an episode shares with an earlier one, by restoring a snapshot."""

from collections import OrderedDict
from typing import Any

from ..core.arrays import Floats
from ..core.record import Record
from ..core.simulator import ASTSimulator
from ..core.stepwise import StepwiseEpisode

_MOST_SNAPSHOTS = 256


class Snapshots:
    """One worker's recent snapshots, by the inputs that led to them.

    They save time and nothing else: an episode has the same result and the same cost in steps
    whether or not a worker happens to hold its prefix.
    """

    def __init__(self) -> None:
        self._saved: OrderedDict[bytes, tuple[Any, StepwiseEpisode]] = OrderedDict()

    def play(
        self, simulator: ASTSimulator, initial_state: Floats, actions: Floats, branch_step: int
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
            episode = StepwiseEpisode(simulator, initial_state, len(actions))
        while len(episode) < branch_step and not episode.done:
            episode.step(actions[len(episode)])
        if known < branch_step and not episode.done:
            self._saved[key(branch_step)] = simulator.clone_state(), episode.branch()
            if len(self._saved) > _MOST_SNAPSHOTS:
                self._saved.popitem(last=False)
        return episode.play(actions)
