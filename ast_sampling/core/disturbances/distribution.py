"""Any SciPy distribution of one variable as a channel."""

import warnings
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .base import Disturbance, Labels, first_order
from .gaussian import Gaussian
from .quantiles import normal_between, tail_probability
from .univariate import Univariate, as_univariate

CHECKSUM = "checksum"  # of a law with no arguments. Runs of 0.1 lack it
_HIGHEST = 700.0  # the log density at a pole


class Distribution(Disturbance):
    """One channel drawn from a frozen SciPy distribution, such as `scipy.stats.laplace(0, 2)`.

    A bare distribution works wherever a disturbance does. Wrap it to give it a name or units.
    If its density has no finite peak, the median is undisturbed, and a value is as surprising as a
    normal at the same quantile.
    """

    def __init__(self, frozen: Any, names: Labels = None, *, units: Labels = None) -> None:
        if not hasattr(frozen, "dist") and hasattr(frozen, "freeze") and not frozen.shapes:
            frozen = frozen.freeze()  # a histogram or a table of values needs no arguments
        self.frozen = frozen = as_univariate(frozen)
        if isinstance(frozen, Univariate):
            self.family, self.is_discrete = frozen.name, frozen.is_discrete
        elif hasattr(frozen, "dist") and hasattr(frozen, "ppf"):
            self.family, self.is_discrete = frozen.dist.name, hasattr(frozen.dist, "pmf")
        else:
            raise InputError(
                "expected a frozen SciPy distribution of one variable, "
                f"such as scipy.stats.laplace(0, 2), not {frozen!r:.80}"
            )
        if np.ndim(frozen.median()) != 0:
            raise InputError(
                "a SciPy distribution is one channel, so its arguments must be scalars"
            )
        if np.isnan(frozen.median()):
            raise InputError(f"the arguments of {self.family} are not valid")
        self._ends, self._has_pole = frozen.support(), False
        with warnings.catch_warnings(action="ignore"):
            mode, self._log_peak = self._find_peak()
            if self._log_peak == np.inf:
                self._ends, self._has_pole = np.nextafter(self._ends, frozen.median()), True
                mode = float(frozen.median())
                self._log_peak = float(self._log_density(mode))
            self._has_humps = self._count_humps() > 1 and not self._has_pole
        self.has_peak = not (self._has_pole or self._has_humps)
        spread = np.diff(self.from_normal(np.array([-1.0, 1.0])))[0] / 2
        super().__init__(np.array([mode]), np.array([spread or 1.0]), names, units)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        tails, upper = tail_probability(normals), normals > 0
        values = np.empty(normals.shape)
        # SciPy computes some tails as 1 - p, which is 1 far out: retry nearer to the median.
        for floor in (0.0, 1e-15):
            todo = ~np.isfinite(values) if floor else np.ones(normals.shape, bool)
            for side, quantile in ((upper, self.frozen.isf), (~upper, self.frozen.ppf)):
                if (chosen := todo & side).any():
                    with np.errstate(all="ignore"):
                        values[chosen] = quantile(np.maximum(tails[chosen], floor))
        return np.clip(values, *self._ends)

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        half = self._masses(actions) / 2 if self.is_discrete else 0.0
        return normal_between(self.frozen.cdf(actions) - half, self.frozen.sf(actions) + half)

    def surprise(self, actions: Floats) -> Floats:
        log_densities = self._log_density(actions[..., 0])
        if self._has_pole:
            rarity = self.to_normal(actions[..., 0]) ** 2 / 2
            return np.where(log_densities > -np.inf, rarity, np.inf)
        return np.maximum(self._log_peak - log_densities, 0.0)

    def log_likelihood(self, actions: Floats) -> Floats:
        if self.has_peak:
            return super().log_likelihood(actions)
        return np.minimum(self._log_density(actions[..., 0]), _HIGHEST)

    def stand_in(self) -> Disturbance:
        """Where there are humps, no coordinate makes the surprise half its square."""
        if not self._has_humps:
            return self
        reach = np.abs(self.from_normal(np.array([-3.0, 3.0])) - self.mode).max()
        return Gaussian(reach / 3, self.mode, *self._ends)

    def log_peaks(self, steps: int) -> Floats:
        return np.full(steps, self._log_peak)

    def parameters(self) -> dict[str, Any]:
        # The quantiles tell apart laws that have no arguments, such as two histograms.
        quantiles = [float(f"{value:.9g}") for value in self.frozen.ppf([0.01, 0.3, 0.7, 0.99])]
        values = {"type": self.family}
        if not isinstance(self.frozen, Univariate):
            values |= {"arguments": self.frozen.args, **self.frozen.kwds}
        if not (values.get("arguments") or values.keys() - {"type", "arguments"}):
            probes = self.from_normal(np.linspace(-4, 4, 161))
            values[CHECKSUM] = f"{self._log_density(probes).clip(-99, 99).sum() + probes.sum():.7g}"
        return values | {"quantiles": quantiles}

    def _masses(self, values: Floats) -> Floats:
        if isinstance(self.frozen, Univariate):
            return np.exp(self.frozen.logpdf(values))
        return self.frozen.pmf(values)

    def _log_density(self, values: Any) -> Floats:
        is_mass = self.is_discrete and not isinstance(self.frozen, Univariate)
        return self.frozen.logpmf(values) if is_mass else self.frozen.logpdf(values)

    def _count_humps(self) -> int:
        """Those that stand well clear of the dips beside them."""
        if self.is_discrete:
            return 1
        heights = self._log_density(self.from_normal(np.linspace(-4, 4, 801)))
        rims = np.minimum(*(np.fmax.accumulate(heights[::way])[::way] for way in (1, -1)))
        return 1 + int((np.diff((rims - heights > 0.2).astype(int)) > 0).sum())

    def _find_peak(self) -> tuple[float, float]:
        """The mode nearest to the median, and its log density, which is infinite at a pole."""
        median = self.frozen.median()
        ends = [end for end in self.frozen.support() if np.isfinite(end)]
        values = np.unique([*self.from_normal(np.linspace(-6, 6, 241)), median, *ends])
        peaks = []
        for _ in range(8):
            heights = np.nan_to_num(self._log_density(values), nan=-np.inf, posinf=np.inf)
            top = np.flatnonzero(heights >= heights.max() - 1e-14)
            best = top[np.argmin(np.abs(values[top] - median))]
            mode = values[best]
            peaks.append(heights[best])
            closer = np.linspace(
                values[max(best - 1, 0)], values[min(best + 1, len(values) - 1)], 41
            )
            values = np.unique([*(closer.round() if self.is_discrete else closer), mode])
        # A true peak stops growing as the grid closes in on it; a pole does not.
        is_pole = not np.isfinite(peaks[-1]) or peaks[-1] - peaks[-3] > 0.01
        return float(mode), np.inf if is_pole else float(peaks[-1])
