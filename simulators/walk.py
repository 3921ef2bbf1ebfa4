"""A random walk, whose most likely failure is known exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ast_sampling import ASTSimulator, Gaussian, Problem

Floats = NDArray[Any]


class Walk1D(ASTSimulator):
    """Adds each action to its position, and fails `threshold` or more from the origin."""

    def __init__(self, threshold: float = 10.0) -> None:
        self.threshold = threshold

    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Floats, dict[str, Floats]]:
        # Summed in the order of the stepwise form, so that both round alike.
        starts = s_0[:, :1].sum(axis=1, keepdims=True)  # with no initial state, the origin
        positions = np.cumsum(np.hstack([starts, actions[:, :, 0]]), axis=1)[:, 1:]
        distances = self.threshold - np.abs(positions)
        failed = distances <= 0
        indices = np.where(failed.any(axis=1), failed.argmax(axis=1), -1)
        return indices, {"position": positions, "distance": distances}

    def reset(self, s_0: Floats) -> Floats:
        self._position = float(np.sum(s_0[:1]))
        return np.array([self._position])

    def closed_loop_step(self, action: Floats) -> Floats:
        self._position += float(action[0])
        return np.array([self._position])

    def is_goal(self) -> bool:
        return abs(self._position) >= self.threshold

    def get_reward_info(self) -> dict[str, float]:
        return {"position": self._position, "distance": self.threshold - abs(self._position)}

    def clone_state(self) -> float:
        return self._position

    def restore_state(self, state: float) -> None:
        self._position = state


def walk1d() -> Problem:
    """30 standard-normal steps that fail 10 from the start. The least surprise is 5/3."""
    return Problem(Walk1D(), Gaussian(std=[1.0], names=["step"]), 30, [0.0], name="walk1d")
