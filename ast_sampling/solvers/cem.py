"""The cross-entropy method: de Boer, Kroese, Mannor and Rubinstein 2005."""

import numpy as np

from ..core.arrays import Floats
from ..core.episodes import Episodes
from ..core.options import Fraction, Population
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from .base import Solver, SolverOptions, gives_no_lead, room_to_widen
from .batches import evaluate_in_batches, warn_if_below_batch, whole_batches

_WIDENING, _WIDEST = 1.4, 30.0
_CONVERGED = 1e-3
_NEAR_A_HINT = 0.3


class CrossEntropy(Solver):
    """Refits a diagonal Gaussian over whole episodes to the best of each batch."""

    class Options(SolverOptions):
        population: Population = 100
        elite_fraction: Fraction = 0.15
        smoothing: Fraction = 0.3  # the weight of a batch's variances against the old ones

        def without_effect(self) -> dict[str, str]:
            return {"elite_fraction": "with population=1"} if self.population == 1 else {}

    saved = ("mean", "std")
    accepts_batch = True

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._restart()

    def _restart(self) -> None:
        self.mean, self.std = np.zeros(self.space.size), np.ones(self.space.size)

    def prepare(self, evaluate: Evaluator) -> None:
        warn_if_below_batch(self.options, "population", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        self.mean, self.std = points[episodes.ranking()[0]], self.std * _NEAR_A_HINT

    def learn_from(self, points: Floats, episodes: Episodes) -> None:
        if episodes.failed.any() and not self.mean.any():  # it has no lead of its own
            self.mean = points[episodes.ranking()[0]]

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        options, population = self.options, whole_batches(self.options.population, evaluate.batch)
        points = rng.standard_normal((population, self.space.size))
        points *= self.std  # in place, since a population of large episodes is most of the memory
        points += self.mean
        episodes = evaluate_in_batches(evaluate, points)
        widening = _WIDENING ** room_to_widen(episodes)
        if gives_no_lead(episodes):
            self.std = np.minimum(self.std * widening, _WIDEST)
        else:
            count = max(1, round(options.elite_fraction * population))
            if (
                not np.isfinite(episodes.distances[episodes.survived]).any()
                and episodes.failed.any()
            ):
                count = min(count, int(episodes.failed.sum()))  # survivors say nothing
            elites = points[episodes.ranking()[: min(count, (~episodes.errored).sum())]]
            # Measured from the old mean, the spread stays wide for as long as the mean moves.
            variances = ((elites - self.mean) ** 2).mean(axis=0)
            self.std = np.sqrt(self.std**2 + options.smoothing * (variances - self.std**2))
            self.mean = elites.mean(axis=0)
            if not evaluate.tally.failures:  # the distance may lead to a dead end
                self.std = np.minimum(self.std * np.sqrt(widening), _WIDEST)
        if self.std.max() < _CONVERGED:
            self._restart()
        return {"mean_std": float(self.std.mean())}
