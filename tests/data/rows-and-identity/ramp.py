import numpy as np

from ast_sampling import ASTSimulator, Gaussian, Problem


class Ramp(ASTSimulator):
    def simulate(self, actions, s_0):
        return -1, {"x": np.r_[0, np.cumsum(0.25 * actions.repeat(4))]}


problem = Problem(Ramp(), Gaussian(1.0), horizon=10, requirements="always(x < 5)")
