"""Looks through a surrogate for the failures that are most worth pursuing."""

import math

import numpy as np

from ...core.arrays import Floats
from ...surrogates.base import Prospect, Surrogate
from ...surrogates.experience import Sample
from .pursuit import Pursuit
from .shapes import random_direction, retimed
from .turns import Turn, cosine, size

_SAME_KIND, _SAME_START, _SAME_PLAN = 0.3, 0.9, 0.93  # cosines
_OTHER_KINDS_UP_TO = 1.4  # times the best failure's length
_HOPELESS = 1e5


def new_pursuits(turn: Turn, model: Surrogate, earlier: list[Pursuit], count: int) -> list[Pursuit]:
    """Up to `count`, unlike the `earlier` ones. None if the model promises no gain."""
    if model.chart.is_flat:
        return _descents(model, earlier, count)
    best, new = model.best, []
    if _should_shrink(best, earlier):
        plan = model.refined(best.plan, best, 4, size(best.plan) / 2).plan
        new.append(Pursuit(best.plan, plan, size(best.plan), model.samples.index(best), reach=0.5))

    def outlook(prospect: Prospect) -> float:
        return _corrected_cost(prospect, earlier + new)

    starts = _starts(turn, model) if len(new) < count else []
    distinct: list[Floats] = []
    for _, plan in sorted(model.along_rays(np.array(starts)) if starts else [], key=outlook):
        if all(cosine(plan, other) < _SAME_START for other in distinct):
            distinct.append(plan)
    # What a start costs says little of where it leads, so some are taken by chance.
    lucky = [distinct[2 + i] for i in turn.rng.permutation(len(distinct[2:]))[: 2 + count]]
    found = [model.refined(plan, None, 8) for plan in distinct[:2] + lucky]
    limit = min(_HOPELESS, model.record * (0.997 + 2 * model.drift * (not model.is_exact)))
    for _ in range(min(count - len(new), len(found))):
        found.sort(key=outlook)
        cost, plan = found.pop(0)
        if cost < limit:
            new.append(Pursuit(plan, model.on_the_brink(plan, None), cost))
        else:
            new += _other_kind(model, [Prospect(cost, plan), *found], earlier + new)
    return new


def _other_kind(model: Surrogate, found: list[Prospect], earlier: list[Pursuit]) -> list[Pursuit]:
    """With no gain in sight, a failure of another kind is still worth knowing of."""
    for cost, plan in found:
        is_new = all(cosine(plan, each.plan) < _SAME_KIND for each in earlier)
        if is_new and cost < min(_HOPELESS, _OTHER_KINDS_UP_TO * model.record):
            return [Pursuit(plan, model.on_the_brink(plan, None), cost)]
    return []


def _starts(turn: Turn, model: Surrogate) -> list[Floats]:
    """Where the tangents at several episodes point, and in a curved model other ways too."""
    rng, samples, best = turn.rng, model.samples, model.best
    others = [] if model.is_exact else [samples[i] for i in rng.permutation(len(samples))[:3]]
    starts = []
    for sample in dict.fromkeys([best, samples[0], *others]):
        ways = model.linearise(sample.plan, sample)
        starts += [each.plan for each in model.prospects(ways, 1 if sample in others else 3)[:4]]
        if sample.failed:
            horizon, stretch = turn.space.horizon, rng.random() < 0.5
            starts.append(retimed(turn, sample.plan, sample.steps, horizon, stretch))
    if model.is_exact or not starts:
        return starts
    radius = min(model.record, float(np.median([*map(size, starts)])))
    if best.failed:
        starts += [best.plan + i * radius * random_direction(turn, 0.8) for i in (0, 1, 1, 1)]
    opposites = [-each for each in starts[:6]]  # a plant may be weaker the other way
    return starts + opposites + [1.5 * radius * random_direction(turn, 0.5) for _ in range(6)]


def _corrected_cost(prospect: Prospect, earlier: list[Pursuit]) -> float:
    """The model's, and more by what came of pursuits like it."""
    like = [
        each.cost * (1.3 if each.is_over and not each.has_failed else 1)
        for each in earlier
        if max(cosine(prospect.plan, each.start), cosine(prospect.plan, each.plan)) > _SAME_PLAN
    ]
    return (prospect.cost + max(prospect.cost, min(like, default=0))) / 2 * 1.04 ** len(like)


def _should_shrink(best: Sample, earlier: list[Pursuit]) -> bool:
    """Whether to work down from a real failure: the last idea was a mirage, or was cut short."""
    if not (best.failed and earlier) or any(np.array_equal(it.start, best.plan) for it in earlier):
        return False
    last = earlier[-1]
    return last.steps > 8 if last.has_failed else last.cost < 0.8 * size(best.plan)


def _descents(model: Surrogate, earlier: list[Pursuit], count: int) -> list[Pursuit]:
    """For ranges: from the closest episodes that lie away from all other pursuits."""
    new: list[Pursuit] = []
    for sample in sorted(model.samples, key=model.distance_of):
        reach = math.sqrt(len(sample.plan))
        others = (plan for each in earlier + new for plan in (each.start, each.plan))
        if len(new) < count and all(size(sample.plan - other) > reach / 2 for other in others):
            plan = model.deepened(sample.plan, sample, reach)
            new.append(Pursuit(sample.plan, plan, math.inf, model.samples.index(sample)))
    return new
