"""Disturbances that are equally likely anywhere in a range."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..validate import per_channel, vector
from .base import Disturbance, Labels, first_order
from .coordinate import FLAT_BOUND, Coordinate
from .quantiles import normal_between, tail_probability


class Uniform(Disturbance):
    """Flat between `low` and `high`. It has no surprise; the midpoint is undisturbed."""

    def __init__(
        self, low: ArrayLike, high: ArrayLike, names: Labels = None, *, units: Labels = None
    ) -> None:
        size = max(len(vector("low", low)), len(vector("high", high)))
        self.low = per_channel("low", low, size)
        self.high = per_channel("high", high, size)
        if size == 0 or (self.low >= self.high).any():
            raise InputError("low must be below high")
        self._width = self.high - self.low
        super().__init__((self.low + self.high) / 2, self._width / np.sqrt(12), names, units)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        inset = self._width * tail_probability(normals)
        return np.where(normals > 0, self.high - inset, self.low + inset)

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        return normal_between(
            (actions - self.low) / self._width, (self.high - actions) / self._width
        )

    def surprise(self, actions: Floats) -> Floats:
        inside = ((actions >= self.low) & (actions <= self.high)).all(axis=-1)
        return np.where(inside, 0.0, np.inf)

    def log_peaks(self, steps: int) -> Floats:
        return np.full(steps, -np.log(self._width).sum())

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return [Coordinate(-FLAT_BOUND, FLAT_BOUND)] * self.size

    def parameters(self) -> dict[str, Any]:
        return {"type": "uniform", "low": self.low, "high": self.high}
