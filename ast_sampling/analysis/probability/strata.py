"""A model ranks a large pool of points, and real episodes measure how often each stratum fails.

The model only decides where to look. Whatever it gets wrong widens the interval and biases nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from ...core.arrays import Floats, Ints
from ...surrogates.limit_state import LimitState
from ..draws import Counts
from .answer import EVERY_MODE, Answer, Failures, sum_of_weights
from .mixture import Mixture
from .trials import Estimator, Evidence, Trials

SPREAD = 2.0
"""The model's inputs are the points over this, so that those near failures have a spread of 1."""

_POOL, _POOL_VALUES = 40_000, 2**21
_EDGES = (0.85, 1.15, 2.2)  # of the strata, in multiples of the probability by the model
_SHARES = np.array([0.25, 0.25, 0.2, 0.3])  # half of the sample goes by these, and half by need
_POOL_DEVIATIONS = 2.4  # more than 1.96, since its masses are skewed
_FEWEST_FAILURES = 5
_MOST_OUTSIDE = 0.3


@dataclass(frozen=True, eq=False)
class PointPool:
    """Points that stand for the problem's law, those likeliest to fail first.

    Attributes:
        masses: The probability that each stands for.
        scores: The model's.
    """

    points: Floats
    masses: Floats
    scores: Floats

    @classmethod
    def draw(
        cls, model: LimitState, mixture: Mixture, rng: np.random.Generator, count: int
    ) -> Self:
        points = mixture.draw(rng, count)[0]
        scores = model.scores(points / SPREAD)
        order = np.argsort(-scores)
        return cls(points[order], mixture.weights(points[order]) / count, scores[order])

    @property
    def probability(self) -> float:
        """Of failure, if the model is right."""
        return float(self.masses @ ndtr(3 * self.scores))

    @property
    def doubt(self) -> float:
        """How much the model expects to put on the wrong side, for each failure."""
        return float(self.masses @ ndtr(-np.abs(self.scores))) / max(self.probability, 1e-300)

    @cached_property
    def strata(self) -> list[slice]:
        """Those that should fail, the brink, those beyond it, and all the rest."""
        ends = np.cumsum(self.masses).searchsorted(np.multiply(_EDGES, self.probability))
        count = len(_EDGES)
        ends = np.clip(ends, 1, len(self.masses) - count)
        ends = np.maximum.accumulate(ends - np.arange(count)) + np.arange(count)  # none is empty
        return [slice(*pair) for pair in zip([0, *ends], [*ends, None], strict=True)]

    @cached_property
    def chances(self) -> Floats:
        """Of being picked within its stratum: by mass, but in the last as the mixture has it."""
        chances = self.masses + 1e-300
        chances[self.strata[-1]] = 1.0
        return np.concatenate([chances[each] / chances[each].sum() for each in self.strata])

    @cached_property
    def shares(self) -> Floats:
        """Of the sample, for each stratum."""
        expected = self.masses * ndtr(self.scores / 1.5)
        squares = expected * self.masses / self.chances
        variances = [squares[each].sum() - expected[each].sum() ** 2 for each in self.strata]
        needs = np.sqrt(np.maximum(variances, 1e-300))
        return (_SHARES + needs / needs.sum()) / 2

    def pick(self, stratum: slice, count: int, rng: np.random.Generator) -> Ints:
        """Rows that are spread evenly over the scores."""
        marks = (np.arange(count) + rng.random(count)) / max(count, 1)
        return stratum.start + np.cumsum(self.chances[stratum])[:-1].searchsorted(marks)


@dataclass
class Stratified(Estimator):
    """Samples from the pool that `seed` draws.

    Attributes:
        failures: Each weighs what it would as the only pick of its stratum.
        strata: The stratum of each failure.
        counts: The episodes of each stratum.
    """

    model: LimitState
    mixture: Mixture
    seed: int
    failures: Failures
    strata: Ints
    counts: Ints

    @classmethod
    def of(cls, model: LimitState, mixture: Mixture, rng: np.random.Generator) -> Self:
        nothing = Failures.none(mixture.centres.shape[1]), np.empty(0, int)
        return cls(model, mixture, int(rng.integers(2**62)), *nothing, np.zeros(len(_SHARES), int))

    @cached_property
    def pool(self) -> PointPool:
        count = min(_POOL, _POOL_VALUES // self.mixture.centres.shape[1])
        return PointPool.draw(self.model, self.mixture, np.random.default_rng(self.seed), count)

    def sample(self, trials: Trials) -> None:
        pool, counts = self.pool, self.counts.copy()
        for _ in range(trials.batch_size(int(counts.sum()))):
            counts[(counts / pool.shares).argmin()] += 1
        new = counts - self.counts
        rows = np.concatenate(
            [pool.pick(*each, trials.rng) for each in zip(pool.strata, new, strict=True)]
        )
        episodes = trials.run(pool.points[rows])
        found = Failures.among(pool.points[rows], episodes, (pool.masses / pool.chances)[rows])
        self.strata = np.append(self.strata, np.repeat(range(len(new)), new)[episodes.failed])
        self.failures, self.counts = Failures.concatenate([self.failures, found]), counts

    def answer(self, evidence: Evidence) -> Answer | None:
        if not self.counts.all():
            return None
        pool, weights = self.pool, self.failures.weights / self.counts[self.strata]
        *inner, last = pool.strata
        outside = sum_of_weights("kriging", weights[self.strata == len(inner)])
        parts = [[outside.low, outside.probability, outside.high]]
        for stratum, rows in enumerate(inner):
            count, hits = int(self.counts[stratum]), int((self.strata == stratum).sum())
            low, high = Counts(count).bounds(hits)
            parts.append(list(pool.masses[rows].sum() * np.array([low, hits / count, high])))
        lows, middles, highs = np.array(parts).T
        probability = float(middles.sum())

        # The strata's errors add in squares, and so does that of the pool itself.
        expected = pool.masses * ndtr(pool.scores)
        of_pool = _POOL_DEVIATIONS * np.linalg.norm(expected) / max(expected.sum(), 1e-300)
        below, above = (
            float(np.hypot(np.linalg.norm(each - middles), min(of_pool, 1) * probability))
            for each in (lows, highs)
        )
        unseen = float(expected[last].sum())
        answer = Answer(
            "kriging",
            min(probability, 1.0),
            min(max(probability - below, float(lows.max())), 1.0),
            min(probability + above + unseen, 1.0),
            assumption=EVERY_MODE,
        ).noting(
            sampled_episodes=int(self.counts.sum()),
            sampled_failures=len(weights),
            model_probability=pool.probability,
            model_doubt=pool.doubt,
        )
        answer = answer.resting_on(replace(self.failures, weights=weights))
        if len(weights) < _FEWEST_FAILURES:
            return answer.doubted(f"Only {len(weights)} of the episodes that it sampled failed")
        if outside.probability > _MOST_OUTSIDE * probability:
            return answer.doubted("Much of the estimate lies where the model foresaw no failure")
        return answer
