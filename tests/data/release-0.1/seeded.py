"""A walk that draws its own noise."""

import numpy as np

from ast_sampling import ASTSimulator, Problem, Seeds


class SeededWalk(ASTSimulator):
    def simulate(self, actions, s_0):
        steps = np.array([np.random.default_rng(int(seed)).normal() for seed in actions[:, 0]])
        hits = np.flatnonzero(steps.cumsum() >= 5)
        trace = {"log_probability": -(steps**2) / 2, "distance": 5 - steps.cumsum()}
        return (int(hits[0]) if hits.size else -1), trace


problem = Problem(SeededWalk(), Seeds(), horizon=10)
