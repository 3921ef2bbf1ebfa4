"""Small regions of failure inside ranges, each at the bottom of its own basin of the distance.

Levels and cooling lead to the widest basin or to the ends of the ranges, and pass these by. The
starts are picked by nearest-better clustering (Preuss, Niching the CMA-ES, 2010).
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from ...core.arrays import Bools, Floats, Ints
from ...core.episodes import Episodes
from ...core.space import Space
from .chains import FAILED, scores_of
from .mixture import Mixture
from .trials import Trials

_STARTS, _BROOD = 8, 6
_EPISODES_A_START = 70
_FIRST_STEP = 0.2
_NEAR_MISS = 0.05  # of the median distance


def range_inputs(space: Space) -> Ints:
    """The inputs that are ranges of the scenario. Flat noise at every step is none."""
    flags = [space.flat_parameters[: space.initial_size]]
    flags += [space.flat_channels] if space.horizon == 1 else []
    return np.flatnonzero(np.concatenate(flags))


def are_islands(trials: Trials, failures: Floats) -> Bools:
    """Whether each is gone when it is moved towards the nearer ends of the ranges."""
    moved = failures.copy()
    moved[:, range_inputs(trials.space)] *= 2
    return ~trials.run(moved).failed


def has_valley(trials: Trials, points: Floats, episodes: Episodes) -> bool:
    """Whether some of these unbiased draws all but fail, and more disturbance leads away again.

    A thin band of failures may then lie among ordinary episodes, where no tail would show it.
    """
    rows = np.flatnonzero(episodes.survived & ~episodes.ruled_out & (episodes.distances > 0))
    if not len(rows):
        return False
    distances = episodes.distances[rows]
    usual = np.median(distances)
    closest = np.argsort(distances)[:3]
    moved = points[rows[closest[distances[closest] < _NEAR_MISS * usual]]]
    moved[:, np.setdiff1d(range(trials.space.size), range_inputs(trials.space))] *= 1.6
    return len(moved) > 0 and bool((scores_of(trials.run(moved)) > usual / 4).all())


def islands(trials: Trials, points: Floats, episodes: Episodes, allowance: int) -> Mixture | None:
    """Components at the failures that descents from these unbiased draws find, if any is one."""
    floor, ranges = trials.left - allowance + _STARTS, range_inputs(trials.space)
    scores = np.where(episodes.ruled_out, np.inf, scores_of(episodes))
    count = min(max((trials.left - floor) // _EPISODES_A_START, 2), _STARTS)
    starts = _isolated(ndtr(points[:, ranges]), scores)[:count]
    points, scores, steps = points[starts], scores[starts], np.full(len(starts), _FIRST_STEP)
    while len(live := np.flatnonzero((scores > FAILED) & (steps > 1e-4))):
        if trials.left - floor < _BROOD * len(live):
            break
        broods = np.repeat(points[live, None], _BROOD, axis=1)
        moves = trials.rng.standard_normal((len(live), _BROOD // 2, len(ranges)))
        broods[..., ranges] += steps[live, None, None] * np.hstack([moves, -moves])
        tried = scores_of(trials.run(broods.reshape(-1, points.shape[1]))).reshape(-1, _BROOD)
        gains = tried.min(axis=1) < scores[live]
        points[live[gains]] = broods[gains, tried[gains].argmin(axis=1)]
        scores[live[gains]] = tried[gains].min(axis=1)
        steps[live] *= np.where(gains, 1.0, 0.5)
    points, steps = points[scores == FAILED], steps[scores == FAILED, None]
    if not (len(points) and are_islands(trials, points).any()):
        return None
    is_range = np.isin(np.arange(trials.space.size), ranges)
    spreads = (np.where(is_range, factor * steps, 1) for factor in (0.3, 0.7, 1.5))
    return Mixture.blend([Mixture.at(points * is_range, spread=each) for each in spreads])


def _isolated(places: Floats, scores: Floats) -> Ints:
    """The closer half of the rows, with those that lie furthest from a better one first."""
    order = np.argsort(scores)[: len(scores) // 2]
    order = order[scores[order] < np.inf]
    apart = cdist(places[order], places[order])
    apart[np.triu_indices(len(order))] = np.inf
    return order[np.argsort(-apart.min(axis=1, initial=np.inf), kind="stable")]
