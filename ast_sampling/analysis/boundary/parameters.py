"""The values of an initial state that vary, as plain data, and as a model's inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ...core.arrays import Bools, Floats, Tree
from ...core.disturbances.base import Disturbance
from ...core.disturbances.constant import Constant
from ...core.errors import InputError

MOST_PARAMETERS, MOST_INPUTS = 50, 150
_MOST_LEVELS = 8  # beyond this, numbers are told and drawn as a range
_QUANTILES = np.linspace(0.002, 0.998, 65)
_SKEWED, _LONG = 0.45, 7.0  # a normal law has 0 and 4.3


@dataclass(frozen=True, eq=False)
class Parameter:
    """One column of the initial state.

    Attributes:
        levels: Its values, if it takes only a few, or has names for them.
        labels: The name of each level. Names have no order.
        knots, heights: A rising line from its values to an input whose spread is about 1.
    """

    name: str
    unit: str
    column: int
    levels: list[float]
    labels: list[str]
    knots: Floats
    heights: Floats

    @classmethod
    def of(cls, law: Disturbance, column: int, sample: Floats) -> Self:
        named = law.levels()[column]
        has_names = bool(named) and all(named.values())
        is_few = has_names or len(named) <= _MOST_LEVELS
        levels = sorted(named) if is_few and np.isin(sample, list(named)).all() else []
        labels = [str(named[level]) for level in levels if has_names]
        line = _line(np.array(levels) if levels else sample, bool(levels))
        return cls(law.names[column], law.units[column], column, levels, labels, *line)

    def scaled(self, values: Floats) -> Floats:
        return _along(values, self.knots, self.heights)

    def unscaled(self, heights: Floats) -> Floats:
        return _along(heights, self.heights, self.knots)

    def inputs(self, values: Floats) -> Floats:
        """(n, 1), or a column for each name, so that all names are equally far apart."""
        if len(self.labels) <= 2:
            return self.scaled(values)[:, None]
        return 1.5 * ((values[:, None] == self.levels) - 1 / len(self.levels))

    def words(self, value: float) -> str:
        if self.labels:
            return self.labels[self.levels.index(value)]
        return f"{value:.12g} {self.unit}".strip()

    def rounded(self, value: float) -> float:
        """To about a thousandth of the range, at the scale that it has near `value`."""
        if self.levels:
            return float(value)
        height = self.scaled(np.array([value]))
        step = float(np.ptp(self.unscaled(height + np.array([0, 0.01]))))
        return round(float(value), -int(np.floor(np.log10(step)))) + 0.0 if step else float(value)


def _line(sample: Floats, is_levels: bool) -> tuple[Floats, Floats]:
    """Straight, unless the law is as skewed as a lognormal, or has very long tails."""
    quantiles = np.quantile(sample, _QUANTILES)
    knots, firsts = np.unique(quantiles, return_index=True)
    if not is_levels and len(knots) > len(quantiles) / 2:
        width, middle = np.ptp(knots), np.ptp(np.quantile(sample, [0.25, 0.75]))
        if (
            abs(knots[0] + knots[-1] - 2 * sample.mean()) > _SKEWED * width
            or width > _LONG * middle
        ):
            shapes = [each[firsts] for each in ((_QUANTILES - 0.5) * 12**0.5, ndtri(_QUANTILES))]
            return knots, max(shapes, key=lambda each: np.corrcoef(knots - knots[0], each)[0, 1])
    spread = max(sample.std(), np.ptp(sample) / 12) or max(abs(sample[0]), 1.0)
    return sample.mean() + np.array([-spread, spread]), np.array([-1.0, 1.0])


def _along(values: Floats, xs: Floats, ys: Floats) -> Floats:
    """The line through these points, which goes straight on at both ends."""
    pieces = np.clip(xs.searchsorted(values) - 1, 0, len(xs) - 2)
    return ys[pieces] + (values - xs[pieces]) * (np.diff(ys) / np.diff(xs))[pieces]


@dataclass(frozen=True, eq=False)
class Parameters:
    """Arrays called `values` have a column for each of these, and `states` the constants too.

    Attributes:
        rest: An initial state, which holds the constants.
    """

    each: list[Parameter]
    rest: Floats

    @classmethod
    def of(cls, law: Disturbance, states: Floats) -> Self:
        columns = columns_to_map(law)
        return cls([Parameter.of(law, each, states[:, each]) for each in columns], law.mode)

    def values(self, states: Floats) -> Floats:
        return states[:, [each.column for each in self.each]]

    def states(self, values: Floats) -> Floats:
        states = np.tile(self.rest, (len(values), 1))
        states[:, [each.column for each in self.each]] = values
        return states

    def inputs(self, values: Floats) -> Floats:
        pairs = zip(self.each, values.T, strict=True)
        return np.hstack([parameter.inputs(own) for parameter, own in pairs])

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        return cls([Parameter(**each) for each in record["each"]], record["rest"])


def columns_to_map(law: Disturbance) -> list[int]:
    """Refuses a law that has none, or too many to map."""
    varies: Bools = np.concatenate(
        [np.full(part.size, not isinstance(part, Constant)) for part in law.parts()]
    )
    columns, levels = np.flatnonzero(varies).tolist(), law.levels()
    if not columns:
        raise InputError(
            "the initial state is fixed, so there are no parameters to map. Give it laws, as in "
            'initial_state={"speed": Uniform(20, 60)}. To learn how often it fails, use estimate'
        )
    if len(columns) > MOST_PARAMETERS:
        raise InputError(
            f"{len(columns):,} values of the initial state vary, and the limit for a map is "
            f"{MOST_PARAMETERS}. Fix some of them"
        )
    if (size := sum(sum(map(bool, levels[each].values())) or 1 for each in columns)) > MOST_INPUTS:
        raise InputError(
            f"the parameters count as {size:,}, with one for each name that they may take, and "
            f"the limit for a map is {MOST_INPUTS}. Map fewer names at a time"
        )
    return columns
