"""Plain Monte Carlo."""

import numpy as np

from ..engine.driver.evaluator import Evaluator
from .base import Solver

_FEWEST_EPISODES = 64
_MOST_STEPS = 2**20


class MonteCarlo(Solver):
    """Draws episodes from the disturbance itself. The baseline for all the others."""

    accepts_seeds = True

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        # Iterations grow, so that a short run has a progress curve and a long one little overhead.
        count = min(evaluate.tally.episodes // 2, _MOST_STEPS // self.space.horizon)
        evaluate.draw(max(count, _FEWEST_EPISODES), {})
