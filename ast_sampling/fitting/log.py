"""A log as fitting takes it: evenly sampled stretches with no gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Log:
    """In a table of events, each row is a stretch of one step.

    Attributes:
        values: (steps, channels), the stretches end to end. All are finite.
        lengths, trips: Each stretch's steps, and the number of its trip, from 0.
        is_discrete: For each channel, whether it takes a few values, as a flag does.
        categories: By channel, the names that its values 0, 1, ... stand for, if it holds text.
        time_step: In seconds. None if the log has no clock.
        sources: Each file's name, or a word for what else was given, with its SHA-256.
        notes: What was left out or assumed in reading it, in plain words.
    """

    names: tuple[str, ...]
    units: tuple[str, ...]
    values: Floats
    lengths: Ints
    trips: Ints
    is_discrete: tuple[bool, ...]
    categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    time_step: float | None = None
    sources: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def hours(self) -> float | None:
        return None if self.time_step is None else len(self.values) * self.time_step / 3600

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def ages(self) -> Ints:
        """For each step, how many come before it in its stretch."""
        return np.arange(len(self.values)) - np.repeat(self.starts, self.lengths)

    def stretches(self) -> Iterator[Floats]:
        return iter(np.split(self.values, self.starts[1:]))

    def windows(self, steps: int) -> tuple[Floats, Ints]:
        """All that fit without overlap, (n, steps, channels), and the trip of each."""
        left = np.repeat(self.lengths, self.lengths) - self.ages
        firsts = np.flatnonzero((self.ages % steps == 0) & (left >= steps))
        trips = np.repeat(self.trips, self.lengths)[firsts]
        return self.values[firsts[:, None] + np.arange(steps)], trips

    def only(self, is_kept: np.ndarray) -> Self:
        """Some of its stretches."""
        values = self.values[np.repeat(is_kept, self.lengths)]
        return replace(
            self, values=values, lengths=self.lengths[is_kept], trips=self.trips[is_kept]
        )

    def cut(self, longest: int) -> Self:
        """With each longer stretch in equal parts."""
        parts = -(-self.lengths // longest)
        ranks = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
        lengths = (np.repeat(self.lengths, parts) + ranks) // np.repeat(parts, parts)
        return replace(self, lengths=lengths, trips=np.repeat(self.trips, parts))

    def thinned(self, steps: int) -> Self:
        """Stretches from all over it, with about so many steps in all."""
        if len(self.values) <= steps:
            return self
        taken = np.ceil(np.arange(len(self.lengths) + 1) * steps / len(self.values))
        return self.only(np.diff(taken) > 0)

    def channels(self, places: Sequence[int]) -> Self:
        categories = {
            new: self.categories[old] for new, old in enumerate(places) if old in self.categories
        }
        return replace(
            self,
            names=tuple(self.names[at] for at in places),
            units=tuple(self.units[at] for at in places),
            values=self.values[:, places],
            is_discrete=tuple(self.is_discrete[at] for at in places),
            categories=categories,
        )
