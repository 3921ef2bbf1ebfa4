"""Random changes to a failure, for boundaries with steps and corners that planes do not see."""

import numpy as np

from ...core.arrays import Floats
from .moves import shrink
from .shapes import random_direction, retimed
from .turns import Trial, Turn, cheapest, size

_BATCH = 8


async def climb(turn: Turn, trial: Trial, rounds: int) -> Trial:
    """Step nearer to the origin, and change the shape at that size until it fails again."""
    ratio, current = 1 - turn.rng.choice([0.004, 0.015, 0.04]), None
    for _ in range(rounds):
        goal = ratio * turn.kept(trial)
        base = goal if current is None else current.point
        reaches = np.exp(turn.rng.uniform(np.log(0.04), np.log(0.5), _BATCH))
        points = [
            _sized_like(goal, _neighbour(turn, base, trial.length, reach)) for reach in reaches
        ]
        tried = await turn.run([base, *points[1:]] if current is None else points)
        current = current or tried[0]
        if better := sorted(
            (each for each in tried if _is_better(each, current)), key=lambda it: it.standing
        ):
            first, *others = (each.point - base for each in better)
            further = [2 * first, first + others[0] if others else first / 2]
            tried = await turn.run([_sized_like(goal, base + step) for step in further])
            current = min(better[0], *tried, key=lambda it: it.standing)
        if current.failed:
            trial, current = cheapest(trial, await shrink(turn, current, 0.01)), None
    return trial


def neighbours(turn: Turn, trial: Trial, count: int) -> list[Floats]:
    """Changes to a failure, each a little nearer to the origin."""
    goal, reaches = (
        0.99 * turn.kept(trial),
        np.exp(turn.rng.uniform(np.log(0.04), np.log(0.5), count)),
    )
    return [_sized_like(goal, _neighbour(turn, goal, trial.length, reach)) for reach in reaches]


def _is_better(trial: Trial, other: Trial) -> bool:
    return trial.cost < other.cost or (not other.failed and trial.distance < other.distance)


def _sized_like(model: Floats, point: Floats) -> Floats:
    return point * min(size(model) / max(size(point), 1e-9), 1.5)


def _neighbour(turn: Turn, point: Floats, steps: int, reach: float) -> Floats:
    """The point, whose first `steps` steps matter, changed in one way by `reach` of its size."""
    rng, point, horizon = turn.rng, point.copy(), turn.space.horizon
    if not turn.space.channels:
        return point + reach * size(point) * random_direction(turn, 0.8)
    signals, kind = turn.steps(point), rng.random()
    sizes = np.sqrt(turn.energies(point)) + 1e-9
    used = rng.choice(len(sizes), p=sizes / sizes.sum())
    if kind < 0.15 and horizon > 1:
        change = int(np.ceil(abs(rng.normal(0, reach * steps / 2)))) * rng.choice([-1, 1])
        moved = retimed(
            turn, point, steps, int(np.clip(steps + change, 1, horizon)), rng.random() < 0.5
        )
        channels = used if rng.random() < 0.5 else slice(None)
        signals[:, channels] = turn.steps(moved)[:, channels]
    elif kind < 0.3:
        width = int(np.exp(rng.uniform(0, np.log(steps + 1))))
        start = max(int(rng.integers(1 - width, steps)), 0)
        signals[start : start + width, used] *= rng.choice([0, np.exp(rng.normal(0, 2 * reach))])
    elif kind < 0.4 or horizon < 3:
        point += reach * size(point) * random_direction(turn, 0.8, steps)
    else:
        # At the ends most of all: the start has the most leverage, and the end decides.
        centre = rng.choice([0, steps - 1, int(rng.integers(steps))])
        width = np.exp(rng.uniform(np.log(max(1, steps / 20)), np.log(1.5 * steps)))
        bump = np.maximum(1 - np.abs(np.arange(horizon) - centre) / width, 0)
        bump[int(1.1 * steps) :] = 0
        channel = used if rng.random() < 0.2 else rng.integers(turn.space.channels)
        signals[:, channel] += rng.choice([-1, 1]) * reach * size(point) / size(bump) * bump
    return point


async def add_idle_channel(turn: Turn, trial: Trial, count: int) -> Trial | None:
    """A failure in which a pulse on an idle channel does part of this one's work."""
    point, share = turn.kept(trial), turn.rng.uniform(0.88, 0.96)
    chances = await _promise(turn, share * point, count // 4)
    channels = turn.rng.choice(turn.space.channels, count, p=chances)
    helpers = np.zeros((count, turn.space.size))
    for helper, channel in zip(helpers, channels, strict=True):
        strength = turn.rng.choice([-1, 1]) * turn.rng.uniform(0.2, 0.75) * size(point)
        turn.steps(helper)[:, channel] = strength * _pulse(turn, trial.length)
    tried = await turn.run(share * point + helpers)
    rows = [row for row in np.argsort([each.cost for each in tried])[:4] if tried[row].failed]
    if not rows:
        return None
    found, shares = [tried[row] for row in rows], np.full(len(rows), share)
    for step in (0.18, 0.09, 0.045):
        tried = await turn.run(np.outer(shares - step, point) + helpers[rows])
        shares -= step * np.array([each.failed for each in tried])
        found += tried
    return cheapest(*found)


async def _promise(turn: Turn, point: Floats, most: int) -> Floats:
    """For each channel, the chance to try it: by how much it moves the distance while idle."""
    energies, weights = turn.energies(point), np.zeros(turn.space.channels)
    if len(idle := turn.rng.permutation(np.flatnonzero(energies < 0.03 * energies.sum()))[:most]):
        shaken = np.tile(point, (1 + len(idle), 1))
        for row, channel in zip(shaken[1:], idle, strict=True):
            turn.steps(row)[:, channel] += 3 * turn.rng.standard_normal(turn.space.horizon)
        still, *others = await turn.run(shaken)
        changes = [abs(each.distance - still.distance) for each in others]
        weights[idle] = np.sqrt(np.nan_to_num(changes, nan=1.0, posinf=1.0))
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def _pulse(turn: Turn, steps: int) -> Floats:
    """A unit vector over the horizon: a block or a falling ramp, most often just before `steps`."""
    rng = turn.rng
    width = np.exp(rng.uniform(np.log(max(1, steps / 12)), np.log(steps)))
    starts = [0, steps - width * rng.uniform(0.5, 1), rng.uniform(0, steps)]
    phase = (np.arange(turn.space.horizon) - int(rng.choice(starts, p=[0.2, 0.5, 0.3]))) / width
    pulse = np.where((phase >= 0) & (phase < 1), 1 - rng.integers(2) * phase, 0.0)
    return pulse / size(pulse)
