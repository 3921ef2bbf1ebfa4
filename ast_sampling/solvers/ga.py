"""A genetic algorithm over a policy's weights: Such et al. 2017, "Deep neuroevolution".

Safe mutation is the rescaling form in Lehman, Chen, Clune and Stanley 2018.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats
from ..core.episodes import Episodes
from ..core.errors import InputError
from ..core.options import Count, Fraction, Population, Positive
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..policies.base import observe
from ..policies.mlp import GaussianMLPPolicy
from .base import Solver, SolverOptions, gives_no_lead, room_to_widen
from .batches import evaluate_in_batches, warn_if_below_batch, whole_batches

_WIDENING, _WIDEST = 1.5, 30.0
_SAFETY_ROUNDS = 2

Genome = dict[str, Array]


class GA(Solver):
    """Evolves the weights of a small open-loop policy, by truncation selection and mutation.

    Each policy plays its mean action, so one episode gives its exact fitness.
    """

    class Options(SolverOptions):
        population: Annotated[Population, Field(ge=2)] = 50
        parent_fraction: Fraction = 0.15
        mutation: Positive = 0.15  # in weights, or with safe mutation in deviations of the actions
        safe_mutation: bool = False
        hidden_size: Annotated[Count, Field(le=1024)] = 8

    saved = ("parents", "boldness", "centre")
    accepts_batch = True

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        weights = GaussianMLPPolicy(
            problem, hidden_sizes=[options.hidden_size], seed=seed
        ).parameters
        self.parents: list[Genome] = [
            {name: each for name, each in weights.items() if "." in name or name == "initial_mean"}
        ]
        self.boldness = 1.0
        self.centre = np.zeros(self.space.size)  # what the policies' actions are added to

    def prepare(self, evaluate: Evaluator) -> None:
        warn_if_below_batch(self.options, "population", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        self.centre = points[episodes.ranking()[0]]

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        options, population = self.options, whole_batches(self.options.population, evaluate.batch)
        choices = rng.integers(len(self.parents), size=population - 1)
        genomes = [self.parents[0], *self._mutate([self.parents[i] for i in choices], rng)]
        episodes = evaluate_in_batches(evaluate, self.centre + self._play(genomes))
        if gives_no_lead(episodes):
            self.boldness = min(self.boldness * _WIDENING ** room_to_widen(episodes), _WIDEST)
        else:
            count = max(1, round(options.parent_fraction * population))
            self.parents = [genomes[i] for i in episodes.ranking()[:count]]
            self.boldness = max(self.boldness / _WIDENING, 1.0)
        return {"boldness": self.boldness}

    def _mutate(self, parents: list[Genome], rng: np.random.Generator) -> list[Genome]:
        # Steps of many sizes serve both the early search and the late one.
        scales = sizes = self.options.mutation * self.boldness * rng.lognormal(size=len(parents))
        changes = [
            {name: rng.standard_normal(each.shape) for name, each in parents[0].items()}
            for _ in parents
        ]

        def children() -> list[Genome]:
            return [
                {name: parent[name] + scale * change[name] for name in parent}
                for parent, scale, change in zip(parents, scales, changes, strict=True)
            ]

        if self.options.safe_mutation:
            before = self._play(parents)
            for _ in range(_SAFETY_ROUNDS):
                effects = np.sqrt(np.mean((self._play(children()) - before) ** 2, axis=1))
                scales = scales * np.minimum(sizes / (effects + 1e-12), 10.0)
        return children()

    def _play(self, genomes: list[Genome]) -> Floats:
        """Each genome's episode, (n, space.size), in standard-normal coordinates."""
        # Each is a network of its own, with one episode as its batch, so that all run at once.
        weights = {name: np.array([genome[name] for genome in genomes]) for name in genomes[0]}
        space, initial = self.space, weights["initial_mean"].astype(float)
        initial_states, draws = space.initial_states(initial), [initial]
        previous = law_state = None
        for step in range(space.horizon):
            signal = observe(space, step, initial_states, previous, None)[:, None]
            hidden = np.tanh(
                signal @ weights["hidden_0.kernel"] + weights["hidden_0.bias"][:, None]
            )
            draw = hidden @ weights["output.kernel"] + weights["output.bias"][:, None]
            try:
                previous, law_state = space.disturbance.next_actions(
                    draw[:, 0], previous, law_state
                )
            except InputError:  # The law looks ahead. This is only what the network sees next.
                previous, law_state = space.disturbance.from_normal(draw, previous)[:, 0], None
            draws.append(draw[:, 0])
        return np.hstack(draws)
