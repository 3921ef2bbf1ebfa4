"""Episodes drawn from the problem's own law: the only ones whose count is a frequency."""

from dataclasses import asdict, astuple, dataclass, field
from typing import Self

import numpy as np
from scipy.special import betaincinv

from ..core.arrays import Bools, Floats, Tree
from ..core.episodes import Episodes
from ..engine.driver.evaluator import Evaluator
from ..engine.noise import unbiased_points

TAIL = 0.025
"""What a 95% interval leaves out at each end."""

_MOST_PAIRED = 100_000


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
    """

    seed: int
    counts: Counts = field(default_factory=Counts)
    failed: Bools = field(default_factory=lambda: np.empty(0, bool))
    errored: Bools = field(default_factory=lambda: np.empty(0, bool))

    def run(self, evaluate: Evaluator, count: int) -> tuple[Floats, Episodes]:
        """The next points, (count, size), and their episodes."""
        first = self.counts.episodes
        points = unbiased_points(evaluate.space, self.seed, range(first, first + count))
        episodes = evaluate(points)
        self.add(episodes)
        return points, episodes

    def add(self, episodes: Episodes) -> None:
        self.counts += Counts.of(episodes)
        self.failed = np.append(self.failed, episodes.failed)[:_MOST_PAIRED]
        self.errored = np.append(self.errored, episodes.errored)[:_MOST_PAIRED]

    def to_record(self) -> Tree:
        return asdict(self)

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        return cls(record["seed"], Counts(**record["counts"]), record["failed"], record["errored"])
