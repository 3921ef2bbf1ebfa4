"""A stored trace as columns of one length, whatever the simulator gave."""

import math

import numpy as np

from ..core.arrays import Array, Floats, Tree, leaves
from ..core.signals import Actor, finer_signals, flat_signals


def trace_length(trace: Tree) -> int:
    return max((len(values) for _, values in leaves(trace)), default=0)


def signals_of(trace: Tree, steps: int) -> dict[str, Floats]:
    """Each signal's first `steps` values. NaN stands where it has none, or an infinite one."""
    return {name: _fitted(values, steps) for name, values in flat_signals(trace).items()}


def every_row_of(trace: Tree, steps: int) -> dict[str, Floats]:
    """The same with all the rows of each, so some may have a multiple of `steps`."""
    finer = finer_signals(trace).items()
    return signals_of(trace, steps) | {
        name: _fitted(every.ravel(), steps * every.shape[1]) for name, every in finer
    }


def poses_of(actor: Actor, signals: dict[str, Floats], steps: int) -> Floats:
    """(steps, 3): x, y and heading. An actor whose signals are blank or missing is absent: NaN."""
    blank = np.full(steps, np.nan)
    given = {"": blank} | dict.fromkeys(_sources(actor), blank) | signals
    poses = np.column_stack(actor.poses(given))
    return np.where(np.isnan(poses).any(axis=1, keepdims=True), np.nan, poses)


def finest_poses(actor: Actor, trace: Tree, steps: int) -> Floats:
    """`poses_of` at every row, if the actor's signals all have as many. Otherwise at every step."""
    own = {
        name: each for name, each in every_row_of(trace, steps).items() if name in _sources(actor)
    }
    if len(counts := set(map(len, own.values()))) == 1:
        return poses_of(actor, own, counts.pop())
    return poses_of(actor, signals_of(trace, steps), steps)


def poses_at(actor: Actor, trace: Tree, steps: float) -> Floats:
    """(3,): after that many steps, between two rows. It moves as `core.severity` takes it to."""
    whole = max(math.ceil(steps), 1)
    poses = finest_poses(actor, trace, whole)
    rows = steps * len(poses) / whole
    row = max(math.ceil(rows) - 1, 0)
    back = np.nan_to_num(poses[max(row - 1, 0)] - poses[row]) * [1, 1, 0]
    return poses[row] + back * (row + 1 - rows)


def _sources(actor: Actor) -> list[str]:
    sources = (actor.x, actor.y, actor.heading, actor.present)
    return [each for each in sources if isinstance(each, str)]


def _fitted(values: Array, steps: int) -> Floats:
    fitted = np.full(steps, np.nan)
    fitted[: len(values)] = values[:steps]
    return np.where(np.isinf(fitted), np.nan, fitted)
