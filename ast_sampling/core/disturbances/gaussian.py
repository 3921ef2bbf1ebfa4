"""Gaussian disturbances, optionally bounded and correlated across channels or in time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..validate import numbers, per_channel, vector
from .base import Disturbance, Labels, first_order
from .coordinate import Coordinate


class Gaussian(Disturbance):
    """Normal noise. Each argument has one value a channel, or one number for all.

    Args:
        std: Standard deviations. Give these or `cov`.
        low, high: Bounds. They clip, as an actuator saturates, and the clipped action is scored.
        cov: A full covariance matrix.
        autocorrelation: The correlation between one step's value and the next. The process is
            first-order autoregressive and stationary, so `std` holds at every step.
    """

    def __init__(
        self,
        std: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        names: Labels = None,
        *,
        cov: ArrayLike | None = None,
        autocorrelation: ArrayLike = 0.0,
        units: Labels = None,
    ) -> None:
        if (std is None) == (cov is None):
            raise InputError("a Gaussian needs either std or cov")
        self._mixing: Floats | None = None  # the Cholesky factor of the correlation matrix
        if cov is not None:
            std, self._mixing = _factor(cov)
        elif len(vector("std", std)) == 1 and np.ndim(np.asarray(std)) == 0:
            lists = [value for value in (mean, low, high, names) if not np.isscalar(value)]
            std = np.full(max(np.size(np.array(value, object)) for value in [*lists, 0]), std)
        self.std = vector("std", std)
        size = len(self.std)
        if size == 0 or (self.std <= 0).any():
            raise InputError(f"std must be positive, not {self.std.tolist()!r:.80}")
        self.mean = per_channel("mean", 0.0 if mean is None else mean, size)
        self.low = per_channel("low", -np.inf if low is None else low, size, finite=False)
        self.high = per_channel("high", np.inf if high is None else high, size, finite=False)
        self.autocorrelation = per_channel("autocorrelation", autocorrelation, size)
        if (self.low >= self.high).any():
            raise InputError("low must be below high")
        if ((self.mean < self.low) | (self.mean > self.high)).any():
            raise InputError("mean must lie between low and high")
        if (np.abs(self.autocorrelation) >= 1).any():
            raise InputError("autocorrelation must lie strictly between -1 and 1")
        super().__init__(self.mean, self.std, names, units)
        self._unmixing = None if self._mixing is None else np.linalg.inv(self._mixing)
        self._innovation = np.sqrt(1 - self.autocorrelation**2)
        self._has_memory = bool(self.autocorrelation.any())
        self._is_bounded = bool(np.isfinite([self.low, self.high]).any())

    @property
    def is_plain(self) -> bool:
        """Whether it has no bounds and no memory."""
        return not (self._has_memory or self._is_bounded)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        actions = np.multiply(_mix(self._mixing, normals), _tiled(self.std, normals))
        if not self._has_memory:
            return self._place(actions)
        for step in range(actions.shape[-2]):
            now = actions[..., step : step + 1, :]
            if previous is not None:
                now *= self._innovation
                now += self.autocorrelation * (previous - self.mean)[..., None, :]
            previous = self._place(now)[..., 0, :]
        return actions

    next_actions = first_order(from_normal)

    def _place(self, offsets: Floats) -> Floats:
        """Shift to the mean and clip, in place."""
        offsets += _tiled(self.mean, offsets)
        if self._is_bounded:
            np.maximum(offsets, _tiled(self.low, offsets), out=offsets)
            np.minimum(offsets, _tiled(self.high, offsets), out=offsets)
        return offsets

    def to_normal(self, actions: Floats) -> Floats:
        offsets = actions - _tiled(self.mean, actions) if self.mean.any() else actions
        scores = offsets / _tiled(self.std, actions)
        if self._has_memory:
            expected = self.autocorrelation * scores[..., :-1, :]
            scores[..., 1:, :] = (scores[..., 1:, :] - expected) / self._innovation
        return _mix(self._unmixing, scores)

    def normal_bounds(self) -> tuple[Floats, Floats]:
        """The normals beyond which each channel is clipped, where no other value has a say."""
        is_free = (self.autocorrelation != 0) | (self._mixing is not None)
        low, high = self.standardise(self.low), self.standardise(self.high)
        return np.where(is_free, -np.inf, low), np.where(is_free, np.inf, high)

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return list(map(Coordinate, *self.normal_bounds()))

    def surprise(self, actions: Floats) -> Floats:
        return self.measure(actions)[0]

    def measure(self, actions: Floats) -> tuple[Floats, Floats]:
        normals = self.to_normal(actions)
        norms = np.einsum("...i,...i->...", normals, normals)
        return norms / 2, norms

    def log_peaks(self, steps: int) -> Floats:
        widths = self.std if self._mixing is None else self.std * np.diag(self._mixing)
        peaks = np.full(steps, -np.log(widths * np.sqrt(2 * np.pi)).sum())
        peaks[1:] -= np.log(self._innovation).sum()
        return peaks

    def parameters(self) -> dict[str, Any]:
        names = ("std", "mean", "low", "high", "autocorrelation")
        values = {"type": "gaussian"} | {name: getattr(self, name) for name in names}
        if self._mixing is not None:
            values["correlation"] = np.round(self._mixing @ self._mixing.T, 12)
        return values


def _tiled(values: Floats, like: Floats) -> Floats:
    # NumPy broadcasts several times faster over a whole episode than over a few channels.
    return values if like.shape[-2] == 1 else values[None].repeat(like.shape[-2], axis=0)


def _mix(matrix: Floats | None, vectors: Floats) -> Floats:
    # Unlike BLAS, einsum rounds a row the same way whatever the size of the batch.
    return vectors if matrix is None else np.einsum("ij,...j->...i", matrix, vectors)


def _factor(cov: ArrayLike) -> tuple[Floats, Floats]:
    matrix = numbers("cov", cov)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"cov must be a square matrix, but has shape {matrix.shape}")
    if (np.diag(matrix) <= 0).any():
        raise InputError("cov must have positive variances on its diagonal")
    std = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(std, std)
    if not np.allclose(correlation, correlation.T):
        raise InputError("cov must be symmetric")
    try:
        return std, np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        raise InputError("cov must be positive definite") from None
