"""The backward algorithm: Salimans and Chen 2018.

Koren, Nassar and Kochenderfer 2021 use it to carry a failure over to a better simulator.
"""

import math
from typing import Literal

import numpy as np

from ..core.arrays import Array, Floats, Tree
from ..core.episodes import Episodes
from ..core.options import Count, Positive
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..policies.base import Policy
from ..policies.guided import GuidedPolicy
from .batches import evaluate_in_batches, whole_batches
from .ppo import PPO
from .rollouts import Rollouts

_SEARCH_BATCH = 16
_ADVANCE_AT_FAILURE_RATE = 0.2


class Backward(PPO):
    """Improves on a known failure, training a policy to finish it from ever earlier steps.

    The failure comes from `--from`, or else from random rollouts. The policy's mean is added to
    the failure's actions, so it starts out able to follow it. Needs the extra `tf`.
    """

    class Options(PPO.Options):
        stages: Count = 8  # in which the start moves back to the first step
        patience: Count = 3  # the iterations after which it moves back in any case
        initial_std: Positive = 0.3
        # The others would leave the failure that it follows.
        sampler: Literal["batch", "step"] = "batch"
        objective: Literal["return"] = "return"

        def without_effect(self) -> dict[str, str]:
            reasons = dict.fromkeys(("tasks", "period"), "on the samplers that backward takes")
            if self.stages == 1:
                reasons["patience"] = "with stages=1, which starts at the first step"
            return super().without_effect() | reasons

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._rollouts = Rollouts(self.space)
        self._guide: Floats | None = None
        self._length = self._start = self._waited = 0

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        if episodes.failed.any():
            best = episodes.ranking()[0]
            self._guide, self._length = points[best], int(episodes.lengths[best])
            self._start = self._length
            self._move_back()
            for name in ("log_std", "initial_log_std"):
                self.network.parameters[name] = np.full_like(
                    self.network.parameters[name], np.log(self.options.initial_std)
                )

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        if self._guide is None:
            points = self._rollouts.draw(rng, whole_batches(_SEARCH_BATCH, evaluate.batch))
            self._rollouts.learn(episodes := evaluate_in_batches(evaluate, points))
            self.start_from(points, episodes)
            return {}
        figures = super().iterate(evaluate, rng) | {"start": self._start}
        self._waited += 1
        is_learned = figures["failures"] >= _ADVANCE_AT_FAILURE_RATE * figures["paths"]
        if is_learned or self._waited >= self.options.patience:
            self._move_back()
        return figures

    def _move_back(self) -> None:
        self._start, self._waited = (
            max(0, self._start - math.ceil(self._length / self.options.stages)),
            0,
        )

    def _acting_policy(self) -> Policy:
        return GuidedPolicy(self.network)

    def _acting_parameters(self) -> dict[str, Array]:
        assert self._guide is not None
        guide = {"guide": self._guide, "guided_steps": np.array(self._start)}
        return self.network.parameters | guide

    def _widen(self, amount: float) -> None:
        """It has a failure to follow, and wider draws would only stray from it."""

    def get_state(self) -> Tree:
        own = {"guide": self._guide, "place": [self._length, self._start, self._waited]}
        return super().get_state() | own | {"rollouts": self._rollouts.get_state()}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._guide, (self._length, self._start, self._waited) = state["guide"], state["place"]
        self._rollouts.set_state(state["rollouts"])
