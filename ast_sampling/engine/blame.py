"""Tells the outside which episode a worker is in, so that a crash or a hang is charged to it."""

from ..core.arrays import Floats
from ..core.context import WorkerContext
from ..core.episodes import EpisodeError
from ..core.faults import Fault
from ..core.space import Space
from ..policies.base import Inputs
from ..workers.beacon import Beacon

_SEVERAL = -1


def note_size(space: Space) -> int:
    """A note holds the episode's index, initial state and actions."""
    return 1 + space.initial.size + space.horizon * space.channels


def _unpack(space: Space, note: Floats) -> tuple[Floats, Floats]:
    actions_from = 1 + space.initial.size
    return note[1:actions_from], note[actions_from:].reshape(space.horizon, space.channels)


class Watch:
    """The worker's side. Rows count from `first`, the index of the piece's first episode."""

    def __init__(self, space: Space, beacon: Beacon, context: WorkerContext) -> None:
        self.first = 0
        self._beacon, self._context = beacon, context
        self._initial_state, self.actions = _unpack(space, beacon.note)

    def one(self, row: int, initial_state: Floats, actions: Floats) -> None:
        """Start the clock for one episode."""
        self._beacon.note[0] = self.first + row
        self._initial_state[:], self.actions[:] = initial_state, actions
        self.turn_to(row)
        self._beacon.light()

    def all(self, inputs: Inputs, first_row: int = 0) -> None:
        """Start the clock for episodes that run together. A fault has them run again singly."""
        if len(inputs) == 1:
            self.one(first_row, inputs.initial_states[0], inputs.actions[0])
        else:
            self._beacon.note[0] = _SEVERAL
            self.turn_to(first_row, len(inputs))
            self._beacon.light()

    def turn_to(self, row: int, count: int = 1) -> None:
        self._context.episodes = range(self.first + row, self.first + row + count)

    def stop(self) -> None:
        self._beacon.dim()


def culprit(space: Space, fault: Fault) -> tuple[int, EpisodeError] | None:
    """The driver's side: the episode that caused `fault`, if only one was running."""
    if fault.note is None or fault.note[0] == _SEVERAL:
        return None
    return int(fault.note[0]), episode_error(fault, *_unpack(space, fault.note))


def episode_error(fault: Fault, initial_state: Floats, actions: Floats) -> EpisodeError:
    return EpisodeError(
        fault.kind, fault.message, fault.traceback, initial_state.copy(), actions.copy()
    )
