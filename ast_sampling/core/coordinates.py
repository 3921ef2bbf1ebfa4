"""Coordinates in which surprise is half the squared length, whatever the laws."""

import numpy as np

from .arrays import Floats
from .disturbances.coordinate import FLAT_BOUND
from .space import Space

_FARTHEST = 1e4


class Coordinates:
    """Those that the laws' stand-ins give, for whole points.

    The origin is the undisturbed episode, and the likeliest failure is the nearest one. A control
    point is spread over the steps up to the next, so that a shape in time means what it looks like.

    Attributes:
        low, high: Beyond these, a coordinate changes nothing.
        is_flat: Whether it has no surprise, as in a range.
        is_stretched: Whether any of a continuous channel is not its law's own normal.
        is_exact: Whether the laws need no stand-in. If they do, length only hints at surprise.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._stand_in = space, (space := space.stand_in())
        self.is_exact = space is self._space
        coordinates = space.coordinates()
        self._stretched = [(own, each) for own, each in coordinates if each.table is not None]
        levels = space.initial.levels()[: space.initial_size] + space.disturbance.levels()
        pairs = zip(coordinates, levels, strict=True)
        self.is_stretched = any(each.table is not None and not own for (_, each), own in pairs)
        self.low, self.high = np.empty((2, space.size))
        for own, each in coordinates:
            self.low[own], self.high[own] = max(each.low, -_FARTHEST), min(each.high, _FARTHEST)
        self.is_flat = np.zeros(space.size, bool)
        flags = np.append(space.flat_parameters[: space.initial_size], space.flat_channels)
        for (own, each), is_flat in zip(coordinates, flags, strict=True):
            if (each.low, each.high) == (-FLAT_BOUND, FLAT_BOUND) and each.table is None:
                self.is_flat[own] = is_flat
        if self.is_flat[self.low < self.high].all():  # a fixed value adds no surprise either
            self.is_flat[:] = True

        self._held: list[_HeldChannel] = []
        is_used = space.disturbance.used_normals(space.horizon)
        for channel in np.flatnonzero(~is_used.all(axis=0)):
            own = slice(space.initial_size + channel, None, space.channels)
            self._held.append(held := _HeldChannel(own, is_used[:, channel], self.is_flat[own][0]))
            self.low[own] /= held.gains
            self.high[own] /= held.gains

    def clip(self, points: Floats) -> Floats:
        """The nearest points that are in bounds, and level over each control point's steps."""
        return np.clip(self._levelled(points) if self._held else points, self.low, self.high)

    def until(self, point: Floats, steps: int) -> Floats:
        """`point`, without what has no effect on its first `steps` steps."""
        kept = point.copy()
        kept[self._space.initial_size + steps * self._space.channels :] = 0
        for each in self._held:
            kept[each.own] = np.where(each.firsts < steps, point[each.own], 0)
        return kept

    def inputs(self, points: Floats) -> tuple[Floats, Floats]:
        """The initial states and the actions."""
        return self._stand_in.from_normal(self._own_normals(points))

    def to_normals(self, points: Floats) -> Floats:
        if self.is_exact:
            return self._own_normals(points)
        return self._space.to_normal(*self.inputs(points))

    def from_normals(self, normals: Floats) -> Floats:
        if not self.is_exact:
            normals = self._stand_in.to_normal(*self._space.from_normal(normals))
        points = normals.copy()
        for own, coordinate in self._stretched:
            points[:, own] = coordinate.from_normals(normals[:, own])
        for each in self._held:
            points[:, each.own] = points[:, each.own][:, each.firsts] / each.gains
        return points

    def _own_normals(self, points: Floats) -> Floats:
        normals = self._levelled(points)
        for each in self._held:
            normals[:, each.own] *= each.gains
        for own, coordinate in self._stretched:
            normals[:, own] = coordinate.to_normals(normals[:, own])
        for each in self._held:
            normals[:, each.own] *= each.is_used
        return normals

    def _levelled(self, points: Floats) -> Floats:
        points = points.copy()
        for each in self._held:
            sums = np.add.reduceat(points[..., each.own], each.starts, axis=-1)
            points[..., each.own] = np.repeat(sums / each.lengths, each.lengths, axis=-1)
        return points


class _HeldChannel:
    """One in which only some steps draw a normal. Each of those starts a block of steps.

    Attributes:
        firsts: For each step, the first of its block.
        gains: For each step, the control point's coordinate over the step's own.
    """

    def __init__(self, own: slice, is_used: np.ndarray, is_flat: bool) -> None:
        self.own, self.is_used = own, is_used
        self.starts = np.union1d(0, np.flatnonzero(is_used))
        self.lengths = np.diff(self.starts, append=len(is_used))
        self.firsts = np.repeat(self.starts, self.lengths)
        self.gains = np.repeat(self.lengths ** (0.0 if is_flat else 0.5), self.lengths)
