"""Reaches failures without the distance: amplify the disturbance, then turn it back down.

It meets each mode about in proportion to its probability, even one that the distance hides.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaincinv, log_ndtr, ndtri

from .chains import FAILED, Chains, Population, scores_of
from .trials import Trials

_SCALES = (1.5, 2.2, 3.3, 5.0, 8.0)
_ENOUGH_FAILING, _TOO_MANY_ERRORS = 0.06, 0.5
_KEPT = 0.2
_MILDER, _TRIED_MILDER = 0.8, 30
_SHARE_TO_MEET = 1 / 7
_FEWEST_IN_A_STAGE = 15
_MOST_PROBES = 200  # fewer than the errors in a row that would end the estimate


def cool(trials: Trials, allowance: int) -> Population:
    """Failures, whose scale is 1 if `allowance` episodes were enough to get there.

    Their probability is too low if some of them would survive a larger disturbance.
    """
    floor, chains = trials.left - allowance, Chains(trials)
    failures = _heat(trials, min(allowance // 8, trials.most_held))
    caution = 1.0
    while len(failures) and (left := trials.left - floor) >= 2 * _FEWEST_IN_A_STAGE:
        # Stages are planned as if the failures lay beyond a plane, this far from the origin.
        now = min(failures.probability, 0.3)
        depth = -failures.scale * ndtri(now)
        stages = (log_ndtr(-depth) - math.log(now)) / math.log(_KEPT) / caution
        size = min(max(int(left / (2 * stages + 3)), _FEWEST_IN_A_STAGE), trials.most_held)
        failures = chains.refill(failures, size, FAILED)
        if failures.scale == 1:
            break
        scale = max(float(-depth / ndtri(now * _KEPT**caution)), 1.0)
        tried = failures[trials.rng.permutation(len(failures))[:size]]
        episodes = trials.run(scale * tried.points)
        if episodes.failed.any():
            tried = replace(tried, episodes=episodes, scale=scale)
            failures = tried.narrowed(episodes.failed)
        caution = min(caution * (0.7 if episodes.failed.mean() < _KEPT / 4 else 1.3), 1.0)
    return failures


def are_unheralded(trials: Trials, failures: Population) -> bool:
    """Whether many of these, made a little milder, are no closer than ordinary episodes come."""
    count = min(len(failures), _TRIED_MILDER, trials.left // 10)
    if not count:
        return False
    points = failures[trials.rng.permutation(len(failures))[:count]].points
    milder = scores_of(trials.run(_MILDER * failures.scale * points))
    close = np.quantile(scores_of(trials.run_nominal(count)[1]), 0.2, method="lower")
    return bool((milder > close).mean() > 0.25)


def radius_to_meet(probability: float, size: int) -> float:
    """The norm at which one direction in seven fails, if the failures lie beyond a plane."""
    half = max(size - 1, 1) / 2
    cosine = 2 * betaincinv(half, half, 1 - _SHARE_TO_MEET) - 1
    return float(-ndtri(min(max(probability, 1e-15), 0.02)) / cosine)


def amplify(trials: Trials, count: int, scale: float) -> tuple[Population, float]:
    """The failures among `count` draws at this multiple, and the share that ended in an error."""
    points = trials.rng.standard_normal((count, trials.space.size))
    episodes = trials.run(scale * points)
    drawn = replace(Population.of(points, episodes), scale=scale)
    return drawn.narrowed(episodes.failed), float(episodes.errored.mean())


def _heat(trials: Trials, count: int) -> Population:
    """The failures among `count` episodes, at the least scale that gives enough, or the best."""
    probes = []
    for scale in _SCALES:
        failures, errors = amplify(trials, min(count // 3 + 1, _MOST_PROBES), scale)
        probes.append((failures, errors))
        if failures.probability >= _ENOUGH_FAILING or errors > _TOO_MANY_ERRORS:
            break
    best, errors = max(probes, key=lambda probe: len(probe[0]))
    is_usable = len(best) and errors <= _TOO_MANY_ERRORS
    return amplify(trials, count, best.scale)[0] if is_usable else best
