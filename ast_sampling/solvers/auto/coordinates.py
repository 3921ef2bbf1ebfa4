"""Coordinates in which surprise is half the squared length, whatever the laws."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Floats
from ...core.disturbances.base import Disturbance
from ...core.disturbances.categorical import Categorical
from ...core.disturbances.constant import Constant
from ...core.disturbances.distribution import Distribution
from ...core.disturbances.gaussian import Gaussian
from ...core.space import Space

_GRID = np.linspace(-30, 30, 6001)
_FARTHEST = 1e4
_FLAT_BOUND = 5.0


class Coordinates:
    """Standard normals, with each skewed, heavy-tailed or discrete channel stretched to fit.

    The origin is then the undisturbed episode, and the likeliest failure is the nearest one.

    Attributes:
        low, high: Beyond these, a coordinate changes nothing.
    """

    def __init__(self, space: Space) -> None:
        self._tables: list[tuple[slice, Floats, Floats]] = []
        self.low, self.high = np.full(space.size, -_FARTHEST), np.full(space.size, _FARTHEST)
        for law, columns in _laws(space):
            if isinstance(law, Gaussian):
                for own, low, high in zip(columns, *law.normal_bounds(), strict=True):
                    self.low[own], self.high[own] = max(low, -_FARTHEST), min(high, _FARTHEST)
                continue
            table = _table(law) if isinstance(law, Distribution | Categorical) else None
            for own in columns:
                if table is None:
                    self.high[own] = 0.0 if isinstance(law, Constant) else _FLAT_BOUND
                    self.low[own] = -self.high[own]
                else:
                    self._tables.append((own, table, _GRID))
                    self.low[own], self.high[own] = table[0], table[-1]

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, self.low, self.high)

    def to_normals(self, points: Floats) -> Floats:
        normals = points.copy()
        for own, table, grid in self._tables:
            normals[:, own] = np.interp(points[:, own], table, grid)
        return normals

    def from_normals(self, normals: Floats) -> Floats:
        points = normals.copy()
        for own, table, grid in self._tables:
            points[:, own] = np.interp(normals[:, own], grid, table)
        return points


def _laws(space: Space) -> Iterator[tuple[Disturbance, list[slice]]]:
    """Each elementary law, with the coordinates of each of its channels."""
    start = 0
    for law in space.initial.parts() if space.initial_size else ():
        yield law, [slice(start + i, start + i + 1) for i in range(law.size)]
        start += law.size
    for law in space.disturbance.parts():
        yield law, [slice(start + i, None, space.channels) for i in range(law.size)]
        start += law.size


def _table(law: Disturbance) -> Floats | None:
    """The coordinate at each normal of the grid, or None for a flat law."""
    surprises = law.surprise(law.from_normal(_GRID[:, None]))
    surprises = np.where(np.isfinite(surprises), surprises, 0.0)
    if surprises.max() < 1e-6:
        return None
    peak = int(np.abs(_GRID - law.to_normal(law.mode[None]).item()).argmin())
    # Away from the mode it must only grow, even past a second hump or along a plateau.
    rising = np.concatenate(
        [
            np.maximum.accumulate(surprises[:peak][::-1])[::-1],
            [0.0],
            np.maximum.accumulate(surprises[peak + 1 :]),
        ]
    )
    offsets = _GRID - _GRID[peak]
    return np.sign(offsets) * np.sqrt(2 * rising) + 1e-6 * offsets
