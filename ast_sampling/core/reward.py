"""The contract between the framework and a reward function."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .arrays import Floats, as_tree, map_tree


class ASTReward:
    """Scores each step of a path. Define `give_reward`, or the faster `give_rewards`.

    `info` holds the simulator's reward info and the last row of its trace, and these, which the
    framework sets:

    is_goal          this step is the failure
    is_terminal      this step is the path's last, by failure or not
    step, horizon    this step's index, and the most steps that a path can have
    surprise         this action's, plus the initial state's in the first step
    log_likelihood   likewise
    distance         the closest that the path came to failing; 0 if the simulator gives none
    scaled_distance  the same, in units of the undisturbed episode's distance
    """

    needs_step_info: bool = False
    """Set this to get the simulator's info from each step rather than from the episode's end."""

    needs_surprise: bool = False
    """Set this to have a problem of `Seeds` refused, where the surprise is NaN."""

    def give_reward(self, action: Floats, info: Mapping[str, Any]) -> float:
        """The reward for one step."""
        batch_info = map_tree(lambda value: value[None, None], as_tree(info))
        return float(self.give_rewards(np.asarray(action)[None, None], batch_info)[0, 0])

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        """The rewards, (n, horizon), for `actions`, (n, horizon, channels).

        Every entry of `info` has shape (n, horizon, ...). Steps after a path's end are ignored.
        """
        raise NotImplementedError(f"{type(self).__name__} must define give_reward")
