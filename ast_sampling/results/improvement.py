"""Tells whether a search was still improving as it ended, from its episodes' numbers alone."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.episodes import Episodes

_STRETCHES_A_DOUBLING = 32
_EARLY_SHARE = 0.8
_GAIN = 0.02


@dataclass
class Bests:
    """The best in each stretch of a search. The order in which episodes come does not matter.

    Attributes:
        episodes: How many there were, up to the last that was no replay.
        costs: The failures' least surprise, or minus their log-likelihood if they have none.
        distances: The survivors' least.
    """

    episodes: int = 0
    costs: list[float] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)

    def add(self, episodes: Episodes) -> None:
        self.episodes = max(self.episodes, int(episodes.indices[-1]) + 1)
        stretches = _stretches(episodes.indices + 1)
        costs = np.where(
            np.isnan(episodes.surprises), -episodes.log_likelihoods, episodes.surprises
        )
        _lower(self.costs, stretches, costs, episodes.failed)
        _lower(
            self.distances, stretches, episodes.distances, episodes.survived & ~episodes.ruled_out
        )

    def late_gain(self) -> str | None:
        """What the last fifth of the episodes gained, in words, unless that is next to nothing."""
        late = int(_stretches(np.array(max(_EARLY_SHARE * self.episodes, 1)))) + 1
        bests = self.costs or self.distances
        before, after = min(bests[:late], default=math.inf), min(bests, default=math.inf)
        if not before - after > _GAIN * abs(after):
            return None
        if before == math.inf:
            return "found the first failure" if self.costs else None
        if self.costs:
            return "found a likelier failure"
        return f"brought the closest distance from {before:.4g} to {after:.4g}"


def _stretches(counts: Ints | Floats) -> Ints:
    return (_STRETCHES_A_DOUBLING * np.log2(counts)).astype(np.int64)


def _lower(bests: list[float], stretches: Ints, values: Floats, counts: Bools) -> None:
    if not (counts := counts & np.isfinite(values)).any():
        return
    stretches, values = stretches[counts], values[counts]
    for stretch in np.unique(stretches).tolist():
        bests += [math.inf] * (stretch + 1 - len(bests))
        bests[stretch] = min(bests[stretch], float(values[stretches == stretch].min()))
