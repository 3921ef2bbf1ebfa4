"""The estimators' access to the simulator, and the count of the episodes drawn without bias."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...core.episodes import Episodes
from ...engine.driver.evaluator import Evaluator
from ..draws import Counts, Draws
from .answer import Answer, Failures

_BATCH_VALUES = 2**20
_BATCH_EPISODES = 2**15
_SMALLEST_BATCH = 32
_HELD_VALUES = 2**23
_FEWEST_HELD = 100


@dataclass
class Evidence:
    """What the episodes so far show, whichever method ran them.

    Attributes:
        drawn: The failures among the `draws`.
        unbiased: The draws, and all other episodes from the problem's own law.
        errors: How many episodes ended in an error.
    """

    draws: Draws
    drawn: Failures
    unbiased: Counts
    errors: int = 0


class Trials:
    """Runs points within the budget.

    Attributes:
        most_held: How many points to keep in memory at once.
    """

    def __init__(self, evaluate: Evaluator, rng: np.random.Generator, evidence: Evidence) -> None:
        self.space, self.rng, self._evaluate = evaluate.space, rng, evaluate
        self.evidence, self.batch = evidence, evaluate.batch
        self.most_held = max(_HELD_VALUES // max(self.space.size, 32), _FEWEST_HELD)

    @property
    def left(self) -> int:
        """How many more episodes the budget is sure to pay for."""
        return self._evaluate.episodes_left

    def run(self, points: Floats) -> Episodes:
        episodes = self._evaluate(points)
        self.evidence.errors += int(episodes.errored.sum())
        return episodes

    def run_nominal(self, count: int) -> tuple[Floats, Episodes]:
        evidence = self.evidence
        points, episodes = evidence.draws.run(self._evaluate, count)
        evidence.drawn = evidence.drawn.joined(Failures.among(points, episodes))
        evidence.unbiased += Counts.of(episodes)
        evidence.errors += int(episodes.errored.sum())
        return points, episodes

    def batch_size(self, sampled: int) -> int:
        """It grows with the sample, so that a partial answer lacks little of what has run."""
        most = min(_BATCH_EPISODES, max(_BATCH_VALUES // self.space.size, 1))
        return min(self.batch or max(sampled // 3, _SMALLEST_BATCH), most, self.left)


class Estimator(ABC):
    """A method that has finished exploring. It is a dataclass, and checkpoints hold its fields."""

    @abstractmethod
    def sample(self, trials: Trials) -> None:
        """Run at least one more episode."""

    @abstractmethod
    def answer(self, evidence: Evidence) -> Answer | None:
        """From what it has sampled so far, if that is enough for one."""
