"""Plane curves by arc length, in plain floats, since they are evaluated at every step."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import atan2, ceil, cos, hypot, inf, remainder, sin, sqrt, tau
from typing import Protocol

import numpy as np

Pose = tuple[float, float, float]
Point = tuple[float, float, float, float]
"""x, y, heading and curvature."""
Coefficients = tuple[float, float, float, float]

MOST_LENGTH, MOST_TURN = 1e6, 1e3  # of one curve, in metres and radians
_KNOT_TURN = 0.1  # within which three Gauss points integrate a clothoid to about 1e-9 of its length
_GAUSS = ((0.5 - sqrt(0.15), 5 / 18), (0.5, 8 / 18), (0.5 + sqrt(0.15), 5 / 18))


class Curve(Protocol):
    length: float

    def at(self, s: float) -> Point: ...


class Clothoid:
    """Curvature changes evenly along it. Lines and arcs are the cases where it does not change."""

    def __init__(self, start: Pose, length: float, curvature: float, end_curvature: float) -> None:
        self.length, self._heading, self._curvature = length, start[2], curvature
        self._rate = (end_curvature - curvature) / length
        self._knots, self._spacing = [start[:2]], length
        if self._rate:
            count = ceil(length * max(abs(curvature), abs(end_curvature)) / _KNOT_TURN) + 3
            self._spacing = length / count
            for knot in range(count - 1):
                self._knots.append(self._from_knot(knot, (knot + 1) * self._spacing))

    def at(self, s: float) -> Point:
        curvature, rate = self._curvature, self._rate
        if rate:
            knot = min(max(int(s / self._spacing), 0), len(self._knots) - 1)
            x, y = self._from_knot(knot, s)
            return x, y, self._heading + s * (curvature + rate * s / 2), curvature + rate * s
        x, y = self._knots[0]
        half = curvature * s / 2
        chord, middle = s * sin(half) / half if half else s, self._heading + half
        return x + chord * cos(middle), y + chord * sin(middle), middle + half, curvature

    def _from_knot(self, knot: int, s: float) -> tuple[float, float]:
        (x, y), start = self._knots[knot], knot * self._spacing
        for share, weight in _GAUSS:
            along = start + share * (s - start)
            heading = self._heading + along * (self._curvature + self._rate * along / 2)
            x += weight * (s - start) * cos(heading)
            y += weight * (s - start) * sin(heading)
        return x, y


class CubicCurve:
    """The points (u(p), v(p)) in the frame of `start`, for p from 0 to `end`.

    With no `end`, it goes on until it has its length, which needs u(p) = p.
    """

    def __init__(
        self, start: Pose, length: float, u: Coefficients, v: Coefficients, end: float | None
    ) -> None:
        self.length, self._start, self._u, self._v = length, start, u, v
        p = np.linspace(0, length if end is None else end, min(ceil(length * 4), 20_000) + 65)
        middles = (p[1:] + p[:-1]) / 2
        speeds = np.hypot(*(b + middles * (2 * c + 3 * d * middles) for _, b, c, d in (u, v)))
        s = np.concatenate([[0], np.cumsum(speeds * np.diff(p))])
        self.true_length = length if end is None else float(s[-1])
        self._p, self._s = p.tolist(), s.tolist()
        slopes = [b + p * (2 * c + 3 * d * p) for _, b, c, d in (v, u)]
        self._headings = np.unwrap(np.arctan2(*slopes)).tolist()

    def at(self, s: float) -> Point:
        s *= self.true_length / self.length  # so that it ends where the next curve starts
        i, share = interval(self._s, s)
        p = self._p[i] + share * (self._p[i + 1] - self._p[i])
        (u, du, ddu), (v, dv, ddv) = cubic(self._u, p), cubic(self._v, p)
        x, y, heading = self._start
        x, y = shifted(x, y, heading, u, v)
        turn = self._headings[i] + wrapped(atan2(dv, du) - self._headings[i])
        return x, y, heading + turn, (du * ddv - dv * ddu) / (hypot(du, dv) ** 3 or 1.0)


class Chain:
    """Curves end to end, with a heading that does not jump by turns. Straight past its ends."""

    def __init__(self, starts: Sequence[float], curves: Sequence[Curve], length: float) -> None:
        self.starts, self.curves, self.length = list(starts), list(curves), length
        self._turns = [0.0]
        for before, after in pairwise(curves):
            jump = before.at(before.length)[2] + self._turns[-1] - after.at(0)[2]
            self._turns.append(tau * round(jump / tau))

    def at(self, s: float) -> Point:
        if 0 <= s <= self.length:
            i = (bisect_right(self.starts, s) or 1) - 1
            x, y, heading, curvature = self.curves[i].at(s - self.starts[i])
            return x, y, heading + self._turns[i], curvature
        end = 0.0 if s < 0 else self.length
        x, y, heading, _ = self.at(end)
        return x + (s - end) * cos(heading), y + (s - end) * sin(heading), heading, 0.0

    def joint_after(self, s: float, direction: int) -> float:
        """The next s at which two curves meet, or an infinite one."""
        i = bisect_right(self.starts, s) if direction > 0 else bisect_left(self.starts, s) - 1
        return self.starts[i] if 0 <= i < len(self.starts) else direction * inf

    def project(self, x: float, y: float, s: float) -> tuple[float, float, Point]:
        """The s and t of a point, by Newton's method from a near `s`, and the curve there."""
        for _ in range(30):
            point = foot_x, foot_y, heading, curvature = self.at(s)
            dx, dy, forward, left = x - foot_x, y - foot_y, cos(heading), sin(heading)
            along, t = dx * forward + dy * left, dy * forward - dx * left
            if -1e-7 < along < 1e-7:
                break
            s += along / max(1 - curvature * t, 0.2)
        return s, t, point

    def stations(self, spacing: float) -> list[float]:
        """Values of s from end to end, at most `spacing` apart."""
        return np.linspace(0, self.length, ceil(self.length / spacing) + 1).tolist()


class Profile:
    """A function of s in cubic pieces, as OpenDRIVE gives widths. It is 0 before the first."""

    def __init__(self, pieces: Sequence[tuple[float, Coefficients]]) -> None:
        self.starts, self._pieces = [start for start, _ in pieces], [each for _, each in pieces]

    def is_constant(self, start: float) -> bool:
        level = (self.at(start)[0], 0.0, 0.0, 0.0)
        return all(each == level for each in self._pieces)

    def at(self, s: float) -> tuple[float, float, float]:
        """Its value, and its first two derivatives."""
        i = bisect_right(self.starts, s) - 1
        return cubic(self._pieces[i], s - self.starts[i]) if i >= 0 else (0.0, 0.0, 0.0)


def cubic(coefficients: Coefficients, p: float) -> tuple[float, float, float]:
    a, b, c, d = coefficients
    return a + p * (b + p * (c + p * d)), b + p * (2 * c + 3 * d * p), 2 * c + 6 * d * p


def interval(knots: Sequence[float], value: float) -> tuple[int, float]:
    """Which interval of rising `knots` holds `value`, and how far through. The outer run on."""
    i = min(max(bisect_right(knots, value) - 1, 0), len(knots) - 2)
    span = knots[i + 1] - knots[i]
    return i, (value - knots[i]) / span if span else float(value >= knots[i])


def shifted(x: float, y: float, heading: float, ahead: float, left: float) -> tuple[float, float]:
    forward, across = cos(heading), sin(heading)
    return x + ahead * forward - left * across, y + ahead * across + left * forward


def wrapped(angle: float) -> float:
    return remainder(angle, tau)
