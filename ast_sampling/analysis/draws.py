"""Episodes drawn from the problem's own law: the only ones whose count is a frequency."""

from dataclasses import asdict, astuple, dataclass, field
from typing import Self

import numpy as np
from scipy.special import betaincinv

from ..core.arrays import Bools, Floats, Ints, Tree, concatenate_padded
from ..core.episodes import Episodes
from ..engine.driver.evaluator import Evaluator
from ..engine.noise import unbiased_points

TAIL = 0.025
"""What a 95% interval leaves out at each end."""

_MOST_PAIRED, _MOST_PLACED, _MOST_VALUES = 100_000, 2500, 2**16


@dataclass(frozen=True)
class Counts:
    """How independent episodes ended."""

    episodes: int = 0
    failures: int = 0
    errors: int = 0
    ruled_out: int = 0

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        kinds = episodes.failed, episodes.errored, episodes.ruled_out
        return cls(len(episodes), *(int(each.sum()) for each in kinds))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def bounds(self, hits: int) -> tuple[float, float]:
        """The exact Clopper-Pearson interval for an outcome that was met `hits` times."""
        misses = self.episodes - hits
        return (
            float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0,
            float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0,
        )


@dataclass(eq=False)
class Draws:
    """The first draws of a seed's stream. Two runs with one seed draw the same inputs.

    Attributes:
        failed, errored: Of each of the first 100,000, to pair it with that of another run.
        violated: (draws, requirements), which each of those broke, in sorted order.
        states: The first ones' initial states, if those vary. NaN for one with no verdict.
        indices: The first ones' numbers in their run. Its history has the `states` of those that
            the workers drew. Draws may have been stored without these three.
    """

    seed: int
    counts: Counts = field(default_factory=Counts)
    failed: Bools = field(default_factory=lambda: np.empty(0, bool))
    errored: Bools = field(default_factory=lambda: np.empty(0, bool))
    violated: Bools = field(default_factory=lambda: np.empty((0, 0), bool))
    states: Floats = field(default_factory=lambda: np.empty((0, 0)))
    indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def run(self, evaluate: Evaluator, count: int) -> tuple[Floats, Episodes]:
        """The next points, (count, size), and their episodes."""
        first = self.counts.episodes
        points = unbiased_points(evaluate.space, self.seed, range(first, first + count))
        episodes = evaluate(points)
        size = evaluate.space.initial_size
        if size and len(self.states) == first < (most := min(_MOST_PLACED, _MOST_VALUES // size)):
            states = evaluate.space.initial_states(points[:, :size])
            states = np.where((episodes.errored | episodes.ruled_out)[:, None], np.nan, states)
            self.states = np.vstack([self.states.reshape(first, size), states])[:most]
        self.add(episodes)
        return points, episodes

    def add(self, episodes: Episodes) -> None:
        # Only with none missing before them, or rows would belong to other draws.
        if len(self.violated) == self.counts.episodes < _MOST_PAIRED:
            parts = [self.violated, episodes.violated]
            self.violated = concatenate_padded(parts, [*map(len, parts)])[:_MOST_PAIRED] > 0
        if len(self.indices) == self.counts.episodes:
            self.indices = np.append(self.indices, episodes.indices)[:_MOST_PLACED]
        self.counts += Counts.of(episodes)
        self.failed = np.append(self.failed, episodes.failed)[:_MOST_PAIRED]
        self.errored = np.append(self.errored, episodes.errored)[:_MOST_PAIRED]

    def to_record(self) -> Tree:
        return asdict(self) | {"violated": self.violated[: len(self.failed)]}

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        return cls(**{**record, "counts": Counts(**record["counts"])})
