"""Homes in on one failure that a surrogate has planned, a real episode at a time."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...surrogates.base import Surrogate
from ...surrogates.experience import Sample
from .turns import size

_MOST_STEPS, _PATIENCE = 12, 3
_LEAST_DEPTH = 0.001  # like all lengths here, a share of the distance from the origin
_WORTHWHILE_GAIN = 0.004


@dataclass(eq=False)
class Pursuit:
    """Attributes:
    start, plan: The first plan, and the next to try.
    cost: The length of the failure that it has come near to, or at first the model's.
    anchor: The place among the samples of its best episode.
    reach, stride: How far the next step may go from that one, and how far the last went.
    depth: How far past the model's brink it aims. It grows while episodes survive.
    """

    start: Floats
    plan: Floats
    cost: float
    anchor: int | None = None
    reach: float = 1.0
    stride: float = 1.0
    depth: float = _LEAST_DEPTH
    steps: int = 0
    setbacks: int = 0
    is_over: bool = False

    def tries(self, count: int, doubt: float, rng: np.random.Generator) -> Floats:
        """With some noise on top while the model is in doubt, so that there is more to learn."""
        plan, radius, spread = self.plan, size(self.plan), min(self.stride, 1) * doubt
        noise = rng.standard_normal((count, len(plan)))
        noise -= np.outer(noise @ plan, plan) / (radius**2 + 1e-18)
        widths = min(0.3 * spread, 0.15) * np.r_[1, rng.uniform(0, 2, count - 1)]
        scales = np.exp(np.r_[0, rng.normal(0.005, 0.01 + 0.1 * spread, count - 1)])
        noise *= widths[:, None] * radius / np.sqrt(len(plan))
        return np.outer((1 + self.depth) * scales, plan) + noise

    def advance(self, model: Surrogate, tried: list[Sample], record: float) -> None:
        """Take in the last tries, and plan the next. `record` is the shortest failure so far."""

        def cost_of(sample: Sample) -> float:
            distance = 0 if sample.failed else model.distance_of(sample)
            if model.chart.is_flat:
                return distance
            return float(model.cost(size(sample.plan), distance, strictness=0))

        latest = min(tried, key=cost_of)
        before = math.inf if self.anchor is None else cost_of(model.samples[self.anchor])
        is_first_failure = latest.failed and not (
            self.anchor is not None and model.samples[self.anchor].failed
        )
        if is_first_failure and size(latest.plan) <= record:
            before = math.inf
        if self.anchor is None or cost_of(latest) < before:
            self.anchor, self.reach = (
                model.samples.index(latest),
                max(self.reach, min(2 * self.stride, 1)),
            )
        else:
            self.reach = max(self.stride / 2, 0.03)
        anchor = model.samples[self.anchor]
        self.cost, self.steps = cost_of(anchor), self.steps + 1
        self.setbacks = 0 if self.cost < (1 - _WORTHWHILE_GAIN) * before else self.setbacks + 1
        if any(each.failed for each in tried):
            self.depth = min(max(self.depth / 2, _LEAST_DEPTH), 0.03)
        else:
            # A controller that answers each push may only be overwhelmed.
            room = np.clip((record / (size(anchor.plan) + 1e-9) - 1) / 2, 0.1, 1.0)
            shortfall = self.cost / (size(anchor.plan) + 1e-9) - 1
            self.depth = float(
                min(2 * self.depth + max(0.01, min(shortfall / 2, 0.3)) * bool(self.setbacks), room)
            )

        radius = size(anchor.plan) + 1e-9
        if model.chart.is_flat:
            radius, self.depth = math.sqrt(len(self.plan)), 0
            self.plan = model.deepened(anchor.plan, anchor, self.reach * radius)
        else:
            aim = model.refined(anchor.plan, anchor, 4, self.reach * radius)
            self.plan = model.on_the_brink(aim.plan, anchor)
        self.stride = size(self.plan - anchor.plan) / radius
        is_young = not (self.setbacks or anchor.failed)
        self.is_over = (
            size(self.plan) > record * (1.02 if is_young else 0.998)
            or self.setbacks > _PATIENCE * (1 + (self.cost < record))
            or self.steps >= _MOST_STEPS
        )
