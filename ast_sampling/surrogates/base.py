"""What every surrogate does: remember episodes, and plan the likeliest failure in its model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Tree
from .chart import Chart
from .experience import Sample
from .planning import Linearisation

_STEPS, _SCALES = (1.0, 0.5, 0.2, 0.07), (0.9, 0.97, 1.0001, 1.01, 1.04, 1.12)
_WIDE_SCALES = 1.0001 * 1.12 ** np.arange(-8, 12)
_CAUTION = 1.3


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
        self.drift = 1.0

    @abstractmethod
    def fit(self, focus: Floats, rng: np.random.Generator) -> bool:
        """Most closely near the plan `focus`. Returns whether there is a model to plan in."""

    @abstractmethod
    def linearise(self, plan: Floats, anchor: Sample | None) -> list[Linearisation]:
        """One for each way to fail, or none if the model has diverged."""

    @abstractmethod
    def distances(self, plans: Floats, anchor: Sample | None) -> Floats:
        """How far from failing it expects each to come."""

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

    def cost(self, length: Any, distance: Any) -> Any:
        """The length of the failure that a plan is near to, judging by how far it has come."""
        start = self.samples[0].closeness - self.brink
        share = np.clip(distance / start, 0, None) if start > 0 else 0.9 * (distance > 0)
        return length / np.maximum(1 - share, 0.03 / np.maximum(share, 1)) ** _CAUTION + 1e-9 / (length + 1e-12)

    def refined(self, plan: Floats, anchor: Sample | None, rounds: int, reach: float = np.inf) -> Prospect:
        """Turns `plan` towards the nearest failure of each tangent, for as long as that pays."""
        low, high, start = self.chart.low, self.chart.high, plan
        best = self._best_of(np.outer(_WIDE_SCALES, plan).clip(low, high), anchor) if reach == np.inf else Prospect(np.inf, plan)
        for _ in range(rounds):
            found = self.prospects(self.linearise(best.plan, anchor), 1)
            target = found[0].plan if found else 0 * plan
            step = target - best.plan
            length, room = np.linalg.norm(step), reach - np.linalg.norm(best.plan - start)
            turned = best.plan + np.outer(_STEPS, step) * min(1, max(room, 0.1 * reach) / (length + 1e-12))
            new = self._best_of(np.multiply.outer(_SCALES, turned).reshape(-1, len(plan)).clip(low, high), anchor)
            before, best = best.cost, min(best, new, key=lambda each: each.cost)
            if best.cost > 0.998 * before:
                break
        return best

    def on_the_brink(self, plan: Floats, anchor: Sample | None) -> Floats:
        """`plan`, scaled to where it only just fails, if that is near."""
        scales = 1 + np.sinh(np.linspace(-3, 3, 19)) / 80
        distances = self.distances(np.outer(scales, plan).clip(self.chart.low, self.chart.high), anchor)
        first = int((distances < 0).argmax())
        if not first or not np.isfinite(distances[first - 1]):
            return plan
        return plan * np.interp(0, distances[[first, first - 1]], scales[[first, first - 1]])

    def _best_of(self, plans: Floats, anchor: Sample | None) -> Prospect:
        costs = np.nan_to_num(self.cost(np.linalg.norm(plans, axis=1), self.distances(plans, anchor)), nan=np.inf, posinf=np.inf)
        return Prospect(float(costs.min()), plans[costs.argmin()])
