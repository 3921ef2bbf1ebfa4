"""What the randomly drawn episodes show: how much fails, and how often the model was right."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from ...core.arrays import Bools, Floats
from ..draws import TAIL, Counts
from ..probability.answer import effective_count
from .design import LAW_IN_CHECKS, Design, DesignPurpose

_ENOUGH_LATER = 40  # then the first draws, which no model helped, only add noise
_RECENT = 60


class Share(NamedTuple):
    """Of the valid episodes, the share that fails, and how many episodes that rests on."""

    share: float
    low: float
    high: float
    episodes: int


def failing_share(design: Design) -> Share:
    """With a 95% interval that holds however wrong the model is. Errors fail in `high` alone."""
    drawn = design[design.weights > 0]
    if (drawn.purposes == DesignPurpose.DRAW).all():
        counts, hits = Counts(int((~drawn.ruled_out).sum())), int(drawn.failed.sum())
        low, high = counts.bounds(hits)[0], counts.bounds(hits + int(drawn.errored.sum()))[1]
        return Share(
            hits / counts.episodes if counts.episodes else np.nan, low, high, counts.episodes
        )

    if (is_later := np.isfinite(drawn.predicted)).sum() >= _ENOUGH_LATER:
        drawn = drawn[is_later]
    valid = drawn.valid + drawn.weights * ~drawn.ruled_out
    if drawn.ruled_out.all() or (scale := valid.mean()) <= 0:
        return Share(np.nan, 0.0, 1.0, 0)

    def guesses(failed: Bools) -> Floats:
        """Of the ratio of the failing share to the valid one, to first order."""
        failing = drawn.failing + drawn.weights * failed
        ratio = failing.mean() / scale
        return ratio + (failing - ratio * valid) / scale

    share = guesses(drawn.failed).mean()
    low = -_upper_bound(-guesses(drawn.failed), -drawn.least.min() / scale)
    high = _upper_bound(guesses(drawn.failed | drawn.errored), drawn.most.max() / scale)
    # With one outcome throughout, all that is left of the guesses is the model's own noise.
    if not drawn.failed.any():
        share = low = 0.0
    elif (drawn.failed | drawn.ruled_out).all():
        share = high = 1.0
    share, low, high = np.clip([share, low, high], 0, 1).tolist()
    return Share(share, low, high, int((~drawn.ruled_out).sum()))


def share_of_part(design: Design, is_part: Bools) -> Share:
    """As `failing_share`, for only some of the failures."""
    whole = failing_share(design)
    if whole.share and (is_part == design.failed)[design.weights > 0].all():
        return whole
    # The model foresees all failures, so as a control variate for some it would only add noise.
    zeros = np.zeros(len(design))
    most = np.maximum(design.most, 1 / LAW_IN_CHECKS)
    part = failing_share(replace(design, failed=is_part, failing=zeros, least=zeros, most=most))
    share = min(part.share, whole.share)
    return Share(share, min(part.low, share), min(part.high, whole.high), part.episodes)


def _upper_bound(guesses: Floats, most: float) -> float:
    """Gaffke's bound on a mean, which for counts is Clopper and Pearson's.

    It is a quantile of the mean of the guesses and one more at `most`, under weights that are
    uniform on the simplex. A gamma law with the same three moments gives the quantile.
    """
    values = np.append(guesses, max(most, guesses.max()))
    offsets, count = values - values.mean(), len(values)
    if not (spread := np.sqrt(np.mean(offsets**2) / (count + 1))):
        return float(values.max())
    skew = 2 * np.mean(offsets**3) / (count + 1) / (count + 2) / spread**3
    reach = ndtri(1 - TAIL)
    if skew > 1e-3:  # a skew the other way would shorten it
        reach = (gammaincinv(shape := 4 / skew**2, 1 - TAIL) - shape) / np.sqrt(shape)
    return float(values.mean() + reach * spread)


@dataclass(frozen=True)
class Recall:
    """How many episodes of one outcome the model foresaw.

    Attributes:
        rate, low: The share, weighted back to the law, and the low end of its 95% interval.
    """

    episodes: int
    foreseen: int
    rate: float | None
    low: float | None


@dataclass(frozen=True)
class Accuracy:
    """On the latest random episodes, each predicted before it ran.

    Attributes:
        balanced: The mean of the two rates, so 0.5 for a map that calls everything safe.
        brier: The mean squared error of the probabilities.
    """

    failures: Recall
    survivals: Recall
    balanced: float | None
    brier: float | None

    @property
    def episodes(self) -> int:
        return self.failures.episodes + self.survivals.episodes


def accuracy_of(design: Design) -> Accuracy:
    held = design[(design.weights > 0) & np.isfinite(design.predicted) & design.judged]
    held = held[-max(_RECENT, len(held) // 2) :]
    is_right = (held.predicted > 0.5) == held.failed
    failures, survivals = (
        _recall(is_right[own], held.weights[own]) for own in (held.failed, ~held.failed)
    )
    rates = [each.rate for each in (failures, survivals) if each.rate is not None]
    errors = (held.predicted - held.failed) ** 2
    brier = float(np.average(errors, weights=held.weights)) if len(held) else None
    return Accuracy(failures, survivals, sum(rates) / 2 if len(rates) == 2 else None, brier)


def _recall(is_right: Bools, weights: Floats) -> Recall:
    if not len(weights):
        return Recall(0, 0, None, None)
    rate, count = float(np.average(is_right, weights=weights)), round(effective_count(weights))
    low = Counts(count).bounds(int(rate * count + 1e-9))[0]
    return Recall(len(weights), int(is_right.sum()), rate, low)
