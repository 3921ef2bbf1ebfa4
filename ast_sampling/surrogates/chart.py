"""Where a surrogate plans: coordinates in which the simulator's inputs are nearly linear."""

import numpy as np
from scipy.special import ndtr, ndtri

from ..core.arrays import Floats
from ..core.coordinates import Coordinates
from ..core.space import Space

_WIDTH = np.sqrt(12)  # of a flat law with a deviation of 1
_STEP = 0.3  # wide, so that a discrete law has a slope too


class Chart:
    """A plan is a point of `Coordinates`, but that a flat law's range is spread evenly.

    Attributes:
        low, high: The bounds of a plan.
        is_flat: Whether all plans are equally likely.
    """

    def __init__(self, space: Space, coordinates: Coordinates) -> None:
        self._space, self._coordinates = space, coordinates
        self.low, self.high = self.plans(np.array([coordinates.low, coordinates.high]))
        self.is_flat = bool(coordinates.is_flat.all())
        self._coupling = self._coupled_slopes()

    def plans(self, points: Floats) -> Floats:
        return np.where(self._coordinates.is_flat, _WIDTH * (ndtr(points) - 0.5), points)

    def points(self, plans: Floats) -> Floats:
        shares = np.clip(plans / _WIDTH + 0.5, 0, 1)
        return self._coordinates.clip(np.where(self._coordinates.is_flat, ndtri(shares), plans))

    def inputs(self, plans: Floats) -> Floats:
        """The searched initial state and the actions, in usual spreads from undisturbed."""
        space = self._space
        initial, actions = self._coordinates.inputs(self.points(plans))
        initial = ((initial - space.initial.mode) / space.initial.scale)[:, : space.initial_size]
        actions = (actions - space.disturbance.mode) / space.disturbance.scale
        return np.hstack([initial, actions.reshape(len(plans), -1)])

    def pull_back(self, slopes: Floats, plan: Floats) -> Floats:
        """Slopes along the `inputs`, (..., size), as slopes along the plan."""
        return (
            slopes * self._own_slopes(plan) if self._coupling is None else slopes @ self._coupling
        )

    def _own_slopes(self, plan: Floats) -> Floats:
        ends = np.clip(plan + np.array([[-_STEP], [_STEP]]), self.low, self.high)
        return np.diff(self.inputs(ends), axis=0)[0] / np.maximum(ends[1] - ends[0], 1e-9)

    def _coupled_slopes(self) -> Floats | None:
        """Of every input along every coordinate, unless each follows its own alone."""
        rng, size = np.random.default_rng(0), self._space.size
        is_kept, probes = rng.random(size) < 0.5, rng.normal(0, 0.5, (2, size))
        one, other = self.inputs(np.array([probes[0], np.where(is_kept, *probes)]))
        if np.allclose(one[is_kept], other[is_kept]):
            return None
        steps = _STEP * np.eye(size)
        return (self.inputs(steps) - self.inputs(-steps)).T / (2 * _STEP)
