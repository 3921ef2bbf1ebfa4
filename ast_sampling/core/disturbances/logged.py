"""The furthest that a channel went in a log, to tell when a failure needs more."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..validate import vector

_MOST_DOUBLINGS = 14


@dataclass(frozen=True)
class Logged:
    """A continuous channel has `lowest` and `highest`, and a discrete one `longest`.

    Attributes:
        name: The channel's in the log.
        time_step, hours: The log's, if it had a clock.
        lowest, highest: Of the means over 1, 2, 4, ... steps in a row.
        longest: The most steps in a row at each of its values, from the least.
        horizon: The steps over which the law was fitted and checked.
        misses: Where the law does not fit the log, in words.
    """

    name: str
    time_step: float | None = None
    hours: float | None = None
    lowest: list[float] = field(default_factory=list)
    highest: list[float] = field(default_factory=list)
    longest: list[int] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    horizon: int | None = None

    def __post_init__(self) -> None:
        for name in ("lowest", "highest", "longest", "hours", "horizon"):
            if (given := getattr(self, name)) is not None:
                vector(name, given)
        if not isinstance(self.misses, list) or len(self.lowest) != len(self.highest):
            raise InputError("misses must be a list, and lowest as long as highest")

    def doubts(self, horizon: int) -> Iterator[str]:
        """Of its law, in a problem of this horizon."""
        yield from (f"The law does not fit its log. {miss}" for miss in self.misses[:1])
        if self.horizon and horizon > 2 * self.horizon:
            yield (
                f"The law was fitted for a horizon of {self.horizon:,} steps, and may be far off "
                f"over {horizon:,}. Fit it again with --horizon {horizon}."
            )


def window_means(values: Floats, ages: Ints) -> Iterator[Floats]:
    """Over every 1, 2, 4, ... steps in a row. `ages` counts each step's place in its stretch."""
    for doubling in range(_MOST_DOUBLINGS):
        width = 2**doubling
        if not (is_whole := ages >= width - 1).any():
            return
        yield values[is_whole]
        values = (values + np.roll(values, width)) / 2


def runs_of(is_on: np.ndarray, ages: Ints) -> tuple[Ints, Ints]:
    """The first step and the length of each unbroken run."""
    goes_on = is_on & np.roll(is_on, 1) & (ages > 0)
    firsts = np.flatnonzero(is_on & ~goes_on)
    return firsts, np.flatnonzero(is_on & ~np.roll(goes_on, -1)) - firsts + 1


def is_same_step(one: float | None, other: float | None) -> bool:
    """Whether two time steps agree, as far as both are known."""
    return not (one and other) or math.isclose(one, other, rel_tol=0.01)
