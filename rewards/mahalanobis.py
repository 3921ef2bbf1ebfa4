"""The AST Toolbox's reward, so that results compare."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ast_sampling import ASTReward

_MISS, _PER_DISTANCE = 100_000.0, 10_000.0
_FARTHEST = 1e12


class Mahalanobis(ASTReward):
    """Minus each action's Mahalanobis distance, as in the AST Toolbox.

    The failing step costs nothing. A survivor's last step costs 100000 + 10000 * the simulator's
    final `centre_distance`, or its `distance` if it reports none.
    """

    needs_surprise = True

    def give_rewards(self, actions: NDArray[Any], info: Mapping[str, Any]) -> NDArray[Any]:
        distance = np.clip(info.get("centre_distance", info["distance"]), 0, _FARTHEST)
        costs = np.where(
            info["is_terminal"], _MISS + _PER_DISTANCE * distance, np.sqrt(2 * info["surprise"])
        )
        return np.where(info["is_goal"], 0.0, -costs)
