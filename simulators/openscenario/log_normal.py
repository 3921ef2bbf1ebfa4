"""A log-normal law cut to a range, which SciPy has only from 1.15 on."""

import math
from typing import Any

import numpy as np
from scipy.stats import lognorm, rv_continuous, truncnorm


class _Cut(rv_continuous):  # type: ignore[misc]
    """The exponential of `spread` times a standard normal between `low` and `high`."""

    def _argcheck(self, spread: Any, low: Any, high: Any) -> Any:
        return (spread > 0) & (low < high)

    def _get_support(self, spread: Any, low: Any, high: Any) -> Any:
        return np.exp(spread * low), np.exp(spread * high)

    def _pdf(self, x: Any, spread: Any, low: Any, high: Any) -> Any:
        normal = np.clip(np.log(x) / spread, low, high)
        return truncnorm.pdf(normal, low, high) / (x * spread)

    def _cdf(self, x: Any, spread: Any, low: Any, high: Any) -> Any:
        return truncnorm.cdf(np.log(x) / spread, low, high)

    def _ppf(self, share: Any, spread: Any, low: Any, high: Any) -> Any:
        return np.exp(spread * truncnorm.ppf(share, low, high))


def log_normal(mean: float, variance: float, low: float, high: float) -> Any:
    """A frozen distribution. The mean and the variance are those before the cut."""
    spread = math.sqrt(math.log1p(variance / mean**2))
    median = mean * math.exp(-(spread**2) / 2)
    if low <= 0 and high == math.inf:
        return lognorm(spread, scale=median)
    ends = (math.log(max(each / median, 1e-300)) / spread for each in (low, high))
    return _Cut(name="cut_lognorm")(spread, *ends, scale=median)
