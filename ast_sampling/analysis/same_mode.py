"""Asks the simulator whether two failures are of one mode, where their looks do not settle it."""

import numpy as np

from ..core.arrays import Floats
from .grids import Bench, Trial

_MARGIN = 1.03  # since both ends lie on the very edge of failing
_MARGIN_IN_TIME = 1.2


def are_alike(bench: Bench, one: Trial, other: Trial, least: float) -> bool:
    """Whether they are at least this alike, and do not each need a moment of their own."""
    if one.label != other.label or one.signature @ other.signature < least:
        return False
    own, others = bench.pushes(one.grid), bench.pushes(other.grid)
    if not own.any() or (own * others).any():
        return True
    halfway = bench.delayed(own, round((_centre(others) - _centre(own)) / 2))
    return _fails_as(bench, _MARGIN_IN_TIME * halfway, one)


def are_connected(bench: Bench, one: Trial, other: Trial) -> bool:
    """Whether all on the way from one to the other fails, as they are or timed to fail together."""
    if one.label != other.label:
        return False
    early, late = sorted((one, other), key=lambda each: each.length)
    end = bench.pushes(late.grid)
    for delay in sorted({0, late.length - early.length}):
        start = bench.delayed(bench.pushes(early.grid), delay)
        way = (start + share * (end - start) for share in (0.5, 0.2, 0.8))
        if all(_fails_as(bench, _MARGIN * pushes, one) for pushes in way):
            return True
    return False


def _fails_as(bench: Bench, pushes: Floats, model: Trial) -> bool:
    trial = bench.attempt(bench.pushed(pushes))
    return trial is not None and trial.label == model.label


def _centre(pushes: Floats) -> float:
    return float(np.average(np.arange(len(pushes)), weights=(pushes**2).sum(axis=1)))
