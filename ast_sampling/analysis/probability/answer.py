"""An estimate with its 95% interval, and the weighted failures that it rests on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from ...core.arrays import Bools, Floats, Ints
from ...core.episodes import Episodes
from ..draws import TAIL, Counts

EVERY_MODE = "that the distance, or a larger disturbance, leads to every way to fail"
_KEPT_VALUES, _FEWEST_KEPT, _MOST_KEPT = 2**19, 50, 20_000


@dataclass(frozen=True, eq=False)
class Failures:
    """Failing episodes, each with the probability that it stands for.

    Attributes:
        points: In standard-normal coordinates, (n, size).
        families: Those of one family descend from one episode, and so are not independent.
    """

    points: Floats
    episodes: Episodes
    weights: Floats
    families: Ints

    @classmethod
    def among(cls, points: Floats, episodes: Episodes, weights: Floats | float = 1.0) -> Self:
        """Those of these independent episodes that failed."""
        everyone = np.broadcast_to(weights, len(points))
        return cls(points, episodes, everyone, episodes.indices)[episodes.failed]

    @classmethod
    def none(cls, size: int) -> Self:
        return cls.among(np.empty((0, size)), Episodes.errors(np.empty(0, int)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        parts = [each for each in parts if len(each)] or parts[:1]
        return cls(
            np.concatenate([each.points for each in parts]),
            Episodes.concatenate([each.episodes for each in parts]),
            np.concatenate([each.weights for each in parts]),
            np.concatenate([each.families for each in parts]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        columns = self.points, self.episodes, self.weights, self.families
        return type(self)(*(each[rows] for each in columns))  # type: ignore[arg-type]

    @property
    def room(self) -> int:
        """How many are worth keeping."""
        return min(max(_KEPT_VALUES // self.points.shape[1], _FEWEST_KEPT), _MOST_KEPT)

    def joined(self, later: Self) -> Self:
        """With those of a later draw from the same law, as far as there is room."""
        return self.concatenate([self, later[: self.room - len(self)]])

    def summing_to(self, probability: float) -> Self:
        total = self.weights.sum()
        return replace(self, weights=self.weights * (probability / total if total else 0.0))

    def family_weights(self, factors: Floats | Bools | float = 1.0) -> Floats:
        families = np.unique(self.families, return_inverse=True)[1]
        return np.bincount(families, self.weights * factors).astype(float)


@dataclass(frozen=True, eq=False)
class Answer:
    """What one method says.

    Attributes:
        is_exact: Whether it is a count of unbiased episodes. Its `high` then counts errors too.
        assumption: What `high` rests on, if anything. The words follow "it assumes".
        plain_high: The upper bound from the unbiased episodes alone, which assumes nothing.
        failures: Their weights sum to `probability`. Of very many, these are a sample.
    """

    method: str
    probability: float
    low: float
    high: float
    is_exact: bool = False
    diagnostics: dict[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    assumption: str | None = None
    plain_high: float = 1.0
    failures: Failures = field(default_factory=lambda: Failures.none(1))

    def widened(self, low: float, high: float) -> Self:
        return replace(self, low=min(self.low, low), high=min(max(self.high, high), 1.0))

    def warned(self, warning: str) -> Self:
        return replace(self, warnings=(*self.warnings, warning))

    def noting(self, **diagnostics: float) -> Self:
        return replace(self, diagnostics=self.diagnostics | diagnostics)

    def resting_on(self, failures: Failures) -> Self:
        return replace(self, failures=failures.summing_to(self.probability))

    def doubted(self, reason: str) -> Self:
        """With no upper bound of its own, so that it will get that of plain sampling."""
        return self.widened(1.0, 1.0).warned(
            f"{reason}. The estimate may be far too low, so the upper bound is that of plain "
            "sampling. Raise the budget."
        )

    def part(self, factors: Floats | Bools) -> Self:
        """For the `failures` that a mask picks, or for another law, given its likelihood ratios."""
        failures, is_mask = self.failures, factors.dtype == bool
        if not len(failures) or (is_mask and factors.all()):
            return self
        whole = sum_of_weights(self.method, failures.family_weights())
        own = sum_of_weights(self.method, failures.family_weights(factors))
        low, high = own.low, own.high or -math.log(TAIL) * failures.family_weights().max()
        sampled = self.diagnostics.get("sampled_failures")
        if is_mask and self.is_exact and len(failures) == sampled:
            counts = Counts(int(self.diagnostics["sampled_episodes"]))
            low, high = counts.bounds(int(factors.sum()))
            whole = replace(whole, high=counts.bounds(len(failures))[1])
        # What `high` allows for beyond the failures that were seen may all be of this part.
        unseen = max(self.high - whole.high, 0.0)
        high += unseen * max(own.probability / whole.probability, 1.0)
        return replace(
            self,
            probability=own.probability,
            low=low * min(self.low / whole.low, 1.0),
            high=min(high, self.high if is_mask else 1.0),
            is_exact=False,
            failures=replace(failures, weights=failures.weights * factors)[factors > 0],
        )


def effective_count(weights: Floats) -> float:
    """How many equal weights would be as informative as these."""
    if not weights.any():
        return 0.0
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def sum_of_weights(method: str, weights: Floats) -> Answer:
    """The sum of independent rare contributions, with the Fay-Feuer gamma interval.

    Its upper end allows for one more contribution as large as the largest, so it stays honest
    when a few of them carry the sum.
    """
    if not weights.any():
        return Answer(method, 0.0, 0.0, 0.0, assumption=EVERY_MODE)

    def quantile(parts: Floats, level: float) -> float:
        count = effective_count(parts)
        return min(float(parts.sum() * gammaincinv(count, level)) / count, 1.0)

    low, high = quantile(weights, TAIL), quantile(np.append(weights, weights.max()), 1 - TAIL)
    return Answer(method, min(float(weights.sum()), 1.0), low, high, assumption=EVERY_MODE)
