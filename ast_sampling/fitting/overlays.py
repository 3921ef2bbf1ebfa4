"""Curves of the log and of the law, to be drawn over each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..core.arrays import Array, Floats, Ints
from .series import Channel, Series

_EXAMPLES = 3
_POINTS = 150


@dataclass(frozen=True)
class Overlay:
    """`log` and `law` are values at `x`. With `is_share` they are shares, and NaN stands for 0."""

    title: str
    x_label: str
    x: Floats
    log: Floats
    law: Floats
    is_share: bool = True


@dataclass(frozen=True)
class ChannelCurves:
    """`log_windows` and `law_windows` are a few of each, (n, steps), at `times`."""

    name: str
    unit: str
    is_discrete: bool
    time_label: str
    times: Floats
    log_windows: Floats
    law_windows: Floats
    overlays: list[Overlay]


def curves_of(channel: Channel, rng: np.random.Generator) -> ChannelCurves:
    (step, unit), window, pool = channel.clock, channel.window, channel.pool
    ends = np.flatnonzero(pool.both.ages >= window - 1)[::window]
    log, law = (
        channel.values[rng.permutation(part)[:_EXAMPLES, None] + np.arange(1 - window, 1)]
        for part in np.split(ends, [np.searchsorted(ends, pool.log_steps)])
    )
    key = ", ".join(f"{level:g} is {name}" for level, name in sorted(channel.levels.items()))
    return ChannelCurves(
        channel.name,
        key if channel.has_names else channel.unit,
        channel.is_discrete,
        f"time ({unit})",
        np.arange(window, dtype=float) * step,
        log,
        law,
        list(_overlays(channel)),
    )


def _overlays(channel: Channel) -> Iterator[Overlay]:
    step, unit = channel.clock
    if not channel.is_discrete:
        yield _distribution(channel.series[0])
    if channel.window == 1:
        return
    for series in channel.series:
        yield _autocorrelation(channel, series)
    for noun, (firsts, lengths) in channel.bursts.items():
        if len(lengths):
            log, law = np.split(lengths, [np.searchsorted(firsts, channel.pool.log_steps)])
            x = _spaced(max(lengths.max(), 2), _POINTS)
            logged, drawn = (
                _shares(len(part) - np.sort(part).searchsorted(x), part) for part in (log, law)
            )
            yield Overlay(
                f"Lengths of {noun}", f"at least this long ({unit})", x * step, logged, drawn
            )
    yield from map(_distribution, channel.sums)


def _distribution(series: Series) -> Overlay:
    """The share from x outwards, on whichever side is smaller, which shows both tails."""
    log, law = series.ordered
    # The law's rarest draws would squeeze the part that the log can speak for.
    rank = min(len(law) // (3 * len(log)), len(law) // 1000)
    low, high = min(log[0], law[rank]), max(log[-1], law[-1 - rank])
    margin = max(abs(low), 1) if high - low <= 1e-9 * abs(low) else 0
    x = np.linspace(low - margin, high + margin, _POINTS)
    logged, drawn = (
        _shares(np.minimum(part.searchsorted(x, "right"), len(part) - part.searchsorted(x)), part)
        for part in (log, law)
    )
    label = "this far out or further" + f" ({series.unit})" * bool(series.unit)
    return Overlay(f"Tails of {series.noun}", label, x, logged, drawn)


def _autocorrelation(channel: Channel, series: Series) -> Overlay:
    step, unit = channel.clock
    lags = np.r_[0, _spaced(channel.window - 1, 25)]
    parts = map(channel.pool.split, (series.deviations(), channel.pool.both.ages))
    log, law = (_correlogram(values, ages, lags) for values, ages in zip(*parts, strict=True))
    title = f"Autocorrelation of {series.noun}"
    return Overlay(title, f"lag ({unit})", lags * step, log, law, is_share=False)


def _correlogram(values: Floats, ages: Ints, lags: Ints) -> Floats:
    if not np.ptp(values):
        return np.full(len(lags), np.nan)
    centred = values - values.mean()
    now, covariances = centred.copy(), []
    for before, lag in pairwise([0, *lags]):
        now[(before <= ages) & (ages < lag)] = 0  # no pair spans two stretches
        covariances.append(now[lag:] @ centred[: len(now) - lag] / np.count_nonzero(ages >= lag))
    return np.array(covariances) / covariances[0]


def _spaced(last: int, count: int) -> Ints:
    """Whole numbers from 1 to `last`, further apart as they grow."""
    return np.unique(np.geomspace(1, last, count).round().astype(int))


def _shares(counts: Ints, among: Array) -> Floats:
    return np.where(counts > 0, counts / max(len(among), 1), np.nan)
