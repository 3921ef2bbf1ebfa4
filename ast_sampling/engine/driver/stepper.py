"""Runs one episode a step at a time, for a caller that chooses each action itself."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats, Tree, as_tree
from ...core.errors import InputError, InvalidResult
from ...core.simulator import defines
from ...core.stepwise import StepwiseEpisode
from ...policies.base import Inputs
from ...workers.pool import Fault
from ..blame import episode_error
from ..jobs import BatchSettings, Loop, Piece
from ..worker.closed_loop import checked_observation
from ..worker.scoring import score, score_step
from ..worker.simulated import Simulated
from ..worker.state import Worker
from .dispatcher import Dispatcher


@dataclass(frozen=True)
class Step:
    """What a reset or a step gave.

    Attributes:
        observed: The simulator's observation, flat. Empty in the loop "closed-hidden", and zeros
            after an error.
        info: The numbers and text in the simulator's reward info.
        piece: The whole episode, scored, once it has failed, survived or ended in an error.
    """

    observed: Floats
    reward: float = 0.0
    info: Tree = field(default_factory=dict)
    piece: Piece | None = None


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
        return self._call(_reset, index, self._initial_state, self.observed_size, self.settings)

    def step(self, action: Floats) -> Step:
        """Simulate and score `action`, (channels,), as it is given."""
        if not self.is_running:
            raise InputError("no episode is running; reset first")
        self._actions.append(np.array(action, np.float64))
        return self._call(_step, self._actions[-1])

    def render(self) -> Array:
        """The simulator's picture of the present moment."""
        if isinstance(frame := self._dispatcher.pool.call(_render), Fault):
            raise frame.as_error("rendering failed")
        return frame

    def _call(self, function: Callable[..., Step], *arguments: Any) -> Step:
        step = self._dispatcher.pool.call(function, *arguments)
        if isinstance(step, Fault):
            actions = self._space.pad(np.reshape(self._actions, (-1, self._space.channels)))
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


class _Paused:
    """The worker's side of the running episode."""

    def __init__(
        self,
        worker: Worker,
        index: int,
        initial_state: Floats,
        observed_size: int,
        settings: BatchSettings,
    ) -> None:
        self._worker, self._index, self._settings = worker, index, settings
        self._initial_state, space = initial_state, worker.space
        self._actions = space.pad(np.empty((0, space.channels)))
        self._observed = np.zeros((space.horizon + 1, observed_size))
        self._paid = 0.0
        worker.prepare_for(settings, index)
        with self.watching():
            self._episode = StepwiseEpisode(worker.simulator, initial_state, space.horizon)
            self.first = Step(self._observe())

    def watching(self) -> AbstractContextManager[None]:
        return self._worker.watching(self._initial_state, self._actions)

    def _observe(self) -> Floats:
        row = self._observed[len(self._episode)]
        if row.size:
            row[:] = checked_observation(self._episode.observation, row.size)
        return row.copy()

    def step(self, action: Floats) -> Step:
        worker, episode = self._worker, self._episode
        self._actions[len(episode)] = action
        with self.watching():
            episode.step(action)
            if episode.done:
                return self._last_step(episode.info)
            actions = self._actions[: len(episode)]
            reward = score_step(
                worker.space,
                worker.reward,
                self._initial_state,
                actions,
                episode.info,
                self._settings,
            )
            self._paid += reward
            return Step(self._observe(), reward, as_tree(episode.info))

    def _last_step(self, info: Mapping[str, Any]) -> Step:
        worker = self._worker
        seen = self._observed[None, :-1] if self._observed.size else None
        inputs = Inputs(self._initial_state[None], self._actions[None], observed=seen)
        simulated = Simulated.of_records([self._episode.record()], worker.space.horizon)
        piece = score(worker.space, worker.reward, inputs, simulated, self._index, self._settings)
        try:
            observed = self._observe()
        except InvalidResult:  # no policy acts on the last one, so a batch does not mind either
            observed = np.zeros(self._observed.shape[1])
        owed = float(piece.episodes.returns[0]) - self._paid  # NaN after an error
        return Step(observed, 0.0 if math.isnan(owed) else owed, as_tree(info), piece)


def _reset(worker: Worker, *arguments: Any) -> Step:
    worker.paused = _Paused(worker, *arguments)
    return worker.paused.first


def _step(worker: Worker, action: Floats) -> Step:
    return worker.paused.step(action)


def _render(worker: Worker) -> Array:
    if not defines(worker.simulator, "render"):
        raise InputError(f"frames need {type(worker.simulator).__name__} to define render")
    with worker.paused.watching():
        return np.array(worker.simulator.render())
