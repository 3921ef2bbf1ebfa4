"""Lays out a line chart for templates/figures.html to draw.

Positions are percentages of the plot, so a chart takes any size while its text keeps its own.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Floats

_BUCKETS = 200
_ROUNDING = 1e-10
_LARGEST = 1e300  # so that no span overflows


class Line(NamedTuple):
    """`style` is a CSS class. With `is_held`, each value lasts until the next x.

    `name` stands before its value where a reader points at the chart.
    """

    style: str
    x: Floats
    y: Floats
    is_held: bool = False
    name: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool = False
    is_count: bool = False

    @classmethod
    def around(cls, values: Floats, may_be_log: bool) -> Self:
        values = np.clip(values[np.isfinite(values)], -_LARGEST, _LARGEST)
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        if may_be_log and 0 < 20 * low < high:
            return cls(low / 1.3, high * 1.3, is_log=True)
        is_flat = high - low <= 1e-9 * max(abs(low), abs(high)) + 1 / _LARGEST
        margin = max(0.1 * abs(high), 1.0) if is_flat else 0.07 * (high - low)
        return cls(low - margin, high + margin)

    def place(self, values: Floats | float) -> Floats:
        """From 0 at the low end to 100 at the high end."""
        scale = np.log10 if self.is_log else np.asarray
        low, high = scale(self.low), scale(self.high)
        return np.round((scale(np.clip(values, self.low, self.high)) - low) / (high - low) * 100, 2)

    def ticks(self) -> list[tuple[float, str]]:
        """A few round values: where each one is, and its label."""
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            digits = (1, 3) if len(powers) <= 3 else (1,)
            values = [d * 10.0**power for power in powers[:: len(powers) // 6 + 1] for d in digits]
        else:
            least = max((self.high - self.low) / 5.5, 1 if self.is_count else 0)
            power = 10.0 ** math.floor(math.log10(least))
            step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= least)
            values = [i * step for i in range(int(self.low // step), int(self.high // step) + 2)]
        inside = [value for value in values if self.low <= value <= self.high]
        return [(float(self.place(value)), _label(value, inside[-1])) for value in inside]


@dataclass(frozen=True)
class Chart:
    """`band` is a range of y to shade, and `mark` an x to draw a rule at.

    If `x_end` is an int, x counts something, and its ticks are whole numbers. The y axis
    takes in the values of `y_reach` too, so that charts can share a scale.
    `levels` names values of y.
    """

    title: str
    unit: str
    x_label: str
    x_end: float
    lines: Sequence[Line]
    band: tuple[float, float] | None = None
    mark: float | None = None
    may_be_log: bool = False
    x_start: float = 0
    y_reach: tuple[float, ...] = ()
    levels: Mapping[float, str] = field(default_factory=dict)

    @property
    def x_axis(self) -> Axis:
        return Axis(self.x_start, self.x_end, is_count=isinstance(self.x_end, int))

    @property
    def y_axis(self) -> Axis:
        values = np.concatenate([self.band or (), self.y_reach, *(line.y for line in self.lines)])
        return Axis.around(values, self.may_be_log)

    def paths(self) -> list[tuple[str, str]]:
        """Each line's style and SVG path. A value that is not finite leaves a gap."""
        x_axis, y_axis, paths = self.x_axis, self.y_axis, []
        for line in self.lines:
            values = np.where(np.isfinite(line.y), line.y, np.nan)
            rows = _telling_rows(values)
            xs, ys = x_axis.place(line.x[rows]), 100 - y_axis.place(values[rows])
            onward = "H{0:g}V{1:.4g}" if line.is_held else "L{0:g} {1:.4g}"
            starts = np.isnan(np.r_[np.nan, ys[:-1]])
            moves = (
                ("M{0:g} {1:.4g}h0" if is_start else onward).format(x, y)  # h0 shows a lone point
                for x, y, is_start in zip(xs, ys, starts, strict=True)
                if not math.isnan(y)
            )
            paths.append((line.style + " dot" * (len(rows) == 1), "".join(moves)))
        return paths

    def readings(self) -> dict[str, Any]:
        """For the script: the values of the points that are drawn."""
        lines = []
        for line in self.lines:
            values = np.where(np.isfinite(line.y), line.y, np.nan)
            rows = _telling_rows(values)
            is_held = line.is_held and len(rows) == len(values)
            told = {"name": line.name, "style": line.style, "isHeld": is_held}
            lines.append(told | {"x": _rounded(line.x[rows], 6), "y": _rounded(values[rows], 4)})
        label, _, x_unit = self.x_label.partition(", ")
        return {
            "span": [float(self.x_start), float(self.x_end)],
            "around": ["", f" {x_unit}"] if x_unit else [f"{label} ", ""],
            "unit": self.unit,
            "levels": list(self.levels.items()),
            "lines": lines,
        }


def _rounded(values: Floats, digits: int) -> list[float | None]:
    """With more digits where they lie close together, as pressures near 101,325 Pa do."""
    known = np.clip(values[np.isfinite(values)], -_LARGEST, _LARGEST)
    spread = float(np.ptp(known)) if len(known) else 0.0
    largest = float(np.abs(known).max(initial=0))
    dust = _ROUNDING * largest  # what arithmetic leaves of a zero, or adds to a constant
    digits += max(int(math.log10(largest / spread)), 0) if spread > dust else 0
    shown = np.where(np.abs(values) < dust, 0.0, values).tolist()
    return [float(f"{it:.{digits}g}") if math.isfinite(it) else None for it in shown]


def _telling_rows(values: Floats) -> list[int]:
    """Few enough rows to draw, among them both ends and every spike."""
    if len(values) <= 2 * _BUCKETS:
        return list(range(len(values)))
    rows = {0, len(values) - 1}
    for bucket in np.array_split(np.arange(len(values)), _BUCKETS):
        ordered = bucket[np.argsort(values[bucket])]  # NaN comes last
        rows |= {ordered[0], ordered[max(np.isfinite(values[bucket]).sum() - 1, 0)]}
    return sorted(rows)


def _label(value: float, largest: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if 5 * size <= abs(largest) < 1e10 and abs(value) >= size:
            return f"{value / size:.10g}{suffix}"
    return f"{value:.10g}" if abs(value) < 1e10 else f"{value:.4g}"
