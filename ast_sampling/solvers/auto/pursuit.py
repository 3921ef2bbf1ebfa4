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
    """Each step is planned in the model as corrected by the best episode so far.

    Attributes:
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
    setbacks: float = 0
    has_failed: bool = False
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
        latest = min(tried, key=lambda each: _cost_of(model, each))
        anchor = self._take_in(model, latest, record)
        radius = size(anchor.plan) + 1e-9
        if model.chart.is_flat:
            radius, self.depth = math.sqrt(len(self.plan)), 0
            self.plan = model.deepened(anchor.plan, anchor, self.reach * radius)
        else:
            self.depth = self._next_depth(any(each.failed for each in tried), radius, record)
            aim = model.refined(anchor.plan, anchor, 4, self.reach * radius)
            self.plan = model.on_the_brink(aim.plan, anchor)
        blend = model.between(latest) if self.setbacks and not latest.failed else None
        if blend is not None and size(blend) < record:
            self.plan, self.depth, self.setbacks = blend, 0.0, self.setbacks - 0.5
        self.stride = size(self.plan - anchor.plan) / radius
        is_young = not (self.setbacks or anchor.failed)
        self.is_over = (
            size(self.plan) > record * (1.02 if is_young else 0.998)
            or self.setbacks > _PATIENCE * (1 + (self.cost < record))
            or self.steps >= _MOST_STEPS
        )

    def _take_in(self, model: Surrogate, latest: Sample, record: float) -> Sample:
        """Returns the anchor. A trust region: the reach grows with a gain, and else shrinks."""
        old = None if self.anchor is None else model.samples[self.anchor]
        is_first_failure = (
            latest.failed and size(latest.plan) <= record and not (old and old.failed)
        )
        before = math.inf if old is None or is_first_failure else _cost_of(model, old)
        if old is None or _cost_of(model, latest) < before:
            old, self.reach = latest, max(self.reach, min(2 * self.stride, 1))
        else:
            self.reach = max(self.stride / 2, 0.03)
        self.anchor, self.cost = model.samples.index(old), _cost_of(model, old)
        self.has_failed |= latest.failed
        self.steps += 1
        self.setbacks = 0 if self.cost < (1 - _WORTHWHILE_GAIN) * before else self.setbacks + 1
        return old

    def _next_depth(self, has_failed: bool, radius: float, record: float) -> float:
        if has_failed:
            return min(max(self.depth / 2, _LEAST_DEPTH), 0.03)
        # A controller that answers each push may only be overwhelmed.
        push = min(max((self.cost / radius - 1) / 2, 0.01), 0.3) if self.setbacks else 0.0
        return min(2 * self.depth + push, max((record / radius - 1) / 2, 0.1), 1.0)


def _cost_of(model: Surrogate, sample: Sample) -> float:
    distance = 0.0 if sample.failed else model.distance_of(sample)
    return distance if model.chart.is_flat else float(model.cost(size(sample.plan), distance, 0))
