"""Proximal policy optimisation: Schulman, Wolski, Dhariwal, Radford and Klimov 2017.

A search wants one good episode soon, more than a good average in the end. So by default it explores
with coloured noise, finds the width at which some episodes fail, and takes a path's advantage from
its rank, as evolution strategies do. `objective=return` leaves these out.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..core.arrays import Floats
from ..core.episodes import Episodes
from ..core.options import Count, Fraction, Positive
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..policies.coloured import ColouredNoise
from ..sampling.processor import Samples
from .base import gives_no_lead, room_to_widen
from .policy_gradient import WIDENING, PolicyGradient, PolicyGradientOptions

if TYPE_CHECKING:
    from .learner.learner import Learner

# In paths. Batches grow with the episodes run: many updates early, and precise ones later.
_FIRST_BATCH, _SMALLEST_BATCH, _LARGEST_BATCH, _BATCH_GROWTH = 4, 14, 128, 0.05
_FIRST_WIDENING = math.log(3)
_ENOUGH_FAILURES = 0.3  # the share of a batch above which it narrows
_ANNEALING = 0.18  # see `_keep_exploring`
_RETREAT = 0.7
_LEAST_STD = 1e-3  # far above the rounding of a float32 mean


class PPO(PolicyGradient):
    """Trains a neural policy with clipped gradient steps. Needs the extra `tf`."""

    class Options(PolicyGradientOptions):
        learning_rate: Positive = 0.003
        clip_range: Fraction = 0.2
        epochs: Count = 5
        objective: Literal["rank", "return"] = "rank"

        @property
        def needs_returns(self) -> bool:
            """Whether other options rule out ranks, which compare whole paths of one task."""
            shaping = self.discount, self.gae_lambda, self.advantages
            return self.sampler in ("step", "multi-task") or shaping != (1, 1, "normalised")

        def without_effect(self) -> dict[str, str]:
            reasons = super().without_effect()
            if self.epochs == 1:
                reasons["clip_range"] = "with epochs=1, since the first step is never clipped"
            if self.objective == "rank" and self.needs_returns:
                reasons["objective"] = (
                    "with discount, gae_lambda, advantages, sampler=step or sampler=multi-task, "
                    "which learn from returns"
                )
            return reasons

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._by_rank = options.objective == "rank" and not options.needs_returns
        if self._by_rank:
            self.policy = ColouredNoise(self.policy)

    def _new_learner(self) -> "Learner":
        from .learner.clipped import BRISK, STEADY, ClippedLearner

        options, pace = self.options, BRISK if self._by_rank else STEADY
        return ClippedLearner(
            self.network, options.learning_rate, options.clip_range, options.epochs, pace
        )

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        if not self._by_rank:
            return super().iterate(evaluate, rng)
        # A few nominal episodes come first, so that a simulator which only wide draws break is not
        # taken for a broken one.
        is_first, tally = not self.network.parameters["reward_moments"].any(), evaluate.tally
        size = min(max(int(_BATCH_GROWTH * tally.episodes), _SMALLEST_BATCH), _LARGEST_BATCH)
        self._collector.resize(_FIRST_BATCH if is_first else size)
        paths, _ = self._collector.collect(evaluate, self._acting_parameters(), rng)
        episodes = paths.episodes
        figures: dict[str, float] = {}
        if not episodes.errored.all():
            samples = self._processor.process_samples(self._filtered(paths, paths))
            figures = samples.statistics
            if not gives_no_lead(episodes):
                figures |= self._update(_ranked(samples, episodes))
        self._widen(_widening(episodes, tally.failures > 0, is_first))
        if room_to_widen(episodes) < 0:
            self._retreat()
        else:
            self._keep_exploring(paths.steps["agent_infos"]["mean"], tally.episodes)
        return figures

    def _retreat(self) -> None:
        """Draw the mean towards no disturbance. An error has no steps, so no update does that."""
        parameters = self.network.parameters
        for name in ("output.kernel", "output.bias", "initial_mean"):
            parameters[name] = _RETREAT * parameters[name]

    def _keep_exploring(self, means: Floats, episodes: int) -> None:
        """Hold the spread above a share of the mean's size, which falls as episodes are run.

        Noise costs surprise, so ranks would have it vanish long before the mean has settled.
        """
        parameters, share = self.network.parameters, episodes**-_ANNEALING
        for name, mean in (("log_std", means), ("initial_log_std", parameters["initial_mean"])):
            size = float(np.linalg.norm(mean)) / math.sqrt(mean.size or 1)
            least = math.log(max(share * size, _LEAST_STD))
            parameters[name] = np.maximum(parameters[name], least)


def _ranked(samples: Samples, episodes: Episodes) -> Samples:
    """`samples` with one advantage for each path, which no reward's scale or outlier can sway."""
    utilities = -np.log(np.argsort(episodes[~episodes.errored].ranking()) + 0.5)
    advantages = np.repeat(utilities, samples.lengths)
    advantages = (advantages - advantages.mean()) / (advantages.std() or 1.0)
    return replace(samples, advantages=advantages, returns=advantages)


def _widening(episodes: Episodes, has_failed: bool, is_first: bool) -> float:
    """The change of the log spread that leads to a batch in which some fail, and not most."""
    room, share = room_to_widen(episodes), episodes.failed.mean()
    if room < 0:
        return WIDENING * room
    if not has_failed:
        return (_FIRST_WIDENING if is_first else WIDENING) * room
    return WIDENING / 2 * (-1 if share > _ENOUGH_FAILURES else 0 if share else room)
