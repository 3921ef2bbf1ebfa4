"""What an episode does in one channel, in plain words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.disturbances.logged import Logged, runs_of, window_means
from ..core.wording import counted, duration

_MOST_BURSTS = 3  # that a sentence spells out


@dataclass(frozen=True)
class Channel:
    """One column of `law`, which is the disturbance or the initial state of a run's `problem`."""

    law: Tree
    column: int
    time_step: float | None = None

    @property
    def name(self) -> str:
        return self.law["names"][self.column]

    @cached_property
    def levels(self) -> dict[float, str | None]:
        return dict(self.law["levels"][self.column]) if "levels" in self.law else {}

    @cached_property
    def logged(self) -> Logged | None:
        record = self.law["logged"][self.column] if "logged" in self.law else None
        return record and Logged(**record)

    def value(self, value: float, digits: int = 3) -> str:
        """By its name, if it has one, or with its unit."""
        number = value if self.levels else float(f"{value:.{digits}g}")
        unit = self.law["units"][self.column]
        return self.levels.get(value) or f"{number:.{max(digits, 6)}g} {unit}".strip()

    def precisely(self, value: float, digits: int = 4) -> str:
        """With more digits where it is far larger than its spread, as 100,000.7 of a range of 1."""
        spreads = abs(value) / self.law["scale"][self.column]
        more = int(np.log10(max(spreads, 1))) if np.isfinite(spreads) else 0
        return self.value(value, min(digits + more, 17))

    def bursts(self, values: Floats) -> str:
        """A discrete channel's steps from the first, as in "1 for 10 steps from 2.1 s"."""
        firsts = np.flatnonzero(np.diff(values, prepend=np.nan))
        lengths = np.diff(firsts, append=len(values))
        is_disturbed = values[firsts] != self.law["mode"][self.column]
        firsts, lengths = firsts[is_disturbed].tolist(), lengths[is_disturbed].tolist()
        if len(firsts) <= _MOST_BURSTS:
            return ", then ".join(
                f"{self.value(values[first])} for {counted(length, 'step')} from {self._at(first)}"
                for first, length in zip(firsts, lengths, strict=True)
            )
        taken = " or ".join(map(self.value, np.unique(values[firsts])))
        return (
            f"{taken} for {sum(lengths):,} steps, in {len(firsts):,} bursts of up to "
            f"{max(lengths):,} from {self._at(firsts[0])}"
        )

    def _at(self, step: int) -> str:
        """Steps count from 1, as in a run's summary. Action k starts at time step k."""
        return f"step {step + 1:,}" if self.time_step is None else f"{step * self.time_step:g} s"

    def beyond_the_log(self, values: Floats) -> str | None:
        """Where `values` need more than the log that its law was fitted to holds."""
        if (logged := self.logged) is None:
            return None
        beyond = self._longer(values, logged) if self.levels else self._further(values, logged)
        size = (
            f" ({logged.hours:.2g} hours at {logged.time_step:g} s a step)"
            if logged.hours and logged.time_step
            else ""
        )
        return beyond and f"It goes beyond anything in the log{size}: {self.name} {beyond}."

    def _longer(self, values: Floats, logged: Logged) -> str | None:
        for level, longest in zip(self.levels, logged.longest, strict=False):
            length = runs_of(values == level, np.arange(len(values)))[1].max(initial=0)
            if length > longest and level != self.law["mode"][self.column]:
                return (
                    f"is {self.value(level)} for {counted(length, 'step')} in a row, and the log "
                    f"has at most {longest:,}"
                )
        return None

    def _further(self, values: Floats, logged: Logged) -> str | None:
        """The worst, by the share of the log's range that it adds."""
        means, worst, words = window_means(values, np.arange(len(values))), 0.0, None
        ranges = zip(means, logged.lowest, logged.highest, strict=False)
        for doubling, (own, lowest, highest) in enumerate(ranges):
            for value, edge, side in ((own.min(), lowest, -1), (own.max(), highest, 1)):
                if (excess := side * (value - edge) / (highest - lowest or 1)) > worst:
                    digits = 3 + int(np.log10(max(abs(edge / (value - edge)) / 50, 1)))
                    span = duration(2**doubling, logged.time_step or self.time_step)
                    amount, limit = self.value(value, digits), self.value(edge, digits)
                    what = f"averages {amount} over {span}" if doubling else f"reaches {amount}"
                    worst, words = excess, f"{what}, and the log only {limit}"
        return words
