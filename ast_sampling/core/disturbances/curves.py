"""Curves through evenly spaced control points, and the control points of a curve.

Both are (..., points or steps). Control point k is the curve's value at step k * every.
"""

from typing import Literal, TypeAlias

import numpy as np

from ..arrays import Floats, Ints

Between: TypeAlias = Literal["constant", "linear", "pchip"]
_LOOK_AHEAD = {"constant": 0, "linear": 1, "pchip": 2}
_LEVEL = 1e-7  # a slope under this share of a span's rise is rounding


def drawn_at(between: Between, every: int, steps: int) -> Ints:
    """The step that first needs each control point, for all that are needed."""
    ahead, points = _LOOK_AHEAD[between], np.arange(steps // every + 3)
    first = np.maximum((points - ahead) * every + bool(ahead), points)
    return first[first < steps]


def charged_at(between: Between, every: int, steps: int) -> Ints:
    """The step from which the curve heads for each control point."""
    return drawn_at("linear" if between == "pchip" else between, every, steps)


def values_at(between: Between, every: int, points: Floats, steps: Ints) -> Floats:
    span, offset = np.divmod(steps, every)

    def point(ahead: int) -> Floats:
        return points[..., np.clip(span + ahead, 0, points.shape[-1] - 1)]

    if between == "constant":
        return point(0)
    rise, share = point(1) - point(0), offset / every
    if between == "linear":
        return point(0) + share * rise
    leaving, rising, arriving = _hermite(share)
    # Step 1 comes before the third point is drawn.
    end_slope = _slope(rise, point(2) - point(1)) * (steps > 1)
    start_slope = _slope(point(0) - point(-1), rise)
    return point(0) + leaving * start_slope + rising * rise + arriving * end_slope


def points_of(between: Between, every: int, values: Floats, rest: Floats) -> Floats:
    """A curve may be cut short, and go on at `rest`. Its last span then shows where it headed."""
    steps = values.shape[-1]
    points = np.broadcast_to(rest[..., None], (*values.shape[:-1], steps // every + 4)).copy()
    points[..., : -(-steps // every)] = values[..., ::every]
    if between != "constant":
        is_disturbed = values != rest[..., None]
        last = (is_disturbed * np.arange(steps)).max(axis=-1, keepdims=True)
        _complete(between, every, points, values, last)
    return points[..., : len(drawn_at(between, every, steps))]


def _complete(between: Between, every: int, points: Floats, values: Floats, last: Ints) -> None:
    """Sets the control points that follow step `last`."""
    span, offset = np.divmod(last, every)

    def point(ahead: int) -> Floats:
        return np.take_along_axis(points, np.maximum(span + ahead, 0), -1)

    def value(at: Ints | int) -> Floats:
        return np.take_along_axis(values, np.maximum(span * every + at, 0), -1)

    if between == "linear":
        rise = _ratio(value(offset) - point(0), offset / every)
        np.put_along_axis(points, span + 1, np.where(offset, point(0) + rise, point(1)), -1)
        return

    before, inside = point(0) - point(-1), (every + 1) // 2
    leaving, rising, arriving = _hermite(np.array(inside / every))
    earlier = leaving * _slope(point(-1) - point(-2), before) + rising * before
    start_slope = (value(inside - every) - point(-1) - earlier) / arriving * (span > 0)

    def equation(at: Ints) -> tuple[Floats, Floats, Floats]:
        """The weights of the span's rise and end slope in a step's value, and their sum."""
        leaving, rising, arriving = _hermite(at / every)
        arriving = arriving * (span * every + at > 1)
        return rising, arriving, value(at) - point(0) - leaving * start_slope

    (a, b, near), (c, d, far) = equation((offset + 1) // 2), equation(offset)
    rise = np.where(offset > 1, _ratio(near * d - far * b, a * d - b * c), _ratio(far, c))
    rise = _next_rise(
        before, start_slope, np.where(offset, rise, _turn(before, point(1) - point(0)))
    )
    end = point(0) + rise
    after = _next_rise(rise, _ratio(far - c * rise, d), _turn(rise, point(2) - end))
    np.put_along_axis(points, span + np.arange(1, 3), np.concatenate([end, end + after], -1), -1)


def _hermite(share: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights of a span's first slope, its rise and its last slope."""
    return share * (1 - share) ** 2, share**2 * (3 - 2 * share), share**2 * (share - 1)


def _slope(before: Floats, after: Floats) -> Floats:
    """The harmonic mean, which never overshoots (Fritsch and Butland 1984)."""
    return _ratio(2 * np.maximum(before * after, 0), before + after)


def _next_rise(before: Floats, slope: Floats, if_level: Floats) -> Floats:
    """The inverse of `_slope`."""
    is_sloped = slope * before > _LEVEL * before**2
    return np.where(is_sloped, _ratio(slope * before, 2 * before - slope), if_level)


def _turn(before: Floats, wanted: Floats) -> Floats:
    """The rise nearest to `wanted` that leaves the curve level between the two."""
    return np.where(before * wanted > 0, 0.0, wanted)


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below == 0, np.inf, below)
