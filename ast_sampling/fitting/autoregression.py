"""Fits a vector autoregression about a level that may differ from stretch to stretch."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.disturbances.forecast import Dynamics
from ..core.errors import InputError
from .log import Log

_MOST_CELLS = 12_000_000  # of lagged values
_MOST_RADIUS = 0.9995
_ROUNDS, _SETTLED = 80, 5e-4
_ROWS_A_COEFFICIENT = 5


class Process(NamedTuple):
    """
    Attributes:
        between: The covariance of the levels.
        levels: How far each stretch's seems to lie from the mean.
        residuals: The innovations that the log then had.
    """

    dynamics: Dynamics
    between: Floats
    levels: Floats
    residuals: Floats


def lagged(log: Log, order: int) -> Floats:
    """A row for each step that has `order` before it: its values, and then theirs, newest first."""
    rows = np.flatnonzero(log.ages >= order)
    if len(rows) < _ROWS_A_COEFFICIENT * (order * len(log.names) + 1):
        raise InputError(f"the log has only {len(rows)} steps to fit to")
    return log.values[rows[:, None] - np.arange(order + 1)].reshape(len(rows), -1)


def usable(log: Log, order: int) -> Log:
    """The stretches that are longer than `order`, or as many as fit in memory."""
    return log.only(log.lengths > order).thinned(_MOST_CELLS // ((order + 1) * len(log.names)))


def rounding_of(log: Log) -> Floats:
    """For each channel, the variance that its resolution hides. No law may be sharper."""
    gaps = [np.diff(np.unique(each[:100_000])).min(initial=np.inf) for each in log.values.T]
    return np.minimum(np.square(gaps) / 12, log.values.var(axis=0))


def regress(moments: Floats, size: int, least: Floats) -> tuple[Floats, Floats]:
    """The coefficients and the innovations' covariance, from the centred moments of `lagged`."""
    scales = np.sqrt(np.diag(moments))[size:] + 1e-150
    past = moments[size:, size:] / np.outer(scales, scales) + 1e-13 * np.eye(len(scales))
    weights = np.linalg.solve(past, (moments[:size, size:] / scales).T).T / scales
    coefficients = weights.reshape(size, len(scales) // size, size).transpose(1, 0, 2)
    radius = Dynamics(coefficients, np.zeros(size), np.eye(size)).radius
    if radius > _MOST_RADIUS:  # a law must settle, even if the log drifts
        lags = np.arange(1, len(coefficients) + 1)[:, None, None]
        coefficients = coefficients * (_MOST_RADIUS / radius) ** lags
    errors = whitener(coefficients)
    covariance = errors @ moments @ errors.T
    lacking = np.maximum(least - np.diag(covariance), 1e-9 * np.abs(np.diag(covariance)))
    return coefficients, (covariance + covariance.T) / 2 + np.diag(lacking)


def whitener(coefficients: Floats) -> Floats:
    """The matrix that gives the innovation of a row of `lagged`."""
    return np.hstack([np.eye(coefficients.shape[-1]), *-coefficients])


def autoregression(log: Log, order: int, has_levels: bool) -> Process:
    """Least squares. Levels are random effects, found by EM (Laird and Ware 1982)."""
    log, size = usable(log, order), len(log.names)
    rows, centre, least = lagged(log, order), log.values.mean(axis=0), rounding_of(log)
    rows -= np.tile(centre, order + 1)
    counts, into = log.lengths - order, np.tile(np.eye(size), (order + 1, 1))
    firsts = np.cumsum(counts) - counts
    sums, products, heads = np.add.reduceat(rows, firsts), rows.T @ rows, rows[firsts, size:]

    levels, doubts = np.zeros((len(counts), size)), np.zeros((len(counts), size, size))
    if has_levels:
        levels = 0.8 * sums[:, :size] / counts[:, None]
    between, shares = np.zeros((size, size)), log.lengths / len(log.values)  # trips weigh by time
    for _ in range(_ROUNDS):
        mean, cross = shares @ levels, sums.T @ levels @ into.T
        squares = (counts * levels.T) @ levels + np.tensordot(counts, doubts, 1)
        moments = (products - cross - cross.T + into @ squares @ into.T) / len(rows)
        coefficients, covariance = regress(moments, size, least)
        dynamics = Dynamics(coefficients, np.zeros(size), covariance)
        before, between = between, (shares * (levels - mean).T) @ (levels - mean)
        between = between + np.tensordot(shares, doubts, 1)
        if (np.abs(np.diag(between - before)) <= _SETTLED * np.diag(between)).all():
            break
        information, evidence = _evidence(dynamics, counts, sums, heads)
        doubts = between @ np.linalg.inv(np.eye(size) + information @ between)
        levels = mean + np.einsum("nij,nj->ni", doubts, evidence - information @ mean)

    residuals = rows @ whitener(coefficients).T - np.repeat(
        levels @ dynamics.leak.T, counts, axis=0
    )
    dynamics = dynamics._replace(intercept=dynamics.leak @ (centre + mean))
    return Process(dynamics, (between + between.T) / 2, levels - mean, residuals)


def _evidence(
    dynamics: Dynamics, counts: Ints, sums: Floats, heads: Floats
) -> tuple[Floats, Floats]:
    """Each stretch's likelihood of its level: the precision, and that times the best guess."""
    leak, into = dynamics.leak, np.tile(np.eye(len(dynamics.leak)), (dynamics.order, 1))
    of_steps = np.linalg.solve(dynamics.covariance, leak)
    of_heads = np.linalg.solve(dynamics.stationary()[1], into)
    information = into.T @ of_heads + np.multiply.outer(counts, leak.T @ of_steps)
    return information, heads @ of_heads + sums @ whitener(dynamics.coefficients).T @ of_steps
