"""A disturbance that takes one of a few values, such as a sensor that drops out."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from ..validate import shares, vector
from .base import Disturbance, Labels, first_order
from .quantiles import normal_cells


class Levels(NamedTuple):
    """The values of a discrete channel. Names stand for 0, 1, ... in the order given.

    Attributes:
        values: Rising.
        order: The place of each among those that were given.
    """

    values: Floats
    order: Ints
    categories: list[str] | None

    @classmethod
    def of(cls, given: Any) -> Self:
        listed = given.tolist() if isinstance(given, np.ndarray) else given
        is_text = isinstance(listed, list | tuple) and all(isinstance(it, str) for it in listed)
        numbers = np.arange(float(len(listed))) if is_text else vector("values", given)
        values, order = np.unique(numbers, return_index=True)
        if len(set(listed) if is_text else values) != len(numbers) or len(numbers) < 2:
            raise InputError("values must be two or more different numbers, or names")
        return cls(values, order, list(listed) if is_text else None)

    @property
    def spacing(self) -> Floats:
        return np.array([np.ptp(self.values) / (len(self.values) - 1)])

    def nearest(self, actions: Floats) -> Ints:
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, actions)

    def by_value(self) -> dict[float, str | None]:
        return dict(zip_longest(self.values.tolist(), self.categories or ()))


class Categorical(Disturbance):
    """One channel that takes `values` with `probabilities`, which are equal by default.

    Values may be names. The simulator then gets each one's place in the list, from 0.
    """

    def __init__(
        self,
        values: ArrayLike,
        probabilities: ArrayLike | None = None,
        names: Labels = None,
        *,
        units: Labels = None,
    ) -> None:
        self._levels = levels = Levels.of(values)
        self.values, self.order, self.categories = levels
        masses = shares("probabilities", probabilities, len(self.values))
        self.probabilities = masses = masses[levels.order]
        self._edges, self._centres = normal_cells(masses)
        self._surprises = np.log(masses.max() / masses)
        likeliest = np.lexsort((np.abs(self._centres), self._surprises))[:1]
        super().__init__(self.values[likeliest], levels.spacing, names, units)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        return self.values[np.searchsorted(self._edges, normals)]

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        return self._centres[self._levels.nearest(actions)]

    def surprise(self, actions: Floats) -> Floats:
        nearest = self._levels.nearest(actions)
        return np.where(self.values[nearest] == actions, self._surprises[nearest], np.inf)[..., 0]

    def log_peaks(self, steps: int) -> Floats:
        return np.full(steps, np.log(self.probabilities.max()))

    def levels(self) -> list[dict[float, str | None]]:
        return [self._levels.by_value()]

    def parameters(self) -> dict[str, Any]:
        values = self.categories or self.values
        return {"type": "categorical", "values": values, "probabilities": self.probabilities}


def by_name(
    values: Floats, old: dict[float, str | None], new: dict[float, str | None], lacking: float
) -> Floats:
    """Categories under other levels, where a name may have another place, or be `lacking`."""
    places, moved = {name: place for place, name in new.items() if name}, values.copy()
    for place, name in old.items():
        if name and places:
            moved[values == place] = places.get(name, lacking)
    return moved


def alphabetical(values: Iterable[Any]) -> list[Any]:
    """The different ones in order, whatever their case."""
    return sorted(set(values), key=lambda it: (it.casefold(), it) if isinstance(it, str) else it)
