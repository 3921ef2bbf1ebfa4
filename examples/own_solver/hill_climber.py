"""A solver of your own. Install this folder with pip, and run with --solver hill-climber."""

import numpy as np

from ast_sampling import Solver, SolverOptions


class HillClimber(Solver):
    """Moves to the best of a few random steps."""

    class Options(SolverOptions):
        step: float = 0.2

    saved = ("point",)  # all that a resumed search needs
    accepts_batch = True

    def __init__(self, problem, options, seed):
        super().__init__(problem, options, seed)
        self.point = np.zeros(self.space.size)

    def iterate(self, evaluate, rng):
        count = max(evaluate.batch or 16, 2)  # the point itself, and the steps from it
        steps = self.options.step * rng.standard_normal((count - 1, self.space.size))
        points = np.vstack([self.point, 0.97 * self.point + steps])
        self.point = points[evaluate(points).ranking()[0]]
