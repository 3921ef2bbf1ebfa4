"""Exploration that is coherent in time: Hollenstein, Martius and Piater 2024."""

import copy
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from ..core.arrays import Array, Floats
from .base import Policy

_LONGEST_MEMORY = 4  # in horizons, which is nearly a constant offset


class ColouredNoise(Policy):
    """Runs `policy` on noise that drifts, where white noise would average out over an episode.

    Each step's noise is still standard normal. How long it remembers is drawn for each episode,
    log-uniformly from one step up, from a normal beyond those that `policy` takes.
    """

    def __init__(self, policy: Policy) -> None:
        self.space, self._policy = policy.space, policy

    def __copy__(self) -> Self:
        return type(self)(copy.copy(self._policy))

    @property
    def parameters(self) -> dict[str, Array]:
        return self._policy.parameters

    @parameters.setter
    def parameters(self, parameters: dict[str, Array]) -> None:
        self._policy.parameters = parameters

    @property
    def noise_channels(self) -> int:
        return self._policy.noise_channels + 1

    def begin(self, noise: Floats, given: Floats | None = None) -> tuple[Floats, Any]:
        initial_states, inner = self._policy.begin(noise, given)
        return initial_states, (None, None, inner)

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        (drift, correlation, inner), white = state, noise[:, :-1]
        if drift is None:
            memory = (_LONGEST_MEMORY * self.space.horizon) ** ndtr(noise[:, -1:])
            drift, correlation = white, np.exp(-1 / memory)
        else:
            drift = correlation * drift + np.sqrt(1 - correlation**2) * white
        actions, inner, infos = self._policy.act(observations, previous, inner, drift)
        return actions, (drift, correlation, inner), infos
