"""What every surrogate does: remember episodes, and plan the likeliest failure in its model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Tree
from .chart import Chart
from .experience import Sample
from .planning import Linearisation


class Prospect(NamedTuple):
    """A plan that should fail, with its cost: its length, and more if it may fall short."""

    cost: float
    plan: Floats


class Surrogate(ABC):
    """`anchor` is a real episode, which the model is corrected to match.

    Attributes:
        brink: The distance at which failing begins.
    """

    def __init__(self, chart: Chart, samples: list[Sample]) -> None:
        self.chart, self.samples, self.brink = chart, samples, 0.0

    @abstractmethod
    def fit(self, focus: Floats, rng: np.random.Generator) -> bool:
        """Most closely near the plan `focus`. Returns whether there is a model to plan in."""

    @abstractmethod
    def linearise(self, plan: Floats, anchor: Sample | None) -> list[Linearisation]:
        """One for each way to fail, or none if the model has diverged."""

    @property
    def is_exact(self) -> bool:
        """Whether it is linear, and has explained all that it has seen."""
        return False

    def get_state(self) -> Tree:
        return {}

    def set_state(self, state: Tree) -> None:  # noqa: B027
        """Go on from `get_state`, at the next `fit`."""

    def prospects(self, ways: list[Linearisation], count: int, depth: float = 0) -> list[Prospect]:
        def of(way: Linearisation) -> Iterator[Prospect]:
            failures = way.failures(self.chart.low, self.chart.high, depth)
            return (Prospect(*each) for each in islice(failures, count))

        return sorted((each for way in ways for each in of(way)), key=lambda each: each.cost)

    def refined(self, plan: Floats, anchor: Sample | None, rounds: int, depth: float = 0) -> Prospect:
        """Steps from `plan` to the nearest failure of each tangent, and back half way if misled."""
        best, base, merit = Prospect(np.inf, plan), plan, np.inf
        for _ in range(rounds):
            ways = self.linearise(plan, anchor)
            found = self.prospects(ways, 1, depth)
            gap = min((way.gap for way in ways), default=np.inf)
            if found and (now := np.linalg.norm(plan) + 2 * max(gap, 0)) < 1.02 * merit:
                best, base, merit = found[0], plan, min(now, merit)
                if np.linalg.norm(best.plan - plan) < 0.02 * best.cost:
                    break
                plan = best.plan
            else:
                plan = (base + plan) / 2
                best = Prospect(min(merit, 1.1 * best.cost), plan)
        return best
