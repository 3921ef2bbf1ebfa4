"""A channel of the log beside the law's draws of it, and what is derived from it step by step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.disturbances.logged import runs_of
from ..core.wording import duration
from .bootstrap import PooledSteps

_BURST_SHARE = 0.05
_CLIPPED_SHARE = 0.001
_MOST_LEVELS = 100  # a law that draws more values than this is continuous
_MOST_FOLLOWED = 4


@dataclass(frozen=True)
class Series:
    """A number for each step of the pool, or NaN. `noun` is plural, as in "sums over 10 s"."""

    pool: PooledSteps
    values: Floats
    noun: str
    unit: str

    @cached_property
    def ordered(self) -> tuple[Floats, Floats]:
        """The log's values and the law's, sorted, without NaN."""
        log, law = map(np.sort, self.pool.split(self.values))
        return log[: log.searchsorted(np.nan)], law[: law.searchsorted(np.nan)]

    def quantile(self, share: float) -> float:
        """The law's."""
        return _quantile(self.ordered[1], share)

    def deviations(self) -> Floats:
        """From the law's median, with extremes clipped, or one outlier would decide a moment."""
        low = min(_quantile(part, _CLIPPED_SHARE) for part in self.ordered)
        high = max(_quantile(part, 1 - _CLIPPED_SHARE) for part in self.ordered)
        is_rare = low == high  # all that happens would be clipped
        return (self.values if is_rare else self.values.clip(low, high)) - self.quantile(0.5)

    def amount(self, value: float) -> str:
        """With enough digits to tell values apart, though they lie far from zero."""
        spread = self.quantile(0.9) - self.quantile(0.1)
        digits = 3 + int(np.log10(max(abs(value) / spread, 1))) if spread else 6
        return f"{float(f'{value:.{digits}g}'):.15g} {self.unit}".strip()


class Channel:
    """One channel of the pool, with windows of `window` steps.

    Attributes:
        levels: A discrete channel's values with their names, the log's commonest first.
        is_stray: Where a continuous law gave a discrete channel a value that it cannot take.
    """

    def __init__(self, pool: PooledSteps, index: int, window: int) -> None:
        self.pool, self.window, log = pool, window, pool.both
        self.name, self.unit = log.names[index], log.units[index]
        self.is_discrete, self.has_names = log.is_discrete[index], index in log.categories
        self.values = np.ascontiguousarray(log.values[:, index])
        self.levels: dict[float, str] = {}
        self.is_stray: Bools | None = None
        if self.is_discrete:
            self._find_levels(dict(enumerate(log.categories.get(index, ()))))

    def _find_levels(self, names: dict[int, str]) -> None:
        log, law = self.pool.split(self.values)
        seen, counts = np.unique(log, return_counts=True)
        if len(drawn := np.unique(law)) > len(seen) + _MOST_LEVELS:
            nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, self.values)]
            self.is_stray, self.values, drawn = nearest != self.values, nearest, seen
        for level in np.r_[seen[np.argsort(-counts, kind="stable")], np.setdiff1d(drawn, seen)]:
            plain = f"{level:.10g} {self.unit}".strip()
            self.levels[level] = f"“{names[level]}”" if level in names else plain

    @property
    def rarer_levels(self) -> list[tuple[float, str]]:
        """The few that are followed through time. The commonest is the background."""
        return list(self.levels.items())[1 : 1 + _MOST_FOLLOWED]

    @cached_property
    def series(self) -> list[Series]:
        """The values, or for names, which have no size, whether each step has a given one."""
        if not self.has_names:
            return [Series(self.pool, self.values, "values", self.unit)]
        return [
            Series(self.pool, (self.values == level).astype(float), f"steps at {name}", "")
            for level, name in self.rarer_levels
        ]

    @cached_property
    def sums(self) -> list[Series]:
        """Of each series, over the window that ends at each step."""
        return [self._summed(series) for series in self.series if self.window > 1]

    def _summed(self, series: Series) -> Series:
        offset = series.quantile(0.5)  # keeps the running total small
        totals = np.cumsum(np.r_[np.zeros(self.window), series.values - offset])
        sums = totals[self.window :] - totals[: -self.window] + offset * self.window
        sums[self.pool.both.ages < self.window - 1] = np.nan
        if self.is_discrete:
            sums = sums.round(6)  # equal sums must tie
        noun = f"counts of {series.noun}" if self.has_names else "sums"
        return Series(self.pool, sums, f"{noun} over {self.duration(self.window)}", series.unit)

    @cached_property
    def bursts(self) -> dict[str, tuple[Ints, Ints]]:
        """For each kind of burst, the first step and the length of every one."""
        if self.is_discrete:
            kinds = {f"runs of {name}": self.values == level for level, name in self.rarer_levels}
        else:
            (series,) = self.series
            low, high = series.quantile(_BURST_SHARE), series.quantile(1 - _BURST_SHARE)
            kinds = {
                f"bursts above {series.amount(high)}": self.values > high,
                f"bursts below {series.amount(low)}": self.values < low,
            }
        return {noun: runs_of(is_in, self.pool.both.ages) for noun, is_in in kinds.items()}

    def duration(self, steps: int) -> str:
        return duration(steps, self.pool.both.time_step)

    @property
    def clock(self) -> tuple[float, str]:
        """The length of a step, and its unit."""
        time_step = self.pool.both.time_step
        return (1, "steps") if time_step is None else (time_step, "s")


def _quantile(ordered: Floats, share: float) -> float:
    return float(ordered[round(share * (len(ordered) - 1))])
