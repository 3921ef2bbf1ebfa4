"""The contract between the framework and a reward function."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from .arrays import Floats, as_tree, map_tree
from .constructed import remember
from .errors import InputError
from .signals import Signals
from .validate import numbers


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

    Rewards compose by weights: `Surprise() + 5 * ImpactSeverity()`.
    """

    needs_step_info: bool = False
    """Set this to get the simulator's info from each step rather than from the episode's end."""

    needs_surprise: bool = False
    """Set this to have a problem of `Seeds` refused, where the surprise is NaN."""

    needs_signals: bool = False
    """Set this to get the whole trace in `give_rewards`, as `flat_signals` in `info["signals"]`."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        return remember(super().__new__(cls), positional, named)

    def prepare(self, signals: Signals) -> None:
        """Learn what the simulator's trace means. Raise `InputError` to refuse the simulator."""

    def give_reward(self, action: Floats, info: Mapping[str, Any]) -> float:
        """The reward for one step."""
        batch_info = map_tree(lambda value: value[None, None], as_tree(info))
        return float(self.give_rewards(np.asarray(action)[None, None], batch_info)[0, 0])

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        """The rewards, (n, horizon), for `actions`, (n, horizon, channels).

        Every entry of `info` has shape (n, horizon, ...). Steps after a path's end are ignored.
        """
        raise NotImplementedError(f"{type(self).__name__} must define give_reward")

    def __add__(self, other: "ASTReward") -> "WeightedSum":
        if not isinstance(other, ASTReward):
            return NotImplemented
        return WeightedSum([*parts_of(self), *parts_of(other)])

    def __mul__(self, weight: float) -> "WeightedSum":
        if numbers("a reward's weight", weight).ndim:
            raise InputError(f"a reward's weight must be one number, not {weight!r:.80}")
        return WeightedSum((float(weight) * own, part) for own, part in parts_of(self))

    __rmul__ = __mul__


class GuidingReward(ASTReward, ABC):
    """A bonus for a failure that depends on the failures found before it.

    Solvers see it. Stored returns leave it out, since it says nothing of the failure alone.
    """

    @abstractmethod
    def features(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        """(n, size) numbers that stand for each episode. The arguments are `give_rewards`'s."""

    @abstractmethod
    def bonus(self, features: Floats, found: Floats) -> Floats:
        """(n,) for the failures with `features`, given those of earlier ones, (m, size)."""

    def give_rewards(self, actions: Floats, info: Mapping[str, Any]) -> Floats:
        return np.zeros(actions.shape[:2])


class WeightedSum(ASTReward):
    """What `+` and `*` make of rewards."""

    def __init__(self, parts: Iterable[tuple[float, ASTReward]]) -> None:
        self.parts = list(parts)
        self.needs_step_info = any(part.needs_step_info for _, part in self.parts)
        self.needs_surprise = any(part.needs_surprise for _, part in self.parts)
        if sum(isinstance(part, GuidingReward) for _, part in self.parts) > 1:
            raise InputError("a sum of rewards can hold only one guiding reward")

    def prepare(self, signals: Signals) -> None:
        for _, part in self.parts:
            part.prepare(signals)

    def give_reward(self, action: Floats, info: Mapping[str, Any]) -> float:
        return sum(weight * part.give_reward(action, info=info) for weight, part in self.parts)


def parts_of(reward: ASTReward) -> list[tuple[float, ASTReward]]:
    return reward.parts if isinstance(reward, WeightedSum) else [(1.0, reward)]


def guide_of(reward: ASTReward) -> tuple[float, GuidingReward] | None:
    """The guiding part of `reward`, with its weight."""
    return next(
        ((w, part) for w, part in parts_of(reward) if isinstance(part, GuidingReward)), None
    )
