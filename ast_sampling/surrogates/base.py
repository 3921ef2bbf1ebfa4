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

_STEPS, _SCALES = (1.0, 0.4, 0.12), (0.85, 0.94, 0.98, 1.0001, 1.015, 1.05, 1.15)
_WIDE_SCALES = 1.0001 * 1.2 ** np.arange(-6, 5)
_DEPTHS, _DEEPENINGS = (0.03, 0.1, 0.3, 1.0), 2
_STRICTNESS, _FAR = 4, 1e6


class Prospect(NamedTuple):
    """A plan that should fail, with its cost: its length, and more if it may fall short."""

    cost: float
    plan: Floats


def best_of(samples: list[Sample]) -> Sample:
    """The shortest failure, or else the survivor that came closest."""
    return min(samples, key=lambda it: (0, it.plan @ it.plan) if it.failed else (1, it.closeness))


class Surrogate(ABC):
    """`anchor` is a real episode, which the model is corrected to match.

    Attributes:
        brink: The distance at which failing begins.
        drift: The error of its last fit, as a share of how much episodes differ.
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
    def best(self) -> Sample:
        return best_of(self.samples)

    @property
    def record(self) -> float:
        """The length of the shortest real failure."""
        return float(np.linalg.norm(best.plan)) if (best := self.best).failed else np.inf

    @property
    def is_exact(self) -> bool:
        """Whether it is linear, and has explained all that it has seen."""
        return False

    def distance_of(self, sample: Sample) -> float:
        """A real episode's, in the measure of `distances`."""
        return sample.closeness - self.brink

    def between(self, survivor: Sample) -> Floats | None:
        """A plan on the way to another real survivor, if the two have missed on opposite sides."""
        return None

    def extremes(self) -> list[Floats]:
        """For each signal, the unit plans that take it highest and lowest."""
        return []

    def get_state(self) -> Tree:
        return {}

    def set_state(self, state: Tree) -> None:  # noqa: B027
        """Go on from `get_state`, at the next `fit`."""

    def prospects(self, ways: list[Linearisation], count: int) -> list[Prospect]:
        def of(way: Linearisation) -> Iterator[Prospect]:
            failures = way.failures(self.chart.low, self.chart.high, 0)
            return (Prospect(*each) for each in islice(failures, count))

        return sorted((each for way in ways for each in of(way)), key=lambda each: each.cost)

    def cost(self, length: Any, distance: Any, strictness: float = _STRICTNESS) -> Any:
        """A failing plan's length. A survivor's grows with the share of the way that is left."""
        start = self.distance_of(self.samples[0])
        share = np.divide(distance, start) if start > 0 else 0.5 * np.sign(distance)
        share = np.nan_to_num(share, nan=_FAR).clip(0, _FAR)
        return (
            (length + share / _FAR)
            * (1 + strictness * share)
            / np.maximum(1 - share, 1 / _FAR) ** 2
        )

    def along_rays(self, plans: Floats) -> list[Prospect]:
        """The best multiple of each."""
        rays = np.multiply.outer(_WIDE_SCALES, plans).clip(self.chart.low, self.chart.high)
        lengths = np.linalg.norm(rays, axis=2)
        distances = self.distances(rays.reshape(-1, plans.shape[1]), None).reshape(lengths.shape)
        costs = self.cost(lengths, distances)
        return [Prospect(costs[row, i], rays[row, i]) for i, row in enumerate(costs.argmin(axis=0))]

    def refined(
        self, plan: Floats, anchor: Sample | None, rounds: int, reach: float = np.inf
    ) -> Prospect:
        """Turns `plan` towards the nearest failures of each tangent, for as long as that pays."""
        best = Prospect(np.inf, plan)
        for _ in range(rounds):
            found = [each.plan for each in self.prospects(self.linearise(best.plan, anchor), 2)]
            # The cheapest may be a mirage of the tangent, so the most like this one is tried too.
            alike = max(
                found, key=lambda each: each @ plan / np.linalg.norm(each), default=0 * plan
            )
            steps = np.unique([alike, *found[:1]], axis=0) - best.plan
            room = max(reach - np.linalg.norm(best.plan - plan), 0.1 * reach)
            steps *= np.minimum(1, room / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-12))
            plans = np.multiply.outer(_SCALES, best.plan + np.multiply.outer(_STEPS, steps))
            plans = plans.reshape(-1, len(plan)).clip(self.chart.low, self.chart.high)
            costs = self.cost(np.linalg.norm(plans, axis=1), self.distances(plans, anchor))
            if costs.min() > 0.998 * best.cost:
                break
            best = Prospect(float(costs.min()), plans[costs.argmin()])
        return best

    def deepened(self, plan: Floats, anchor: Sample | None, reach: float) -> Floats:
        """A plan within `reach` that fails by as much as it can. In ranges, none is less likely."""
        low, high = self.chart.low, self.chart.high
        for _ in range(_DEEPENINGS):
            targets = [
                target
                for way in self.linearise(plan, anchor)
                for depth in reach * np.array(_DEPTHS) - min(way.gap, 0)
                for _, target in islice(way.failures(low, high, depth, plan), 1)
            ]
            steps = np.array([*targets, plan]) - plan
            lengths = np.linalg.norm(steps, axis=1, keepdims=True) + 1e-12
            steps *= np.minimum(1, reach / _DEEPENINGS / lengths)
            plans = (plan + np.multiply.outer(_STEPS, steps)).reshape(-1, len(plan))
            plan = plans[np.nan_to_num(self.distances(plans, anchor), nan=np.inf).argmin()]
        return plan

    def on_the_brink(self, plan: Floats, anchor: Sample | None) -> Floats:
        """`plan`, scaled to where it only just fails, if that is near."""
        scales = 1 + np.sinh(np.linspace(-3, 3, 19)) / 80
        distances = self.distances(
            np.outer(scales, plan).clip(self.chart.low, self.chart.high), anchor
        )
        first = int((distances < 0).argmax())
        if not first or not np.isfinite(distances[first - 1]):
            return plan
        return plan * np.interp(0, distances[[first, first - 1]], scales[[first, first - 1]])
