"""How far a statistic of a log would stray by chance, if a law were true.

This is a parametric bootstrap. Thousands of whole logs would take too long to draw, so the law
draws one pool of episodes, as long as the log's stretches, and each replicate is a resample of it.
A statistic is a function of a few sums, so an episode's sums are all that a resample needs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, stats

from ..core.arrays import Array, Floats, Ints
from ..core.disturbances.base import Disturbance
from ..core.errors import InputError
from .log import Log

MOST_VALUES = 1_200_000
_LONGEST_EPISODE = 1000  # a law's time goes by the step as well as by the value
_REPLICATES = 2000


@dataclass(frozen=True)
class PooledSteps:
    """The log's steps and then the law's, end to end, so that both get the same arithmetic."""

    both: Log
    log_stretches: int

    @classmethod
    def draw(cls, law: Disturbance, log: Log, window: int, rng: np.random.Generator) -> Self:
        steps = min(MOST_VALUES // law.size, max(100 * len(log.values), 100_000))
        log = log.cut(max(min(_LONGEST_EPISODE, steps // 300), 2 * window))
        # Episodes are drawn in batches of like length, and then trimmed.
        batches = np.ceil(np.log2(log.lengths)).astype(int)
        longest = np.zeros(batches.max() + 1, int)
        np.maximum.at(longest, batches, log.lengths)
        count = max(int(steps / longest[batches].mean()), 2)
        chosen = np.resize(rng.permutation(len(batches)), count)
        lengths, firsts = log.lengths[chosen], np.cumsum(np.r_[0, log.lengths[chosen]])
        values = np.concatenate([log.values, np.empty((firsts[-1], law.size))])
        for batch in np.unique(batches[chosen]):
            rows, ages = np.flatnonzero(batches[chosen] == batch), np.arange(longest[batch])
            actions = law.from_normal(rng.standard_normal((len(rows), len(ages), law.size)))
            is_kept = ages < lengths[rows, None]
            values[len(log.values) + (firsts[rows, None] + ages)[is_kept]] = actions[is_kept]
        if not np.isfinite(values).all():
            raise InputError("the law draws values that are not finite")
        trips = np.r_[log.trips, log.trips.max() + 1 + np.arange(count)]
        both = replace(log, values=values, lengths=np.r_[log.lengths, lengths], trips=trips)
        return cls(both, len(log.lengths))

    @property
    def log_steps(self) -> int:
        return int(self.law_starts[0])

    @property
    def law_starts(self) -> Ints:
        return self.both.starts[self.log_stretches :]

    def split(self, values: Array) -> tuple[Array, Array]:
        """The log's part and the law's."""
        return values[: self.log_steps], values[self.log_steps :]

    def persistence(self, values: Floats) -> float:
        """How alike the law makes two stretches of a trip, judged by the halves of its episodes."""
        lengths = self.both.lengths[self.log_stretches :]
        starts, lengths = self.law_starts[lengths > 1], lengths[lengths > 1]
        if not len(starts):
            return 0.0
        sums = np.cumsum(np.r_[0, values - values[self.log_steps :].mean()])
        first, second = np.diff(sums[[starts, starts + lengths // 2, starts + lengths]], axis=0)
        scale = first @ first + second @ second
        halves = 2 * first @ second / scale if scale else 0.0
        # Noise taken for persistence would make one long trip count for little.
        return float(2 * halves / (1 + halves)) if halves > 2.5 / np.sqrt(len(starts)) else 0.0

    @cached_property
    def cluster_size(self) -> float:
        """How many stretches a trip has, weighted by their steps."""
        lengths = self.both.lengths[: self.log_stretches].astype(float)
        trips = np.bincount(self.both.trips[: self.log_stretches], lengths)
        return float(trips @ trips / (lengths @ lengths))


class Statistic(NamedTuple):
    """A statistic of the log, of the law, and of logs that the law might give."""

    log: float
    law: float
    replicates: Floats

    def range(self, chance: float) -> tuple[float, float]:
        """What the log's value leaves by this chance, if the law is true."""
        low, high = self.replicates.min(), self.replicates.max()
        mean, spread = self.replicates.mean(), self.replicates.std()
        if spread > 1e-9 * abs(mean):
            # The chance is too small to count out, and counts of rare things are far from normal.
            skew = np.mean(((self.replicates - mean) / spread) ** 3)
            ends = stats.pearson3.ppf([chance / 2, 1 - chance / 2], skew, mean, spread)
            low, high = min(low, ends[0]), max(high, ends[1])
        return float(low), float(high)


class Bootstrap:
    """Resamples of as many episodes as the log is worth, given the law's `persistence`."""

    def __init__(self, pool: PooledSteps, persistence: float, rng: np.random.Generator) -> None:
        episodes = len(pool.law_starts)
        independent = pool.log_stretches / (1 + persistence * (pool.cluster_size - 1))
        # A smaller resample allows for the pool's own error.
        self.size = size = max(int(1 / (1 / independent + 1 / episodes) + 0.1), 1)
        group = max(min(size // 50, episodes // 1000), 1)  # short episodes go several at a time
        self._starts = np.r_[0, pool.law_starts[::group]]
        picks = rng.integers(len(self._starts) - 1, size=(_REPLICATES, size // group))
        rows = np.arange(_REPLICATES + 1) * picks.shape[1]
        self._resamples = sparse.csr_array(
            (np.ones(picks.size), picks.ravel(), rows), (_REPLICATES, len(self._starts) - 1)
        )

    def estimate(self, statistic: Callable[..., Floats], terms: Iterable[Array]) -> Statistic:
        """`statistic` takes the sum of each term, which has a value for every step of the pool."""
        sums = np.column_stack([np.add.reduceat(t, self._starts, dtype=float) for t in terms])
        totals = np.vstack([sums[0], sums[1:].sum(axis=0), self._resamples @ sums[1:]])
        with np.errstate(divide="ignore", invalid="ignore"):
            values = statistic(*totals.T)
        return Statistic(float(values[0]), float(values[1]), values[2:][np.isfinite(values[2:])])
