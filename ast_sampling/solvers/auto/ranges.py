"""Moves for parameters that are ranges, where one place is as likely as another."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from ...core.arrays import Floats
from .boundary import cross
from .turns import Trial, Turn, cheapest, most_severe

_CLIMBS, _SLIDES, _BATCH = 2, 3, 6
_NEAREST, _FURTHEST, _EDGE = 0.02, 1.0, 0.499  # shares of a range
_FIRST_CUT = 0.1


async def calm(turn: Turn, trial: Trial) -> Trial:
    """The failure with as little of its disturbance as its parameters need."""
    if (still := await _undisturbed(turn, trial)).failed:
        return cheapest(trial, still)
    hit, _ = await cross(turn, replace(trial, point=turn.kept(trial)), still, 0.05)
    return cheapest(trial, hit)


async def slide(turn: Turn, trial: Trial) -> Trial:
    """Move in the ranges to where less of the same disturbance is enough."""
    if (still := await _undisturbed(turn, trial)).failed:
        return cheapest(trial, still)
    cut = _FIRST_CUT
    for _ in range(_SLIDES):
        points = _moved(turn, turn.kept(trial))
        points[:, turn.space.initial_size :] *= 1 - cut
        if (found := cheapest(*await turn.run(points))).cost < trial.cost:
            trial = await calm(turn, found)
        else:
            cut /= 2
    return trial


async def worsen(turn: Turn, trial: Trial) -> None:
    """Climb to a more severe failure."""
    for _ in range(_CLIMBS):
        trial = most_severe(trial, *await turn.run(_moved(turn, trial.point))) or trial


async def _undisturbed(turn: Turn, trial: Trial) -> Trial:
    point = trial.point.copy()
    turn.steps(point)[:] = 0
    return (await turn.run([point]))[0]


def _moved(turn: Turn, point: Floats) -> Floats:
    """Copies of `point` elsewhere in the ranges, by steps of many sizes that may end on an edge."""
    rng, columns = turn.rng, np.flatnonzero(turn.space.flat_parameters)
    reaches = np.exp(rng.uniform(np.log(_NEAREST), np.log(_FURTHEST), (_BATCH, 1)))
    steps = reaches * rng.standard_normal((_BATCH, len(columns)))
    # A step that leaves most parameters alone keeps the edges that have been reached.
    is_moved = rng.random(steps.shape) < rng.choice([0.0, 0.4, 1.0], (_BATCH, 1))
    is_moved[np.arange(_BATCH), rng.integers(len(columns), size=_BATCH)] = True
    shares = ndtr(point[columns])
    is_outward = (np.abs(shares - 0.5) > _EDGE) & (steps * (shares - 0.5) > 0)
    steps[is_outward & (is_moved.sum(axis=1, keepdims=True) == 1)] *= -1  # or it would not move
    points = np.tile(point, (_BATCH, 1))
    points[:, columns] = ndtri(np.clip(shares + steps * is_moved, 0, 1))
    return turn.coordinates.clip(points)
