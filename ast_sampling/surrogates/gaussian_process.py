"""A Gaussian process that also learns from values of which only the sign is known.

It follows Rasmussen and Williams, Gaussian Processes for Machine Learning (2006): expectation
propagation for the signs, and the marginal likelihood for the kernel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_ndtr

from ..core.arrays import Floats

# The log variances of the curved part, the linear one, the squares, the radius and the noise.
_VARIANCES = np.array([0.0, -1.0, -4.0, -4.0, -9.0])
_VARIANCE_SPREADS = np.array([2.5, 3.0, 4.0, 4.0, 5.0])
_LENGTH_SPREAD, _LENGTHS_APART = 1.5, 1.3  # of their logarithms: all together, and each from all
_LEAST_NOISE = 1e-7  # of the prior variance, which keeps the matrices invertible
_SWEEPS, _DAMPING = 12, 0.6
_WEAKEST_SITE = 1e-4
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Kernel:
    """Matérn 5/2 with a length for each input, beside a linear and a quadratic trend."""

    logs: Floats  # of the variances, and then of the lengths

    @classmethod
    def usual(cls, inputs: int) -> Self:
        return cls(np.append(_VARIANCES, np.full(inputs, np.log(1.5 * np.sqrt(inputs)))))

    @property
    def variances(self) -> Floats:
        return np.exp(self.logs[: len(_VARIANCES)])

    @property
    def lengths(self) -> Floats:
        return np.exp(self.logs[len(_VARIANCES) :])

    @property
    def noise(self) -> float:
        return float(self.variances[-1] + _LEAST_NOISE * self.variances[:-1].sum())

    def __call__(self, ours: Floats, theirs: Floats) -> Floats:
        apart = self._apart(ours, theirs)
        covariances = (apart / 3 + 1) * apart + 1
        covariances *= np.exp(self.logs[0] - apart, out=apart)
        covariances += self._trend(ours) @ self._trend(theirs).T
        return covariances

    def at(self, points: Floats) -> Floats:
        """The prior variance of an observation at each."""
        return self.variances[0] + self.noise + (self._trend(points) ** 2).sum(axis=1)

    def among(self, points: Floats) -> Floats:
        return self(points, points) + self.noise * np.eye(len(points))

    def slopes(self, points: Floats, weights: Floats) -> Floats:
        """The gradient of `(weights * self.among(points)).sum()` in `logs`."""
        apart, scaled = self._apart(points, points), points / self.lengths
        decayed = weights * np.exp(self.logs[0] - apart)
        pulls = 5 / 3 * (1 + apart) * decayed
        lengths = 2 * (pulls.sum(axis=1) @ scaled**2 - ((pulls @ scaled) * scaled).sum(axis=0))
        trends = [((weights @ each) * each).sum() for each in _trends(points)]
        curved = (((apart / 3 + 1) * apart + 1) * decayed).sum()
        variances = np.append(curved, self.variances[1:] * [*trends, np.trace(weights)])
        variances[:-1] += _LEAST_NOISE * self.variances[:-1] * np.trace(weights)
        return np.append(variances, lengths)

    def penalty(self) -> tuple[float, Floats]:
        """Minus the log prior of `logs`, and its gradient. Lengths lean towards one another."""
        offsets = self.logs - self.usual(len(self.lengths)).logs
        variances, lengths = np.split(offsets, [len(_VARIANCES)])
        shared = lengths.mean() / _LENGTH_SPREAD**2 / len(lengths)
        own = (lengths - lengths.mean()) / _LENGTHS_APART**2
        slopes = np.append(variances / _VARIANCE_SPREADS**2, shared + own)
        return float(slopes @ offsets / 2), slopes

    def _apart(self, ours: Floats, theirs: Floats) -> Floats:
        ours, theirs = (np.sqrt(5) / self.lengths * each for each in (ours, theirs))
        squares = ours @ (-2 * theirs.T)
        squares += (ours**2).sum(axis=1)[:, None]
        squares += (theirs**2).sum(axis=1)
        return np.sqrt(np.abs(squares, out=squares), out=squares)

    def _trend(self, points: Floats) -> Floats:
        parts = zip(np.sqrt(self.variances[1:-1]), _trends(points), strict=True)
        return np.hstack([np.full((len(points), 1), 2.0), *(scale * each for scale, each in parts)])


def _trends(points: Floats) -> list[Floats]:
    root, squares = np.sqrt(points.shape[1]), (points**2 - 1) / 4
    return [points / root, squares / root, squares.sum(axis=1, keepdims=True) / root]


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A posterior. Each sign stands in it as a value with some doubt, called a site.

    Attributes:
        signs: 1 or -1 where only that is known of the value, and 0 where the value is.
        doubts: The variance of each site, and 0 for a value.
    """

    inputs: Floats
    values: Floats
    signs: Floats
    doubts: Floats
    kernel: Kernel

    @classmethod
    def of(cls, inputs: Floats, values: Floats, signs: Floats, kernel: Kernel) -> Self:
        """`inputs` and `values` should have a spread of about 1."""
        values, doubts, is_sign = values.copy(), np.zeros(len(values)), signs != 0
        if is_sign.any():
            covariances = kernel.among(inputs)
            means, rest = np.zeros(is_sign.sum()), covariances[is_sign][:, is_sign]
            if not is_sign.all():
                whitener = _whitener(covariances[~is_sign][:, ~is_sign])
                shared = whitener @ covariances[~is_sign][:, is_sign]
                means, rest = shared.T @ (whitener @ values[~is_sign]), rest - shared.T @ shared
            values[is_sign], doubts[is_sign] = _sites(means, rest, signs[is_sign])
        return cls(inputs, values, signs, doubts, kernel)

    def tuned(self, steps: int) -> Self:
        """With a likelier kernel, after this many steps of L-BFGS from its own."""
        usual = Kernel.usual(self.inputs.shape[1]).logs
        found = minimize(
            lambda logs: replace(self, kernel=Kernel(logs))._misfit(),
            self.kernel.logs,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([usual - 7, usual + 8]),
            options={"maxfun": steps, "ftol": 1e-4},
        )
        return self.of(self.inputs, self.values, self.signs, Kernel(found.x))

    def _misfit(self) -> tuple[float, Floats]:
        """Minus the log posterior of the kernel, and its gradient."""
        whitener, weights, (penalty, slopes) = self._whitener, self._weights, self.kernel.penalty()
        misfit = weights @ self.values / 2 - np.log(np.diag(whitener)).sum()
        excess = (whitener.T @ whitener - np.outer(weights, weights)) / 2
        return misfit + penalty, self.kernel.slopes(self.inputs, excess) + slopes

    @cached_property
    def _whitener(self) -> Floats:
        return _whitener(self.kernel.among(self.inputs) + np.diag(self.doubts))

    @cached_property
    def _weights(self) -> Floats:
        return self._whitener.T @ (self._whitener @ self.values)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of an observation at each."""
        means, variances = np.empty(len(points)), self.kernel.at(points)
        for rows in (slice(first, first + _BLOCK) for first in range(0, len(points), _BLOCK)):
            covariances = self.kernel(points[rows], self.inputs)
            explained = covariances @ self._whitener.T
            means[rows] = covariances @ self._weights
            variances[rows] -= np.einsum("ij,ij->i", explained, explained)
        return means, np.sqrt(np.maximum(variances, self.kernel.noise))

    def covariance(self, points: Floats) -> Floats:
        """Of observations at `points`, given those so far."""
        explained = self.kernel(points, self.inputs) @ self._whitener.T
        return self.kernel.among(points) - explained @ explained.T

    def left_out(self) -> tuple[Floats, Floats]:
        """What `predict` would give at each input, had that one not been seen."""
        means, variances = _cavities(self._whitener, self.values, self.doubts)
        return means, np.sqrt(variances)


def _whitener(covariances: Floats) -> Floats:
    """The inverse of the Cholesky factor."""
    size = len(covariances)
    factor, _ = lapack.dpotrf(covariances + 1e-11 * np.trace(covariances) / size * np.eye(size), 1)
    return lapack.dtrtri(factor, 1)[0]


def _cavities(whitener: Floats, values: Floats, doubts: Floats) -> tuple[Floats, Floats]:
    totals = 1 / (whitener**2).sum(axis=0)
    means = values - totals * (whitener.T @ (whitener @ values))
    return means, np.maximum(totals - doubts, 1e-9 * totals)


def _sites(means: Floats, covariances: Floats, signs: Floats) -> tuple[Floats, Floats]:
    """The values and variances that best stand in for `signs`, under this prior."""
    precisions = _WEAKEST_SITE / np.diag(covariances)
    pulls = precisions * means
    for _ in range(_SWEEPS):
        whitener = _whitener(covariances + np.diag(1 / precisions))
        centres, variances = _cavities(whitener, pulls / precisions - means, 1 / precisions)
        centres, deviations = centres + means, np.sqrt(variances)
        # The moments of each cavity, cut off at 0.
        depths = np.maximum(signs * centres / deviations, -100)
        hazards = np.exp(-(depths**2) / 2 - log_ndtr(depths)) / np.sqrt(2 * np.pi)
        shrinking = np.clip(hazards * (hazards + depths), _WEAKEST_SITE, 1 - _WEAKEST_SITE)
        new = shrinking / (1 - shrinking) / variances
        pulls += _DAMPING * (new * (centres + signs * deviations * hazards / shrinking) - pulls)
        precisions += _DAMPING * (new - precisions)
    return pulls / precisions, 1 / precisions
