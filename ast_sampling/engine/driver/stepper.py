"""Runs one episode a step at a time, for a caller that chooses each action itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import InputError
from ...core.faults import Fault
from ..blame import episode_error
from ..jobs import BatchSettings, Loop, Piece
from ..worker import paused
from ..worker.paused import Step
from .dispatcher import Dispatcher


class Stepper:
    """Drives the first worker of `dispatcher`. A time-out holds for each step.

    An episode's rewards add up to the return that a batch would give it: whatever a reward can
    know only at the end comes with the last step.

    Attributes:
        episodes: How many have been started, which is the index of the next.
    """

    def __init__(
        self, dispatcher: Dispatcher, loop: Loop = "closed", settings: BatchSettings | None = None
    ) -> None:
        self.settings = settings or BatchSettings()
        self.observed_size = dispatcher.observed_size(loop)
        self.episodes = 0
        self._dispatcher, self._space = dispatcher, dispatcher.space
        self.is_running = False
        self._unsettled: Piece | None = None

    def reset(self, initial_state: Floats) -> Step:
        """Start the next episode. One that is still running is dropped.

        Raises `SimulatorError` if nearly all episodes so far have ended in an error.
        """
        self._settle()
        self._initial_state = np.array(initial_state, np.float64)
        self._actions: list[Floats] = []
        self.episodes += 1
        index = self.episodes - 1
        return self._call(
            paused.reset, index, self._initial_state, self.observed_size, self.settings
        )

    def step(self, action: Floats) -> Step:
        """Simulate and score `action`, (channels,), as it is given."""
        if not self.is_running:
            raise InputError("no episode is running; reset first")
        self._actions.append(np.array(action, np.float64))
        return self._call(paused.step, self._actions[-1])

    def render(self) -> Array:
        """The simulator's picture of the present moment."""
        if isinstance(frame := self._dispatcher.pool.call(paused.render), Fault):
            raise frame.as_error("rendering failed")
        return frame

    def _call(self, function: Callable[..., Step], *arguments: Any) -> Step:
        step = self._dispatcher.pool.call(function, *arguments)
        if isinstance(step, Fault):
            actions = self._space.pad(
                np.reshape(self._actions, (len(self._actions), self._space.channels))
            )
            error = episode_error(step, self._initial_state, actions)
            piece = Piece.of_error(self.episodes - 1, error)
            step = Step(np.zeros(self.observed_size), piece=piece)
        self.is_running = step.piece is None
        self._unsettled = step.piece
        return step

    def _settle(self) -> None:
        # Not before the next reset, since this may replace the worker that can render the end.
        if (piece := self._unsettled) is not None:
            self._unsettled = None
            self._dispatcher.settle(0, piece)
