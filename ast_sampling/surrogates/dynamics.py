"""An autoregressive model of a trace: each row from the rows and the inputs before it.

Lags stand in for whatever the signals do not show. Each row has a constant of its own, for the
initial conditions and for scripted events.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Bools, Floats
from ..core.space import Space
from .network import Regression, Solution, activation, activation_slopes

_LAGS, _RIDGES = (1, 2, 4, 8), (1e-11, 1e-6, 1e-3)
_MOST_FEATURES, _MOST_UNITS = 160, 12
_FIRST_ROWS = 3  # in which a searched initial state acts directly
_EXACT = 1e-4  # of a signal's usual change


@dataclass(frozen=True)
class Traces:
    """Episodes, padded to one length.

    Attributes:
        inputs: (episodes, size), as from `Chart.inputs`.
        signals, is_known: (episodes, rows, signals) and (episodes, rows).
    """

    inputs: Floats
    signals: Floats
    is_known: Bools
    weights: Floats

    @classmethod
    def of(cls, inputs: Floats, signals: Sequence[Floats], rows: int, weights: Floats) -> "Traces":
        padded = [np.pad(each, ((0, rows - len(each)), (0, 0)), "edge") for each in signals]
        is_known = np.arange(rows) < np.array([*map(len, signals)])[:, None]
        return cls(inputs, np.array(padded), is_known, weights)

    def with_integrals(self, space: Space, level: Floats) -> "Traces":
        """As further signals, for hidden states such as a controller's integral or a charge."""
        rows = self.signals.shape[1]
        actions = space.split(self.inputs)[1].repeat(rows // space.horizon, axis=1)
        sums = np.concatenate([self.signals - level, actions], axis=2).cumsum(axis=1) / rows
        return replace(self, signals=np.concatenate([self.signals, sums], axis=2))


@dataclass(frozen=True)
class Lagging:
    """Lays out what a row depends on: earlier signals, recent inputs, the initial state, time."""

    space: Space
    rate: int
    lags: int
    start: Floats  # the signals before the first row

    @property
    def rows(self) -> int:
        return self.space.horizon * self.rate

    def past(self, signals: Floats) -> Floats:
        """(episodes, rows, lags * signals), the oldest first."""
        before = np.broadcast_to(self.start, (len(signals), self.lags, len(self.start)))
        return self._windows(np.concatenate([before, signals[:, :-1]], axis=1))

    def outside(self, inputs: Floats) -> Floats:
        """(episodes, rows, ...): all the other features."""
        initial, actions = self.space.split(inputs)
        before = np.zeros((len(inputs), self.lags - 1, self.space.channels))
        actions = np.concatenate([before, actions.repeat(self.rate, axis=1)], axis=1)
        acting = (self._when_initial[None, :, :, None] * initial[:, None, None]).reshape(
            len(inputs), self.rows, -1
        )
        clocks = self._clock[None].repeat(len(inputs), axis=0)
        return np.concatenate([self._windows(actions), acting, clocks], axis=2)

    def along_inputs(self, slopes: Floats) -> Floats:
        """Slopes along `outside`, (rows, signals, ...), as (rows, signals, size)."""
        space, rows = self.space, np.arange(self.rows)
        lagged, acting = np.split(slopes[..., :-2], [self.lags * space.channels], axis=2)
        actions = np.zeros((self.rows, space.horizon, len(self.start), space.channels))
        for age, part in enumerate(np.split(lagged, self.lags, axis=2)[::-1]):
            actions[rows[age:], (rows[age:] - age) // self.rate] += part[age:]
        acting = acting.reshape(*acting.shape[:2], _FIRST_ROWS + 1, space.initial_size)
        initial = np.einsum("rw,rswi->rsi", self._when_initial, acting)
        return np.concatenate([initial, actions.swapaxes(1, 2).reshape(*slopes.shape[:2], -1)], 2)

    def recent(self) -> list[int]:
        """The features that hidden units read. The last is the constant."""
        signals, channels, initial = len(self.start), self.space.channels, self.space.initial_size
        past, lagged = self.lags * signals, self.lags * (signals + channels)
        end = lagged + (_FIRST_ROWS + 1) * initial
        return [
            *range(max(past - signals * (2 if signals < 6 else 1), 0), past),
            *range(lagged - channels, lagged),
            *range(end - initial, end + 2),
        ]

    @cached_property
    def _clock(self) -> Floats:
        return np.column_stack([np.arange(self.rows) / self.rows, np.ones(self.rows)])

    @cached_property
    def _when_initial(self) -> Floats:
        return np.column_stack([np.eye(self.rows, _FIRST_ROWS), np.ones(self.rows)])

    def _windows(self, series: Floats) -> Floats:
        windows = sliding_window_view(series, self.lags, axis=1).swapaxes(2, 3)
        return windows.reshape(len(series), self.rows, -1)


class Dynamics:
    """A row is `features @ linear + activation(features @ inner) @ outer`, plus its constant."""

    def __init__(self, lagging: Lagging, linear: Floats, inner: Floats, outer: Floats) -> None:
        self.lagging, self._outer = lagging, outer
        self.is_linear = not len(outer)
        self.constants: Floats = np.zeros((lagging.rows, linear.shape[1]))
        self._both = np.hstack([linear, inner])
        self._of_past, self._of_outside = np.split(self._both, [lagging.lags * linear.shape[1]])

    def errors(self, inputs: Floats, signals: Floats) -> Floats:
        """What each row has beyond the prediction from the true rows before it."""
        sums = self.lagging.past(signals) @ self._of_past + self._driven(inputs)
        count = signals.shape[2]
        return signals - sums[..., :count] - activation(sums[..., count:]) @ self._outer

    def run(self, inputs: Floats, errors: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The signals, (episodes, rows, signals), and the sums that the hidden units read."""
        lags, count, sums = self.lagging.lags, self.constants.shape[1], self._driven(inputs)
        sums[..., :count] += errors
        signals = np.empty((len(inputs), lags + self.lagging.rows, count))
        signals[:, :lags] = self.lagging.start
        is_hinge = np.arange(len(self._outer)) % 2 == 0
        for row, now in enumerate(sums.swapaxes(0, 1)):
            now += signals[:, row : row + lags].reshape(len(inputs), -1) @ self._of_past
            linear, hidden = now[:, :count], now[:, count:]
            if not self.is_linear:
                root = np.hypot(1, hidden)
                linear += np.where(is_hinge, root, hidden / root) @ self._outer
            signals[:, row + lags] = linear
        return signals[:, lags:], sums[..., count:]

    def linearise(self, inputs: Floats, errors: Floats | float) -> tuple[Floats, Floats]:
        """One episode's signals, and their slopes along its inputs, (rows, signals, size)."""
        (signals,), (sums,) = self.run(inputs[None], errors)
        lags, count, slopes = self.lagging.lags, signals.shape[1], activation_slopes(sums)
        linear, inner = np.split(self._both, [count], axis=1)
        local = (linear + (inner * slopes[:, None]) @ self._outer).swapaxes(1, 2)
        of_past, of_outside = np.split(local, [lags * count], axis=2)
        total = np.pad(self.lagging.along_inputs(of_outside), ((lags, 0), (0, 0), (0, 0)))
        for row, carried in enumerate(np.ascontiguousarray(of_past)):
            total[row + lags] += carried @ total[row : row + lags].reshape(-1, len(inputs))
        return signals, total[lags:]

    def _driven(self, inputs: Floats) -> Floats:
        sums = self.lagging.outside(inputs) @ self._of_outside
        sums[..., : self.constants.shape[1]] += self.constants
        return sums

    def drift(self, traces: Traces, count: int) -> float:
        """How far the first `count` signals stray in whole episodes, as a share of their spread."""
        weights = (traces.is_known * traces.weights[:, None])[..., None]
        true, predicted = traces.signals[..., :count], self.run(traces.inputs)[0][..., :count]
        spread = (weights * (true - _row_means(true, weights)) ** 2).sum((0, 1)) / weights.sum()
        # One episode that diverges must not hide how well the others went.
        shares = np.fmin((predicted - true) ** 2 / (spread + 1e-300), 9) * (spread > 1e-20)
        return float(np.sqrt((weights * shares).sum(axis=(0, 1)) / weights.sum()).mean())


class Fitting:
    """Fits `Dynamics` with one lagging to some traces."""

    def __init__(self, traces: Traces, lagging: Lagging, ridge: float) -> None:
        self.traces, self._lagging, known = traces, lagging, traces.is_known
        self._weights = weights = (known * traces.weights[:, None])[..., None]
        past, count = lagging.past(traces.signals), len(lagging.start)
        features = np.concatenate([past, lagging.outside(traces.inputs)], axis=2)[known]
        rows = np.nonzero(known)[1]
        roots, shares = np.sqrt(weights[known]), np.zeros((lagging.rows, len(rows)))
        shares[rows, np.arange(len(rows))] = (weights / (weights.sum(axis=0) + 1e-300))[known][:, 0]

        def centre(columns: Floats) -> Floats:
            means = shares.astype(columns.dtype, copy=False) @ columns
            return roots.astype(columns.dtype) * (columns - means[rows])

        changes = centre((traces.signals - past[..., -count:])[known])
        self._recent, self._size = lagging.recent(), features.shape[1]
        plain = Regression(
            centre(features[:, :-2]), features[:, self._recent], changes, centre, ridge
        )
        # Each signal counts by what a linear model leaves of it.
        left = plain.solve(np.zeros((len(self._recent), 0))).errors.std(axis=0)
        floor = changes.std(axis=0) + 1e-12
        self.is_exact, self._scales = bool((left < _EXACT * floor).all()), left + 0.01 * floor
        self.regression = Regression(
            plain.features, plain.inputs, changes / self._scales, centre, ridge
        )
        self.linear = self.regression.solve(np.zeros((len(self._recent), 0)))

    def trained(self, hidden: Floats | None, rng: np.random.Generator) -> Solution:
        """Goes on from the `hidden` weights of an earlier fit, with new units for its weakest."""
        regression = self.regression
        rows, size = regression.inputs.shape
        most = max(2, min(_MOST_UNITS, rows // (5 * size) // 2 * 2))
        best = self.linear if hidden is None else regression.solve(hidden)
        if best.hidden.shape[1] >= most:
            rest = regression.solve(best.without_the_weakest_pair())
            renewed = regression.solve(regression.with_a_new_pair(rest, rng))
            best = renewed if renewed.loss < 1.05 * best.loss else best
        while best.hidden.shape[1] < most:
            best = regression.refined(regression.solve(regression.with_a_new_pair(best, rng)), 2)
        return regression.refined(best, 3)

    def dynamics(self, solution: Solution) -> Dynamics:
        lagging, traces, count = self._lagging, self.traces, len(self._scales)
        linear, outer = np.split(solution.weights * self._scales, [self._size - 2])
        linear = np.pad(linear, ((0, 2), (0, 0)))
        linear[(lagging.lags - 1) * count : lagging.lags * count] += np.eye(count)
        inner = np.zeros((self._size, len(outer)))
        inner[self._recent] = solution.hidden
        dynamics = Dynamics(lagging, linear, inner, outer)
        dynamics.constants = _row_means(
            dynamics.errors(traces.inputs, traces.signals), self._weights
        )
        return dynamics


def best_structure(traces: Traces, space: Space, rate: int, start: Floats) -> tuple[int, float]:
    """The lags and the ridge with which a linear model predicts whole traces best."""
    room = min(_MOST_FEATURES, traces.is_known[1:].sum() / 3) / (len(start) + space.channels)
    drifts = {}
    for lags in (each for each in _LAGS if each == 1 or each <= room):
        for ridge in _RIDGES:
            fitting = Fitting(traces, Lagging(space, rate, lags, start), ridge)
            drifts[lags, ridge] = (
                fitting.dynamics(fitting.linear).drift(traces, len(start)) * lags**0.15
            )
            if fitting.is_exact and drifts[lags, ridge] < 1e-3:
                return lags, ridge
    return min(drifts, key=drifts.__getitem__)


def _row_means(values: Floats, weights: Floats) -> Floats:
    return (weights * values).sum(axis=0) / (weights.sum(axis=0) + 1e-300)
