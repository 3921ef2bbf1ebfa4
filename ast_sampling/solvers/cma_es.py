"""CMA-ES (Hansen 2016), restarted with a growing population (Auger and Hansen 2005)."""

from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.episodes import Episodes
from ..core.options import Count, Population, Positive
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from .base import Solver, SolverOptions, gives_no_lead, room_to_widen
from .batches import evaluate_in_batches, warn_if_below_batch, whole_batches
from .evolution import Knots

_WIDENING, _WIDEST = 1.5, 30.0
_LEAST_POPULATION, _LARGEST_POPULATION = 4, 512
_MOST_VALUES = 2**26  # in a population that has grown
_NEAR_A_HINT = 0.3


class CMAES(Solver):
    """Adapts a Gaussian over a few knots in time for each channel, on the `cma` package.

    An iteration is one whole restart, since `cma` can save its state only by pickling. A resumed
    search rebuilds that state from the run's journal.
    """

    class Options(SolverOptions):
        knots: Count = 10  # at most the horizon, which leaves every step free
        sigma: Positive = 1.0
        population: Population | None = None
        generations: Count = 1000  # before a restart, if it has not converged

        def without_effect(self) -> dict[str, str]:
            is_raised = self.population is not None and self.population < _LEAST_POPULATION
            return {"population": f"below {_LEAST_POPULATION}"} if is_raised else {}

    saved = ("restarts", "sigma", "centre")
    accepts_batch = True

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self.restarts, self.sigma = 0, options.sigma
        self.centre = np.zeros(self.space.size)  # what the knots are added to
        if options.knots > self.space.horizon:
            options.warn_if_changed("knots", f"above the horizon, {self.space.horizon}")
        self._knots = Knots(self.space, options.knots)

    def prepare(self, evaluate: Evaluator) -> None:
        warn_if_below_batch(self.options, "population", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        self.centre, self.sigma = points[episodes.ranking()[0]], self.sigma * _NEAR_A_HINT

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        strategy = self._new_strategy(rng, evaluate.batch)
        while not strategy.stop():
            proposals = strategy.ask()
            points = self.centre + self._knots.points(proposals)
            episodes = evaluate_in_batches(evaluate, points)
            if gives_no_lead(episodes) and not evaluate.tally.failures:
                self.sigma = min(self.sigma * _WIDENING ** room_to_widen(episodes), _WIDEST)
                return {"sigma": self.sigma}
            # It needs only the order, which spares us a penalty to tune.
            strategy.tell(proposals, np.argsort(episodes.ranking()).tolist())
        self.restarts += 1
        return {"sigma": strategy.sigma}

    def _new_strategy(self, rng: np.random.Generator, batch: int | None) -> Any:
        population = self.options.population or self._knots.usual_population
        largest = min(_LARGEST_POPULATION, _MOST_VALUES // self.space.size)
        grown = min(population << min(self.restarts, 9), largest)
        count = whole_batches(max(_LEAST_POPULATION, population, grown), batch)
        return self._knots.strategy(self.sigma, count, self.options.generations, rng)
