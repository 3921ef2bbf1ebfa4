"""Where episodes fail, learned from their outcomes and from as much as their distances say."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from ..core.arrays import Bools, Floats, Ints, Tree
from .gaussian_process import GaussianProcess, Kernel

_GROWTH = 1.5  # of the episodes, before the readings compete again
_STEPS, _WARM_STEPS = 15, 6
_WORST_SURPRISE = 12.0  # so that one stray episode does not choose the reading


@dataclass(frozen=True)
class Reading:
    """How to take the distances.

    Attributes:
        is_signed: Whether a failure's says how deep it lies. Often it is clipped, or cut short.
        knee: The quantile of the distances beyond which they count by their logarithm. With None,
            they do not count at all.
    """

    is_signed: bool
    knee: float | None


_READINGS = [Reading(is_signed, knee) for knee in (1.0, 0.1) for is_signed in (True, False)]
_OUTCOMES_ALONE = Reading(False, None)
_CLEAR_LEAD = 3.0  # in log-likelihood


@dataclass(frozen=True, eq=False)
class LimitState:
    """A Gaussian process of a margin that is negative exactly where an episode fails.

    Attributes:
        misfit: How badly it foresees each episode from the others.
        chosen_at: How many episodes it had when its reading was chosen.
    """

    process: GaussianProcess
    reading: Reading
    misfit: float
    chosen_at: int

    @classmethod
    def fit(
        cls, inputs: Floats, failed: Bools, distances: Floats, earlier: Self | None = None
    ) -> "LimitState":
        """`inputs`, (n, k), have a spread of about 1. A distance that is not known is NaN."""
        margins = _margins(failed, distances)

        def fitted(reading: Reading, kernel: Kernel, steps: int, chosen_at: int) -> LimitState:
            values, signs, stretches = _read(margins, failed, reading)
            process = GaussianProcess.of(inputs, values, signs, kernel).tuned(steps)
            if signs.all():  # the sites hold the kernel back, so it takes more turns
                process = process.tuned(steps).tuned(steps)
            return cls(process, reading, _misfit(process, failed, stretches), chosen_at)

        if earlier is not None and len(inputs) < _GROWTH * earlier.chosen_at:
            return fitted(earlier.reading, earlier.process.kernel, _WARM_STEPS, earlier.chosen_at)

        def afresh(reading: Reading) -> LimitState:
            is_same = earlier is not None and reading == earlier.reading
            start = earlier.process.kernel if earlier and is_same else Kernel.usual(inputs.shape[1])
            return fitted(reading, start, _STEPS, len(inputs))

        is_known = np.isfinite(margins)
        readings = [each for each in _READINGS if is_known[failed == each.is_signed].any()]
        if not readings:
            return afresh(_OUTCOMES_ALONE)
        best = min(map(afresh, readings), key=lambda each: each.misfit)
        if (doubt := _sides(best.left_out, failed).sum()) < 3 * _CLEAR_LEAD:
            return best
        blind = afresh(_OUTCOMES_ALONE)  # the distance may mislead
        return blind if blind.misfit < doubt - _CLEAR_LEAD else best

    def scores(self, inputs: Floats) -> Floats:
        """For each, the z whose normal probability is that of a failure."""
        means, deviations = self.process.predict(inputs)
        return -means / deviations

    @cached_property
    def left_out(self) -> Floats:
        """The score of each of its episodes, had it not seen that one."""
        means, deviations = self.process.left_out()
        return -means / deviations

    def most_informative(self, candidates: Floats, count: int) -> Ints:
        """The rows of the few `candidates` whose episodes would say most about all of them."""
        covariance = self.process.covariance(candidates)
        deviations = np.sqrt(np.maximum(np.diag(covariance), self.process.kernel.noise))
        left = covariance / np.outer(deviations, deviations)
        chosen: list[int] = []
        for _ in range(min(count, len(candidates))):
            gains = (left**2).sum(axis=0) / (np.abs(np.diag(left)) + 1e-3)
            gains[chosen] = -1
            chosen.append(row := int(gains.argmax()))
            left = left - np.outer(left[row], left[row]) / (abs(left[row, row]) + 1e-3)
        return np.array(chosen, int)

    def to_record(self) -> Tree:
        return asdict(self)

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        process = record["process"] | {"kernel": Kernel(**record["process"]["kernel"])}
        reading = Reading(**record["reading"])
        return cls(GaussianProcess(**process), reading, record["misfit"], record["chosen_at"])


def _margins(failed: Bools, distances: Floats) -> Floats:
    """How far each distance is from the brink, or NaN if it lies on the wrong side of it."""
    is_known = np.isfinite(distances)
    safe, unsafe = distances[is_known & ~failed], distances[is_known & failed]
    if len(np.unique(distances[is_known])) < 3:
        return np.full(len(distances), np.nan)
    closest = safe.min(initial=np.inf)
    beyond = unsafe[unsafe <= closest]
    brink = min(closest, 0.0)
    if len(beyond) and not (beyond.max() <= 0 <= closest) and len(safe):
        # A distance need not be 0 at failure. If failures share one, it is clipped there.
        is_clipped = len(beyond) > 1 and not np.ptp(beyond)
        brink = beyond.max() if is_clipped else (beyond.max() + closest) / 2
    margins = distances - brink
    return np.where(is_known & np.where(failed, margins < 0, margins > 0), margins, np.nan)


def _read(margins: Floats, failed: Bools, reading: Reading) -> tuple[Floats, Floats, Floats]:
    """The values and signs for a process, and the slope of each value in its margin."""
    is_value = np.isfinite(margins) & (reading.is_signed | ~failed) & (reading.knee is not None)
    signs = np.where(is_value, 0.0, np.where(failed, -1.0, 1.0))
    if reading.knee is None or not is_value.any():
        return np.zeros(len(signs)), signs, np.ones(len(signs))
    knee = np.quantile(np.abs(margins[is_value]), reading.knee) * (1 + 9 * (reading.knee == 1))
    ratios = np.where(is_value, margins, 0.0) / knee
    values = np.arcsinh(ratios)
    scale = np.sqrt(np.mean(values[is_value] ** 2))
    return values / scale, signs, 1 / (knee * scale * np.hypot(1, ratios))


def _misfit(process: GaussianProcess, failed: Bools, stretches: Floats) -> float:
    """By what all readings foresee: a survivor's distance, and that a failure fails."""
    means, deviations = process.left_out()
    is_value = (process.signs == 0) & ~failed
    errors = np.minimum(((process.values - means) / deviations) ** 2 / 2, _WORST_SURPRISE)
    sides = _sides(-means / deviations, failed)
    return float(np.where(is_value, errors + np.log(deviations / stretches), sides).sum())


def _sides(scores: Floats, failed: Bools) -> Floats:
    """How surprising each outcome is."""
    return np.minimum(-log_ndtr(np.where(failed, scores, -scores)), _WORST_SURPRISE)
