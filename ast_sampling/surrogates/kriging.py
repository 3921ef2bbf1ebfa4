"""A Gaussian process of the distance, for few inputs and no trace that explains it."""

import numpy as np

from ..core.arrays import Floats
from .base import Surrogate
from .experience import Sample
from .planning import Linearisation

MOST_INPUTS = 40
_MOST_SAMPLES = 120
_REACHES, _NUGGETS = (0.25, 0.5, 1.0, 2.0, 5.0), (1e-8, 1e-4, 1e-2)
_LINEAR = 1.0  # the prior variance of the linear part, beside 1 for the rest


class Kriging(Surrogate):
    """A linear and a squared-exponential kernel, with the reach that is likeliest."""

    def fit(self, focus: Floats, rng: np.random.Generator) -> bool:
        # A failure's distance counts only if it went past the brink, and so was not clipped.
        known = [
            each
            for each in self.samples
            if np.isfinite(each.closeness) and (not each.failed or each.closeness < self.brink)
        ]
        known = sorted(known, key=lambda each: np.linalg.norm(each.plan - focus))[:_MOST_SAMPLES]
        distances = np.array([each.closeness for each in known])
        if len(known) < min(len(focus) + 2, 8) or not np.ptp(distances):
            return False
        self._plans, self._mean = np.array([each.plan for each in known]), distances.mean()
        self._scale = np.sqrt((self._plans**2).sum(axis=1).mean())
        fits = []
        for reach in _REACHES:
            kernel = self._kernel(self._plans, reach)[0]
            for nugget in _NUGGETS:
                padded = kernel + nugget * np.eye(len(known))
                weights = np.linalg.solve(padded, distances - self._mean)
                misfit = len(known) * np.log(abs(weights @ (distances - self._mean)))
                fits.append((misfit + np.linalg.slogdet(padded)[1], reach, weights, padded))
        _, self._reach, self._weights, padded = min(fits, key=lambda each: each[0])
        left_out = self._weights / np.diag(np.linalg.inv(padded))  # each one's error, if unseen
        self.drift = float(np.median(np.abs(left_out)) / distances.std())
        return True

    def _kernel(self, plans: Floats, reach: float) -> tuple[Floats, Floats]:
        """Between `plans` and the samples: all of it, and its curved part."""
        ours, theirs = plans / self._scale, self._plans / self._scale
        curved = np.exp(-((ours[:, None] - theirs) ** 2).sum(axis=2) / (2 * reach**2))
        return curved + _LINEAR * (1 + ours @ theirs.T), curved

    def distances(self, plans: Floats, anchor: Sample | None) -> Floats:
        means = self._kernel(plans, self._reach)[0] @ self._weights - self.brink
        if anchor is None or anchor.failed or not np.isfinite(anchor.closeness):
            return means + self._mean
        return (
            means
            + anchor.closeness
            - self._kernel(anchor.plan[None], self._reach)[0] @ self._weights
        )

    def linearise(self, plan: Floats, anchor: Sample | None) -> list[Linearisation]:
        (curved,) = self._kernel(plan[None], self._reach)[1]
        pulls = curved[:, None] * (self._plans - plan) / self._reach**2 + _LINEAR * self._plans
        slopes = self._weights @ pulls / self._scale**2
        return [
            Linearisation(
                plan, self.distances(plan[None], anchor)[None], slopes[None, None], np.min
            )
        ]
