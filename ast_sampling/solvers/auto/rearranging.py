"""Concentrates a failure in a few steps.

A glitch, a heavy tail or a brisk regime is dear to enter and then cheap, which no slope shows.
"""

import numpy as np

from ...core.arrays import Floats
from .boundary import Plane
from .descent import Effort, tangent
from .moves import shrink
from .turns import Trial, Turn, cheapest, size

_SHAPES, _ROUNDS, _PARENTS = 200, 8, 6
_MOST_VALUES = 2**18  # in a round
_GATHERINGS, _STRONG = 3, 0.3  # the latter of the strongest value
_MARGINS = (1.002, 1.02, 1.1)


async def gather(turn: Turn, trial: Trial) -> Trial:
    """Put all that the strong steps hold into fewer, and move those for as long as that helps."""
    for _ in range(_GATHERINGS):
        point = turn.kept(trial)
        strongest = np.argsort(-np.abs(point))
        is_strong = np.abs(point) > _STRONG * np.abs(point).max()
        shapes = []
        for count in sorted({1, max(is_strong.sum() // 2, 1), max(is_strong.sum() - 1, 1)}):
            peaks = np.zeros_like(point)
            peaks[strongest[:count]] = point[strongest[:count]]
            peaks *= size(point[is_strong]) / (size(peaks) or 1)
            for delay in (0, -1, 1, -3, 3):
                shapes.append(shape := peaks.copy())
                turn.steps(shape)[:] = np.roll(turn.steps(peaks), delay, axis=0)
                shape += point * (~is_strong & (shape == 0))
        found = [each for each in await turn.run(0.995 * np.array(shapes)) if each.failed]
        if not found:
            break
        # All are as dear, and the one that does most still fails when it is weakest.
        for share in (0.97, 0.9, 0.8):
            weaker = await turn.run(share * each.point for each in found) if found[1:] else []
            found = [each for each in weaker if each.failed] or found[:1]
        trial = cheapest(trial, await shrink(turn, found[0], 0.003))
    return trial


async def rearrange(turn: Turn, trial: Trial, effort: Effort) -> Trial:
    """For stand-ins. The laws' own surprise is free, so it picks among many shapes on a plane."""
    plane = await tangent(turn, trial, effort)
    if plane is None or plane.offset <= 0:
        return trial
    point, count = turn.kept(trial), min(_SHAPES, _MOST_VALUES // turn.space.size + _PARENTS)
    unseen = np.where(plane.normal == 0, point, 0)  # they may work through a jump

    def likeliest(shapes: Floats) -> Floats:
        shapes = shapes[shapes @ plane.normal > 0]
        shapes = shapes * (plane.offset / (shapes @ plane.normal))[:, None]
        inputs = turn.coordinates.inputs(turn.coordinates.clip(shapes + unseen))
        surprises = turn.space.measure(*inputs)[0][:, : trial.length].sum(axis=1)
        return shapes[np.argsort(surprises)[:_PARENTS]]

    shapes = [_concentrated(turn, plane, trial.length) for _ in range(count)]
    best = likeliest(np.array([point - unseen, *shapes]))
    for _ in range(_ROUNDS):
        changed = [_varied(turn, best[i % len(best)], trial.length) for i in range(count)]
        best = likeliest(np.vstack([best, changed]))
    found = cheapest(*await turn.run(np.outer(_MARGINS, best[0]) + unseen))
    return cheapest(trial, await shrink(turn, found, 0.003)) if found.failed else trial


def _concentrated(turn: Turn, plane: Plane, steps: int) -> Floats:
    """The plane's normal, but weak outside the steps that weigh most, or outside a window."""
    rng, is_strong = turn.rng, np.zeros(turn.space.size, bool)
    width, sizes = int(np.exp(rng.uniform(0, np.log(steps + 1)))), np.abs(plane.normal)
    if rng.random() < 0.5:
        is_strong[np.argsort(-sizes)[:width]] = True
    else:
        sums = np.convolve(turn.steps(sizes**2).sum(axis=1), np.ones(width), "valid")
        turn.steps(is_strong)[sums.argmax() :][:width] = True
    return plane.normal * np.where(is_strong, 1, np.exp(rng.uniform(-6, -1)))


def _varied(turn: Turn, shape: Floats, steps: int) -> Floats:
    rng, shape = turn.rng, shape.copy()
    factor, sizes = np.exp(rng.normal(0, rng.choice([0.1, 0.7]))), np.abs(shape)
    if rng.random() < 0.3:
        shape[sizes < rng.uniform(0.05, 0.7) * sizes.max()] *= factor
    else:
        turn.steps(shape)[rng.integers(steps) :][: rng.geometric(0.4)] *= factor
    return shape
