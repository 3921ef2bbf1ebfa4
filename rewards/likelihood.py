"""Rewards that prefer the likelier of two failures."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ast_sampling import ASTReward, InputError

Floats = NDArray[Any]

# A miss must cost more than any failure worth finding, or a learner prefers to miss. Nominal
# Gaussian noise has a surprise of 1/2 for each value, and a rare failure adds tens to that.
_LEAST_PENALTY, _PENALTY_PER_VALUE = 200.0, 4.0
_FARTHEST = 1e6


class _WithMissPenalty(ASTReward):
    """A survivor's last step also costs `miss_penalty * (1 + log(1 + scaled distance))`.

    The default `miss_penalty` is 200 + 4 * horizon * channels.
    """

    def __init__(self, miss_penalty: float | None = None) -> None:
        is_number = isinstance(miss_penalty, int | float) and 0 <= miss_penalty < math.inf
        if miss_penalty is not None and not is_number:
            raise InputError(f"miss_penalty must be a number from 0, not {miss_penalty!r}")
        self.miss_penalty = miss_penalty

    def _penalised(self, rewards: Floats, actions: Floats, info: Mapping[str, Any]) -> Floats:
        is_miss = info["is_terminal"] & ~info["is_goal"]
        missed = np.unravel_index(np.flatnonzero(is_miss), is_miss.shape)  # quicker than nonzero
        penalty = self.miss_penalty
        if penalty is None:
            penalty = (
                _LEAST_PENALTY + _PENALTY_PER_VALUE * actions.shape[-1] * info["horizon"][missed]
            )
        growth = np.log1p(np.clip(info["scaled_distance"][missed], 0, _FARTHEST))
        rewards[missed] -= penalty * (1 + growth)
        return rewards


class Surprise(_WithMissPenalty):
    """Minus each step's surprise, and a penalty for a miss. The default."""

    needs_surprise = True

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        return self._penalised(0.0 - info["surprise"], actions, info)


class LogLikelihood(_WithMissPenalty):
    """Each step's log density, which depends on the units, and a penalty for a miss."""

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        return self._penalised(np.array(info["log_likelihood"], float), actions, info)
