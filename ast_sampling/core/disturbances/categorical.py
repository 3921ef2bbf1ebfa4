"""A disturbance that takes one of a few values, such as a sensor that drops out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from ..validate import vector
from .base import Disturbance, Labels, first_order
from .quantiles import normal_between


class Categorical(Disturbance):
    """One channel that takes `values` with `probabilities`, which are equal by default."""

    def __init__(
        self,
        values: ArrayLike,
        probabilities: ArrayLike | None = None,
        names: Labels = None,
        *,
        units: Labels = None,
    ) -> None:
        given = vector("values", values)
        self.values, order = np.unique(given, return_index=True)
        if len(self.values) != len(given) or len(given) < 2:
            raise InputError("values must be two or more different numbers")
        equal = np.full(len(given), 1 / len(given))
        masses = equal if probabilities is None else vector("probabilities", probabilities)
        if len(masses) != len(given):
            raise InputError(f"probabilities has {len(masses)} entries for {len(given)} values")
        if (masses <= 0).any() or abs(masses.sum() - 1) > 1e-6:
            raise InputError(f"probabilities must be positive and sum to 1, not {masses.sum():g}")
        self.probabilities = masses = masses[order] / masses.sum()

        up_to, down_to = np.cumsum(masses), np.cumsum(masses[::-1])[::-1]
        self._edges = normal_between(up_to[:-1], down_to[1:])
        self._centres = normal_between(up_to - masses / 2, down_to - masses / 2)
        self._surprises = np.log(masses.max() / masses)
        likeliest = np.lexsort((np.abs(self._centres), self._surprises))[:1]
        spacing = np.ptp(self.values) / (len(given) - 1)
        super().__init__(self.values[likeliest], np.array([spacing]), names, units)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        return self.values[np.searchsorted(self._edges, normals)]

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        return self._centres[self._nearest(actions)]

    def surprise(self, actions: Floats) -> Floats:
        nearest = self._nearest(actions)
        return np.where(self.values[nearest] == actions, self._surprises[nearest], np.inf)[..., 0]

    def _nearest(self, actions: Floats) -> Ints:
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, actions)

    def log_peaks(self, steps: int) -> Floats:
        return np.full(steps, np.log(self.probabilities.max()))

    def parameters(self) -> dict[str, Any]:
        return {"type": "categorical", "values": self.values, "probabilities": self.probabilities}
