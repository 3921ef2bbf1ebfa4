"""Any frozen SciPy distribution of one variable as a channel."""

import warnings
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .base import Disturbance, Labels, first_order
from .quantiles import normal_between, tail_probability


class Distribution(Disturbance):
    """One channel drawn from a frozen SciPy distribution, such as `scipy.stats.laplace(0, 2)`.

    A bare distribution works wherever a disturbance does. Wrap it to give it a name or units.
    """

    def __init__(self, frozen: Any, names: Labels = None, *, units: Labels = None) -> None:
        if not hasattr(frozen, "dist") and hasattr(frozen, "freeze") and not frozen.shapes:
            frozen = frozen.freeze()  # a histogram or a table of values needs no arguments
        if not (hasattr(frozen, "dist") and hasattr(frozen, "ppf")):
            raise InputError(
                "expected a frozen SciPy distribution of one variable, "
                f"such as scipy.stats.laplace(0, 2), not {frozen!r:.80}"
            )
        self.frozen = frozen
        self._is_discrete = hasattr(frozen.dist, "pmf")
        if np.ndim(frozen.median()) != 0:
            raise InputError(
                "a SciPy distribution is one channel, so its arguments must be scalars"
            )
        if np.isnan(frozen.median()):
            raise InputError(f"the arguments of {frozen.dist.name} are not valid")
        with warnings.catch_warnings(action="ignore"):
            mode, self._log_peak = self._find_peak()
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
        return np.clip(values, *self.frozen.support())

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        half = self.frozen.pmf(actions) / 2 if self._is_discrete else 0.0
        return normal_between(self.frozen.cdf(actions) - half, self.frozen.sf(actions) + half)

    def surprise(self, actions: Floats) -> Floats:
        return np.maximum(self._log_peak - self._log_density(actions[..., 0]), 0.0)

    def log_peaks(self, steps: int) -> Floats:
        return np.full(steps, self._log_peak)

    def parameters(self) -> dict[str, Any]:
        # The quantiles tell apart laws that have no arguments, such as two histograms.
        quantiles = [float(f"{value:.9g}") for value in self.frozen.ppf([0.01, 0.3, 0.7, 0.99])]
        arguments = {"arguments": self.frozen.args, **self.frozen.kwds}
        return {"type": self.frozen.dist.name, **arguments, "quantiles": quantiles}

    def _log_density(self, values: Any) -> Floats:
        return self.frozen.logpmf(values) if self._is_discrete else self.frozen.logpdf(values)

    def _find_peak(self) -> tuple[float, float]:
        """The mode and its log density. Of equal peaks, the one nearest to the median."""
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
            values = np.unique([*(closer.round() if self._is_discrete else closer), mode])
        # A true peak stops growing as the grid closes in on it; a pole does not.
        if not np.isfinite(peaks[-1]) or peaks[-1] - peaks[-3] > 0.01:
            raise InputError(
                f"the density of this {self.frozen.dist.name} distribution is unbounded near "
                f"{mode:.3g}, so it has no most likely value. Choose one with a finite peak"
            )
        return float(mode), float(peaks[-1])
