"""How a solver should move in a law's channel, and how to work that out from the law alone."""

import contextlib
import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Floats

FLAT_BOUND = 5.0  # the normal at which a flat law is within a millionth of its end
_GRID = np.linspace(-30, 30, 6001)
_FAR = np.array([1e2, 1e3, 1e4])
_REACHES = (_FAR[-1], _GRID[-1], 20.0, 12.0, 8.0)
_MOST_PROBED_CHANNELS = 16


@dataclass(frozen=True, eq=False)
class Coordinate:
    """One channel's normal, stretched so that its surprise is about half its square.

    Attributes:
        low, high: Beyond these, the coordinate changes nothing.
        table: Rising coordinates and the normal at each, (2, n). Without it, they are the same.
    """

    low: float = -math.inf
    high: float = math.inf
    table: Floats | None = None

    def to_normals(self, points: Floats) -> Floats:
        return points if self.table is None else np.interp(points, self.table[0], self.table[1])

    def from_normals(self, normals: Floats) -> Floats:
        return normals if self.table is None else np.interp(normals, self.table[1], self.table[0])


class Law(Protocol):
    """As much of a `Disturbance` as probing it takes."""

    size: int
    mode: Floats
    scale: Floats

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats: ...
    def to_normal(self, actions: Floats) -> Floats: ...
    def surprise(self, actions: Floats) -> Floats: ...


def probed_coordinates(law: Law, steps: int) -> list[Coordinate]:
    """One for each channel, in episodes of `steps` steps."""
    with np.errstate(all="ignore"):
        reach = _reach(law, steps)
        # One step says nothing of the others, if they depend on it or on the time.
        if law.size > _MOST_PROBED_CHANNELS or not is_alike_at_every_step(law, steps):
            return [Coordinate(-reach, reach)] * law.size
        return [_stretched(law, channel, reach) for channel in range(law.size)]


def _reach(law: Law, steps: int) -> float:
    """The largest normal at which the law's own arithmetic still gives an action."""
    for reach in _REACHES:
        with contextlib.suppress(ArithmeticError, ValueError, AssertionError, LookupError):
            normals = np.multiply.outer([-reach, reach], np.ones((steps, law.size)))
            if np.isfinite(law.from_normal(normals)).all():
                return float(reach)
    return FLAT_BOUND


def is_alike_at_every_step(law: Law, steps: int) -> bool:
    noise = np.random.default_rng(0).standard_normal((2, steps, law.size))
    normals = np.clip(noise * np.array([1, 3])[:, None, None], -FLAT_BOUND, FLAT_BOUND)
    try:
        singly = law.from_normal(normals.reshape(-1, 1, law.size).copy()).reshape(normals.shape)
    except (ValueError, AssertionError, LookupError):  # it takes only whole episodes
        return False
    return bool(np.allclose(singly, law.from_normal(normals), rtol=1e-9, atol=0))


def _stretched(law: Law, channel: int, reach: float) -> Coordinate:
    rest = law.to_normal(law.mode[None, None])

    def actions_at(normals: Floats | list[float]) -> Floats:
        points = np.tile(rest, (len(normals), 1, 1))
        points[:, 0, channel] = normals
        return law.from_normal(points)

    def changes(start: float, stop: float) -> bool:
        pairs = actions_at([-start, -stop, start, stop]).reshape(2, 2, law.size)
        return bool((np.ptp(pairs, axis=1) > 1e-5 * law.scale).any())

    grid = _GRID[np.abs(_GRID) <= reach]
    if reach == _FAR[-1] and changes(*_FAR[-2:]):
        grid = np.concatenate([-_FAR[::-1], grid, _FAR])
    surprises = law.surprise(actions_at(grid))[:, 0]
    surprises = np.where(np.isfinite(surprises), surprises, 0.0)
    if surprises.max() < 1e-6:
        bound = reach if changes(FLAT_BOUND, reach) else FLAT_BOUND
        return Coordinate(-bound, bound)

    peak = int(np.abs(grid - rest[0, 0, channel]).argmin())
    # Away from the mode it must only grow, even past a second hump or along a plateau.
    below = np.maximum.accumulate(surprises[:peak][::-1])[::-1]
    rising = np.concatenate([below, [0.0], np.maximum.accumulate(surprises[peak + 1 :])])
    offsets = grid - grid[peak]
    points = np.sign(offsets) * np.sqrt(2 * rising) + 1e-6 * offsets
    return Coordinate(points[0], points[-1], np.array([points, grid]))
