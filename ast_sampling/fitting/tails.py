"""Fits the shape of innovations: normal, Student's t, or generalised normal."""

from typing import Any

import numpy as np
from scipy import optimize, stats

from ..core.arrays import Floats

# The bounds of each family's shape. Below 2 degrees of freedom there is no variance.
_FAMILIES = {stats.t: ("df", 2.5, 100.0), stats.gennorm: ("beta", 0.5, 8.0)}
_BINS = 4000
_EVIDENCE = 3.0  # the log-likelihood that another shape must gain on a normal


def fitted_shape(innovations: Floats, least: float) -> tuple[Any, dict[str, float]] | None:
    """A family and its arguments, symmetric about 0. None if a normal does as well.

    Args:
        least: The variance that the log's resolution hides.
    """
    spread = np.sqrt(max(float(np.mean(innovations**2)), least))
    # Rounded zeros would otherwise draw a law to an endless peak.
    sizes = np.maximum(np.abs(innovations), np.sqrt(least)) / spread
    bins = (np.arcsinh(10 * sizes) * _BINS / 10).astype(int)
    counts = np.bincount(bins)
    sizes, counts = np.bincount(bins, sizes)[counts > 0] / counts[counts > 0], counts[counts > 0]

    def cost(logs: Floats, family: Any) -> float:
        return -counts @ family.logpdf(sizes, np.exp(logs[0]), 0, np.exp(logs[1])) / counts.sum()

    normal = stats.norm.logpdf(sizes, 0, np.sqrt(np.average(sizes**2, weights=counts)))
    best, lowest = None, -(counts @ normal + _EVIDENCE) / counts.sum()
    for family, (name, *ends) in _FAMILIES.items():
        bounds = [np.log(ends), np.log([0.02, 10])]
        start = [np.log(ends[0]) + 1, 0.0]
        found = optimize.minimize(cost, start, (family,), "Nelder-Mead", bounds=bounds)
        if found.fun < lowest:
            shape, scale = np.exp(found.x).tolist()
            best, lowest = (family, {name: shape, "scale": float(scale * spread)}), found.fun
    return best
