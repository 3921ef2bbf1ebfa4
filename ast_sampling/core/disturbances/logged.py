"""The furthest that a channel went in a log, to tell when a failure needs more."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats, Ints
from ..validate import vector

_MOST_DOUBLINGS = 14


@dataclass(frozen=True)
class Logged:
    """A continuous channel has `lowest` and `highest`, and a discrete one `longest`.

    Attributes:
        time_step, hours: The log's, if it had a clock.
        lowest, highest: Of the means over 1, 2, 4, ... steps in a row.
        longest: The most steps in a row at each of its values, from the least.
    """

    time_step: float | None = None
    hours: float | None = None
    lowest: list[float] = field(default_factory=list)
    highest: list[float] = field(default_factory=list)
    longest: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in ("lowest", "highest", "longest", "hours"):
            if (given := getattr(self, name)) is not None:
                vector(name, given)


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
