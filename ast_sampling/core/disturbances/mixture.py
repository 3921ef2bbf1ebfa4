"""Laws of one channel that have several humps: mixtures, and smoothed samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..validate import numbers, positive, shares, vector
from .base import Labels
from .distribution import Distribution
from .gaussian import Gaussian
from .uniform import Uniform
from .univariate import Blend, Kernels


class Mixture(Distribution):
    """Each step follows one of `laws`, picked anew with these `weights`, equal by default.

    glitches = Mixture([Gaussian(0.1), Uniform(-5, 5)], weights=[0.99, 0.01])
    """

    law_arguments = ("laws",)

    def __init__(
        self,
        laws: Sequence[Any],
        weights: ArrayLike | None = None,
        names: Labels = None,
        *,
        units: Labels = None,
    ) -> None:
        if not isinstance(laws, list | tuple) or not laws:
            raise InputError("laws must be a list of laws")
        parts = [_frozen(law, number) for number, law in enumerate(laws, 1)]
        super().__init__(Blend(parts, shares("weights", weights, len(parts))), names, units=units)


def _frozen(law: Any, number: int) -> Any:
    import scipy.stats

    if isinstance(law, Gaussian) and law.size == 1 and law.is_plain:
        return scipy.stats.norm(law.mean.item(), law.std.item())
    if isinstance(law, Uniform) and law.size == 1:
        return scipy.stats.uniform(law.low.item(), (law.high - law.low).item())
    try:
        law = law if isinstance(law, Distribution) else Distribution(law)
    except InputError:
        law = None
    if law is None or law.is_discrete:
        raise InputError(
            f"law {number} of a mixture must be continuous, of one channel, and independent from "
            "step to step. For several channels use GaussianMixture, and for memory Regimes"
        )
    return law.frozen


class Empirical(Distribution):
    """Independent draws like `samples`, which are smoothed with a Gaussian kernel.

        speed = Empirical(measured_speeds, low=0)

    Args:
        low, high: Bounds that no value can pass.
        bandwidth: The kernel's deviation. By default Silverman's rule gives it.
    """

    def __init__(
        self,
        samples: ArrayLike,
        names: Labels = None,
        *,
        low: float = -np.inf,
        high: float = np.inf,
        bandwidth: float | None = None,
        units: Labels = None,
    ) -> None:
        values = vector("samples", samples)
        low, high = numbers("low and high", [low, high], finite=False).tolist()
        if len(np.unique(values)) < 2:
            raise InputError("samples must hold two or more different numbers")
        if values.min() < low or values.max() > high:
            raise InputError("some samples lie outside low and high")
        deviation, middle_half = values.std(), np.ptp(np.quantile(values, [0.25, 0.75]))
        if bandwidth is None:
            bandwidth = 0.9 * min(deviation, middle_half / 1.34 or np.inf) * len(values) ** -0.2
        bandwidth = positive("bandwidth", bandwidth)
        if np.isinf([low, high]).all():  # so that smoothing adds no variance
            shrinking = deviation / np.hypot(deviation, bandwidth)
            values, bandwidth = (
                values.mean() + shrinking * (values - values.mean()),
                shrinking * bandwidth,
            )
        weights = np.full(len(values), 1 / len(values))
        super().__init__(Kernels(values, weights, bandwidth, (low, high)), names, units=units)
