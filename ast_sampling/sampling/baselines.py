"""Estimates of the return still to come, which reduce a policy gradient's variance."""

from abc import ABC, abstractmethod

import numpy as np

from ..core.arrays import Floats, Ints


class Baseline(ABC):
    """Each method takes observations, (n, size), and the index of each one's step, (n,)."""

    @abstractmethod
    def fit(self, observations: Floats, steps: Ints, returns: Floats) -> None: ...

    @abstractmethod
    def predict(self, observations: Floats, steps: Ints) -> Floats: ...


class ZeroBaseline(Baseline):
    def fit(self, observations: Floats, steps: Ints, returns: Floats) -> None:
        pass

    def predict(self, observations: Floats, steps: Ints) -> Floats:
        return np.zeros(len(observations))


class LinearFeatureBaseline(Baseline):
    """Ridge regression on the observations, their squares, and a cubic in time.

    After Duan et al. 2016, "Benchmarking deep reinforcement learning for continuous control".
    The features are standardised, so the simulator's units do not matter.
    """

    def __init__(self, ridge: float = 1e-6) -> None:
        self.ridge = ridge
        self._fit: tuple[Floats, float] | None = None

    def fit(self, observations: Floats, steps: Ints, returns: Floats) -> None:
        features = _features(observations, steps)
        centre, spread = features.mean(axis=0), features.std(axis=0)
        spread[spread <= 1e-12 * np.abs(centre)] = np.inf  # a constant explains nothing
        scaled = (features - centre) / spread
        gram = scaled.T @ scaled + self.ridge * len(scaled) * np.eye(len(centre))
        weights = np.linalg.solve(gram, scaled.T @ (returns - returns.mean())) / spread
        self._fit = weights, float(returns.mean() - centre @ weights)

    def predict(self, observations: Floats, steps: Ints) -> Floats:
        if self._fit is None:
            return np.zeros(len(observations))
        weights, intercept = self._fit
        return _features(observations, steps) @ weights + intercept


def _features(observations: Floats, steps: Ints) -> Floats:
    values, time = observations.astype(np.float64), steps.astype(np.float64)
    return np.column_stack([values, values**2, time, time**2, time**3])
