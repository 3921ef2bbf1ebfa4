"""What is compared between a log and a law, and how large a difference matters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Literal, NamedTuple

import numpy as np
from scipy import signal

from ..core.arrays import Array, Bools, Floats
from ..core.wording import duration
from .bootstrap import Bootstrap, PooledSteps, Statistic
from .series import Channel, Series

Kind = Literal["mean", "spread", "share", "length", "correlation"]

# The least that matters. The first two are differences, and the others are factors.
_LEVEL = 0.2  # of the law's standard deviation
_CORRELATION = 0.1
_SPREAD = 1.15
_SHARE = 1.5
_LENGTH = 1.5
_TAIL = 2.0

_MOST_LAG, _MOST_SCANNED = 100, 100_000  # steps
_RARITIES = (1e-2, 1e-3, 1e-4)


@dataclass(frozen=True)
class Measurement:
    """
    Attributes:
        subject: What was measured, as the subject of a sentence.
        tolerance: The least difference that matters, or for a spread, share or length, the factor.
        tries: How many like it were looked at to find it.
        least_high: What its range reaches at least, since a few cases prove nothing.
    """

    channel: str
    measure: str
    subject: str
    kind: Kind
    estimate: Statistic
    tolerance: float
    unit: str = ""
    least_high: float = -np.inf
    tries: int = 1


class Marginal(NamedTuple):
    """The little of a channel that is kept to compare it with others."""

    name: str
    is_discrete: bool
    deviations: dict[str, Floats]
    bootstrap: Bootstrap


class Measurer:
    """Takes the measures that apply to a channel. One with nothing to go on is NaN."""

    def __init__(self, channel: Channel, rng: np.random.Generator) -> None:
        self.channel, self.pool = channel, channel.pool
        self.deviations = {series.noun: series.deviations() for series in channel.series}
        # Trips may differ in level or in spread.
        alike = [self.pool.persistence(x**p) for x in self.deviations.values() for p in (1, 2)]
        self.bootstrap = Bootstrap(self.pool, max(alike, default=0), rng)

    def marginal(self) -> Marginal:
        channel = self.channel
        return Marginal(channel.name, channel.is_discrete, self.deviations, self.bootstrap)

    def measure(self) -> Iterator[Measurement]:
        channel = self.channel
        if channel.is_discrete:
            yield from self._shares()
        else:
            (series,) = channel.series
            yield from self._moments(series, self.deviations[series.noun])
            yield from self._tails("tail", series, 1)
        if self.pool.both.lengths.max() > 1:
            yield from self._memory()
            yield from self._bursts()
        for sums in channel.sums:
            yield self._spread("spread of sums", sums, sums.deviations())
            yield from self._tails("tail of sums", sums, channel.window)

    def _shares(self) -> Iterator[Measurement]:
        channel, everywhere = self.channel, np.ones(len(self.channel.values), bool)
        levels = channel.rarer_levels if len(channel.levels) == 2 else channel.levels.items()
        for level, name in levels:
            is_in = channel.values == level
            yield self._share("share", f"steps at {name}", is_in, everywhere, _SHARE)
        if channel.is_stray is not None:
            yield self._share("share", "other values", channel.is_stray, everywhere, _SHARE)

    def _moments(self, series: Series, deviations: Floats) -> Iterator[Measurement]:
        terms = (np.ones(len(deviations)), deviations)
        median = series.quantile(0.5)
        mean = self.bootstrap.estimate(lambda count, total: median + total / count, terms)
        spread = self._spread("spread", series, deviations)
        tolerance = _LEVEL * spread.estimate.law
        yield Measurement(self.channel.name, "level", "mean", "mean", mean, tolerance, series.unit)
        yield spread

    def _spread(self, measure: str, series: Series, deviations: Floats) -> Measurement:
        is_known = ~np.isnan(deviations)
        known = np.where(is_known, deviations, 0)
        estimate = self.bootstrap.estimate(_standard_deviation, (is_known, known, known**2))
        name = self.channel.name
        return Measurement(name, measure, series.noun, "spread", estimate, _SPREAD, series.unit)

    def _tails(self, measure: str, series: Series, steps: int) -> Iterator[Measurement]:
        """How often values, of `steps` steps each, pass the law's high and low quantiles."""
        log, law = series.ordered
        rarest = max(steps / len(log), 5 * steps / len(law))
        rarities = np.array([each for each in _RARITIES if each >= min(rarest, _RARITIES[0])])
        is_known = ~np.isnan(series.values)
        for side, word, passes, shares in (
            ("upper", "above", np.greater, 1 - rarities),
            ("lower", "below", np.less, rarities),
        ):
            for edge in dict.fromkeys(map(series.quantile, shares)):
                subject = f"{series.noun} {word} {series.amount(edge)}"
                if (is_in := passes(series.values, edge)).any():
                    yield self._share(f"{side} {measure}", subject, is_in, is_known, _TAIL, steps)

    def _share(
        self, measure: str, subject: str, is_in: Bools, among: Bools, factor: float, steps: int = 1
    ) -> Measurement:
        estimate = self.bootstrap.estimate(np.divide, (is_in, among))
        log, law = (max(int(np.count_nonzero(part)), 1) for part in self.pool.split(among))
        few = 2 / log + 5 * steps / law
        return Measurement(self.channel.name, measure, subject, "share", estimate, factor, "", few)

    def _memory(self) -> Iterator[Measurement]:
        channel, reach = self.channel, max(self.channel.window // 2, 2)
        lags = sorted({1, 2, *np.geomspace(1, reach, 4).round().astype(int).tolist()})
        for noun, deviations in self.deviations.items():
            for lag in lags:
                yield self._lagged("autocorrelation", noun, deviations, lag)
            if not channel.is_discrete:
                for lag in (1, max(reach // 5, 2)):
                    yield self._lagged("clustering", "the sizes of values", abs(deviations), lag)

    def _lagged(self, measure: str, noun: str, values: Floats, lag: int) -> Measurement:
        terms = _lagged_products(values, lag, self.pool.both.ages >= lag)
        estimate = self.bootstrap.estimate(_autocorrelation, terms)
        name, subject = self.channel.name, f"{noun} {self.channel.duration(lag)} apart"
        return Measurement(name, measure, subject, "correlation", estimate, _CORRELATION)

    def _bursts(self) -> Iterator[Measurement]:
        channel, (step, unit) = self.channel, self.channel.clock
        for noun, (firsts, lengths) in channel.bursts.items():
            if len(drawn := lengths[firsts >= self.pool.log_steps]):
                begun = np.zeros(len(channel.values))
                begun[firsts] = lengths
                mean = self.bootstrap.estimate(np.divide, (begun * step, begun > 0))
                yield Measurement(channel.name, "burst length", noun, "length", mean, _LENGTH, unit)
                long = int(np.quantile(drawn, 0.98))
                subject = f"{noun} that last over {channel.duration(long)}"
                yield self._share("long bursts", subject, begun > long, begun > 0, _TAIL)


def coupling(
    first: Marginal, second: Marginal, pool: PooledSteps, window: int
) -> Iterator[Measurement]:
    bootstrap = min(first.bootstrap, second.bootstrap, key=lambda each: each.size)
    name, ages, time_step = f"{first.name} and {second.name}", pool.both.ages, pool.both.time_step

    def correlation(measure: str, subject: str, x: Floats, y: Floats, age: int = 0) -> Measurement:
        """Over the steps of at least this `age`."""
        is_known = ages >= age
        x, y = x * is_known, y * is_known
        products = (a * b for a, b in ((x, x), (y, y), (x, y)))
        estimate = bootstrap.estimate(_correlation, chain((is_known, x, y), products))
        return Measurement(name, measure, subject, "correlation", estimate, _CORRELATION)

    for (one, x), (other, y) in product(first.deviations.items(), second.deviations.items()):
        subject = " and ".join(dict.fromkeys([one, other]))
        yield correlation("correlation", subject, x, y)
        if not (first.is_discrete and second.is_discrete):
            yield correlation("joint extremes", f"the sizes of {subject}", abs(x), abs(y))
        if window > 1:
            sums = (np.cumsum(each - _delayed(each, window)) for each in (x, y))
            over = f"sums of {subject} over {duration(window, time_step)}"
            yield correlation("correlation of sums", over, next(sums), next(sums), window - 1)
            lag = _worst_lag(x, y, pool, reach := min(window - 1, _MOST_LAG))
            apart = f"{subject} {duration(abs(lag), time_step)} apart"
            pair = _delayed(x, max(lag, 0)), _delayed(y, max(-lag, 0))
            yield replace(correlation("delay", apart, *pair, abs(lag)), tries=2 * reach)


def _delayed(values: Floats, steps: int) -> Floats:
    return np.pad(values, (steps, 0))[: len(values)]


def _worst_lag(x: Floats, y: Floats, pool: PooledSteps, reach: int) -> int:
    """The steps by which `y` follows `x` where the log and the law differ most."""
    curves = []
    for parts in zip(pool.split(x), pool.split(y), strict=True):
        one, other = (it[:_MOST_SCANNED] - it[:_MOST_SCANNED].mean() for it in parts)
        scale = np.linalg.norm(one) * np.linalg.norm(other) or 1
        curves.append(signal.correlate(np.pad(other, reach), one, "valid", "fft") / scale)
    gaps = np.abs(curves[0] - curves[1])
    gaps[reach] = -1
    return int(gaps.argmax()) - reach


def _lagged_products(values: Floats, lag: int, has_past: Bools) -> Iterator[Array]:
    now, then = values * has_past, np.roll(values, lag) * has_past
    yield has_past
    yield now * then
    now += then
    yield now
    yield np.square(now, out=then)


def _autocorrelation(count: Floats, products: Floats, sums: Floats, squares: Floats) -> Floats:
    """Both ends of a pair share one mean and variance. `squares` are those of the pairs' sums."""
    total, own = sums / 2, squares / 2 - products
    return _correlation(count, total, total, own, own, products)


def _standard_deviation(count: Floats, total: Floats, squares: Floats) -> Floats:
    variance = (squares - total**2 / count) / count
    return np.sqrt(np.where(variance < 1e-12 * squares / count, 0, variance))  # that is rounding


def _correlation(count: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> Floats:
    scale = _standard_deviation(count, x, xx) * _standard_deviation(count, y, yy)
    return np.where(scale > 0, (xy - x * y / count) / count / scale, np.nan)
