"""How well a law fits a log: its draws are set beside the log, measure by measure."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ..core.disturbances.base import Disturbance
from ..core.errors import InputError
from ..core.validate import whole_number
from ..core.wording import counted, duration
from .bootstrap import MOST_VALUES, PooledSteps
from .log import Log
from .measures import Kind, Measurement, Measurer, coupling
from .overlays import ChannelCurves, curves_of
from .series import Channel

_FALSE_ALARMS = 0.02  # shared among all the checks
_FEW_WINDOWS = 100
_FEW_TRIPS = 5
_FEW_BURSTS = 20
_BOUNDS = {"mean": (-np.inf, np.inf), "share": (0, 1), "correlation": (-1, 1)}
_VERBS = {
    "spread": "spread {} as widely",
    "share": "are {} as common",
    "length": "last {} as long",
}


@dataclass(frozen=True)
class Check:
    """One measure of the log and of the law.

    Attributes:
        channel: Its name, or two names for a measure between channels.
        measure, subject: Such as "upper tail", and "values above 2.3 m".
        kind: What sort of number the values are.
        low, high: The range in which the law would put the value of a log like this one.
        is_missed: Whether the log's value lies outside it, and the difference matters.
    """

    channel: str
    measure: str
    subject: str
    kind: Kind
    unit: str
    log_value: float
    law_value: float
    low: float
    high: float
    is_missed: bool

    @property
    def gap(self) -> float:
        """The difference, or for a spread, share or length, the larger value over the smaller."""
        smaller, larger = sorted((self.log_value, self.law_value))
        if self.kind not in _VERBS:
            return larger - smaller
        return larger / smaller if smaller else np.inf if larger else 1.0

    def text(self, value: float) -> str:
        """One of its values, with the digits that its range calls for."""
        if self.kind == "correlation":
            return f"{round(value, 2) + 0.0:.2f}"
        if self.kind == "share":
            return f"{100 * value:.3g}%"
        width = self.high - self.low
        extra = int(np.log10(max(abs(value) / width, 1))) if width else 0
        return f"{float(f'{value:.{max(2 + extra, 3)}g}'):.10g}"

    def __str__(self) -> str:
        places = ["in the log", "under the law"]
        more, less = places if self.log_value > self.law_value else places[::-1]
        if self.kind == "mean":
            words = f"the mean is {f'{self.gap:.2g} {self.unit}'.strip()} higher {more} than {less}"
        elif self.kind == "correlation":
            log, law = self.text(self.log_value), self.text(self.law_value)
            words = f"{self.subject} correlate at {log} in the log, but at {law} under the law"
        elif np.isinf(self.gap):
            verb = "vary" if self.kind == "spread" else "occur"
            words = f"{self.subject} {verb} {more}, but not {less}"
        else:
            factor = f"{float(f'{self.gap:.2g}'):,g} times"
            words = f"{self.subject} {_VERBS[self.kind].format(factor)} {more} as {less}"
        return f"{self.channel}: {words}."


@dataclass(frozen=True)
class Diagnosis:
    """
    Attributes:
        cautions: Where the log is too short to judge by.
        window: The steps that sums run over: the horizon, unless the stretches are shorter.
        windows: How many of them the log holds, without overlap.
    """

    checks: list[Check]
    cautions: list[str]
    window: int
    windows: int
    time_step: float | None
    curves: list[ChannelCurves]

    @property
    def is_missed(self) -> bool:
        return any(check.is_missed for check in self.checks)

    @property
    def misses(self) -> list[str]:
        """The worst miss of each channel and measure, with sums first, since they decide most."""
        return self._worst(self.checks)

    def misses_of(self, name: str) -> list[str]:
        """Those of one channel, alone or beside another."""
        return self._worst(
            it for it in self.checks if f" and {name} and " in f" and {it.channel} and "
        )

    def _worst(self, checks: Iterable[Check]) -> list[str]:
        worst: dict[tuple[str, str], Check] = {}
        for check in checks:
            key = (check.channel, check.measure)
            if check.is_missed and check.gap >= worst.get(key, check).gap:
                worst[key] = check
        ordered = sorted(worst.values(), key=lambda check: check.measure != "spread of sums")
        return list(map(str, ordered))

    @property
    def warnings(self) -> list[str]:
        return self.misses + self.cautions

    @property
    def rarest_probability(self) -> float:
        return 1 / self.windows

    @property
    def reach(self) -> str:
        """What probabilities the log can vouch for."""
        held = counted(self.windows, "row" if self.window == 1 else "window")
        if self.window > 1:
            held += f" of {duration(self.window, self.time_step)}"
        return (
            f"With {held}, the log can vouch for probabilities down to about "
            f"{self.rarest_probability:.1g}. Smaller ones rest on the form of the law."
        )

    def to_dict(self) -> dict[str, Any]:
        """All but the curves."""
        names = ("is_missed", "warnings", "window", "windows", "rarest_probability")
        checks = [asdict(check) for check in self.checks]
        return {name: getattr(self, name) for name in names} | {"checks": checks}


def diagnose(law: Disturbance, log: Log, horizon: int, seed: int = 0) -> Diagnosis:
    """Compare `log` with draws of `law`, for a problem of `horizon` steps.

    A measure is missed only if chance cannot explain the difference and it is large enough to
    matter, so neither a short log nor a very long one flags a good law.
    """
    horizon = whole_number("horizon", horizon, 1)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    if law.size != len(log.names):
        raise InputError(
            f"the law has {counted(law.size, 'channel')}, but the log has {len(log.names)}"
        )
    if not log.values.size:
        raise InputError("the log has no values to compare the law with")
    fitting = _window(log, horizon)
    window = min(fitting, max(MOST_VALUES // (100 * law.size), 1))
    pool = PooledSteps.draw(law, log, window, rng)
    while not (pool.both.lengths[pool.log_stretches :] >= window).any():
        window = fitting = window // 2  # no episode was as long as the few long stretches
    taken, marginals, curves, cautions = [], [], [], list(_shortcomings(log, window))
    for index in range(law.size):  # one at a time, to save memory
        channel = Channel(pool, index, window)
        measurer = Measurer(channel, rng)
        taken += list(measurer.measure())
        marginals.append(measurer.marginal())
        curves.append(curves_of(channel, rng))
        cautions += _scarce_bursts(channel)
        del channel, measurer
    taken += [each for pair in combinations(marginals, 2) for each in coupling(*pair, pool, window)]
    taken = list(filter(_is_defined, taken))
    checks = [_judge(each, _FALSE_ALARMS / len(taken) / each.tries) for each in taken]

    if window < horizon and log.lengths.max() > 1:
        cause = (
            "Most stretches of the log are shorter than"
            if window == fitting
            else "It is too slow to draw"
        )
        used, whole = (duration(steps, log.time_step) for steps in (window, horizon))
        cautions.insert(0, f"{cause} the horizon of {whole}, so sums are checked over {used} only.")
    windows = int((log.lengths // window).sum())
    return Diagnosis(checks, cautions, window, windows, log.time_step, curves)


def _window(log: Log, horizon: int) -> int:
    """The horizon if it fits often enough, or else what fits the stretches of half the steps."""
    if (log.lengths // horizon).sum() >= _FEW_WINDOWS:
        return horizon
    lengths = np.sort(log.lengths)
    return min(horizon, int(lengths[np.cumsum(lengths).searchsorted(lengths.sum() / 2, "right")]))


def _is_defined(measurement: Measurement) -> bool:
    log, law, replicates = measurement.estimate
    return bool(np.isfinite([log, law]).all()) and len(replicates) >= 100


def _judge(taken: Measurement, chance: float) -> Check:
    log, law, _ = taken.estimate
    low, high = taken.estimate.range(chance)
    ends = np.clip([low, max(high, taken.least_high)], *_BOUNDS.get(taken.kind, (0, np.inf)))
    low, high = map(float, ends)
    law = min(max(law, low), high)  # a log of one trip cannot show how the law's trips differ
    check = Check(
        taken.channel,
        taken.measure,
        taken.subject,
        taken.kind,
        taken.unit,
        log,
        law,
        low,
        high,
        False,
    )
    is_beyond_chance = not (low <= log <= high or np.isclose(log, law, 1e-12, 0))
    return replace(check, is_missed=bool(is_beyond_chance and check.gap > taken.tolerance))


def _shortcomings(log: Log, window: int) -> Iterator[str]:
    if log.lengths.max() == 1:
        if len(log.values) < _FEW_WINDOWS:
            yield f"The log has only {counted(len(log.values), 'row')}, so a poor law could pass."
        return
    if (count := _independent_windows(log, window)) < _FEW_WINDOWS:
        yield (
            f"The log is worth only about {counted(count, 'independent window')} of "
            f"{duration(window, log.time_step)}, so a poor law could pass."
        )
    if (count := len(np.unique(log.trips))) < _FEW_TRIPS:
        yield f"The log has only {counted(count, 'trip')}, too few to show how trips differ."


def _scarce_bursts(channel: Channel) -> Iterator[str]:
    for noun, (firsts, _) in channel.bursts.items():
        count = firsts.searchsorted(channel.pool.log_steps)
        if channel.is_discrete and channel.window > 1 and count < _FEW_BURSTS:
            yield f"{channel.name}: the log has too few {noun} to judge their lengths: {count}."


def _independent_windows(log: Log, window: int) -> int:
    """Fewer than there are, if a window's sum resembles that of the one before."""
    windows, trips = log.windows(window)
    sums = windows.sum(axis=1)
    sums -= sums.mean(axis=0)
    neighbours = (sums[1:] * sums[:-1])[trips[1:] == trips[:-1]].sum(axis=0)
    alike = max((neighbours / np.maximum((sums**2).sum(axis=0), 1e-300)).max(), 0)
    return max(round(len(sums) * (1 - alike) / (1 + alike)), len(np.unique(trips)))
