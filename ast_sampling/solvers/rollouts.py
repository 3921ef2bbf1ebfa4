"""Random endings for the solvers that branch from a prefix."""

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.space import Space
from .base import room_to_widen

_WIDENING, _WIDEST = 1.3, 30.0
_TARGET_FAILURE_RATE = 0.2
_SIZES = 0.5, 12.0  # of a fresh rollout, in strengths
_CHANGES = 0.1, 1.0  # of a known episode, as a share of it
_LEAST_SIZE = 0.1  # so that even the undisturbed episode can be varied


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
        points = self._shapes(rng, count)
        if not self._space.has_mode:
            return points
        return points * self._strength * rng.uniform(0.2, 1.5, (count, 1))

    def _shapes(self, rng: np.random.Generator, count: int) -> Floats:
        space = self._space
        points = rng.standard_normal((count, space.size))
        if not space.has_mode:
            return points
        steps = space.split(points)[1]
        hold = _log_uniform(rng, 1, 2 * space.horizon, count)
        changes = rng.random((count, space.horizon)) * hold < 1
        latest = np.maximum.accumulate(changes * np.arange(space.horizon), axis=1)
        # Most failures need only some of the channels, and the rest would add surprise.
        steps[:] = (
            steps[np.arange(count)[:, None], latest] * rng.random((count, 1, space.channels)) ** 2
        )
        return points

    def learn(self, episodes: Episodes) -> None:
        change = 1 - min(episodes.failed.mean() / _TARGET_FAILURE_RATE, 2.0)
        change = min(change, room_to_widen(episodes))
        self._strength = float(np.clip(self._strength * _WIDENING**change, 1e-3, _WIDEST))

    def get_state(self) -> Tree:
        return {"strength": self._strength}

    def set_state(self, state: Tree) -> None:
        self._strength = state["strength"]


class AdaptiveRollouts(Rollouts):
    """Fresh rollouts of many sizes at once, and variations on the best episodes so far."""

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if not self._space.has_mode:
            return self._shapes(rng, count)
        sizes = self._strength * _log_uniform(rng, *_SIZES, count)
        return self._unit_shapes(rng, count) * np.minimum(sizes, _WIDEST)

    def draw_near(
        self, rng: np.random.Generator, count: int, points: Floats, episodes: Episodes
    ) -> Floats:
        """Variations on `points`, (n, space.size), which come best first with their `episodes`."""
        space, changes = self._space, _log_uniform(rng, *_CHANGES, count)
        if not space.has_mode:  # no seed is near another, so some are drawn again
            lots = rng.random((count, space.size))
            is_kept = lots > np.maximum(changes, lots.min(axis=1, keepdims=True))
            return np.where(is_kept, points[0], self._shapes(rng, count))
        # An average keeps what they share, and loses what each has by chance.
        centres = np.where(rng.random((count, 1)) < 0.5, points[0], points.mean(axis=0))
        if episodes.failed[0]:  # it may fail with less
            cuts = changes * rng.random((count, 1)) * np.abs(self._unit_shapes(rng, count))
            centres *= np.maximum(1 - cuts, 0)
        size = max(float(np.sqrt(np.mean(points[0] ** 2))), _LEAST_SIZE)
        return centres + size * changes * rng.random((count, 1)) * self._unit_shapes(rng, count)

    def _unit_shapes(self, rng: np.random.Generator, count: int) -> Floats:
        shapes = self._shapes(rng, count)
        return shapes / np.sqrt(np.mean(shapes**2, axis=1, keepdims=True))


def _log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> Floats:
    return low * (high / low) ** rng.random((count, 1))
