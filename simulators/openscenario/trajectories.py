"""OpenSCENARIO's trajectories: polylines, clothoids and clothoid splines, by length and by time."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import atan2, dist, hypot

import numpy as np

from . import positions
from .document import Element
from .roads import Place
from .roads.curves import Chain, Clothoid, Curve, Pose, interval, wrapped
from .roads.opendrive import read_clothoid

_SHAPES = ("Polyline", "Clothoid", "ClothoidSpline")
_SAME_POINT = 1e-9  # in metres


class Trajectory:
    """A path. It goes straight on past its ends, unless it is closed.

    Its knots are a polyline's vertices, or the ends of a spline's segments. Each has a distance
    along it, and may have a time and a heading of its own.
    """

    def __init__(
        self,
        line: Chain,
        knots: Sequence[float],
        times: Sequence[float] | None,
        headings: Sequence[float | None],
        is_closed: bool,
    ) -> None:
        self._line, self._knots, self._headings = line, knots, headings
        self.length, self.times, self.is_closed = line.length, times, is_closed
        self.is_oriented = any(heading is not None for heading in headings)
        self.start_time, self.end_time = (times[0], times[-1]) if times else (0.0, 0.0)

    def at(self, s: float) -> Pose:
        """The point at a distance along it, and the path's tangent there."""
        x, y, heading, _ = self._line.at(self._lapped(s))
        return x, y, wrapped(heading)

    def facing(self, s: float) -> float:
        """The heading that the vertices ask for, or the tangent where they ask for none."""
        return self._heading(*interval(self._knots, self._lapped(s)), s)

    def s_at(self, time: float) -> float:
        """It rests at its ends before its first time and after its last."""
        i, share = self._when(time)
        return self._knots[i] + share * (self._knots[i + 1] - self._knots[i])

    def pose_at(self, time: float) -> Pose:
        """The point and the heading at a time. Unlike `facing`, it can turn on the spot."""
        s = self.s_at(time)
        return *self.at(s)[:2], self._heading(*self._when(time), s)

    def speed_at(self, time: float) -> float:
        if self.times is None or not self.start_time <= time <= self.end_time:
            return 0.0
        i, _ = self._when(time)
        duration = self.times[i + 1] - self.times[i]
        return (self._knots[i + 1] - self._knots[i]) / duration if duration else 0.0

    def s_of(self, x: float, y: float) -> float:
        """The distance along it of its nearest point."""
        stations, points = self._outline
        chords, reach = np.diff(points), complex(x, y) - points[:-1]
        shares = np.clip((reach * chords.conj()).real / np.maximum(abs(chords) ** 2, 1e-18), 0, 1)
        i = int(abs(reach - shares * chords).argmin())
        low, high = stations[i : i + 2]
        guess = low + float(shares[i]) * (high - low)
        better = min(max(self._line.project(x, y, guess)[0], low), high)
        return min(guess, better, key=lambda s: dist(self._line.at(s)[:2], (x, y)))

    @cached_property
    def _outline(self) -> tuple[list[float], np.ndarray]:
        stations = [0.0]
        for start, curve in zip(self._line.starts, self._line.curves, strict=True):
            bend = max(abs(curve.at(0)[3]), abs(curve.at(curve.length)[3]))
            count = int(10 * bend * curve.length) + 1
            stations += [start + curve.length * (i + 1) / count for i in range(count)]
        return stations, np.array([complex(*self._line.at(s)[:2]) for s in stations])

    def _lapped(self, s: float) -> float:
        return s % self.length if self.is_closed and self.length else s

    def _when(self, time: float) -> tuple[int, float]:
        assert self.times is not None
        return interval(self.times, min(max(time, self.start_time), self.end_time))

    def _heading(self, i: int, share: float, s: float) -> float:
        first, last = self._headings[i : i + 2]
        if first is None or last is None:
            tangent = self.at(s)[2]
            first, last = (tangent if each is None else each for each in (first, last))
        return wrapped(first + min(max(share, 0), 1) * wrapped(last - first))


def read(element: Element, context: "positions.Context", start: Place | None = None) -> Trajectory:
    """From a <Trajectory>, or what holds one. A spline that names no start has it at `start`."""
    while element.tag != "Trajectory":
        element = element.child("Trajectory", "TrajectoryRef")
    shape, is_closed = element.child("Shape").child(*_SHAPES), element.flag("closed", False)
    if shape.tag == "Polyline":
        return _polyline(shape, context, is_closed)
    if shape.tag == "Clothoid":
        curves, times = _clothoid(shape, context)
    else:
        curves, times = _spline(shape, context, start)
    if is_closed and dist(curves[0].at(0)[:2], curves[-1].at(curves[-1].length)[:2]) > 0.1:
        element.refuse("is closed, but does not end where it starts")
    knots = list(accumulate((each.length for each in curves), initial=0.0))
    line = Chain(knots[:-1], curves, knots[-1])
    return Trajectory(line, knots, _clock(shape, times), [None] * len(knots), is_closed)


def _polyline(shape: Element, context: "positions.Context", is_closed: bool) -> Trajectory:
    if len(vertices := shape.children()) < 2:
        shape.refuse("needs two or more vertices")
    poses = [positions.vertex(each.child(), context) for each in vertices]
    times = _clock(shape, [_time(each, "time") for each in vertices])
    if is_closed and dist(poses[0][:2], poses[-1][:2]) > _SAME_POINT:
        poses.append(poses[0])
        if times and times[-1] > times[0]:
            shape.refuse("is closed and timed, so its last vertex must repeat its first")
        times = None
    knots, starts, lines = [0.0], [], []
    for (x0, y0, _), (x1, y1, _) in pairwise(poses):
        if (length := hypot(x1 - x0, y1 - y0)) > _SAME_POINT:
            starts.append(knots[-1])
            lines.append(Clothoid((x0, y0, atan2(y1 - y0, x1 - x0)), length, 0.0, 0.0))
        knots.append(knots[-1] + length * (length > _SAME_POINT))
    if not lines:  # it stands still
        place = positions.resolve(vertices[0].child(), context)
        starts, lines = [0.0], [Clothoid(place[:3], _SAME_POINT, 0.0, 0.0)]
    headings = [heading for _, _, heading in poses]
    return Trajectory(Chain(starts, lines, knots[-1]), knots, times, headings, is_closed)


def _clothoid(
    shape: Element, context: "positions.Context"
) -> tuple[list[Curve], list[float | None]]:
    curvature, length = shape.number("curvature"), shape.number("length")
    rate = shape.number("curvaturePrime", shape.number("curvatureDot", 0.0))
    start = positions.resolve(shape.child(), context)[:3]
    curve = read_clothoid(shape, start, curvature, curvature + rate * length, length)
    return [curve], [_time(shape, "startTime"), _time(shape, "stopTime")]


def _spline(
    shape: Element, context: "positions.Context", start: Place | None
) -> tuple[list[Curve], list[float | None]]:
    curves, pose = [], None if start is None else start[:3]
    if not (segments := shape.children()):
        shape.refuse("needs <ClothoidSplineSegment>")
    for segment in segments:
        if (position := segment.find()) is not None:
            pose = positions.resolve(position, context)[:3]
        if pose is None:
            segment.refuse("needs <PositionStart>, since no entity follows it here")
        ends = segment.number("curvatureStart"), segment.number("curvatureEnd")
        pose = pose[0], pose[1], pose[2] + segment.number("hOffset", 0.0)
        curves.append(curve := read_clothoid(segment, pose, *ends, segment.number("length")))
        pose = curve.at(curve.length)[:3]
    return curves, [*(_time(each, "timeStart") for each in segments), _time(shape, "timeEnd")]


def _time(element: Element, name: str) -> float | None:
    return element.number(name) if element.has(name) else None


def _clock(shape: Element, times: list[float | None]) -> list[float] | None:
    given = [time for time in times if time is not None]
    if len(given) < len(times):
        return None
    for before, after in pairwise(given):
        if after < before:
            shape.refuse(f"goes back in time, from {before:g} s to {after:g} s")
    return given
