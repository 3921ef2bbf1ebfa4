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
    prospect = _choose(turn, learning, model)[0]
    if prospect.cost == math.inf:
        return
    note = learning.note_pursuit(prospect.plan, prospect.cost)
    plan, reach, depth, setbacks = model.on_the_brink(prospect.plan, None), 1.0, _LEAST_DEPTH, 0
    stride, anchor = 1.0, None
    for _ in range(_STEPS):
        samples = await _try(turn, learning, (1 + depth) * plan, stride * min(1, 20 * model.drift), width)
        if not samples or (model := learning.model_near(samples[0], turn)) is None:
            return
        sample = min(samples, key=lambda each: _cost(model, each))
        gain = 1 - _cost(model, sample) / _cost(model, anchor) if anchor else 1.0
        anchor, reach = (sample, max(reach, min(2 * stride, 1))) if gain > 0 or anchor is None else (anchor, max(stride / 2, 0.03))
        note.update(plan=anchor.plan, cost=(cost := _cost(model, anchor)))
        setbacks = 0 if gain > 0.004 else setbacks + 1
        has_failed = any(each.failed for each in samples)
        depth = max(depth / 2, _LEAST_DEPTH) if has_failed else min(2 * depth + 0.01 * bool(setbacks), 0.1)
        radius = size(anchor.plan) + 1e-9
        # The latest episode corrects the model best, unless it went astray.
        aim = model.refined(anchor.plan, anchor, 4, reach * radius)
        record = size(learning.best.plan) if learning.best.failed else math.inf
        if aim.cost > record * (0.998 if setbacks or anchor.failed else 1.02) or setbacks > _PATIENCE * (1 + (cost < record)):
            return
        plan = model.on_the_brink(aim.plan, anchor)
        stride = size(plan - anchor.plan) / radius


def _cost(model: Surrogate, sample: Sample) -> float:
    return float(model.cost(size(sample.plan), 0 if sample.failed else max(sample.closeness - model.brink, 1e-9)))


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
        if sample.failed:
            found.append((Prospect(size(sample.plan), sample.plan), sample))
    if best.failed and (steps := len(best.signals) // learning.rate) < horizon:
        later = retimed(turn, best.plan, steps, horizon, stretch=rng.random() < 0.5)
        found.append((Prospect(size(best.plan), later), None))

    def standing(each: tuple[Prospect, Sample | None]) -> float:
        return learning.expected_cost(each[0].plan, each[0].cost)

    distinct: list[tuple[Prospect, Sample | None]] = []
    for each in sorted(found, key=standing):
        if all(cosine(each[0].plan, other[0].plan) < 0.97 for other in distinct):
            distinct.append(each)
    refined = [(model.refined(each.plan, None, 5), anchor) for each, anchor in distinct[:5]]
    return min(refined, key=standing, default=(Prospect(math.inf, best.plan), None))


def cosine(one: Floats, other: Floats) -> float:
    return float(one @ other) / (size(one) * size(other) + 1e-18)
