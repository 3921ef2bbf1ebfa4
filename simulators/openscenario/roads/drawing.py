"""A road's lanes as the strips that a report draws."""

from collections.abc import Iterator
from itertools import groupby
from math import ceil

import numpy as np

from ast_sampling import Lane

from .road import Road

_NOT_FOR_VEHICLES = {"border", "curb", "median", "none", "rail", "shoulder", "sidewalk", "walking"}
_TOLERANCE = 0.04  # in metres
_WIDTH_STEP = 0.25  # a strip has one width, so a lane that widens is drawn as several


def strips_of(road: Road) -> Iterator[Lane]:
    for section in road.sections:
        count = ceil(section.end - section.start) * (not (road.is_straight and section.is_even))
        corners = [s for s in road.line.starts if section.start < s < section.end]
        stations = np.union1d(np.linspace(section.start, section.end, count + 2), corners).tolist()
        x, y, heading, _ = np.array([road.line.at(s) for s in stations]).T
        for number, lane in section.lanes.items():
            if lane.type in _NOT_FOR_VEHICLES:
                continue
            t, _, widths = np.array([section.span(number, s) for s in stations]).T
            points = np.column_stack([x - t * np.sin(heading), y + t * np.cos(heading)])
            steps, first = np.round((widths[1:] + widths[:-1]) / 2 / _WIDTH_STEP).tolist(), 0
            for step, run in groupby(steps):
                last = first + len(list(run))
                if step > 0:
                    width = round(float(widths[first : last + 1].mean()), 3)
                    yield Lane(_thinned(points[first : last + 1]).round(3).tolist(), width)
                first = last


def _thinned(points: np.ndarray) -> np.ndarray:
    """The few of them that stay within the tolerance of all, by Douglas and Peucker's method."""
    kept, spans, z = {0, len(points) - 1}, [(0, len(points) - 1)], points @ [1, 1j]
    while spans:
        first, last = spans.pop()
        chord, reach = z[last] - z[first], z[first : last + 1] - z[first]
        errors = abs((reach / chord).imag * abs(chord) if abs(chord) > _TOLERANCE else reach)
        if errors.max() > _TOLERANCE:
            kept.add(worst := first + int(errors.argmax()))
            spans += [(first, worst), (worst, last)]
    return points[sorted(kept)]
