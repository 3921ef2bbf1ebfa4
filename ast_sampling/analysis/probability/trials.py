"""The estimators' access to the simulator, and the count of the episodes drawn without bias."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Floats
from ...core.episodes import Episodes
from ...engine.driver.evaluator import Evaluator
from .answer import Counts

_BATCH_VALUES = 2**20
_BATCH_EPISODES = 2**15
_HELD_VALUES = 2**23
_FEWEST_HELD = 100


class Trials:
    """Runs points within the budget.

    Attributes:
        nominal: The outcomes of all the episodes that were drawn from the problem's own law.
        errors: How many episodes ended in an error.
        most_held: How many points to keep in memory at once.
    """

    def __init__(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        self.space, self.rng, self._evaluate = evaluate.space, rng, evaluate
        self.nominal, self.errors = Counts(), 0
        self.most_held = max(_HELD_VALUES // max(self.space.size, 32), _FEWEST_HELD)

    @property
    def left(self) -> int:
        """How many more episodes the budget is sure to pay for."""
        return self._evaluate.episodes_left

    @property
    def plain_bound(self) -> float:
        """An upper bound on the probability of failure that assumes nothing."""
        return self.nominal.bounds(self.nominal.failures)[1]

    def run(self, points: Floats) -> Episodes:
        episodes = self._evaluate(points)
        self.errors += int(episodes.errored.sum())
        return episodes

    def run_nominal(self, count: int) -> tuple[Floats, Episodes]:
        points = self.rng.standard_normal((count, self.space.size))
        episodes = self.run(points)
        self.nominal += Counts.of(episodes)
        return points, episodes

    def batches_to_the_end(self) -> Iterator[int]:
        """Sizes of batches that use up the budget, with what short episodes leave over."""
        while self.left:
            yield min(self.left, _BATCH_EPISODES, max(_BATCH_VALUES // self.space.size, 1))
