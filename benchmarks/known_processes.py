"""Processes to make logs from, and a system that they disturb. None uses our own laws."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import signal

Floats = NDArray[np.float64]
Process = Callable[[np.random.Generator, int, int], Floats]
"""Gives (trips, steps, channels)."""

_LEAD_IN = 200


def _filtered(
    rng: np.random.Generator, trips: int, steps: int, *lags: float, df: int = 0
) -> Floats:
    shape = trips, _LEAD_IN + steps, 1
    kicks = rng.standard_t(df, shape) if df else rng.standard_normal(shape)
    return signal.lfilter([1], [1, *-np.array(lags)], kicks, axis=1)[:, _LEAD_IN:]


def _chain(rng: np.random.Generator, trips: int, steps: int, onset: float, end: float) -> Floats:
    """Two states. A step sets the state, clears it, or leaves it as it was."""
    uniforms = rng.random((trips, steps, 1))
    uniforms[:, 0] *= onset + end
    is_decided = uniforms < onset + end
    latest = np.maximum.accumulate(is_decided * np.arange(steps)[:, None], axis=1)
    return (np.take_along_axis(uniforms, latest, axis=1) < onset).astype(float)


def heavy_tails(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return _filtered(rng, trips, steps, 0.5, df=3)


def two_lags(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return _filtered(rng, trips, steps, 1.6, -0.7)


def bursts(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return _chain(rng, trips, steps, 0.01, 0.2)


def regimes(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return rng.standard_normal((trips, steps, 1)) * (1 + 3 * _chain(rng, trips, steps, 0.005, 0.02))


def braking(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    """Regimes that differ in level, seen through a lag."""
    wanted = 3 * _chain(rng, trips, _LEAD_IN + steps, 0.004, 0.06)
    kicks = wanted + rng.standard_normal(wanted.shape)
    return signal.lfilter([0.3], [1, -0.7], kicks, axis=1)[:, _LEAD_IN:]


def coupled(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    """The second channel follows the first, a step late."""
    first = _filtered(rng, trips, steps + 1, 0.8)
    second = 0.7 * first[:, :-1] + 0.4 * first[:, 1:] + rng.standard_normal((trips, steps, 1))
    return np.concatenate([first[:, 1:], second], axis=2)


def trip_levels(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return _filtered(rng, trips, steps, 0.5) + 0.7 * rng.standard_normal((trips, 1, 1))


def trip_spreads(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    return _filtered(rng, trips, steps, 0.5) * np.exp(0.3 * rng.standard_normal((trips, 1, 1)))


def shared_bursts(rng: np.random.Generator, trips: int, steps: int) -> Floats:
    """Two sensors that drop out alone, and together."""
    both = _chain(rng, trips, steps, 0.003, 0.15)
    own = [_chain(rng, trips, steps, 0.005, 0.3) for _ in range(2)]
    return np.maximum(both, np.concatenate(own, axis=2))


PROCESSES: dict[str, Process] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(heavy_tails, two_lags, bursts, regimes, braking),
        *(coupled, trip_levels, trip_spreads, shared_bursts),
    )
}


def excursions(actions: Floats) -> Floats:
    """How far each episode drives a plant that sums its channels, and forgets in 30 steps."""
    return signal.lfilter([1], [1, -0.967], actions.sum(axis=2), axis=1).max(axis=1)
