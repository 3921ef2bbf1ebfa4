"""A joint law of several values that vary together, such as a cut-in's speed and gap."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..validate import numbers, per_channel, shares
from .base import Labels, first_order
from .from_rest import MeasuredFromRest
from .rosenblatt import measured, normals_of, points_at

_AT_ONCE = 2_000_000  # points times components times channels
_CLIMBS = 8  # that start from the highest centres


class GaussianMixture(MeasuredFromRest):
    """Each draw comes from one of several Gaussians.

    Args:
        means: (components, channels).
        covs: A covariance matrix for each component, or one for all.
        weights: Equal by default.
        logarithmic: For each channel, whether it is the channel's logarithm that has this law.
    """

    def __init__(
        self,
        means: ArrayLike,
        covs: ArrayLike,
        weights: ArrayLike | None = None,
        names: Labels = None,
        *,
        logarithmic: ArrayLike = False,
        units: Labels = None,
    ) -> None:
        self.means, self.covs = numbers("means", means), numbers("covs", covs)
        if self.means.ndim != 2 or not self.means.size:
            raise InputError("means must have a row for each component")
        count, size = self.means.shape
        if self.covs.shape not in ((size, size), (count, size, size)):
            raise InputError(f"covs must be one matrix of {size} by {size}, or {count} of them")
        self.weights = shares("weights", weights, count)
        self.logarithmic = per_channel("logarithmic", logarithmic, size).astype(bool)
        is_symmetric = np.allclose(self.covs, self.covs.mT, atol=0)
        if not is_symmetric or np.linalg.eigvalsh(self.covs).min() <= 0:
            raise InputError("covs must be symmetric and positive definite")
        self._roots = np.broadcast_to(np.linalg.cholesky(self.covs), (count, size, size))
        drawn = self.from_normal(np.random.default_rng(0).standard_normal((200, size)))
        super().__init__(self._peak(), drawn.std(axis=0), names, units)

    def _in_chunks(self, function: Any, points: Floats) -> list[Floats]:
        flat, results = points.reshape(-1, points.shape[-1]), []
        for chunk in np.array_split(flat, 1 + len(flat) * self.means.size // _AT_ONCE):
            weights = np.tile(self.weights, (len(chunk), 1))
            means = np.broadcast_to(self.means, (len(chunk), *self.means.shape))
            results.append(function(chunk, weights, means, self._roots)[:-1])
        return [
            np.concatenate(parts).reshape(*points.shape[:-1], *parts[0].shape[1:])
            for parts in zip(*results, strict=True)
        ]

    def _from_logs(self, points: Floats) -> Floats:
        return np.where(self.logarithmic, np.exp(np.clip(points, -700, 700)), points)

    def _to_logs(self, actions: Floats) -> Floats:
        return np.where(self.logarithmic, np.log(np.maximum(actions, 1e-305)), actions)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        return self._from_logs(self._in_chunks(points_at, normals)[0])

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        return normals_of(self._in_chunks(measured, self._to_logs(actions))[0])

    def log_likelihood(self, actions: Floats) -> Floats:
        points = self._to_logs(actions)
        logs = self._in_chunks(measured, points)[1] - (points * self.logarithmic).sum(axis=-1)
        return np.where((self.logarithmic & (actions <= 0)).any(axis=-1), -np.inf, logs)

    def _peak(self) -> Floats:
        """By fixed-point steps that only climb (Carreira-Perpinan 2000)."""
        covs = self._roots @ self._roots.mT
        peaks, precisions = self.means - covs @ self.logarithmic, np.linalg.inv(covs)
        pulls, tried = np.einsum("kij,kj->ki", precisions, peaks), peaks[:: 1 + len(peaks) // 500]
        points = tried[np.argsort(-self.log_likelihood(self._from_logs(tried)))[:_CLIMBS]]
        weights = np.tile(self.weights, (len(points), 1))
        means = np.broadcast_to(self.means, (len(points), *self.means.shape))
        for _ in range(200):
            given = measured(points, weights, means, self._roots)[2]
            stiffness = np.einsum("nk,kij->nij", given, precisions)
            points = np.linalg.solve(stiffness, (given @ pulls)[..., None])[..., 0]
        actions = self._from_logs(points)
        return actions[self.log_likelihood(actions).argmax()]

    def parameters(self) -> dict[str, Any]:
        names = ("weights", "means", "covs", "logarithmic")
        return {"type": "gaussian-mixture"} | {name: getattr(self, name) for name in names}
