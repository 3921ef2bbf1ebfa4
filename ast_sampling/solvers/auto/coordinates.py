"""Coordinates in which surprise is half the squared length, whatever the laws."""

import numpy as np

from ...core.arrays import Floats
from ...core.space import Space

_FARTHEST = 1e4


class Coordinates:
    """Those that the laws give, for whole points.

    The origin is the undisturbed episode, and the likeliest failure is the nearest one.

    Attributes:
        low, high: Beyond these, a coordinate changes nothing.
    """

    def __init__(self, space: Space) -> None:
        coordinates = space.coordinates()
        self._stretched = [(own, each) for own, each in coordinates if each.table is not None]
        self.low, self.high = np.empty((2, space.size))
        for own, each in coordinates:
            self.low[own], self.high[own] = max(each.low, -_FARTHEST), min(each.high, _FARTHEST)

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
