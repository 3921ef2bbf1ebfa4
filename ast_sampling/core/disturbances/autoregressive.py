"""Noise that follows from its last few steps, as a driver's acceleration does."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..validate import numbers, per_channel
from .base import Disturbance, Labels
from .channels import Channels, as_disturbance
from .coordinate import Coordinate
from .forecast import Dynamics, Forecast, Memory, times
from .gaussian import Gaussian

MAX_LAGGED = 400  # order times channels
_MOSTLY_PAST = 2.0  # a step's variance over its innovation's
_SKEWED = 0.01  # usual spreads between the mean and the mode
_NORMALS = np.linspace(-5, 5, 201)


class _Scaling(NamedTuple):
    """How each step's error comes from its innovation, or at the start from a plain normal."""

    matrices: Floats
    plain: int  # how many steps are of the latter kind


class Autoregressive(Disturbance):
    """x(t) = coefficients[0] x(t - 1) + coefficients[1] x(t - 2) + ... + innovation, about `mean`.

        lead = Autoregressive([1.6, -0.7], innovation=scipy.stats.t(4, scale=0.05))

    It starts with the spread that it has in the long run.

    Args:
        coefficients: A number for each lag, or over several channels a matrix for each.
        innovation: Any continuous law. One of one channel serves each channel independently.
        mixing: A matrix that multiplies the innovations, to correlate them.
        between: The deviation of a level that is drawn once an episode, as drivers differ. One a
            channel, or a covariance matrix.
    """

    law_arguments = ("innovation",)

    def __init__(
        self,
        coefficients: ArrayLike,
        innovation: Any,
        names: Labels = None,
        *,
        mean: ArrayLike = 0.0,
        mixing: ArrayLike | None = None,
        between: ArrayLike = 0.0,
        units: Labels = None,
    ) -> None:
        law = as_disturbance(innovation, "innovation")
        self.coefficients = _read_coefficients(coefficients, law.size)
        size = self.coefficients.shape[-1]
        names = law.names if names is None and law.is_named and law.size == size else names
        self.innovation = law if law.size == size else Channels(dict.fromkeys(_keys(size), law))
        self.mean, self.between = per_channel("mean", mean, size), _read_between(between, size)
        self.mixing = np.eye(size) if mixing is None else numbers("mixing", mixing)
        if self.mixing.shape != (size, size) or np.linalg.matrix_rank(self.mixing) < size:
            raise InputError(f"mixing must be an invertible matrix of {size} by {size}")

        means, spreads, self._is_heavy = _moments(self.innovation)
        # Memory adds up a skewed innovation's mean, and the process stays far from its mode's sum.
        is_skewed = np.abs(means - self.innovation.mode) > _SKEWED * self.innovation.scale
        self._is_skewed = bool(is_skewed.any() and (self.coefficients.any() or self.between.any()))
        self._centre = means if self._is_skewed else self.innovation.mode
        spreads = self.mixing @ spreads
        about_rest = Dynamics(self.coefficients, np.zeros(size), spreads @ spreads.T)
        self._forecast = Forecast.of(about_rest, about_rest.stationary(), self.between)
        intercept = about_rest.leak @ self.mean + self.mixing @ self._centre
        self.dynamics = about_rest._replace(intercept=intercept)
        self._root = np.linalg.cholesky(about_rest.covariance)
        self._from_innovation = np.linalg.solve(self._root, self.mixing)
        self.has_peak = self.innovation.has_peak and not self._is_skewed
        scale = np.linalg.norm(self._forecast.terms(1).roots[0], axis=1)
        mode = self.mean + np.linalg.solve(about_rest.leak, self.mixing @ self._centre)
        if units is None and law.size == size:
            units = law.units
        super().__init__(mode, scale, names, units)

    def _scaling(self, steps: int) -> _Scaling:
        roots = self._forecast.terms(steps).roots[:steps]
        # A sum of many heavy-tailed innovations is nearer to a normal than to one of them, scaled.
        growth = (np.einsum("tii->ti", roots) / np.diag(self._root)).max(axis=1) ** 2
        plain = int((growth > _MOSTLY_PAST).sum()) * (self._is_heavy or self._is_skewed)
        return _Scaling(np.vstack([roots[:plain], roots[plain:] @ self._from_innovation]), plain)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        if previous is not None:
            return super().from_normal(normals, previous)  # which explains why it cannot
        draws = normals.reshape(-1, *normals.shape[-2:]).copy()
        matrices, plain = self._scaling(draws.shape[1])
        if plain < draws.shape[1]:
            draws[:, plain:] = self.innovation.from_normal(draws[:, plain:]) - self._centre
        actions, memory = times(matrices, draws), self._forecast.begin(len(draws))
        for step in range(draws.shape[1]):
            actions[:, step] += self._forecast.expected(memory)
            memory = self._forecast.after(memory, actions[:, step])
        return actions.reshape(normals.shape) + self.mode

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: tuple[Memory, Any, Any] | None
    ) -> tuple[Floats, Any]:
        memory, innovations, inner = state or (self._forecast.begin(len(normals)), None, None)
        if state is not None and previous is not None:
            memory = self._forecast.after(memory, previous - self.mode)
        matrices, plain = self._scaling(memory.step + 1)
        if memory.step >= plain:
            innovations, inner = self.innovation.next_actions(normals, innovations, inner)
            normals = innovations - self._centre
        offsets = times(matrices[-1], normals) + self._forecast.expected(memory)
        return offsets + self.mode, (memory, innovations, inner)

    def _draws(self, actions: Floats) -> tuple[Floats, Floats]:
        """The normals of the plain steps, and the innovations of the others."""
        matrices, plain = self._scaling(actions.shape[-2])
        draws = times(np.linalg.inv(matrices), self._forecast.errors(actions - self.mode))
        return draws[..., :plain, :], draws[..., plain:, :] + self._centre

    def to_normal(self, actions: Floats) -> Floats:
        normals, innovations = self._draws(actions)
        if not innovations.size:
            return normals if normals.shape == actions.shape else innovations
        return np.concatenate([normals, self.innovation.to_normal(innovations)], axis=-2)

    def _by_step(self, actions: Floats, of_innovations: Any, sign: int) -> Floats:
        normals, innovations = self._draws(actions)
        later = of_innovations(self.innovation.snapped(innovations)) if innovations.size else []
        plain = sign * (normals**2).sum(axis=-1) / 2
        return np.concatenate([plain, np.reshape(later, innovations.shape[:-1])], axis=-1)

    def surprise(self, actions: Floats) -> Floats:
        surprises = self._by_step(actions, self.innovation.surprise, 1)
        if not self._is_skewed:
            return surprises
        rest = np.tile(self.mode, (1, actions.shape[-2], 1))
        return np.maximum(surprises - self._by_step(rest, self.innovation.surprise, 1)[0], 0)

    def log_likelihood(self, actions: Floats) -> Floats:
        matrices, plain = self._scaling(actions.shape[-2])
        widths = np.linalg.slogdet(matrices)[1]
        widths[:plain] += self.size * np.log(2 * np.pi) / 2
        return self._by_step(actions, self.innovation.log_likelihood, -1) - widths

    def log_peaks(self, steps: int) -> Floats:
        return self.log_likelihood(np.tile(self.mode, (1, steps, 1)))[0]

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return self.innovation.search_coordinates(steps)

    def stand_in(self) -> Disturbance:
        if self._is_skewed:
            noise = Gaussian(cov=self.dynamics.covariance)
            return Autoregressive(self.coefficients, noise, mean=self.mode, between=self.between)
        if (simpler := self.innovation.stand_in()) is self.innovation:
            return self
        return Autoregressive(
            self.coefficients, simpler, mean=self.mean, mixing=self.mixing, between=self.between
        )

    def parameters(self) -> dict[str, Any]:
        lags = self.coefficients.ravel() if self.size == 1 else self.coefficients
        values = {"type": "autoregressive", "coefficients": lags, "mean": self.mean}
        values["innovation"] = self.innovation.parameters()
        if not np.array_equal(self.mixing, np.eye(self.size)):
            values["mixing"] = self.mixing
        return values | ({"between": self.between} if self.between.any() else {})


def _keys(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _read_coefficients(given: ArrayLike, size: int) -> Floats:
    """(order, channels, channels)."""
    lags = np.atleast_1d(numbers("coefficients", given))
    if len(lags) * (lags.shape[-1] if lags.ndim == 3 else size) > MAX_LAGGED:
        raise InputError(f"the limit for lags times channels is {MAX_LAGGED}")
    if lags.ndim == 1:
        return np.multiply.outer(lags, np.eye(size))
    if lags.ndim != 3 or lags.shape[1] != lags.shape[2]:
        raise InputError(
            "coefficients must be a number for each lag, or a square matrix for each, as in "
            f"[[[0.9, 0.1], [0, 0.5]]] for one lag of two channels. They have shape {lags.shape}"
        )
    if size not in (1, lags.shape[1]):
        raise InputError(f"innovation has {size} channels, and coefficients {lags.shape[1]}")
    return lags


def _read_between(given: ArrayLike, size: int) -> Floats:
    """As a covariance."""
    between = numbers("between", given)
    if between.ndim < 2:
        deviations = per_channel("between", given, size)
        between = np.diag(deviations * np.abs(deviations))
    is_symmetric = between.shape == (size, size) and np.allclose(between, between.T)
    if not is_symmetric or np.linalg.eigvalsh(between).min() < -1e-6 * np.abs(between).max():
        raise InputError(
            f"between must be deviations of 0 or more, or a covariance matrix of {size} by {size}"
        )
    return between


def _moments(law: Disturbance) -> tuple[Floats, Floats, bool]:
    """A step's mean, a root of its covariance, and whether its tails outweigh a normal's."""
    if not law.has_mode:
        raise InputError("innovation must be a continuous law")
    along = np.einsum("z,ij->izj", _NORMALS, np.eye(law.size)).reshape(-1, 1, law.size)
    values = law.from_normal(along).reshape(law.size, len(_NORMALS), law.size)
    own, weights = np.einsum("izi->iz", values), np.exp(-(_NORMALS**2) / 2)
    if not (np.diff(own[:, np.abs(_NORMALS) < 0.2]) > 0).all():
        raise InputError("innovation must be a continuous law")
    if isinstance(law, Gaussian):  # exactly
        slopes = law.from_normal(1e-3 * np.eye(law.size)[:, None])[:, 0] - law.mode
        return law.mode, slopes.T / 1e-3, False
    means = np.average(own, axis=1, weights=weights)
    centred = own - means[:, None]
    deviations = np.sqrt(np.average(centred**2, axis=1, weights=weights))
    slopes = np.einsum("z,izj->ij", weights * _NORMALS, values)
    is_heavy = (np.abs(centred).max(axis=1) > 1.1 * _NORMALS[-1] * deviations).any()
    return means, (slopes * (deviations / np.diag(slopes))[:, None]).T, bool(is_heavy)
