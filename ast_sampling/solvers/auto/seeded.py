"""What `auto` does when the actions are seeds, which have no size and no direction."""

from functools import partial

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.episodes import Episodes
from ...core.problem import Problem
from ...engine.driver.evaluator import Evaluator
from ..base import Solver, SolverOptions
from ..batches import evaluate_in_batches, whole_batches

_BATCH, _PARENTS = 16, 4
_PATIENCE = 60


class SeedClimber(Solver):
    """Keeps the best few episodes, and redraws, copies or swaps some of their seeds."""

    accepts_batch = True

    def __init__(self, problem: Problem, options: SolverOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._parents: tuple[Floats, Episodes] | None = None
        self._idle = 0

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        best = episodes.ranking()[:_PARENTS]
        self._parents = points[best], episodes[best]

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        points = rng.standard_normal((whole_batches(_BATCH, evaluate.batch), self.space.size))
        if self._parents is None or self._idle > _PATIENCE:
            self.start_from(points, evaluate_in_batches(evaluate, points))
            self._idle = 0
            return
        parents, outcomes = self._parents
        taken = {parent.tobytes() for parent in parents}
        for point, row in zip(points, rng.integers(len(parents), size=len(points)), strict=True):
            change = partial(self._changed, parents[row], point, int(outcomes.lengths[row]), rng)
            child = change()
            while evaluate.batch is not None and child.tobytes() in taken:
                child = change()
            taken.add(child.tobytes())
            point[:] = child
        # Children first, so that ties go to them and the search drifts across plateaus.
        episodes = Episodes.concatenate([evaluate_in_batches(evaluate, points), outcomes])
        self.start_from(np.vstack([points, parents]), episodes)
        is_same = self._parents[1].returns[0] == outcomes.returns[0]
        self._idle = self._idle + 1 if is_same else 0

    def _changed(
        self, parent: Floats, fresh: Floats, length: int, rng: np.random.Generator
    ) -> Floats:
        child, first = parent.copy(), self.space.initial_size
        seeds, length = child[first:], length or self.space.horizon
        chosen = rng.integers(length, size=int(np.exp(rng.uniform(0, np.log(length / 2 + 1)))))
        kind = rng.random()
        if kind < 0.4:
            seeds[chosen] = fresh[first:][chosen]
        elif kind < 0.8:  # a seed that helps at one step often helps at others
            seeds[chosen] = seeds[rng.integers(length)]
        elif kind < 0.9:
            seeds[chosen[0] :] = np.roll(seeds[chosen[0] :], rng.choice([-1, 1]))
        else:
            seeds[chosen[0] :] = fresh[first + chosen[0] :]
        if first and rng.random() < 0.3:
            child[:first] += np.exp(rng.uniform(-3, 0)) * fresh[:first]
        return child

    def get_state(self) -> Tree:
        parents = self._parents and [self._parents[0], vars(self._parents[1])]
        return {"parents": parents, "idle": self._idle}

    def set_state(self, state: Tree) -> None:
        parents, self._idle = state["parents"], state["idle"]
        self._parents = parents and (parents[0], Episodes(**parents[1]))
