"""Importance sampling: draw from a mixture on the modes, and weight each failure back."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from ...core.arrays import Floats, Ints
from ...core.episodes import Episodes
from ...core.space import Space
from ..draws import Counts
from .answer import Answer, Failures, effective_count, sum_of_weights
from .chains import Population
from .mixture import Mixture, candidates, inputs_used
from .trials import Estimator, Evidence, Trials

_MOST_ROUNDS, _FEWEST_IN_A_ROUND = 5, 120
_MOST_IN_A_ROUND = 4000
# The problem's own law bounds every weight, and the first guess keeps modes that fitting drops.
_NOMINAL, _FIRST_GUESS, _FITTED, _LAST_GUESS = 0.1, 0.2, 0.7, 0.15
_EVEN_SHARE = 0.3
_ENDINGS_TRIED = 20
_AMPLIFIED_WORTH = 0.5  # of a witness, since one may also reach a known mode by chance
_TOO_FEW, _FEW = 8, 50  # effective failures
_HEAVY = 0.1  # failures that would each carry this much of the estimate are seldom drawn
_MISSED_TO_WARN, _MISSED_TO_SWITCH, _MISSED_TO_GIVE_UP = 0.1, 0.25, 0.5


@dataclass(frozen=True)
class Proposal:
    """A mixture to draw from.

    Attributes:
        ignores_endings: Whether the inputs after a failure play no part, and so none in its weight.
    """

    mixture: Mixture
    ignores_endings: bool = False

    def used(self, space: Space, episodes: Episodes) -> Ints:
        if self.ignores_endings:
            return inputs_used(space, episodes.lengths)
        return np.full(len(episodes), space.size)

    def weigh(self, space: Space, failures: Failures | Population) -> Floats:
        return self.mixture.weights(failures.points, self.used(space, failures.episodes))

    def run(self, trials: Trials, count: int) -> Failures:
        """The failures among `count` draws, with their likelihood ratios."""
        points, components = self.mixture.draw(trials.rng, count)
        episodes = trials.run(points)
        trials.evidence.unbiased += Counts.of(episodes[components == 0])
        failures = Failures.among(points, episodes)
        return replace(failures, weights=self.weigh(trials.space, failures))


class Fitting:
    """Fits a mixture in rounds. Only episodes drawn after that enter the estimate.

    Attributes:
        trial: The last round's answer, which says roughly what the estimate will be worth.
    """

    trial: Answer

    def __init__(
        self, trials: Trials, guesses: list[Mixture], found: list[Population], allowance: int
    ) -> None:
        """`guesses` are where failures may lie, and `found` are typical ones."""
        self._trials = trials
        guesses = [*guesses, *(self._guess(each) for each in found if len(each))]
        self._first_guess = Mixture.blend(guesses)
        self._proposal = Proposal(self._guarded(self._first_guess))
        self._fit(allowance)

    def _guess(self, failures: Population) -> Mixture:
        space, early = self._trials.space, failures.forerunners()
        sets = [
            (failures.scale * failures.points, inputs_used(space, failures.episodes.lengths)),
            (early, np.full(len(early), space.size)),
        ]
        return Mixture.blend(
            [candidates(space, *each, np.ones(len(each[0])), self._trials.rng) for each in sets]
        )

    def _fit(self, allowance: int) -> None:
        trials = self._trials
        rounds = min(max(allowance // _FEWEST_IN_A_ROUND, 1), _MOST_ROUNDS)
        size = min(allowance // rounds, _MOST_IN_A_ROUND, trials.most_held)
        for to_go in reversed(range(rounds)):
            failures = self._proposal.run(trials, size)
            self.trial = sum_of_weights("importance", failures.weights / size).resting_on(failures)
            if to_go == rounds - 1 and self._endings_are_unused(failures[: size // 5]):
                self._proposal = replace(self._proposal, ignores_endings=True)
            if not failures.weights.any() or size < _FEWEST_IN_A_ROUND / 2:
                continue
            # Capped, so that one heavy failure does not draw the whole mixture to itself.
            weights = failures.weights / failures.weights.mean()
            weights = np.clip(weights, 1e-12, np.sqrt(len(weights)))
            points, used = failures.points, self._proposal.used(trials.space, failures.episodes)
            fitted = self._proposal.mixture.reshared(points, used, weights)
            if to_go:
                new = candidates(trials.space, points, used, _evened(weights), trials.rng)
                fitted = Mixture.blend([fitted, new])
            self._proposal = replace(self._proposal, mixture=self._guarded(fitted))

    def _guarded(self, fitted: Mixture) -> Mixture:
        nominal = Mixture.amplified(self._trials.space.size, 1)
        return Mixture.blend(
            [nominal, self._first_guess, fitted], [_NOMINAL, _FIRST_GUESS, _FITTED]
        )

    def _endings_are_unused(self, failures: Failures) -> bool:
        """Whether failures ignore the inputs after them, which then only add noise to weights.

        A simulator that looks at the whole episode before it names the step may not.
        """
        trials = self._trials
        early = failures[failures.episodes.lengths < trials.space.horizon][:_ENDINGS_TRIED]
        if not len(early):
            return False
        points, lengths = early.points, early.episodes.lengths
        is_used = np.arange(trials.space.size) < inputs_used(trials.space, lengths)[:, None]
        again = trials.run(np.where(is_used, points, trials.rng.normal(0, 2, points.shape)))
        return bool((again.failure_indices == lengths - 1).all())

    def is_likely_to_beat(self, variance: float, witnesses: Population) -> bool:
        """Whether the rest of the budget would give a smaller relative variance than this."""
        unseen = self._proposal.weigh(self._trials.space, witnesses)
        heaviness = _heaviness(unseen, self.trial.probability * self._trials.left)
        return heaviness.mean() < variance and _missed_share(heaviness) < _MISSED_TO_SWITCH

    def sampler(self, witnesses: Population | None) -> "Importance":
        """`witnesses` are failures that the fit has not seen."""
        space, proposal = self._trials.space, self._proposal
        if not witnesses:
            return Importance(proposal, np.empty(0), 0.0, Failures.none(space.size), np.empty(0))
        # Wide components reach whatever is amplified, so they must not vouch for that.
        is_fair = (proposal.mixture.spreads.max(axis=1) <= 1) | (witnesses.scale == 1)
        unseen = replace(proposal, mixture=proposal.mixture.only(is_fair)).weigh(
            space, replace(witnesses, points=witnesses.scale * witnesses.points)
        )
        # The mixture learns from them, and the interval takes no credit for it.
        mixture = Mixture.blend([proposal.mixture, self._guess(witnesses)], [1, _LAST_GUESS])
        proposal = replace(proposal, mixture=mixture)
        families = witnesses.effective_families * (1 if witnesses.scale == 1 else _AMPLIFIED_WORTH)
        return Importance(proposal, unseen, families, Failures.none(space.size), np.empty(0))


@dataclass
class Importance(Estimator):
    """Draws from a mixture that is fitted.

    Attributes:
        unseen: The likelihood ratios of the witnesses, before the mixture had learned from them.
        families: How many independent witnesses they are worth.
        weights: The likelihood ratios of all the failures that it has drawn.
    """

    proposal: Proposal
    unseen: Floats
    families: float
    failures: Failures
    weights: Floats
    episodes: int = 0

    def sample(self, trials: Trials) -> None:
        count = trials.batch_size(self.episodes)
        new = self.proposal.run(trials, count)
        self.failures, self.weights = (
            self.failures.joined(new),
            np.append(self.weights, new.weights),
        )
        self.episodes += count

    def answer(self, evidence: Evidence) -> Answer | None:
        if not self.episodes:
            return None
        weights, effective = self.weights, effective_count(self.weights)
        missed = _missed_share(_heaviness(self.unseen, weights.sum())) if len(self.unseen) else 1.0
        answer = sum_of_weights("importance", weights / self.episodes).noting(
            sampled_episodes=self.episodes,
            sampled_failures=len(weights),
            effective_failures=effective,
            missed_share=missed,
        )
        answer = answer.resting_on(self.failures)
        if effective < _TOO_FEW:
            doubt = f"The weights are worth only about {effective:.0f} of the failures sampled"
        elif not len(self.unseen):
            doubt = "No second method reached a failure, to show that no mode is missing"
        elif missed > _MISSED_TO_GIVE_UP:
            doubt = f"The mixture misses {missed:.0%} of the failures that a second method found"
        else:
            return _allowing_for_misses(answer, effective, missed, self.families)
        return answer.doubted(doubt)


def _evened(weights: Floats) -> Floats:
    """Tempered until many failures count, so that light modes get components too."""
    while effective_count(weights) < _EVEN_SHARE * len(weights):
        weights = weights**0.75
    return weights


def _heaviness(weights: Floats, total: float) -> Floats:
    """The part of an estimate that failures of these weights would carry, had they been drawn."""
    return np.minimum(weights, total) / total if total else np.ones(len(weights))


def _missed_share(heaviness: Floats) -> float:
    """How many failures lie where the mixture seldom goes."""
    return float(np.minimum((heaviness / _HEAVY) ** 2, 1).mean())


def _allowing_for_misses(
    answer: Answer, effective: float, missed: float, families: float
) -> Answer:
    """The fewer the independent witnesses, the more the mixture may miss without their notice."""
    may_miss = float(betaincinv(families * missed + 0.5, families * (1 - missed) + 0.5, 0.9))
    answer = answer.widened(answer.low, answer.high / (1 - may_miss))
    if missed > _MISSED_TO_WARN:
        answer = answer.warned(
            f"The mixture seldom reaches {missed:.0%} of the failures that a second method "
            "found, so the estimate may be too low. The interval is widened by that share."
        )
    if effective < _FEW:
        answer = answer.warned(
            f"The weights are uneven, and worth only about {effective:.0f} failures. "
            "Raise the budget."
        )
    return answer
