"""Follows the distance downhill inside ranges, from an episode that came close to failing."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Bools, Floats
from ..core.disturbances.coordinate import FLAT_BOUND
from ..core.disturbances.quantiles import normal_between, tail_probability
from ..core.episodes import Episodes

REACHES = (0.5, 1.1, 2.0)
"""The steps that are tried, in lengths of the one that a slope says would just fail."""

_NUDGE = 0.01  # of a range
_WORTHWHILE = 0.9  # of the distance before


def step_down(
    run: Callable[[Floats], Episodes], normals: Floats, distance: float, is_flat: Bools
) -> tuple[Floats, Episodes] | None:
    """One Newton step from `normals`, (size,). None if it failed, or came hardly any closer."""

    def normals_at(shares: Floats) -> Floats:
        shares = shares.clip(0, 1)
        moved = normal_between(shares, 1 - shares).clip(-FLAT_BOUND, FLAT_BOUND)
        return np.where(is_flat, moved, normals)

    start = np.where(normals > 0, 1 - tail_probability(normals), tail_probability(normals))
    nudges = np.diag(np.where(start < 0.5, _NUDGE, -_NUDGE))[is_flat]
    if (nudged := run(normals_at(start + nudges))).failed.any():
        return None
    rises = np.nan_to_num(nudged.distances - distance, posinf=0.0, neginf=0.0) * ~nudged.ruled_out
    slope = rises @ nudges / _NUDGE**2
    slope[np.where(slope > 0, normals <= -FLAT_BOUND, normals >= FLAT_BOUND)] = 0  # at its end
    if not 0 < slope @ slope < np.inf:
        return None
    points = normals_at(start - np.outer(REACHES, slope * distance / (slope @ slope)))
    row = (episodes := run(points)).ranking()[:1]
    is_closer = episodes.survived[row] & (episodes.distances[row] < _WORTHWHILE * distance)
    return (points[row], episodes[row]) if is_closer[0] else None
