"""The smallest use: a random walk that fails 10 from its start."""

import numpy as np

from ast_sampling import ASTSimulator, Gaussian, Problem, search


class Walk(ASTSimulator):
    def simulate(self, actions, s_0):  # actions: (steps, channels)
        x = s_0[0] + np.cumsum(actions[:, 0])
        hits = np.flatnonzero(np.abs(x) >= 10)
        self.distance = max(0.0, 10 - np.abs(x).max())
        return (int(hits[0]) if hits.size else -1), x  # failure index, trace

    def get_reward_info(self):  # optional; called after each simulate
        return {"distance": self.distance}


problem = Problem(Walk(), disturbance=Gaussian(std=[1.0]), horizon=30, initial_state=[0.0])

if __name__ == "__main__":
    result = search(problem, solver="auto", budget=50_000, seed=0, workers=2)
    print(result.best.surprise, result.best.actions)
