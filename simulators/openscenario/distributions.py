"""The distributions of a variation file, each as the law of one or more scenario parameters."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ast_sampling import Categorical, Combinations, Distribution, Disturbance, Gaussian, Uniform

from .document import Element, Value, as_text

MOST_VALUES = 10_000
_NEGLIGIBLE = 1e-15

Floats = NDArray[np.floating[Any]]
Row = tuple[Value, ...]


@dataclass(frozen=True)
class Choice:
    """Rows of values for the parameters `names`, each with its weight."""

    element: Element
    names: tuple[str, ...]
    weights: dict[Row, float]

    def law(self) -> Disturbance:
        """The values of each parameter must differ somewhere."""
        rows = [[_shown(each) for each in row] for row in self.weights]
        shares = np.array(list(self.weights.values())) / sum(self.weights.values())
        if len(self.names) == 1:
            return Categorical([row[0] for row in rows], shares)
        return Combinations(Categorical(np.arange(len(rows)), shares), rows, self.names)


@dataclass(frozen=True)
class Continuum:
    """One parameter that takes any value of its law."""

    element: Element
    names: tuple[str]
    distribution: Disturbance

    def law(self) -> Disturbance:
        return self.distribution


class SteppedRange(Uniform):
    """A search takes any value in the range, and an exact grid only its `steps`."""

    def __init__(self, low: float, high: float, steps: Sequence[float]) -> None:
        super().__init__(low, high)
        self.steps = np.array(steps, float)
        self.mode = self.steps[[np.abs(self.steps - self.mode).argmin()]]

    def listed(self) -> Floats:
        return self.steps[:, None]

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"steps": self.steps}


def _shown(value: Value) -> str | float:
    return as_text(value) if isinstance(value, str | bool) else value


def limits(element: Element) -> tuple[float, float]:
    """Those of the element's <Range>. With none, there are none."""
    if (given := element.find("Range")) is None:
        return -math.inf, math.inf
    given.only("lowerLimit upperLimit")
    low, high = given.number("lowerLimit"), given.number("upperLimit")
    if low > high:
        given.refuse(f"has the lowerLimit {low:g} above the upperLimit {high:g}")
    return low, high


def steps_of(element: Element) -> list[float]:
    """Those of a <DistributionRange>. In decimals, so that three steps of 0.1 reach 0.3."""
    element.only("stepWidth", "Range")
    element.child("Range")
    if (width := element.number("stepWidth")) <= 0:
        element.refuse_value("stepWidth", "a positive number")
    low, high, step = (Decimal(repr(each)) for each in (*limits(element), width))
    if (count := int((high - low) / step + Decimal("1e-9")) + 1) > MOST_VALUES:
        element.refuse(f"lists more than the limit of {MOST_VALUES:,} values. Widen its stepWidth")
    return [float(min(low + i * step, high)) for i in range(count)]


def weight_of(element: Element) -> float:
    if (weight := element.number("weight")) < 0:
        element.refuse_value("weight", "a number from 0 up")
    return weight


def poisson_weights(element: Element) -> dict[int, float]:
    from scipy.stats import poisson

    element.only("expectedValue", "Range")
    if not 0 < (mean := element.number("expectedValue")) <= MOST_VALUES:
        element.refuse_value("expectedValue", f"a number above 0 and up to {MOST_VALUES:,}")
    low, high = limits(element)
    counts = np.arange(int(mean + 12 * math.sqrt(mean) + 40))
    counts = counts[(counts >= low) & (counts <= high)]
    masses = poisson.pmf(counts, mean)
    is_kept = masses > _NEGLIGIBLE * masses.sum()
    return dict(zip(counts[is_kept].tolist(), masses[is_kept].tolist(), strict=True))


def _uniform(element: Element) -> Disturbance | float:
    element.only("", "Range")
    element.child("Range")
    low, high = limits(element)
    return low if low == high else Uniform(low, high)


def _moments(element: Element) -> tuple[float, float, float, float]:
    element.only("expectedValue variance", "Range")
    mean, variance = element.number("expectedValue"), element.number("variance")
    low, high = limits(element)
    if variance < 0:
        element.refuse_value("variance", "a number from 0 up")
    if not variance and not low <= mean <= high:
        element.refuse("has no value in its <Range>")
    return (mean, variance, low, high) if low < high else (low, 0.0, low, high)


def _normal(element: Element) -> Disturbance | float:
    mean, variance, low, high = _moments(element)
    if not (spread := math.sqrt(variance)):
        return mean
    if element.find("Range") is None:
        return Gaussian(spread, mean)
    from scipy.stats import truncnorm  # the bounds of a Gaussian would clip, and not cut

    return Distribution(truncnorm((low - mean) / spread, (high - mean) / spread, mean, spread))


def _log_normal(element: Element) -> Disturbance | float:
    """The expected value and the variance are the parameter's own, and not its logarithm's."""
    from .log_normal import log_normal  # SciPy's statistics are slow to load

    mean, variance, low, high = _moments(element)
    if mean <= 0 or high <= 0:
        element.refuse("needs an expectedValue and an upperLimit above 0")
    return Distribution(log_normal(mean, variance, low, high)) if variance else mean


def _histogram(element: Element) -> Disturbance:
    """A bin's weight is its share, whatever its width. Bins may leave gaps, or overlap."""
    from scipy.stats import rv_histogram

    element.only("", "Bin")
    bins = []
    for each in element.children():
        each.only("weight", "Range")
        each.child("Range")
        low, high = limits(each)
        if low == high:
            each.refuse("has no width. For single values, use <ProbabilityDistributionSet>")
        bins += [(low, high, weight)] if (weight := weight_of(each)) else []
    if not bins:
        element.refuse("needs a <Bin> with a weight above 0")
    edges = np.unique([each[:2] for each in bins])
    masses = np.zeros(len(edges) - 1)
    for low, high, weight in bins:
        own = slice(*edges.searchsorted([low, high]))
        masses[own] += weight * np.diff(edges)[own] / (high - low)
    return Distribution(rv_histogram((masses, edges), density=False))


CONTINUOUS: dict[str, Callable[[Element], Disturbance | float]] = {
    "UniformDistribution": _uniform,
    "NormalDistribution": _normal,
    "LogNormalDistribution": _log_normal,
    "Histogram": _histogram,
}
"""Each gives a law, or the one value that the distribution has."""


def every_combination(parts: Sequence[Floats]) -> Floats:
    """Each row of each part beside each row of the others. The last part changes fastest."""
    return np.array([np.concatenate(each) for each in itertools.product(*parts)])
