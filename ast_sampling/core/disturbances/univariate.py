"""Gives other forms of a law of one variable the methods of a frozen SciPy distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from .quantiles import normal_between, tail_probability

_TABLED = np.linspace(-20, 20, 161)
_MOST_TABLED, _MOST_KERNELS = 40_000, 2_000_000  # the latter times points, at once
_BINS_A_BANDWIDTH = 20


class Univariate(ABC):
    name: str
    is_discrete = False

    @abstractmethod
    def cdf(self, values: Floats) -> Floats: ...
    @abstractmethod
    def sf(self, values: Floats) -> Floats: ...
    @abstractmethod
    def logpdf(self, values: Floats) -> Floats: ...
    @abstractmethod
    def ppf(self, below: Any) -> Floats: ...
    @abstractmethod
    def isf(self, above: Any) -> Floats: ...
    @abstractmethod
    def support(self) -> tuple[float, float]: ...

    def median(self) -> Any:
        return self.ppf(np.array(0.5))[()]


def is_random_variable(law: Any) -> bool:
    """Whether it is of SciPy's newer classes, such as `Normal`."""
    return not isinstance(law, type) and all(hasattr(law, name) for name in ("icdf", "ccdf"))


class RandomVariable(Univariate):
    def __init__(self, law: Any) -> None:
        self._law, self.name = law, str(law)
        self.is_discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(law).mro())

    def cdf(self, values: Floats) -> Floats:
        return self._law.cdf(values)

    def sf(self, values: Floats) -> Floats:
        return self._law.ccdf(values)

    def logpdf(self, values: Floats) -> Floats:
        return self._law.logpmf(values) if self.is_discrete else self._law.logpdf(values)

    def ppf(self, below: Any) -> Floats:
        return np.asarray(self._law.icdf(np.asarray(below)))

    def isf(self, above: Any) -> Floats:
        return np.asarray(self._law.iccdf(np.asarray(above)))

    def support(self) -> tuple[float, float]:
        return self._law.support()


class _Tabled(Univariate):
    """One with no formula for its quantiles, which are interpolated to about seven digits."""

    def _tabulate(self, values: Floats) -> None:
        """Starts from `values`, which must span each part of the law."""
        values = np.unique(values[np.isfinite(values)].clip(*self.support()))
        normals = self._normals(values)
        low, self._centre, high = np.interp([-1, 0, 1], normals, values)
        self._spread = (high - low) / 2
        for _ in range(30):
            order = np.argsort(values)
            values, normals = values[order], normals[order]
            is_kept = np.abs(normals) <= _TABLED[-1]
            values, normals = values[is_kept], normals[is_kept]
            is_kept = np.diff(np.maximum.accumulate(normals), prepend=-np.inf) > 1e-13
            values, normals = values[is_kept], normals[is_kept]
            self._table = self._curve_through(normals, values)
            wanted = normals[:-1] + np.outer([0.25, 0.7], np.diff(normals))
            tried = self._values(wanted)
            found, is_near = self._normals(tried), np.abs(wanted) < 7
            is_off = np.abs(found - wanted) > np.where(is_near, 1e-7, 1e-5)
            is_off |= is_near & (np.abs(self._values(found) - tried) > 1e-7 * self._spread)
            is_off = is_off.any(axis=0)
            is_off &= np.diff(values) > 1e-9 * self._spread
            if not is_off.any() or len(values) > _MOST_TABLED:
                return
            middles = (values[1:] + values[:-1])[is_off] / 2
            values = np.concatenate([values, middles])
            normals = np.concatenate([normals, self._normals(middles)])

    def _curve_through(self, normals: Floats, values: Floats) -> Any:
        """With exact slopes, but none so steep that it turns back (Fritsch and Carlson 1980)."""
        from scipy.interpolate import CubicHermiteSpline

        stretched = np.arcsinh((values - self._centre) / self._spread)
        logs = -(normals**2 + np.log(2 * np.pi)) / 2 - self.logpdf(values)
        slopes = np.exp(logs.clip(max=700)) / np.hypot(self._spread, values - self._centre)
        secants = np.pad(np.diff(stretched) / np.diff(normals), 1, "edge")
        steepest = 3 * np.minimum(secants[1:], secants[:-1])
        return CubicHermiteSpline(normals, stretched, np.minimum(slopes, steepest))

    def _normals(self, values: Floats) -> Floats:
        below, above = self.cdf(values), self.sf(values)
        return np.where(np.minimum(below, above) > 0, 1, np.inf) * normal_between(below, above)

    def _values(self, normals: Floats) -> Floats:
        stretched = self._table(np.clip(normals, *self._table.x[[0, -1]]))
        return self._centre + self._spread * np.sinh(stretched)

    def ppf(self, below: Any) -> Floats:
        below = np.maximum(below, 1e-300)
        return self._values(normal_between(below, 1 - below))

    def isf(self, above: Any) -> Floats:
        above = np.maximum(above, 1e-300)
        return self._values(normal_between(1 - above, above))


class Blend(_Tabled):
    """A mixture of continuous laws."""

    name = "mixture"

    def __init__(self, parts: Sequence[Any], weights: Floats) -> None:
        self._parts, self._weights = list(parts), weights
        tails = tail_probability(_TABLED[_TABLED >= 0])
        with np.errstate(all="ignore"):
            self._tabulate(np.ravel([(part.ppf(tails), part.isf(tails)) for part in parts]))

    def _summed(self, method: str, values: Floats) -> Floats:
        pairs = zip(self._weights, self._parts, strict=True)
        return np.sum([weight * getattr(part, method)(values) for weight, part in pairs], axis=0)

    def cdf(self, values: Floats) -> Floats:
        return self._summed("cdf", values)

    def sf(self, values: Floats) -> Floats:
        return self._summed("sf", values)

    def logpdf(self, values: Floats) -> Floats:
        pairs = zip(np.log(self._weights), self._parts, strict=True)
        return np.logaddexp.reduce([weight + part.logpdf(values) for weight, part in pairs])

    def support(self) -> tuple[float, float]:
        ends = np.array([part.support() for part in self._parts])
        return ends.min(), ends.max()


class Kernels(_Tabled):
    """A Gaussian kernel on each sample, reflected at the bounds."""

    name = "kernel density"

    def __init__(
        self,
        samples: Floats,
        weights: Floats,
        bandwidth: float,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        mirrored = [samples, *(2 * bound - samples for bound in bounds if np.isfinite(bound))]
        samples, weights = np.concatenate(mirrored), np.tile(weights, len(mirrored))
        # Samples far closer than the bandwidth are one kernel, with their mean and variance.
        bins = np.unique(np.floor(samples * _BINS_A_BANDWIDTH / bandwidth), return_inverse=True)[1]
        self._weights, self._bounds = np.bincount(bins, weights), bounds
        self._means = np.bincount(bins, weights * samples) / self._weights
        scatter = np.bincount(bins, weights * (samples - self._means[bins]) ** 2) / self._weights
        self._widths = np.sqrt(bandwidth**2 + scatter)
        self._outside = self._beyond(np.array(bounds[0]), -1), self._beyond(np.array(bounds[1]), 1)
        self._mass = self._weights.sum() - sum(self._outside)
        near = np.add.outer(self._means[::_BINS_A_BANDWIDTH], [-bandwidth, bandwidth])
        far = np.add.outer(self._means[[0, -1]], bandwidth * _TABLED)
        inside = [
            bound + sign * 1e-9 * bandwidth for bound, sign in zip(bounds, (1, -1), strict=True)
        ]
        self._tabulate(np.concatenate([near.ravel(), far.ravel(), inside]))

    def _over_kernels(self, values: Floats, of_scores: Any) -> Floats:
        values = np.asarray(values, float)
        chunks = np.array_split(values.ravel(), 1 + values.size * len(self._means) // _MOST_KERNELS)
        parts = [of_scores((each[:, None] - self._means) / self._widths) for each in chunks]
        return np.concatenate(parts).reshape(values.shape)

    def _beyond(self, values: Floats, sign: int) -> Floats:
        from scipy.special import ndtr

        return self._over_kernels(values, lambda it: (self._weights * ndtr(-sign * it)).sum(axis=1))

    def cdf(self, values: Floats) -> Floats:
        return np.clip((self._beyond(values, -1) - self._outside[0]) / self._mass, 0, 1)

    def sf(self, values: Floats) -> Floats:
        return np.clip((self._beyond(values, 1) - self._outside[1]) / self._mass, 0, 1)

    def logpdf(self, values: Floats) -> Floats:
        from scipy.special import logsumexp

        heights = np.log(self._weights / (self._mass * self._widths * np.sqrt(2 * np.pi)))
        logs = self._over_kernels(values, lambda it: logsumexp(heights - it**2 / 2, axis=1))
        return np.where((values >= self._bounds[0]) & (values <= self._bounds[1]), logs, -np.inf)

    def support(self) -> tuple[float, float]:
        return self._bounds


def as_univariate(law: Any) -> Any:
    """A `Univariate` for SciPy's newer classes and `gaussian_kde`. Anything else, as it is."""
    if is_random_variable(law):
        if hasattr(law, "components"):  # its own quantiles take a search for each
            return Blend([*map(RandomVariable, law.components)], np.array(law.weights))
        return RandomVariable(law)
    if type(law).__name__ == "gaussian_kde" and law.d == 1:
        is_used = law.weights > 0
        return Kernels(law.dataset[0, is_used], law.weights[is_used], law.covariance.item() ** 0.5)
    return law
