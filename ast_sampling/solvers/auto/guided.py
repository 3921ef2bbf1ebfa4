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
    prospect = _choose(turn, learning, model)
    if prospect.cost == math.inf:
        return
    note = learning.note_pursuit(prospect.plan, prospect.cost)
    plan, reach, depth, setbacks = model.on_the_brink(prospect.plan, None), 1.0, _LEAST_DEPTH, 0
    stride, anchor = 1.0, None

    def cost_of(sample: Sample) -> float:
        distance = 0 if sample.failed else sample.closeness - turn.brink
        return float(model.cost(size(sample.plan), distance, 2 * max(size(plan), size(prospect.plan))))

    for _ in range(_STEPS):
        samples = await _try(turn, learning, (1 + depth) * plan, stride * min(1, 20 * model.drift), width)
        if not samples or (model := learning.model_near(samples[0], turn)) is None:
            return
        sample = min(samples, key=lambda each: cost_of(each))
        gain = 1 - cost_of(sample) / cost_of(anchor) if anchor else 1.0
        anchor, reach = (sample, max(reach, min(2 * stride, 1))) if gain > 0 or anchor is None else (anchor, max(stride / 2, 0.03))
        note.update(plan=anchor.plan, cost=(cost := cost_of(anchor)))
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


async def _try(turn: Turn, learning: Learning, plan: Floats, stride: float, width: int) -> list[Sample]:
    """With some noise on top while the steps are long, so that there is something to learn."""
    rng, radius = turn.rng, size(plan)
    noise = rng.standard_normal((width, len(plan)))
    noise -= np.outer(noise @ plan, plan) / (radius**2 + 1e-18)
    noise *= min(0.3 * stride, 0.15) * radius / np.sqrt(len(plan)) * (len(plan) > 2)
    scales = np.exp(np.r_[0, rng.normal(0, 0.01 + 0.1 * min(stride, 1), width - 1)])
    trials = await turn.run(learning.chart.points(np.outer(scales, plan) + noise))
    return [each.sample for each in trials if each.sample is not None]


def _choose(turn: Turn, learning: Learning, model: Surrogate) -> Prospect:
    rng, best, horizon = turn.rng, learning.best, turn.space.horizon
    others = [model.samples[i] for i in rng.permutation(len(model.samples))[:3]]
    starts = []
    for sample in dict.fromkeys([best, model.samples[0], *others]):
        ways = model.linearise(sample.plan, sample)
        starts += [each.plan for each in model.prospects(ways, 3 if sample in (best, model.samples[0]) else 1)[:4]]
        if sample.failed:
            starts.append(retimed(turn, sample.plan, len(sample.signals) // learning.rate, horizon, stretch=rng.random() < 0.5))
    if not starts:
        return Prospect(math.inf, best.plan)
    radius = min(filter(None, map(size, starts)), default=1.0)
    starts += [-each for each in starts[:6]]  # a plant may be weaker the other way
    starts += [1.5 * radius * random_direction(turn, 0.5) for _ in range(0 if model.is_exact else 6)]

    def standing(prospect: Prospect) -> float:
        return learning.expected_cost(prospect.plan, prospect.cost)

    distinct: list[Floats] = []
    for _, plan in sorted(model.along_rays(np.array(starts)), key=standing):
        if all(cosine(plan, other) < 0.9 for other in distinct):
            distinct.append(plan)
    return min((model.refined(plan, None, 6) for plan in distinct[:4]), key=standing)


def cosine(one: Floats, other: Floats) -> float:
    return float(one @ other) / (size(one) * size(other) + 1e-18)
