"""A feed-forward policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.problem import Problem
from ..core.validate import whole_number
from .gaussian import OUTPUT_GAIN, GaussianPolicy, apply_dense, dense


class GaussianMLPPolicy(GaussianPolicy):
    """Takes its mean from tanh layers over the observation."""

    def __init__(
        self, problem: Problem, *, hidden_sizes: Sequence[int] = (64, 64), seed: int = 0
    ) -> None:
        self.hidden_sizes = tuple(whole_number("hidden_sizes", size, 1) for size in hidden_sizes)
        super().__init__(problem, seed)

    def _new_network(self, inputs: int, rng: np.random.Generator) -> dict[str, Floats]:
        weights: dict[str, Floats] = {}
        for layer, size in enumerate(self.hidden_sizes):
            weights |= dense(f"hidden_{layer}", inputs, size, rng)
            inputs = size
        return weights | dense("output", inputs, self.space.channels, rng, OUTPUT_GAIN)

    def _means(self, observations: Floats, state: Any) -> tuple[Floats, Any]:
        hidden = observations
        for layer in range(len(self.hidden_sizes)):
            hidden = np.tanh(apply_dense(self.parameters, f"hidden_{layer}", hidden))
        return apply_dense(self.parameters, "output", hidden), state
