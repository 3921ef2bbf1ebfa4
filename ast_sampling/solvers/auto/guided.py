"""Plans failures in a surrogate, tries them in the simulator, and fits again."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...surrogates.base import Prospect, Surrogate
from ...surrogates.experience import Sample
from .learning import Learning
from .shapes import random_direction, retimed
from .turns import Turn, size

_STEPS, _PATIENCE = 12, 3
_LEAST_DEPTH = 0.001  # like all lengths here, a share of the distance from the origin
_SAME_PLAN = 0.93  # a cosine


async def excite(turn: Turn, learning: Learning, count: int, boldness: float) -> None:
    """Episodes to learn from: plain draws, which stir everything, and then shapes on top of some."""
    rng, space, seen = turn.rng, turn.space, learning.episodes + np.arange(count)

    def point(number: int) -> Floats:
        draw = turn.coordinates.from_normals(rng.standard_normal((1, space.size)))[0]
        if number < 2 or number % 4 == 3:
            return draw
        radius = np.sqrt(space.size) * np.exp(rng.uniform(-1, 0.3 + min(number, 20) / 30))
        return 0.3 * draw + radius * random_direction(turn, 0.4)

    await turn.run(boldness * point(number) for number in seen)


async def pursue(turn: Turn, learning: Learning, width: int) -> None:
    """Choose the likeliest failure that the model sees and has not tried, and home in on it."""
    best = learning.best
    if (model := learning.model_near(best, turn)) is None:
        return
    prospect, anchor = _choose(turn, learning, model)
    if prospect.cost == math.inf:
        return
    note = learning.note_pursuit(prospect.plan, prospect.cost)
    plan, merit, trust, depth, setbacks = prospect.plan, math.inf, 1.0, _LEAST_DEPTH, 0
    stride = size(plan - anchor.plan) / (size(plan) + 1e-9) if anchor else 1.0
    for _ in range(_STEPS):
        samples = await _try(turn, learning, plan, 0 if model.is_exact else stride, width)
        if not samples or (model := learning.model_near(samples[0], turn)) is None:
            break
        now, sample = min(((_merit(model, *each), each[0]) for each in zip(samples, [plan] * width)), key=lambda it: it[0])
        merit = _merit(model, anchor, base) if merit < math.inf else merit
        gain = 1 - now / merit
        if gain > 0:
            anchor, base, merit, trust = sample, plan, now, min(1.5 * trust, 1)
        else:
            trust /= 2
        if anchor is None or merit == math.inf:
            break
        note.update(plan=anchor.plan, cost=merit)
        setbacks = 0 if gain > 0.004 else setbacks + 1
        has_failed = any(each.failed for each in samples)
        depth = max(depth / 2, _LEAST_DEPTH) if has_failed else min(2.5 * depth, 0.2)
        radius = size(anchor.plan)
        aim = model.refined(anchor.plan, anchor, 3, depth * radius)
        record = size(learning.best.plan) if learning.best.failed else math.inf
        if aim.cost > record * (0.998 if anchor.failed or setbacks else 1.02) or (setbacks >= _PATIENCE and record < 1.02 * merit) or setbacks > 2 * _PATIENCE:
            break
        plan = anchor.plan + trust * (aim.plan - anchor.plan)
        if trust < 1:
            plan = _onto_the_brink(model, plan, anchor, depth * radius)
        stride = size(plan - anchor.plan) / (radius + 1e-9)


def _onto_the_brink(model: Surrogate, plan: Floats, anchor: Sample, depth: float) -> Floats:
    """The nearest failure to `plan`, and not to the origin."""
    found = [next(way.failures(model.chart.low, model.chart.high, depth, plan), None) for way in model.linearise(plan, anchor)]
    return min(filter(None, found), key=lambda each: each[0], default=(0, plan))[1]


def _merit(model: Surrogate, sample: Sample, plan: Floats) -> float:
    """The length of the failure that an episode is near to."""
    if sample.failed:
        return min(size(sample.plan), size(plan))
    if sample.closeness == math.inf:  # ruled out
        return math.inf
    gap = min((way.gap for way in model.linearise(sample.plan, sample)), default=math.inf)
    return size(plan) + 1.5 * max(gap, 0)


async def _try(turn: Turn, learning: Learning, plan: Floats, stride: float, width: int) -> list[Sample]:
    """With some noise on top while the steps are long, so that there is something to learn."""
    rng, radius = turn.rng, size(plan)
    noise = rng.standard_normal((width, len(plan)))
    noise -= np.outer(noise @ plan, plan) / (radius**2 + 1e-18)
    noise *= min(0.3 * stride, 0.15) * radius / np.sqrt(len(plan)) * (len(plan) > 2)
    scales = np.exp(np.r_[0, rng.normal(0, 0.01 + 0.1 * min(stride, 1), width - 1)])
    trials = await turn.run(learning.chart.points(np.outer(scales, plan) + noise))
    return [each.sample for each in trials if each.sample is not None]


def _choose(turn: Turn, learning: Learning, model: Surrogate) -> tuple[Prospect, Sample | None]:
    rng, best, horizon = turn.rng, learning.best, turn.space.horizon
    others = [model.samples[i] for i in rng.permutation(len(model.samples))[:3]]
    found: list[tuple[Prospect, Sample | None]] = []
    for sample in dict.fromkeys([best, model.samples[0], *others]):
        ways = model.linearise(sample.plan, sample)
        count = 3 if sample in (best, model.samples[0]) else 1
        found += [(each, sample) for each in model.prospects(ways, count)[:count]]
    if best.failed and (steps := len(best.signals) // learning.rate) < horizon:
        later = retimed(turn, best.plan, steps, horizon, stretch=rng.random() < 0.5)
        found.append((Prospect(size(best.plan), later), None))

    def standing(each: tuple[Prospect, Sample | None]) -> float:
        return learning.expected_cost(each[0].plan, each[0].cost)

    distinct: list[tuple[Prospect, Sample | None]] = []
    for each in sorted(found, key=standing):
        if all(cosine(each[0].plan, other[0].plan) < 0.97 for other in distinct):
            distinct.append(each)
    refined = [(model.refined(each.plan, anchor if anchor is best else None, 4), anchor) for each, anchor in distinct[:5]]
    return min(refined, key=standing, default=(Prospect(math.inf, best.plan), None))


def cosine(one: Floats, other: Floats) -> float:
    return float(one @ other) / (size(one) * size(other) + 1e-18)
