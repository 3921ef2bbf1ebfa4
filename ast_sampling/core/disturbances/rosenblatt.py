"""Between standard normals and a mixture of Gaussians, a channel at a time (Rosenblatt 1952).

For n points and k components, `weights` is (n, k), `means` (n, k, channels), and `roots` holds
each component's lower Cholesky factor. Both directions also give the weights given the point.
"""

import math

import numba
import numpy as np

from ..arrays import Floats
from .quantiles import LARGEST_NORMAL, normal_between

_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


def points_at(
    normals: Floats, weights: Floats, means: Floats, roots: Floats
) -> tuple[Floats, Floats]:
    points = np.clip(normals, -LARGEST_NORMAL, LARGEST_NORMAL).astype(float, order="C")
    weights = np.array(weights, order="C")
    _sweep(points, weights, np.array(means, order="C"), np.array(roots, order="C"), True)
    return points, weights


def measured(
    points: Floats, weights: Floats, means: Floats, roots: Floats
) -> tuple[Floats, Floats, Floats]:
    """The probabilities on either side of each value, the log densities, and the weights."""
    points, weights = np.array(points, float, order="C"), np.array(weights, order="C")
    tails, log_densities = _sweep(
        points, weights, np.array(means, order="C"), np.array(roots, order="C"), False
    )
    return tails, log_densities, weights


def normals_of(tails: Floats) -> Floats:
    tails = np.maximum(tails, 1e-300)
    return normal_between(tails[..., 0], tails[..., 1])


@numba.njit(cache=True)
def _sweep(
    points: Floats, weights: Floats, means: Floats, roots: Floats, is_drawn: bool
) -> tuple[Floats, Floats]:
    """Conditions `weights` and `means` in place. If `is_drawn`, `points` come as normals."""
    (count, size), components = points.shape, len(roots)
    tails, log_densities = np.zeros((count, size, 2)), np.zeros(count)
    logs = np.empty(components)
    for row in range(count):
        for channel in range(size):
            own, centres, spreads = weights[row], means[row, :, channel], roots[:, channel, channel]
            if is_drawn:
                points[row, channel] = _quantile(points[row, channel], own, centres, spreads)
            else:
                for side in range(2):
                    sign = 2.0 * side - 1
                    beyond, _ = _tail(points[row, channel], sign, own, centres, spreads)
                    tails[row, channel, side] = beyond
            for k in range(components):
                score = (points[row, channel] - centres[k]) / spreads[k]
                logs[k] = np.log(own[k] / (spreads[k] * _ROOT_2_PI)) - score**2 / 2
                for later in range(channel + 1, size):
                    means[row, k, later] += roots[k, later, channel] * score
            top = logs.max()
            for k in range(components):
                own[k] = math.exp(logs[k] - top)
            log_densities[row] += top + np.log(own.sum())
            own /= own.sum()
    return tails, log_densities


@numba.njit(cache=True)
def _tail(
    value: float, sign: float, weights: Floats, centres: Floats, spreads: Floats
) -> tuple[float, float]:
    """The probability beyond `value` on the side of `sign`, and the density there."""
    beyond = density = 0.0
    for k in range(len(weights)):
        score = sign * (value - centres[k]) / spreads[k]
        beyond += weights[k] * math.erfc(score / _ROOT_2) / 2
        density += weights[k] * math.exp(-(score**2) / 2) / (spreads[k] * _ROOT_2_PI)
    return beyond, density


@numba.njit(cache=True)
def _quantile(normal: float, weights: Floats, centres: Floats, spreads: Floats) -> float:
    """Newton's method on the log of the nearer tail, between the components' own quantiles."""
    sign, wanted = math.copysign(1.0, normal), math.erfc(abs(normal) / _ROOT_2) / 2
    low, high, value = math.inf, -math.inf, 0.0
    for k in range(len(weights)):
        own = centres[k] + normal * spreads[k]
        low, high, value = min(low, own), max(high, own), value + weights[k] * own
    tolerance = 1e-13 * (spreads.min() + abs(value))
    for _ in range(200):
        beyond, density = _tail(value, sign, weights, centres, spreads)
        low, high = (value, high) if sign * (beyond - wanted) > 0 else (low, value)
        move = math.inf
        if beyond > 0 and density > 0:
            move = sign * math.log(beyond / wanted) * beyond / density
        if not (abs(move) > tolerance and high - low > tolerance):
            break
        value = value + move if low < value + move < high else (low + high) / 2
    return value
