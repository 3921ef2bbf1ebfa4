"""A map's episodes: where each ran, why, what was expected of it, and how it ended."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from ...core.arrays import Bools, Floats, Ints, Tree, concatenate_padded
from ...core.episodes import Episodes

LAW_IN_CHECKS = 0.7  # the share of the checks' odds that is the law's own


class DesignPurpose(IntEnum):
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
        violated: As in `Episodes`, with no columns until an episode has had some.
        has_violated: Whether its row of `violated` is known. A history does not hold it.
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
    violated: Bools
    has_violated: Bools

    @classmethod
    def planned(cls, values: Floats, purpose: DesignPurpose, **given: Any) -> Self:
        is_draw = float(purpose == DesignPurpose.DRAW)
        columns = {"purposes": int(purpose), "predicted": np.nan, "distances": np.nan}
        columns |= {"weights": is_draw, "failing": 0.0, "valid": 0.0, "least": 0.0, "most": is_draw}
        columns |= dict.fromkeys(("failed", "errored", "ruled_out"), False) | given
        filled = {name: np.full(len(values), each) for name, each in columns.items()}
        return cls.of_record(filled | {"values": values})

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        count = len(record["values"])
        unknown = {"violated": np.empty((count, 0), bool), "has_violated": np.zeros(count, bool)}
        return cls(**unknown | record)

    def ended(self, episodes: Episodes) -> Self:
        names = ("failed", "errored", "ruled_out", "distances", "violated")
        columns = {name: getattr(episodes, name) for name in names}
        return replace(self, **columns, has_violated=np.ones(len(self), bool))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = (each.name for each in fields(self) if each.name != "violated")
        columns = {it: np.concatenate([getattr(self, it), getattr(other, it)]) for it in names}
        violated = concatenate_padded([self.violated, other.violated], [len(self), len(other)])
        return type(self)(**columns, violated=violated > 0)

    @property
    def judged(self) -> Bools:
        return ~self.errored & ~self.ruled_out

    @property
    def has_both(self) -> bool:
        """Whether some episodes failed and others survived."""
        return bool(self.failed.any() and (self.judged & ~self.failed).any())
