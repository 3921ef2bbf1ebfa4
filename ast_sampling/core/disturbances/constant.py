"""Values that never vary: a fixed initial state, or the fixed part of one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..validate import vector
from .base import Disturbance, first_order
from .coordinate import Coordinate


class Constant(Disturbance):
    def __init__(self, values: ArrayLike, *, field: str) -> None:
        mode = vector(field, values)
        super().__init__(mode, np.ones(len(mode)), None, None)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        return np.broadcast_to(self.mode, normals.shape).copy()

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        return np.zeros(actions.shape)

    def surprise(self, actions: Floats) -> Floats:
        return np.zeros(actions.shape[:-1])

    def log_peaks(self, steps: int) -> Floats:
        return np.zeros(steps)

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return [Coordinate(0.0, 0.0)] * self.size

    def parameters(self) -> dict[str, Any]:
        return {"type": "constant", "values": self.mode}
