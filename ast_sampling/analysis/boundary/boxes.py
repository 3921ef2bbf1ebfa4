"""Points inside a box of the parameters that follow their law, and that no box was fitted to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats

_DRAWS = 2048
_FEWEST_ROWS, _FEWEST_VALUES = 50, 8


class Inside(NamedTuple):
    """Values in a box.

    Attributes:
        mass: The share of the law that the box holds.
        is_lawful: Whether they follow the law. If not, they only fill the box.
    """

    values: Floats
    mass: float
    is_lawful: bool


@dataclass(frozen=True, eq=False)
class BoxSampler:
    """`sample` follows the law. Unless that `is_independent`, no box may be fitted to it."""

    sample: Floats
    is_independent: bool

    def whole(self, rng: np.random.Generator, count: int) -> Floats:
        """With no box. A law that is not independent has only its sample to give."""
        return _shuffled(list(self.sample.T), count, rng) if self.is_independent else self.sample

    def inside(self, meets: Bools, levels: list[Floats], rng: np.random.Generator) -> Inside | None:
        """None if the box lies too far out for the sample to show its law.

        Args:
            meets: For each value of the sample, whether it meets its parameter's condition.
            levels: For each parameter, those of its levels that do.
        """
        rows = meets.all(axis=1)
        if not self.is_independent and rows.sum() >= _FEWEST_ROWS:
            return Inside(self.sample[rows], float(rows.mean()), True)
        columns = []
        for values, own, allowed in zip(self.sample.T, meets.T, levels, strict=True):
            if not len(allowed) and own.sum() < _FEWEST_VALUES:
                return None
            columns.append(values[own] if own.any() else allowed)
        mass = meets.mean(axis=0).prod() if self.is_independent else rows.mean()
        return Inside(_shuffled(columns, _DRAWS, rng), float(mass), self.is_independent)


def _shuffled(columns: list[Floats], count: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube of these values."""
    ranks = (np.arange(count) + 0.5) / count
    return np.column_stack(
        [rng.permutation(np.sort(own)[(ranks * len(own)).astype(int)]) for own in columns]
    )
