"""Random changes to a failure, for boundaries with steps and corners that planes do not see."""

import numpy as np

from ...core.arrays import Floats
from .moves import shrink
from .shapes import random_direction, retimed
from .turns import Lab, Trial, cheapest, size

_BATCH = 8


async def climb(lab: Lab, trial: Trial, rounds: int) -> Trial:
    """Step nearer to the origin, and change the shape at that size until it fails again."""
    ratio, current = 1 - lab.rng.choice([0.004, 0.015, 0.04]), None
    for _ in range(rounds):
        goal = ratio * lab.kept(trial)
        base = goal if current is None else current.point
        reaches = np.exp(lab.rng.uniform(np.log(0.04), np.log(0.5), _BATCH))
        points = [
            _sized_like(goal, _neighbour(lab, base, trial.length, reach)) for reach in reaches
        ]
        tried = await lab.run([base, *points[1:]] if current is None else points)
        current = current or tried[0]
        if better := sorted((each for each in tried if _is_better(each, current)), key=_standing):
            first, *others = (each.point - base for each in better)
            further = [2 * first, first + others[0] if others else first / 2]
            tried = await lab.run([_sized_like(goal, base + step) for step in further])
            current = min(better[0], *tried, key=_standing)
        if current.failed:
            trial, current = cheapest(trial, await shrink(lab, current, 0.01)), None
    return trial


def _standing(trial: Trial) -> tuple[float, float]:
    return trial.cost, trial.distance


def _is_better(trial: Trial, other: Trial) -> bool:
    return trial.cost < other.cost or (not other.failed and trial.distance < other.distance)


def _sized_like(model: Floats, point: Floats) -> Floats:
    return point * min(size(model) / max(size(point), 1e-9), 1.5)


def _neighbour(lab: Lab, point: Floats, steps: int, reach: float) -> Floats:
    """The point, whose first `steps` steps matter, changed in one way by `reach` of its size."""
    rng, point, horizon = lab.rng, point.copy(), lab.space.horizon
    signals, kind = lab.steps(point), rng.random()
    sizes = np.sqrt(lab.energies(point)) + 1e-9
    used = rng.choice(len(sizes), p=sizes / sizes.sum())
    if kind < 0.15 and horizon > 1:
        change = int(np.ceil(abs(rng.normal(0, reach * steps / 2)))) * rng.choice([-1, 1])
        moved = retimed(
            lab, point, steps, int(np.clip(steps + change, 1, horizon)), rng.random() < 0.5
        )
        channels = used if rng.random() < 0.5 else slice(None)
        signals[:, channels] = lab.steps(moved)[:, channels]
    elif kind < 0.3:
        width = int(np.exp(rng.uniform(0, np.log(steps + 1))))
        start = max(int(rng.integers(1 - width, steps)), 0)
        signals[start : start + width, used] *= rng.choice([0, np.exp(rng.normal(0, 2 * reach))])
    elif kind < 0.4 or horizon < 3:
        point += reach * size(point) * random_direction(lab, 0.8, steps)
    else:
        # At the ends most of all: the start has the most leverage, and the end decides.
        centre = rng.choice([0, steps - 1, int(rng.integers(steps))])
        width = np.exp(rng.uniform(np.log(max(1, steps / 20)), np.log(1.5 * steps)))
        bump = np.maximum(1 - np.abs(np.arange(horizon) - centre) / width, 0)
        bump[int(1.1 * steps) :] = 0
        channel = used if rng.random() < 0.2 else rng.integers(lab.space.channels)
        signals[:, channel] += rng.choice([-1, 1]) * reach * size(point) / size(bump) * bump
    return point


async def enlist(lab: Lab, trial: Trial, count: int) -> Trial | None:
    """A failure in which a pulse on an idle channel does part of this one's work."""
    point, share = lab.kept(trial), lab.rng.uniform(0.88, 0.96)
    chances = await _promise(lab, share * point, count // 4)
    channels = lab.rng.choice(lab.space.channels, count, p=chances)
    helpers = np.zeros((count, lab.space.size))
    for helper, channel in zip(helpers, channels, strict=True):
        strength = lab.rng.choice([-1, 1]) * lab.rng.uniform(0.2, 0.75) * size(point)
        lab.steps(helper)[:, channel] = strength * _pulse(lab, trial.length)
    tried = await lab.run(share * point + helpers)
    rows = [row for row in np.argsort([each.cost for each in tried])[:4] if tried[row].failed]
    if not rows:
        return None
    found, shares = [tried[row] for row in rows], np.full(len(rows), share)
    for step in (0.18, 0.09, 0.045):
        tried = await lab.run(np.outer(shares - step, point) + helpers[rows])
        shares -= step * np.array([each.failed for each in tried])
        found += tried
    return cheapest(*found)


async def _promise(lab: Lab, point: Floats, most: int) -> Floats:
    """For each channel, the chance to try it: by how much it moves the distance while idle."""
    energies, weights = lab.energies(point), np.zeros(lab.space.channels)
    if len(idle := lab.rng.permutation(np.flatnonzero(energies < 0.03 * energies.sum()))[:most]):
        shaken = np.tile(point, (1 + len(idle), 1))
        for row, channel in zip(shaken[1:], idle, strict=True):
            lab.steps(row)[:, channel] += 3 * lab.rng.standard_normal(lab.space.horizon)
        still, *others = await lab.run(shaken)
        changes = [abs(each.distance - still.distance) for each in others]
        weights[idle] = np.sqrt(np.nan_to_num(changes, nan=1.0, posinf=1.0))
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def _pulse(lab: Lab, steps: int) -> Floats:
    """A unit vector over the horizon: a block or a falling ramp, most often just before `steps`."""
    rng = lab.rng
    width = np.exp(rng.uniform(np.log(max(1, steps / 12)), np.log(steps)))
    starts = [0, steps - width * rng.uniform(0.5, 1), rng.uniform(0, steps)]
    phase = (np.arange(lab.space.horizon) - int(rng.choice(starts, p=[0.2, 0.5, 0.3]))) / width
    pulse = np.where((phase >= 0) & (phase < 1), 1 - rng.integers(2) * phase, 0.0)
    return pulse / size(pulse)
