"""The worker's side of an episode that a `Stepper` runs a step at a time."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats, Tree, as_tree
from ...core.errors import InputError, InvalidResult
from ...core.simulated import Simulated
from ...core.simulator import defines
from ...policies.base import Inputs
from ..jobs import BatchSettings, Piece
from .closed_loop import checked_observation
from .scoring import score_step
from .state import Worker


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


class _Paused:
    """The running episode, between two calls."""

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
            self._episode = worker.monitor.start(worker.simulator, initial_state)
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
        piece = worker.finish(inputs, simulated, self._index, self._settings)
        try:
            observed = self._observe()
        except InvalidResult:  # no policy acts on the last one, so a batch does not mind either
            observed = np.zeros(self._observed.shape[1])
        owed = float(piece.episodes.returns[0]) - self._paid  # NaN after an error
        return Step(observed, 0.0 if math.isnan(owed) else owed, as_tree(info), piece)


def reset(worker: Worker, *arguments: Any) -> Step:
    worker.paused = _Paused(worker, *arguments)
    return worker.paused.first


def step(worker: Worker, action: Floats) -> Step:
    return worker.paused.step(action)


def render(worker: Worker) -> Array:
    if not defines(worker.simulator, "render"):
        raise InputError(f"frames need {type(worker.simulator).__name__} to define render")
    with worker.paused.watching():
        return np.array(worker.simulator.render())
