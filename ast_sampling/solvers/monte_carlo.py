"""Plain Monte Carlo."""

import numpy as np

from ..core.no_effect import warn_no_effect
from ..core.problem import Problem
from ..core.reward import guide_of
from ..engine.driver.evaluator import Evaluator
from .base import Solver, SolverOptions

_FEWEST_EPISODES = 64
_MOST_STEPS = 2**20


class MonteCarlo(Solver):
    """Draws episodes from the disturbance itself. The baseline for all the others."""

    accepts_seeds = accepts_batch = is_unbiased = True

    def __init__(self, problem: Problem, options: SolverOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        if guide := guide_of(problem.reward):
            warn_no_effect(f"the reward {type(guide[1]).__name__}", "on a solver that never learns")

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        # Iterations grow, so that a short run has a progress curve and a long one little overhead.
        count = min(evaluate.tally.episodes // 2, _MOST_STEPS // self.space.horizon)
        evaluate.draw(evaluate.batch or max(count, _FEWEST_EPISODES), {})
