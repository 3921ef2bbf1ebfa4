"""How a probability moves if one channel is spread more widely, from the failures already run.

A wider channel has every value `FACTOR` times as far from the undisturbed one. The failures are
reweighted by the ratio of the two densities. Over many steps a few of those ratios would carry the
whole sum, so there the answer is extrapolated from its slope, which is stable at any horizon.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..core.arrays import Floats, Ints, step_mask
from ..core.disturbances.base import Disturbance
from ..core.disturbances.constant import Constant
from ..core.disturbances.gaussian import Gaussian
from ..core.space import Space
from .draws import TAIL
from .probability.answer import Answer, Failures, effective_count

FACTOR = 1.2
_MOST_CHANNELS = 64
_FEWEST_FAILURES = 10  # that are left once the ratios' own variance is paid for
_NUDGE = 1e-4  # of the factor's logarithm, for the slope
_PROBED_STEPS, _PROBED_VALUES = 256, 4000
_GRID = np.linspace(-7, 7, 57)
# How far the reliability index moves for each unit of its slope. For a flat boundary in Gaussian
# inputs it is 1 - 1/FACTOR if only this channel matters, and (FACTOR² - 1)/2 if it hardly does.
_LEAST_SHIFT, _MOST_SHIFT = 0.9 * (1 - 1 / FACTOR), (FACTOR**2 - 1) / 2


class Widened(NamedTuple):
    """`basis` says how the figures were got, or why there are none."""

    basis: str
    figures: tuple[float, float, float] | None = None  # the probability, low and high


class _CannotTell(Exception):
    pass


def with_wider_spread(answer: Answer, space: Space, modes: Ints) -> dict[str, Widened]:
    """For each channel that varies. `modes` numbers the mode of each of the answer's failures."""
    if not len(failures := answer.failures):
        return {}
    channels = list(_channels(failures, space))
    if len(channels) > _MOST_CHANNELS:
        return {name: Widened(f"there are over {_MOST_CHANNELS} channels") for name, _ in channels}
    found = {}
    for name, channel in channels:
        try:
            with np.errstate(all="ignore"):
                found[name] = _widened(answer, channel, modes)
        except _CannotTell as reason:
            found[name] = Widened(str(reason))
        except (ArithmeticError, ValueError, LookupError, AssertionError):  # in a user's own law
            found[name] = Widened("its law gives no density for a wider spread")
    return found


class _Channel(NamedTuple):
    """One column of an independent `law`, with the failures' normals, (n, steps, law.size)."""

    law: Disturbance
    column: int
    normals: Floats
    lengths: Ints

    def log_ratios(self, normals: Floats, factor: float) -> Floats:
        """The wider law's log density less the law's own, at each step."""
        law, column = self.law, self.column
        actions = law.from_normal(normals.copy())
        shrunk = actions.copy()
        shrunk[..., column] = law.mode[column] + (actions[..., column] - law.mode[column]) / factor
        is_drawn = law.used_normals(normals.shape[1])[:, column]
        return (
            law.log_likelihood(shrunk) - law.log_likelihood(actions) - is_drawn * math.log(factor)
        )

    def until_failing(self, by_step: Floats) -> Floats:
        return np.where(step_mask(self.lengths, self.normals.shape[1]), by_step, 0.0).sum(axis=1)


def _channels(failures: Failures, space: Space) -> Iterator[tuple[str, _Channel]]:
    initial, steps = space.split(failures.points)
    for prefix, whole, normals in (
        ("initial_state.", space.initial, initial[:, None]),
        ("", space.disturbance, steps),
    ):
        first = 0
        for part in whole.parts():
            own, law = normals[..., first : first + part.size], _without_bounds(part)
            for column in () if isinstance(part, Constant) else range(part.size):
                name = prefix + whole.names[first + column]
                yield name, _Channel(law, column, own, failures.episodes.lengths)
            first += part.size


def _without_bounds(law: Disturbance) -> Disturbance:
    """A Gaussian's bounds clip it whatever its spread, so what is widened is the noise before."""
    if type(law) is not Gaussian:
        return law
    correlation = law.parameters().get("correlation")
    return Gaussian(np.ones(law.size)) if correlation is None else Gaussian(cov=correlation)


def _widened(answer: Answer, channel: _Channel, modes: Ints) -> Widened:
    _refuse_bounds(channel)
    second_moment, score_variance = _moments(channel)
    failures, steps = answer.failures, channel.normals.shape[1]
    if (worth := effective_count(failures.family_weights())) < _FEWEST_FAILURES:
        raise _CannotTell("too few failures were sampled")
    drawn = channel.until_failing(channel.law.used_normals(steps)[:, channel.column])
    if worth >= _FEWEST_FAILURES * np.average(second_moment**drawn, weights=failures.weights):
        ratios = np.exp(channel.until_failing(channel.log_ratios(channel.normals, FACTOR)))
        wider, basis = answer.part(_finite(ratios)), "reweighted"
        return Widened(basis, (wider.probability, wider.low, wider.high))

    scores = channel.until_failing(channel.log_ratios(channel.normals, math.exp(_NUDGE))) / _NUDGE
    # Each mode has its own slope, and a sum of them bends upwards.
    moved = sum(
        _extrapolated(failures[rows], _finite(scores[rows]), score_variance * drawn[rows].mean())
        for rows in (modes == mode for mode in np.unique(modes[failures.weights > 0]))
    )
    ends = np.array([answer.probability, answer.low, answer.high])
    probability, low, high = np.minimum(ends * moved / answer.probability, 1.0).tolist()
    return Widened("extrapolated from the slope", (probability, low, high))


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError
    return values


def _refuse_bounds(channel: _Channel) -> None:
    """No episode was run where only the wider law goes, or between a discrete one's values."""
    law, column = channel.law, channel.column
    if not law.has_density or law.levels()[column]:
        raise _CannotTell("it is discrete")
    normals = np.zeros((len(_GRID), min(channel.normals.shape[1], _PROBED_STEPS), law.size))
    normals[:, 0, column] = _GRID
    actions = law.from_normal(normals)
    if not np.diff(actions[:, 0, column]).all():
        raise _CannotTell("it is bounded or discrete")
    gaps = actions[[0, -1], :, column] - law.mode[column]
    ends = actions[[0, -1]]
    ends[..., column] += (FACTOR - 1) * gaps
    is_at_the_mode = np.abs(gaps[:, 0]) < 1e-6 * law.scale[column]  # as an exponential's low end
    if not (is_at_the_mode | np.isfinite(law.surprise(ends)[:, 0])).all():
        raise _CannotTell("it is bounded")


def _moments(channel: _Channel) -> tuple[float, float]:
    """For one value of the law alone: its ratio's mean square, and its score's variance."""
    law, steps = channel.law, min(channel.normals.shape[1], _PROBED_STEPS)
    is_drawn = law.used_normals(steps)[:, channel.column]
    count = min(_PROBED_VALUES // int(is_drawn.sum()), 50 * _PROBED_VALUES // steps) + 1
    normals = np.random.default_rng(0).standard_normal((count, steps, law.size))
    ratios = np.exp(channel.log_ratios(normals, FACTOR)[:, is_drawn])
    # True ratios average 1. Those of a density that is only a score, or hides a state, do not.
    if not abs(ratios.mean() - 1) < 0.01 + 4 * ratios.std() / math.sqrt(ratios.size):
        raise ValueError
    scores = channel.log_ratios(normals, math.exp(_NUDGE))[:, is_drawn] / _NUDGE
    return 1 + float(ratios.var()), float(scores.var())


def _extrapolated(failures: Failures, scores: Floats, least_variance: float) -> Floats:
    """One mode's probability under the wider law, and how far down and up its slope may put it."""
    total = failures.weights.sum()
    slope = failures.weights @ scores / total  # of the probability's logarithm
    variance = ((failures.family_weights(scores - slope) / total) ** 2).sum()
    variance = max(variance, least_variance / effective_count(failures.family_weights()))
    index = -ndtri(min(total, 1 - 1e-9))
    hazard = math.exp(-(index**2) / 2) / math.sqrt(math.tau) / total
    rate, margin = slope / hazard, -ndtri(TAIL) * math.sqrt(variance) / hazard
    share = np.clip(rate / index, 1e-6, 1) if index > 0 else 1.0  # of the boundary's variance
    shift = rate * (1 - (1 + (FACTOR**2 - 1) * share) ** -0.5) / share
    shifts = np.outer([rate - margin, rate + margin], [_LEAST_SHIFT, _MOST_SHIFT])
    return ndtr(np.array([shift, shifts.min(), shifts.max()]) - index)
