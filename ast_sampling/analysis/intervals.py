"""Finds over which values of one parameter a failure holds, with all other inputs held."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.disturbances.coordinate import FLAT_BOUND
from ..core.disturbances.quantiles import normal_between
from ..core.limits import ClosedSpace
from ..core.space import Space
from .grids import GridRunner

MOST_SCANNED = 41
FEWEST_SCANNED = 5
TO_NARROW = 16
"""About the episodes that it takes to place an interval's two ends."""

_CANDIDATES = 4097
_TAIL = 4.0  # deviations, to which a law with no ends is tested
_MOST_SPANS = 4  # whose ends are narrowed down


@dataclass(frozen=True)
class FailingInterval:
    """The values of one parameter at which a failure holds, as far as episodes have shown.

    Attributes:
        low, high: The ends of the stretch around the failure. Both were run, and failed.
        others: The ends of each other stretch that fails too, beyond values that did not.
        categories: If the parameter has named values, all those that fail.
        tested_low, tested_high: The least and greatest values that were run.
        tested: How many values were. A gap between two of them would not show.
        is_range: Whether those are the ends of its range, and not only of what was tested.
        unjudged: The values that are neither in it nor safe, under "error", "ruled out" or
            "another failure": the ends of each stretch, or the names of categories.
    """

    parameter: str
    unit: str
    low: float
    high: float
    others: list[list[float]]
    categories: list[str] | None
    tested_low: float
    tested_high: float
    tested: int
    is_range: bool
    unjudged: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def is_everywhere(self) -> bool:
        return (self.low, self.high) == (self.tested_low, self.tested_high)


class Sweeps:
    """Moves each parameter of a failure alone: a scan of its values, and bisection at each end.

    Attributes:
        columns: Those of the initial state that vary.
    """

    def __init__(self, runner: GridRunner) -> None:
        self._runner = runner
        self.columns = varying_columns(runner.space)

    def interval(
        self, grid: Floats, label: tuple[str, ...], column: int, scanned: int
    ) -> FailingInterval | None:
        """None if its law allows no other value beside the failure's other parameters."""
        space, law = self._runner.space, self._runner.space.initial
        if len(values := _candidates(space, grid[0, : law.size], column)) < 2:
            return None
        own = int(np.searchsorted(values, grid[0, column]))
        sweep, levels = _Sweep(self._runner, grid, label, column, values), law.levels()[column]
        # Categories have no order, so none can be inferred from its neighbours.
        sweep.scan(own, len(values) if levels else scanned)
        spans = sorted(sweep.spans(), key=lambda it: (not it[0] <= own <= it[1], it[0] - it[1]))
        if self._runner.is_noisy and not levels:  # a lone one beside the edge may be luck
            spans[1:] = [each for each in spans[1:] if each[0] < each[1]]
        spans[:_MOST_SPANS] = [sweep.narrowed(*each) for each in spans[:_MOST_SPANS]]
        names = [levels.get(values[at]) for at, fails in sorted(sweep.fails.items()) if fails]
        low, high = values[list(spans[0])].tolist()
        return FailingInterval(
            law.names[column],
            law.units[column],
            low,
            high,
            values[np.array(sorted(spans[1:]), int)].tolist(),
            [*filter(None, names)] or None,
            float(values[0]),
            float(values[-1]),
            len(sweep.fails),
            bool(space.flat_parameters[column] or levels),
            sweep.unjudged(levels),
        )


def varying_columns(space: Space) -> list[int]:
    coordinates = space.initial.search_coordinates(1)
    return [column for column, each in enumerate(coordinates) if each.low < each.high]


def _candidates(space: Space, state: Floats, column: int) -> Floats:
    """The rising values that the law allows beside the rest of `state`, with that of `state`."""
    law, own = space.initial, state[column]
    point = np.nan_to_num(law.to_normal(state[None, None]), posinf=FLAT_BOUND, neginf=-FLAT_BOUND)
    if levels := law.levels()[column]:
        values = np.array(list(levels))
    else:
        if space.flat_parameters[column]:
            shares = np.linspace(0, 1, _CANDIDATES)
            normals = normal_between(shares, 1 - shares)
        else:
            reach = max(_TAIL, abs(point[0, 0, column]) + 1)
            normals = np.linspace(-reach, reach, _CANDIDATES)
        points = np.tile(point, (_CANDIDATES, 1, 1))
        points[:, 0, column] = normals
        with np.errstate(all="ignore"):
            values = ClosedSpace.of(space).initial_states(points[:, 0])[:, column]
    states = np.tile(state, (len(values), 1, 1))
    states[:, 0, column] = values
    with np.errstate(all="ignore"):
        return np.union1d(values[np.isfinite(values + law.surprise(states)[:, 0])], own)


class _Sweep:
    """`fails` says of each tested place in `values` whether it fails in the same way."""

    def __init__(
        self, runner: GridRunner, grid: Floats, label: tuple[str, ...], column: int, values: Floats
    ) -> None:
        self._runner, self._grid, self._label = runner, grid, label
        self._column, self._values = column, values
        self.fails: dict[int, bool] = {}
        self._why_not: dict[int, str | None] = {}

    def _test(self, places: list[int]) -> None:
        grids = []
        for place in places:
            grids.append(grid := self._grid.copy())
            grid[0, self._column] = self._values[place]
        for place, grid, trial in zip(places, grids, self._runner.attempts(grids), strict=True):
            self.fails[place] = trial is not None and trial.label == self._label
            if not self.fails[place]:
                why = "another failure" if trial else self._runner.why_unjudged(grid)
                self._why_not[place] = why

    def unjudged(self, levels: dict[float, str | None]) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for why, places in itertools.groupby(sorted(self.fails), self._why_not.get):
            if why is not None:
                values = self._values[list(places)].tolist()
                names = [name for each in values if (name := levels.get(each))]
                found.setdefault(why, []).extend(names or [[values[0], values[-1]]])
        return found

    def scan(self, own: int, count: int) -> None:
        self.fails[own] = True
        places = np.unique(np.linspace(0, len(self._values) - 1, count).round().astype(int))
        self._test([each for each in places.tolist() if each != own])

    def spans(self) -> list[tuple[int, int]]:
        """The first and last place of each stretch in which all that were tested fail."""
        groups = itertools.groupby(sorted(self.fails), self.fails.__getitem__)
        stretches = [list(places) for fails, places in groups if fails]
        return [(each[0], each[-1]) for each in stretches]

    def narrowed(self, first: int, last: int) -> tuple[int, int]:
        below = max((each for each in self.fails if each < first), default=first)
        above = min((each for each in self.fails if each > last), default=last)
        return self._edge(first, below), self._edge(last, above)

    def _edge(self, inside: int, outside: int) -> int:
        while abs(outside - inside) > 1:
            self._test([middle := (inside + outside) // 2])
            inside, outside = (middle, outside) if self.fails[middle] else (inside, middle)
        return inside
