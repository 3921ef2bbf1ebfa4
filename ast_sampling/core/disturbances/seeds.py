"""Seeds as actions, for a simulator that owns its randomness."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Disturbance, first_order
from .quantiles import normal_between, tail_probability

_COUNT = 2**31  # so that a seed fits a signed 32-bit integer


class Seeds(Disturbance):
    """Each action is one whole number, with which the simulator seeds that step's randomness.

    The simulator reports each step's log-probability as `log_probability`, in its trace or in
    its stepwise reward info. Such a problem has no surprise and no undisturbed episode.
    """

    has_density = False

    def __init__(self) -> None:
        super().__init__(np.array([_COUNT // 2], float), np.array([_COUNT / 2]), "seed", None)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        tails = tail_probability(normals)
        return np.minimum(np.floor(_COUNT * np.where(normals > 0, 1 - tails, tails)), _COUNT - 1)

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        below = (actions + 0.5) / _COUNT
        return normal_between(below, 1 - below)

    def surprise(self, actions: Floats) -> Floats:
        return np.full(actions.shape[:-1], np.nan)

    def log_peaks(self, steps: int) -> Floats:
        return np.zeros(steps)

    def parameters(self) -> dict[str, Any]:
        return {"type": "seeds"}
