"""Lays out a boundary map for templates/boundary.html to draw.

Positions are percentages of the plot, as in charts.py.
"""

import itertools
import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..analysis.boundary.parameters import Parameter
from ..core.arrays import Bools, Floats, Ints
from ..results import boundary_summary as words
from ..results.boundary import Boundary
from ..results.findings import Headline
from .charts import Axis

SHADES = 8
_LEAST_IMPORTANCE, _MOST_MAPPED, _MOST_SLICES = 0.03, 4, 6
_MOST_DOTS = 400  # of each outcome, in one map
_LONGEST_LABEL = 14


class _Scale:
    """One parameter along an axis, cut into cells.

    Attributes:
        centres: The value that stands for each cell.
    """

    def __init__(self, parameter: Parameter, values: Floats, cells: int) -> None:
        self.parameter = parameter
        self.title = f"{parameter.name} ({parameter.unit})" if parameter.unit else parameter.name
        low, high = float(values.min()), float(values.max())
        is_log = len(parameter.knots) > 2 and 0 < 20 * low < high
        self._axis = Axis(low, high, is_log) if low < high else Axis.around(values, False)
        space = np.geomspace if is_log else np.linspace
        middles = space(self._axis.low, self._axis.high, 2 * cells + 1)[1::2]
        self.centres = np.array(parameter.levels) if parameter.levels else middles

    def place(self, values: Floats) -> Floats:
        if self.parameter.levels:
            return (self.centres.searchsorted(values) + 0.5) * 100 / len(self.centres)
        return self._axis.place(values)

    def scattered(self, values: Floats, rng: np.random.Generator) -> Floats:
        """The episodes of one level would otherwise hide one another."""
        width = 70 / len(self.centres) if self.parameter.levels else 0
        return self.place(values) + width * (rng.random(len(values)) - 0.5)

    def ticks(self) -> list[tuple[float, str]]:
        if not (parameter := self.parameter).levels:
            return self._axis.ticks()
        labels = parameter.labels or [f"{each:g}" for each in parameter.levels]
        # Long names often differ only at the end.
        short = [it if len(it) <= _LONGEST_LABEL else f"{it[:8]}…{it[-5:]}" for it in labels]
        return list(zip(self.place(self.centres).round(2).tolist(), short, strict=True))


class Dot(NamedTuple):
    """A real episode. `style` is a CSS class."""

    style: str
    x: float
    y: float


@dataclass(frozen=True)
class Map:
    """`areas` are each a CSS class and an SVG path, in units of cells."""

    title: str
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    size: tuple[int, int]
    areas: list[tuple[str, str]]
    dots: list[Dot]
    left_out: int


class _Slice(NamedTuple):
    """The values of one parameter above `low` and up to `high`."""

    title: str = ""
    place: int = 0
    low: float = -np.inf
    high: float = np.inf

    def holds(self, values: Floats) -> Bools:
        return (values[:, self.place] > self.low) & (values[:, self.place] <= self.high)


_WHOLE = _Slice()


class _Maps:
    """The maps of the parameters that matter, the most important first."""

    def __init__(self, found: Boundary) -> None:
        self._found, shares = found, np.array(list(found.importance.values()))
        self._ranked = np.argsort(-shares, kind="stable").tolist()
        count = int((shares >= _LEAST_IMPORTANCE).sum())
        self._matter = self._ranked[: min(max(count, 2), _MOST_MAPPED)]
        self.left_out = max(count - _MOST_MAPPED, 0)
        # With little to average over, the same work buys finer cells.
        self._cells, self._averaged = (32, 16) if count > 2 else (60, 4)
        self._outcomes = np.char.replace(found.table()["outcome"], " ", "-")

    def slices(self) -> list[Map]:
        """Two parameters, for each part of a third one's range."""
        if len(self._matter) < 3:
            return []
        each = self._found.parameters.each
        few = [it for it in self._matter[:3] if 0 < len(each[it].levels) <= _MOST_SLICES]
        third = (few or self._matter[:3])[-1]
        x, y = (place for place in self._matter[:3] if place != third)
        parts = (it for it in self._slices_of(third) if it.holds(self._found.sample).any())
        return [self._map(x, y, part) for part in parts]

    def pairs(self) -> list[Map]:
        if len(self._matter) == 1:
            return [self._map(self._matter[0], None, _WHOLE)]
        return [self._map(x, y, _WHOLE) for x, y in itertools.combinations(self._matter, 2)]

    def _slices_of(self, place: int) -> list[_Slice]:
        parameter, sample = self._found.parameters.each[place], self._found.sample[:, place]
        name, say = parameter.name, parameter.words
        if parameter.levels:
            bounds = itertools.pairwise([-np.inf, *parameter.levels])
            parts = [_Slice(f"{name} is {say(high)}", place, low, high) for low, high in bounds]
            return parts if len(parts) <= 2 * _MOST_SLICES else []
        low, high = (parameter.rounded(each) for each in np.quantile(sample, [1 / 3, 2 / 3]))
        return [
            _Slice(f"{name} up to {say(low)}", place, high=low),
            _Slice(f"{name} from {say(low)} to {say(high)}", place, low, high),
            _Slice(f"{name} above {say(high)}", place, low=high),
        ]

    def _scale(self, place: int) -> _Scale:
        found = self._found
        usual = np.quantile(found.sample[:, place], [0.0005, 0.9995], method="nearest")
        values = np.append(usual, found.design.values[:, place])
        return _Scale(found.parameters.each[place], values, self._cells)

    def _map(self, x: int, y: int | None, part: _Slice) -> Map:
        """With no `y`, the episodes stand in a row for each outcome."""
        design, rng = self._found.design, np.random.default_rng(0)
        scales = {place: self._scale(place) for place in (x, y) if place is not None}
        xs = scales[x].scattered(design.values[:, x], rng)
        if y is None:
            ys = np.select([design.failed, design.judged], [80, 20], 50) + rng.uniform(
                -9, 9, len(xs)
            )
            y_title, y_ticks = "", [(20.0, "survived"), (80.0, "failed")]
            y_ticks += [(50.0, "no verdict")] * (not design.judged.all())
        else:
            ys = scales[y].scattered(design.values[:, y], rng)
            y_title, y_ticks = scales[y].title, scales[y].ticks()
        dots, is_inside = [], part.holds(design.values)
        for outcome in ("survived", "ruled-out", "error", "failed"):
            rows = np.flatnonzero(is_inside & (self._outcomes == outcome))
            for row in rows[:: len(rows) // _MOST_DOTS + 1]:
                dots.append(Dot(outcome, round(xs[row], 1), round(100 - ys[row], 1)))
        shades = self._shades(scales, part)
        areas = [
            (f"shade-{shade}" if shade >= 0 else "void", _path(shades == shade))
            for shade in np.unique(shades).tolist()
        ]
        across = scales[x]
        return Map(
            *(part.title, across.title, y_title, across.ticks(), y_ticks),
            size=(shades.shape[0], shades.shape[1]),
            areas=areas,
            dots=dots,
            left_out=int(is_inside.sum()) - len(dots),
        )

    def _shades(self, scales: dict[int, _Scale], part: _Slice) -> Ints:
        """For each cell, (x, y), the model's probability averaged over the other parameters.

        It is -1 where an episode cannot be, or gets no verdict.
        """
        found, places = self._found, list(scales)
        sample = found.sample[part.holds(found.sample)]
        cells = np.array(list(itertools.product(*(each.centres for each in scales.values()))))
        count = min(self._averaged, len(sample))
        if found.is_independent:
            other = next((each for each in self._ranked if each not in places), 0)
            evenly = ((np.arange(count) + 0.5) * len(sample) / count).astype(int)
            rows = np.tile(np.argsort(sample[:, other], kind="stable")[evenly], (len(cells), 1))
            is_void = np.zeros(len(cells), bool)
        else:
            rows, is_void = self._neighbours(scales, part, cells, count)
        values = sample[rows]
        values[..., places] = cells[:, None]
        inputs = found.parameters.inputs(values.reshape(-1, sample.shape[1]))
        fails, valid = (
            it(inputs).reshape(rows.shape) for it in (found.model.fails, found.model.verdict)
        )
        means = (fails * valid).sum(axis=1) / np.maximum(valid.sum(axis=1), 1e-12)
        shades = np.maximum(np.rint(means * SHADES), means > 0.01)  # or a small risk looks safe
        shades = np.where(is_void | (valid.max(axis=1) < 0.5), -1, shades)
        return shades.astype(int).reshape(len(scales[places[0]].centres), -1)

    def _neighbours(
        self, scales: dict[int, _Scale], part: _Slice, cells: Floats, count: int
    ) -> tuple[Ints, Bools]:
        """Where parameters depend on one another, a cell takes the others from points near it."""
        found = self._found

        def placed(columns: Floats) -> Floats:
            pairs = zip(scales.values(), columns.T, strict=True)
            return np.column_stack(
                [it.place(own) * (9 if it.parameter.levels else 1) for it, own in pairs]
            )

        def nearest(values: Floats, count: int) -> tuple[Floats, Ints]:
            points = placed(values[part.holds(values)][:, list(scales)])
            return KDTree(points).query(placed(cells), list(range(1, count + 1)))

        rows, excluded = nearest(found.sample, count)[1], nearest(found.excluded_sample, 1)[0][:, 0]
        judged = found.design.values[found.design.judged]
        allowed = nearest(np.vstack([found.sample, judged]), 1)[0][:, 0]
        return rows, (allowed > 8) | ((allowed > 3) & (excluded < allowed / 2))


def _path(cells: Bools) -> str:
    """A rectangle for each run of cells in a row. The first row is at the bottom."""
    moves = []
    for y, row in enumerate(cells.T[::-1]):
        edges = np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2)
        moves += [f"M{start} {y}H{stop}v1H{start}z" for start, stop in edges.tolist()]
    return "".join(moves)


class MapView:
    """What the report shows of a map. `pairs` is empty if no episode has had a verdict."""

    def __init__(self, found: Boundary) -> None:
        maps, has_map = _Maps(found), bool(found.design.judged.any())
        self.found, self.left_out = found, maps.left_out
        self.slices, self.pairs = (maps.slices(), maps.pairs()) if has_map else ([], [])

    def headline(self) -> Headline:
        found = self.found
        tone: Any = "bad" if found.design.failed.any() else "unsure" if found.warnings else "clear"
        return Headline(tone if self.pairs and not found.doubt else "unsure", words.headline(found))

    def figures(self) -> dict[str, str]:
        found = self.found
        balanced = found.accuracy.balanced
        tiles = {
            "failing share, 95% interval": "unknown"
            if found.doubt
            else words.interval_words(found),
            "episodes": f"{found.episodes:,}",
            "failures": f"{found.failures:,}",
            "balanced accuracy": "not measured"
            if balanced is None
            else words.rough_percent(balanced),
        }
        others = {"errors": found.errors, "ruled out": found.ruled_out}
        tiles |= {name: f"{count:,}" for name, count in others.items() if count}
        return tiles | ({"excluded": words.percent(found.excluded)} if found.excluded else {})

    def rows(self) -> list[dict[str, Any]]:
        return [_row(self.found, each) for each in self.found.parameters.each]

    def command(self) -> str:
        """The map again, with each setting that bears on what it finds."""
        found = self.found
        settings, reference = found.run.settings, found.run.problem["reference"]
        given = {"episodes": settings["episodes"] or found.episodes}
        given |= {name: settings[name] for name in ("seed", "batch", "timeout")}
        given["start_from" if reference is None else "from"] = (
            found.earlier and found.earlier["folder"]
        )
        given = {name: value for name, value in given.items() if value is not None}
        if reference is None:
            return (
                f"ast_sampling.boundary(problem{''.join(f', {k}={v!r}' for k, v in given.items())})"
            )
        flags = (word for name, value in given.items() for word in (f"--{name}", str(value)))
        return shlex.join(["ast-sampling", "boundary", reference, *flags])


def _row(found: Boundary, parameter: Parameter) -> dict[str, Any]:
    own = found.coverage.ranges[parameter.name]
    if len(parameter.levels) > _MOST_SLICES:
        tried = f"{len(parameter.levels) - len(own.untried)} of {len(parameter.levels)}"
    elif parameter.levels:
        tried = ", ".join(
            it for it in map(parameter.words, parameter.levels) if it not in own.untried
        )
    else:
        ends = (each for each in (own.lowest, own.highest) if each is not None)
        tried = " to ".join(parameter.words(parameter.rounded(each)) for each in ends)
    share, gap = found.importance[parameter.name], words.percent(own.largest_gap, 1)
    return {"name": parameter.name, "importance": share, "tried": tried or "none", "gap": gap}
