"""Least squares with a linear part and one small hidden layer, for saturations and switches.

The hidden weights take Levenberg-Marquardt steps, with the linear ones projected out (Golub and
Pereyra 1973). That fits a few exact kinks far better than gradient descent on a large network.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats

_CANDIDATES = 96
_SHARPNESS_COST = 1e-5


def activation(sums: Floats) -> Floats:
    """Even units are soft hinges, and odd ones soft steps."""
    values = np.sqrt(1 + sums * sums)
    values[..., 1::2] = sums[..., 1::2] / values[..., 1::2]
    return values


def activation_slopes(sums: Floats) -> Floats:
    root = np.sqrt(1 + sums * sums)
    slopes = sums / root
    slopes[..., 1::2] = root[..., 1::2] ** -3
    return slopes


@dataclass(frozen=True)
class Regression:
    """Explains `targets` by `features`, and by hidden units that read `inputs`.

    Attributes:
        centre: Weighs the rows of any column, and takes out what a constant would explain.
    """

    features: Floats
    inputs: Floats
    targets: Floats
    centre: Callable[[Floats], Floats]
    ridge: float

    def solve(self, hidden: Floats) -> "Solution":
        units = activation(self.inputs @ hidden)
        columns = np.hstack([self.features, self.centre(units)])
        gram = columns.T @ columns
        sizes = np.diag(gram) + 1e-9 * gram.trace() / len(gram) + 1e-30
        inverse = np.linalg.inv(gram + self.ridge * np.diag(sizes))
        weights = inverse @ (columns.T @ self.targets)
        return Solution(hidden, columns, inverse, weights, self.targets - columns @ weights)

    def with_a_new_pair(self, solution: "Solution", rng: np.random.Generator) -> Floats:
        """The hidden weights, and the random hinge and step that best explain what is left."""
        size, spread = self.inputs.shape[1], self.inputs.std(axis=0) + 1e-9
        ways = rng.standard_normal((size, _CANDIDATES))
        ways *= rng.random(ways.shape) < rng.uniform(1, 5, _CANDIDATES) / size
        ways /= spread[:, None]
        # A saturating command leaves its own direction in the linear fit of some signal.
        fits = np.linalg.lstsq(self.centre(self.inputs), self.targets, rcond=1e-6)[0]
        ways[:, ::3] = fits[:, rng.integers(fits.shape[1], size=ways[:, ::3].shape[1])]
        ways[-1] = 0
        ways *= rng.uniform(1.5, 6, _CANDIDATES) / ((self.inputs @ ways).std(axis=0) + 1e-9)
        through = self.inputs[rng.integers(len(self.inputs), size=_CANDIDATES)]
        ways[-1] = -(through * ways.T).sum(axis=1)
        new = solution.unexplained(self.centre(activation(self.inputs @ ways)))
        gains = ((new.T @ solution.errors) ** 2).sum(axis=1) / ((new**2).sum(axis=0) + 1e-6)
        pair = [2 * gains[0::2].argmax(), 2 * gains[1::2].argmax() + 1]
        return np.hstack([solution.hidden, ways[:, pair]])

    def refined(self, solution: "Solution", rounds: int) -> "Solution":
        (size, count), damping = solution.hidden.shape, 1e-2
        spread = np.cov(self.inputs.T) + np.diag(1e-4 * self.inputs.var(axis=0) + 1e-12)
        sharpness = np.kron(np.eye(count), spread)

        def loss(of: Solution) -> float:
            flat = of.hidden.T.ravel()
            return of.loss * (1 + _SHARPNESS_COST * flat @ sharpness @ flat)

        for _ in range(rounds):
            outer = solution.weights[-count:]
            slopes = activation_slopes(self.inputs @ solution.hidden)
            by_unit = slopes[:, :, None] * self.inputs[:, None, :]
            moves = self.centre(by_unit.reshape(len(by_unit), -1).astype(np.float32))
            overlap = solution.columns.T @ moves
            curvature = (moves.T @ moves - overlap.T @ solution.inverse @ overlap) * np.kron(
                outer @ outer.T, np.ones((size, size))
            )
            pull = ((moves.T @ solution.errors) * outer.repeat(size, axis=0)).sum(axis=1)
            prior = _SHARPNESS_COST * solution.loss * sharpness
            pull -= prior @ solution.hidden.T.ravel()
            scales = np.diag(np.abs(np.diag(curvature)) + 1e-9 * solution.loss + 1e-30)
            for _ in range(4):
                step = np.linalg.solve(curvature + prior + damping * scales, pull)
                tried = self.solve(solution.hidden + step.reshape(count, size).T)
                if loss(tried) < loss(solution):
                    solution, damping = tried, damping / 10
                    break
                damping *= 10
            else:
                break
        return solution


@dataclass(frozen=True)
class Solution:
    """`weights` has a row for each feature, and then for each hidden unit."""

    hidden: Floats
    columns: Floats
    inverse: Floats
    weights: Floats
    errors: Floats

    @property
    def loss(self) -> float:
        return float((self.errors**2).sum())

    def unexplained(self, columns: Floats) -> Floats:
        return columns - self.columns @ (self.inverse @ (self.columns.T @ columns))

    def without_the_weakest_pair(self) -> Floats:
        count = self.hidden.shape[1]
        worth = (self.weights[-count:] ** 2).sum(axis=1) / np.diag(self.inverse)[-count:]
        hinges, steps = (np.delete(np.arange(i, count, 2), worth[i::2].argmin()) for i in (0, 1))
        return self.hidden[:, np.column_stack([hinges, steps]).ravel()]
