"""Random endings for the solvers that branch from a prefix."""

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.space import Space
from .base import room_to_widen

_WIDENING, _WIDEST = 1.3, 30.0
_TARGET_FAILURE_RATE = 0.2


class Rollouts:
    """Holds each random action for a while, at a strength that makes about a fifth fail.

    Nominal noise averages out over an episode and almost never reaches a rare failure. Ecoffet et
    al. 2019 repeat actions for the same reason.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._strength = 1.0

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, space.size) normals."""
        space = self._space
        points = rng.standard_normal((count, space.size))
        if not space.has_mode:
            return points
        steps = space.split(points)[1]
        hold = np.exp(rng.uniform(0, np.log(2 * space.horizon), (count, 1)))
        changes = rng.random((count, space.horizon)) * hold < 1
        latest = np.maximum.accumulate(changes * np.arange(space.horizon), axis=1)
        # Most failures need only some of the channels, and the rest would add surprise.
        steps[:] = (
            steps[np.arange(count)[:, None], latest] * rng.random((count, 1, space.channels)) ** 2
        )
        return points * self._strength * rng.uniform(0.2, 1.5, (count, 1))

    def learn(self, episodes: Episodes) -> None:
        change = 1 - min(episodes.failed.mean() / _TARGET_FAILURE_RATE, 2.0)
        change = min(change, room_to_widen(episodes))
        self._strength = float(np.clip(self._strength * _WIDENING**change, 1e-3, _WIDEST))

    def get_state(self) -> Tree:
        return {"strength": self._strength}

    def set_state(self, state: Tree) -> None:
        self._strength = state["strength"]
