"""Asks the simulator whether two failures are of one mode, where their looks do not settle it."""

import numpy as np

from ..core.arrays import Floats
from .grids import FailingGrid, GridRunner

_MARGIN = 1.03  # since both ends lie on the very edge of failing
_MARGIN_IN_TIME = 1.2


def are_alike(runner: GridRunner, one: FailingGrid, other: FailingGrid, least: float) -> bool:
    """Whether they are at least this alike, and do not each need a moment of their own."""
    if one.label != other.label or one.signature @ other.signature < least:
        return False
    own, others = runner.pushes(one.grid), runner.pushes(other.grid)
    if not own.any() or (own * others).any():
        return True
    halfway = runner.delayed(own, round((_centre(others) - _centre(own)) / 2))
    return _fails_as(runner, _MARGIN_IN_TIME * halfway, one)


def are_connected(runner: GridRunner, one: FailingGrid, other: FailingGrid) -> bool:
    """Whether all on the way from one to the other fails, as they are or timed to fail together."""
    if one.label != other.label:
        return False
    early, late = sorted((one, other), key=lambda each: each.length)
    end = runner.pushes(late.grid)
    for delay in sorted({0, late.length - early.length}):
        start = runner.delayed(runner.pushes(early.grid), delay)
        way = (start + share * (end - start) for share in (0.5, 0.2, 0.8))
        if all(_fails_as(runner, _MARGIN * pushes, one) for pushes in way):
            return True
    return False


def _fails_as(runner: GridRunner, pushes: Floats, model: FailingGrid) -> bool:
    trial = runner.attempt(runner.pushed(pushes))
    return trial is not None and trial.label == model.label


def _centre(pushes: Floats) -> float:
    return float(np.average(np.arange(len(pushes)), weights=(pushes**2).sum(axis=1)))
