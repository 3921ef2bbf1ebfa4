"""The running totals of a search, and what it may spend."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.episodes import Episodes


@dataclass(frozen=True)
class Budget:
    """A limit on steps, on episodes, or on both."""

    steps: float = math.inf
    episodes: float = math.inf

    def less(self, episodes: int, steps: int) -> "Budget":
        return Budget(self.steps - steps, self.episodes - episodes)

    def share_used(self, tally: "Tally") -> float:
        return max(tally.steps / self.steps, tally.episodes / self.episodes)

    def whole_episodes(self, horizon: int) -> int:
        """How many episodes it is sure to pay for."""
        return max(0, int(min(self.steps / horizon, self.episodes)))


@dataclass
class Tally:
    """Nothing here depends on the order in which episodes are added."""

    steps: int = 0
    episodes: int = 0
    failures: int = 0
    errors: int = 0
    ruled_out: int = 0
    replays: int = 0
    first_failure_step: int | None = None
    closest_distance: float | None = None  # among the survivors
    best_return: float | None = None
    best_surprise: float | None = None  # of the failure with the best return

    @property
    def judged(self) -> int:
        """The episodes that got a verdict, and were no replay."""
        return self.episodes - self.errors - self.ruled_out - self.replays

    def add_cost(self, episodes: Episodes, horizon: int) -> None:
        self.steps += int(episodes.costs(horizon).sum())
        self.episodes += len(episodes)
        self.errors += int(episodes.errored.sum())

    def add_findings(self, episodes: Episodes) -> None:
        self.ruled_out += int(episodes.ruled_out.sum())
        distances = episodes.distances[episodes.survived & np.isfinite(episodes.distances)]
        if len(distances):
            closest = math.inf if self.closest_distance is None else self.closest_distance
            self.closest_distance = min(closest, float(distances.min()))
        if not (failed := episodes.failed).any():
            return
        self.failures += int(failed.sum())
        best = float(episodes.returns[failed].max())
        surprise = float(episodes.surprises[failed & (episodes.returns == best)].min())
        if self.best_return is None or (-best, surprise) < (
            -self.best_return,
            self.best_surprise or 0,
        ):
            self.best_return, self.best_surprise = best, None if math.isnan(surprise) else surprise


@dataclass(frozen=True)
class Progress:
    """The totals so far, and the fraction of the budget that they have used."""

    tally: Tally
    fraction: float
