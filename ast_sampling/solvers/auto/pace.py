"""Decides how many turns `auto` takes side by side.

Such turns cannot build on each other's gains, so another starts only as gains get rare.
"""

import math
from dataclasses import dataclass

from .turns import Trial, cheapest

_GAIN = 0.001
_STALL_PER_TURN = 100  # episodes
_BUDGET_PER_TURN = 250  # episodes, so that the budget's end cuts few turns short
_MOST_VALUES = 2**16  # in one episode of each turn, to bound a batch's memory


@dataclass
class Pace:
    """How long the search has gone without a gain."""

    stall: int = 0  # episodes
    best_cost: float = math.inf

    def note(self, trials: list[Trial]) -> None:
        cost = cheapest(*trials).cost
        if gains_on(self.best_cost, cost, _GAIN):
            self.stall, self.best_cost = 0, cost
        else:
            self.stall += len(trials)

    def turns_at_once(self, episodes_left: int, episode_size: int) -> int:
        affordable = min(episodes_left // _BUDGET_PER_TURN, _MOST_VALUES // episode_size)
        return max(1, min(1 + self.stall // _STALL_PER_TURN, affordable))


def gains_on(old_cost: float, new_cost: float, share: float) -> bool:
    if old_cost == math.inf:
        return new_cost < math.inf
    return old_cost - new_cost > share * abs(old_cost)
