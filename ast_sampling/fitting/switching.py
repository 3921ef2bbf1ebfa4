"""Fits autoregressions between which a hidden Markov chain switches, by EM (Hamilton 1990).

In stretches of one step, that is a mixture of Gaussians.
"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage

from ..core.arrays import Floats, Ints
from ..core.disturbances.forecast import Dynamics
from ..core.errors import InputError
from .autoregression import lagged, regress, rounding_of, usable, whitener
from .log import Log

_TRIAL_ROUNDS, _ROUNDS, _SETTLED = 6, 60, 2e-5  # the last in log-likelihood a step
_MOST_STEPS, _MOST_TRIAL_STEPS = 400_000, 30_000
_SMOOTHING = 9  # steps
_SHARPEST = 0.02  # a regime's deviation over the usual one, as for a car that stands still


@dataclass(frozen=True)
class Switching:
    """`shares` holds the time in each regime."""

    regimes: list[Dynamics]
    transition: Floats
    shares: Floats


class _Steps:
    """A log, ready for rounds of EM."""

    def __init__(self, log: Log, order: int) -> None:
        self.size, self._centre = len(log.names), log.values.mean(axis=0)
        self.rows = lagged(log, order) - np.tile(self._centre, order + 1)
        self.lengths = log.lengths - order
        moments, rounding = self.rows.T @ self.rows / len(self.rows), rounding_of(log)
        coefficients, covariance = regress(moments, self.size, rounding)
        self._least = np.maximum(rounding, _SHARPEST**2 * np.diag(covariance))
        self._moments, self._fewest = moments, 2 * (self.rows.shape[1] + 1)
        self._errors = np.linalg.solve(np.linalg.cholesky(covariance), whitener(coefficients))

    def guesses(self, count: int) -> list[Switching]:
        """Regimes that differ in their spread, or else in the level of a channel."""
        width = _SMOOTHING if self.lengths.max() > 1 else 1
        features = [((self.rows @ self._errors.T) ** 2).sum(axis=1), *self.rows.T[: self.size][:3]]
        moves = np.eye(count) * 20 + 1
        guesses = []
        for feature in features:
            ranks = np.argsort(np.argsort(ndimage.uniform_filter1d(feature, width)))
            weights = np.eye(count)[ranks * count // len(ranks)]
            guesses.append(self._maximised(0.99 * weights + 0.01 / count, moves))
        return guesses

    def improved(self, model: Switching, rounds: int) -> tuple[float, Switching]:
        """With its log-likelihood a step."""
        score = -np.inf
        for _ in range(rounds):
            logs = np.column_stack([self._log_densities(each) for each in model.regimes])
            tops = logs.max(axis=1, keepdims=True)
            weights, moves, total = _smoothed(
                np.exp(logs - tops), model.transition, model.shares, self.lengths
            )
            before, score = score, (total + tops.sum()) / len(logs)
            model = self._maximised(weights, moves)
            if score - before < _SETTLED:
                break
        return score, model

    def _log_densities(self, dynamics: Dynamics) -> Floats:
        inverse = np.linalg.inv(np.linalg.cholesky(dynamics.covariance))
        scores = self.rows @ (inverse @ whitener(dynamics.coefficients)).T
        scores -= inverse @ (dynamics.intercept - dynamics.leak @ self._centre)
        return np.log(np.diag(inverse)).sum() - np.einsum("ni,ni->n", scores, scores) / 2

    def _maximised(self, weights: Floats, moves: Floats) -> Switching:
        regimes, totals = [], weights.sum(axis=0)
        if totals.min() < self._fewest:
            raise InputError("a regime has too few steps")
        for own, total in zip(weights.T, totals, strict=True):
            mean = own @ self.rows / total
            # One step's worth of the whole log keeps a small regime from collapsing.
            moments = ((self.rows.T * own) @ self.rows - total * np.outer(mean, mean)) / total
            coefficients, covariance = regress(
                moments + self._moments / total, self.size, self._least
            )
            dynamics = Dynamics(coefficients, whitener(coefficients) @ mean, covariance)
            regimes.append(
                dynamics._replace(intercept=dynamics.intercept + dynamics.leak @ self._centre)
            )
        shares = totals / totals.sum()
        moves = moves + 0.1 * shares
        return Switching(regimes, moves / moves.sum(axis=1, keepdims=True), shares)


def switching(log: Log, order: int, count: int) -> Switching:
    """The best of several starts on part of the log goes on with all of it."""
    log = usable(log, order).thinned(_MOST_STEPS)
    some = _Steps(log.thinned(_MOST_TRIAL_STEPS), order)
    tried = [some.improved(guess, _TRIAL_ROUNDS) for guess in some.guesses(count)]
    _, model = some.improved(max(tried, key=lambda each: each[0])[1], _ROUNDS)
    if len(log.values) > _MOST_TRIAL_STEPS:
        _, model = _Steps(log, order).improved(model, _ROUNDS // 3)
    return model


@numba.njit(cache=True)
def _smoothed(
    densities: Floats, transition: Floats, start: Floats, lengths: Ints
) -> tuple[Floats, Floats, float]:
    """Forwards and backwards: each step's regime, the moves between them, and the likelihood."""
    count = len(start)
    weights, ahead = np.empty_like(densities), np.empty_like(densities)
    moves, total, first = np.zeros((count, count)), 0.0, 0
    for length in lengths:
        for step in range(first, first + length):
            mass = 0.0
            for now in range(count):
                ahead[step, now] = start[now] if step == first else 0.0
                for last in range(count if step > first else 0):
                    ahead[step, now] += weights[step - 1, last] * transition[last, now]
                weights[step, now] = ahead[step, now] * densities[step, now]
                mass += weights[step, now]
            total += np.log(mass)
            for now in range(count):
                weights[step, now] /= mass
        for step in range(first + length - 1, first, -1):
            for last in range(count):
                filtered, weights[step - 1, last] = weights[step - 1, last], 0.0
                for now in range(count):
                    move = filtered * transition[last, now] * weights[step, now] / ahead[step, now]
                    moves[last, now] += move
                    weights[step - 1, last] += move
        first += length
    return weights, moves, total
