"""Coordinates in which surprise is half the squared length, whatever the laws."""

import numpy as np

from .arrays import Floats
from .disturbances.coordinate import FLAT_BOUND
from .space import Space

_FARTHEST = 1e4


class Coordinates:
    """Those that the laws give, for whole points.

    The origin is the undisturbed episode, and the likeliest failure is the nearest one.

    Attributes:
        low, high: Beyond these, a coordinate changes nothing.
        is_flat: Whether it has no surprise, as in a range.
    """

    def __init__(self, space: Space) -> None:
        coordinates = space.coordinates()
        self._stretched = [(own, each) for own, each in coordinates if each.table is not None]
        self.low, self.high = np.empty((2, space.size))
        for own, each in coordinates:
            self.low[own], self.high[own] = max(each.low, -_FARTHEST), min(each.high, _FARTHEST)
        self.is_flat = np.zeros(space.size, bool)
        for own, each in coordinates:
            if (each.low, each.high) == (-FLAT_BOUND, FLAT_BOUND) and each.table is None:
                moved = np.zeros((1, space.size))
                moved[0, own] = 1
                self.is_flat[own] = space.measure(*space.from_normal(moved))[0].max() < 1e-6

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, self.low, self.high)

    def to_normals(self, points: Floats) -> Floats:
        normals = points.copy()
        for own, coordinate in self._stretched:
            normals[:, own] = coordinate.to_normals(points[:, own])
        return normals

    def from_normals(self, normals: Floats) -> Floats:
        points = normals.copy()
        for own, coordinate in self._stretched:
            points[:, own] = coordinate.from_normals(normals[:, own])
        return points
