"""What the solvers that train a policy by its gradient share."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats, Tree
from ..core.episodes import Episodes
from ..core.no_effect import warn_no_effect
from ..core.options import Count
from ..core.paths import Paths
from ..core.plugins import require_extra
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..engine.jobs import Loop
from ..policies.base import Policy
from ..policies.gaussian import GaussianPolicy
from ..policies.lstm import GaussianLSTMPolicy
from ..policies.mlp import GaussianMLPPolicy
from ..sampling.processor import SampleProcessor, Samples
from .base import Solver, SolverOptions, gives_no_lead, room_to_widen
from .batches import warn_if_below_batch
from .collectors import COLLECTORS

if TYPE_CHECKING:
    from .learner.learner import Learner

WIDENING, _WIDEST = 0.3, 3.0  # in log standard deviations


class PolicyGradientOptions(SolverOptions):
    policy: Literal["lstm", "mlp"] = "lstm"
    hidden_size: Annotated[Count, Field(le=4096)] = 64
    loop: Loop = "open"
    n_envs: Annotated[Count, Field(le=4096)] = 1
    batch_size: Count | None = None
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0
    gae_lambda: Annotated[float, Field(ge=0, le=1)] = 1.0
    advantages: Literal["normalised", "positive", "raw"] = "normalised"
    sampler: Literal["batch", "step", "multi-task", "hierarchical"] = "batch"
    tasks: Annotated[Count, Field(le=10_000)] = 10  # in each batch of the multi-task sampler
    period: Count = 5  # the steps of a manoeuvre, for the hierarchical sampler
    filter_observations: bool = True
    filter_rewards: bool = False

    def without_effect(self) -> dict[str, str]:
        needs = {
            "tasks": ("sampler=multi-task", self.sampler == "multi-task"),
            "period": ("sampler=hierarchical", self.sampler == "hierarchical"),
            "n_envs": ("a closed loop", self.loop != "open"),
            "filter_observations": ("loop=closed", self.loop == "closed"),
            "filter_rewards": ("advantages=raw", self.advantages == "raw"),
            "gae_lambda": ("a discount above 0", self.discount > 0),
        }
        return {name: f"without {need}" for name, (need, is_met) in needs.items() if not is_met}


class PolicyGradient(Solver):
    """Samples a batch from a Gaussian policy, estimates advantages, and updates the policy."""

    accepts_batch = needs_channels = True

    def __init__(self, problem: Problem, options: PolicyGradientOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        require_extra("tf", f"the solver {type(self).__name__.lower()}", "tensorflow", "keras")
        self.network: GaussianPolicy
        if options.policy == "lstm":
            self.network = GaussianLSTMPolicy(problem, hidden_size=options.hidden_size, seed=seed)
        else:
            self.network = GaussianMLPPolicy(
                problem, hidden_sizes=[options.hidden_size] * 2, seed=seed
            )
        self._collector = COLLECTORS[options.sampler](self._acting_policy(), options)
        self.policy = self._collector.policy
        if options.loop != "open":
            self.n_envs = options.n_envs
        self._processor = SampleProcessor(
            discount=options.discount, gae_lambda=options.gae_lambda, advantages=options.advantages
        )
        self._optimiser_state: list[Floats] = []

    def _acting_policy(self) -> Policy:
        return self.network

    def _acting_parameters(self) -> dict[str, Array]:
        return self.network.parameters

    @abstractmethod
    def _new_learner(self) -> "Learner": ...

    def prepare(self, evaluate: Evaluator) -> None:
        self.network.watch(evaluate.observed_size(self.options.loop))
        self._learner = self._new_learner()
        if evaluate.batch is not None and self.options.sampler == "step":
            warn_no_effect("batch", "on sampler=step, which takes exactly batch_size steps")
        else:
            warn_if_below_batch(self.options, "batch_size", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        """Aim the untrained policy at the best one's average. `backward` follows it closely."""
        best = episodes.ranking()[0]
        initial, steps = self.space.split(points[[best]])
        average = steps[0, : max(episodes.lengths[best], 1)].mean(axis=0)
        self.network.parameters["initial_mean"] = initial[0].astype(np.float32)
        self.network.parameters["output.bias"] = average.astype(np.float32)

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        new, lesson = self._collector.collect(evaluate, self._acting_parameters(), rng)
        if new.episodes.errored.all():  # a fixed number of paths may hold no step at all
            self._widen(WIDENING * room_to_widen(new.episodes))
            return {}
        samples = self._processor.process_samples(self._filtered(new, lesson))
        widening = WIDENING * room_to_widen(new.episodes)
        if gives_no_lead(new.episodes):
            self._widen(widening)
            return samples.statistics
        figures = self._update(samples)
        if not evaluate.tally.failures:  # the distance may lead to a dead end
            self._widen(widening / 2)
        return samples.statistics | figures

    def _update(self, samples: Samples) -> dict[str, float]:
        self.network.parameters, self._optimiser_state, figures = self._learner.update(
            self.network.parameters, self._optimiser_state, samples
        )
        return figures

    def _filtered(self, new: Paths, lesson: Paths) -> Paths:
        """Move the filters, which were frozen while `new` was collected, and apply the reward's."""
        network, before = self.network, self.network.parameters
        network.update_filters(new.steps)
        if not self.options.filter_observations:
            network.parameters |= {name: before[name] for name in before if "observation" in name}
        if not self.options.filter_rewards:
            return lesson
        rewards = network.filter_rewards(lesson.rewards)
        return replace(lesson, steps=lesson.steps | {"rewards": rewards})

    def _widen(self, amount: float) -> None:
        parameters = self.network.parameters
        for name in ("log_std", "initial_log_std"):
            parameters[name] = np.minimum(parameters[name] + amount, _WIDEST)

    def get_state(self) -> Tree:
        state = {"parameters": self.network.parameters, "optimiser": self._optimiser_state}
        return state | {"collector": self._collector.state}

    def set_state(self, state: Tree) -> None:
        self.network.parameters = state["parameters"]
        self._optimiser_state, self._collector.state = state["optimiser"], state["collector"]
