"""A map's episodes: where each ran, why, what was expected of it, and how it ended."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.episodes import Episodes


class Purpose(IntEnum):
    """Stored runs hold these numbers."""

    EARLIER = 0  # taken from another run
    DRAW = 1  # drawn from the law
    CHECK = 2  # drawn with known odds, which the model set
    LEARNING = 3  # chosen


@dataclass(frozen=True, eq=False)
class Design:
    """Arrays with one row an episode, in the order in which they ran.

    A draw or a check gives an unbiased guess of the failing share, `failing + weights * failed`,
    and one of the valid share, `valid + weights * ~ruled_out`.

    Attributes:
        predicted: Its probability of failure, by the model before it ran. NaN if there was none.
        weights: The law's density over that which it was drawn from. 0 if it was chosen.
        least, most: The guesses of the failing share that its batch could at worst have given.
    """

    values: Floats
    purposes: Ints
    predicted: Floats
    weights: Floats
    failing: Floats
    valid: Floats
    least: Floats
    most: Floats
    failed: Bools
    errored: Bools
    ruled_out: Bools
    distances: Floats

    @classmethod
    def planned(cls, values: Floats, purpose: Purpose, **given: Any) -> Self:
        is_draw = float(purpose == Purpose.DRAW)
        columns = {"purposes": int(purpose), "predicted": np.nan, "distances": np.nan}
        columns |= {"weights": is_draw, "failing": 0.0, "valid": 0.0, "least": 0.0, "most": is_draw}
        columns |= dict.fromkeys(("failed", "errored", "ruled_out"), False) | given
        return cls(values, **{name: np.full(len(values), each) for name, each in columns.items()})

    def ended(self, episodes: Episodes) -> Self:
        names = ("failed", "errored", "ruled_out", "distances")
        return replace(self, **{name: getattr(episodes, name) for name in names})

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    @property
    def judged(self) -> Bools:
        return ~self.errored & ~self.ruled_out

    @property
    def has_both(self) -> bool:
        """Whether some episodes failed and others survived."""
        return bool(self.failed.any() and (self.judged & ~self.failed).any())
