"""The mean and covariance of an autoregressive process's next step, given its steps so far.

The process is a level, drawn once an episode, plus a vector autoregression. The first steps are
predicted from the covariance of its start, and the level is learned as in Bayesian regression.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats
from ..errors import InputError


class Dynamics(NamedTuple):
    """x(t) = intercept + the sum of coefficients[k] @ x(t - 1 - k) + noise of this covariance."""

    coefficients: Floats
    intercept: Floats
    covariance: Floats

    @property
    def order(self) -> int:
        return len(self.coefficients)

    @property
    def mean(self) -> Floats:
        return np.linalg.solve(self.leak, self.intercept)

    @property
    def leak(self) -> Floats:
        return np.eye(len(self.intercept)) - self.coefficients.sum(axis=0)

    @property
    def radius(self) -> float:
        """Below 1 if it is stationary."""
        return float(np.abs(np.linalg.eigvals(self.companion()[0])).max(initial=0))

    def padded(self, order: int) -> Self:
        extra = (0, order - self.order), (0, 0), (0, 0)
        return self._replace(coefficients=np.pad(self.coefficients, extra))

    def companion(self) -> tuple[Floats, Floats, Floats]:
        """The matrix, intercept and noise covariance of the last `order` steps, newest first."""
        size, width = len(self.intercept), len(self.intercept) * self.order
        matrix, into = np.eye(width, k=-size), np.eye(width, size)
        if width:
            matrix[:size] = np.hstack(list(self.coefficients))
        return matrix, into @ self.intercept, into @ self.covariance @ into.T

    def stationary(self) -> tuple[Floats, Floats]:
        """The mean and covariance of `order` steps in a row, newest first."""
        if self.radius >= 1 - 1e-9:
            raise InputError(
                "these coefficients never settle, as in a random walk, so they have no stationary "
                "law. Disturb the rate of change instead"
            )
        power, _, covariance = self.companion()
        for _ in range(40):  # each round doubles the steps that are summed
            covariance, power = covariance + power @ covariance @ power.T, power @ power
        return np.tile(self.mean, self.order), covariance


class Memory(NamedTuple):
    """What n episodes have shown: their last steps, newest first, and evidence of their level."""

    step: int
    lags: Floats
    evidence: Floats


class Terms(NamedTuple):
    """For each step: the root of its covariance, and how it reads and informs the level."""

    roots: Floats
    gains: Floats
    informing: Floats
    doubts: Floats  # the level's covariance before it


@dataclass(frozen=True, eq=False)
class Forecast:
    """Row t of each array serves step t, and the last row all later steps."""

    weights: Floats  # (rows, channels, order * channels)
    intercepts: Floats
    covariances: Floats
    between: Floats  # the level's covariance

    @classmethod
    def of(cls, dynamics: Dynamics, start: tuple[Floats, Floats], between: Floats) -> Self:
        (mean, covariance), size, order = start, len(dynamics.intercept), dynamics.order
        rows = []
        for step in range(order):
            now, past = slice(0, size), slice(size, size * (step + 1))
            own = np.arange(size * (order - 1 - step), size * order)
            means, joint = mean[own], covariance[np.ix_(own, own)]
            weights = np.linalg.solve(joint[past, past], joint[past, now]).T
            rows.append(
                (
                    np.pad(weights, ((0, 0), (0, size * (order - step)))),
                    means[now] - weights @ means[past],
                    joint[now, now] - weights @ joint[past, now],
                )
            )
        settled = dynamics.coefficients.transpose(1, 0, 2).reshape(size, size * order)
        rows.append((settled, dynamics.intercept, dynamics.covariance))
        weights, intercepts, covariances = map(np.array, zip(*rows, strict=True))
        return cls(weights, intercepts, covariances, between)

    @property
    def order(self) -> int:
        return len(self.weights) - 1

    def terms(self, steps: int) -> Terms:
        """For at least so many steps."""
        return _terms(self, 1 << max(steps, 64).bit_length())

    def begin(self, episodes: int) -> Memory:
        size = len(self.between)
        return Memory(0, np.zeros((episodes, size * self.order)), np.zeros((episodes, size)))

    def expected(self, memory: Memory) -> Floats:
        mean = self._without_level(memory)
        if self.between.any():
            mean += times(self.terms(memory.step).gains[memory.step], memory.evidence)
        return mean

    def _without_level(self, memory: Memory) -> Floats:
        row = min(memory.step, self.order)
        return times(self.weights[row], memory.lags) + self.intercepts[row]

    def after(self, memory: Memory, actions: Floats) -> Memory:
        step, lags, evidence = memory
        if self.between.any():
            informing = self.terms(step).informing[step]
            evidence = evidence + times(informing, actions - self._without_level(memory))
        return Memory(step + 1, np.hstack([actions, lags])[:, : lags.shape[1]], evidence)

    def residuals(self, actions: Floats) -> Floats:
        """Of whole episodes, (..., steps, channels), as if their level were 0."""
        steps, size = actions.shape[-2:]
        rows = np.minimum(np.arange(steps), self.order)
        residuals = actions - self.intercepts[rows]
        for lag in range(1, min(self.order + 1, steps)):
            weights = self.weights[rows[lag:], :, (lag - 1) * size : lag * size]
            residuals[..., lag:, :] -= times(weights, actions[..., :-lag, :])
        return residuals

    def errors(self, actions: Floats) -> Floats:
        """How far each step of whole episodes is from what was expected of it."""
        errors, steps = self.residuals(actions), actions.shape[-2]
        if self.between.any():
            terms = self.terms(steps)
            evidence = times(terms.informing[:steps], errors).cumsum(axis=-2)
            errors[..., 1:, :] -= times(terms.gains[1:steps], evidence[..., :-1, :])
        return errors


def times(matrices: Floats, vectors: Floats) -> Floats:
    # Unlike BLAS, einsum rounds a row the same way whatever the size of the batch.
    return np.einsum("...ij,...j->...i", matrices, vectors)


# Kept off the law, which must not change as it is used: its state is part of a problem's identity.
@functools.lru_cache(maxsize=32)
def _terms(forecast: Forecast, steps: int) -> Terms:
    size, order = len(forecast.between), forecast.order
    rows = np.minimum(np.arange(steps), order)
    leaks = np.eye(size) - forecast.weights.reshape(order + 1, size, order, size).sum(axis=2)
    informing = np.linalg.solve(forecast.covariances, leaks).mT
    known = (informing @ leaks)[rows]
    known = known.cumsum(axis=0) - known
    doubts = forecast.between @ np.linalg.inv(np.eye(size) + known @ forecast.between)
    gains = leaks[rows] @ doubts
    roots = np.linalg.cholesky(forecast.covariances[rows] + gains @ leaks[rows].mT)
    return Terms(roots, gains, informing[rows], doubts)
