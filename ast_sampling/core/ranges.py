"""Ranges: the laws under which no value is more surprising than another."""

import numpy as np

from .arrays import Bools, Floats
from .disturbances.base import Disturbance
from .disturbances.coordinate import FLAT_BOUND

NO_SURPRISE = 1e-6
"""What rounding may leave of a surprise of 0."""

_PROBES = (1.0, -1.0, FLAT_BOUND, -FLAT_BOUND)
_MOST_PROBED_CHANNELS = 16


def flat_channels(law: Disturbance, steps: int) -> Bools:
    """Whether each channel varies at no surprise, as a `Uniform` or equal categories do."""
    flags = []
    for part in law.parts():
        columns = np.eye(part.size) if 1 < part.size <= _MOST_PROBED_CHANNELS else ()
        if _is_flat(part, np.ones(part.size), steps):
            flags += [True] * part.size
        else:
            flags += [_is_flat(part, each, steps) for each in columns] or [False] * part.size
    return np.array(flags, bool)


def _is_flat(law: Disturbance, direction: Floats, steps: int) -> bool:
    if not (law.has_mode and law.size):
        return False
    varies = False
    with np.errstate(all="ignore"):
        for normal in _PROBES:
            actions = law.from_normal(np.tile(normal * direction, (1, steps, 1)))
            if not law.surprise(actions).max() < NO_SURPRISE:
                return False
            varies |= bool((actions != law.mode)[..., direction > 0].any())
    return varies


def severities(impact_speeds: Floats, distances: Floats) -> Floats:
    """Orders failures that are equally likely; the worst is highest, and 0 says nothing.

    Any impact is worse than a failure with none, which goes by how far past 0 its distance went.
    """
    depths = np.nan_to_num(-distances, nan=0.0, posinf=0.0).clip(min=0)
    return np.where(np.isnan(impact_speeds), depths / (1 + depths), 1 + impact_speeds)
