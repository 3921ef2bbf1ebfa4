"""A base for laws whose likeliest step depends on the steps before it."""

from abc import abstractmethod

import numpy as np

from ..arrays import Floats
from .base import Disturbance


class MeasuredFromRest(Disturbance):
    """Its surprise is how much less likely a step is than that of the undisturbed episode."""

    has_peak = False

    @abstractmethod
    def log_likelihood(self, actions: Floats) -> Floats: ...

    def log_peaks(self, steps: int) -> Floats:
        return self.log_likelihood(np.tile(self.mode, (1, steps, 1)))[0]

    def surprise(self, actions: Floats) -> Floats:
        return np.maximum(self.log_peaks(actions.shape[-2]) - self.log_likelihood(actions), 0.0)
