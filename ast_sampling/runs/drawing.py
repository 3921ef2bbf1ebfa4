"""Spends part of a search on unbiased draws, so that it also says how often the system fails."""

import contextlib

from ..analysis.draws import Draws
from ..core.arrays import Tree
from ..engine.driver.evaluator import Evaluator
from ..solvers.base import Solver
from ..solvers.batches import batch_rows, whole_batches

ENOUGH_DRAWS = 400
"""To tell a failing share of 10% from one of 3%, 19 times in 20."""

_FEWEST, _MOST = 10, 2000
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.4
_FULL_BUDGET = ENOUGH_DRAWS / _MOST_SHARE
_ROUNDING_UP = 1.25
_MOST_PAIRED = int(_ROUNDING_UP * _MOST)
_FEWEST_AT_ONCE = 16  # so that a quick find does not wait for them
_MOST_AT_ONCE = 32  # since those that a time limit cuts short are not counted
_VALUES_AT_ONCE = 2**22


def draws_within(episodes: int, batch: int | None) -> int:
    """How many of a budget's episodes are draws, on a problem with ranges."""
    share = max(_MOST_SHARE * episodes / _FULL_BUDGET, _LEAST_SHARE)
    count = min(int(share * episodes), max(ENOUGH_DRAWS, int(_LEAST_SHARE * episodes)), _MOST)
    if count < max(_FEWEST, min((batch or 0) // 2, ENOUGH_DRAWS)):
        return 0
    rounded = whole_batches(count, batch)
    return rounded if rounded <= _ROUNDING_UP * count else count


class Drawing:
    """Draws between a solver's iterations, one for each of its episodes, so that both get on."""

    def __init__(self, evaluate: Evaluator, solver: Solver, seed: int, record: Tree | None) -> None:
        self._evaluate, self._solver = evaluate, solver
        self._draws = Draws.of_record(record) if record else Draws(seed)

    def owed(self, wanted: int) -> int:
        return max(0, wanted - self._draws.counts.episodes)

    def due(self, wanted: int) -> int:
        """How many to draw now, in whole batches."""
        owed, batch = self.owed(wanted), self._evaluate.batch or 1
        behind = self._evaluate.tally.episodes - 2 * self._draws.counts.episodes
        if behind >= owed:
            return owed
        return behind - behind % batch if behind >= _FEWEST_AT_ONCE else 0

    def draw(self, count: int) -> None:
        evaluate = self._evaluate
        size = evaluate.batch or min(_MOST_AT_ONCE, 1 + _VALUES_AT_ONCE // evaluate.space.size)
        for rows in batch_rows(count, size):
            self._solver.learn_from(*self._draws.run(evaluate, rows.stop - rows.start))

    def counting(self) -> contextlib.AbstractContextManager[None]:
        """Takes the solver's own episodes as draws, if they are."""
        if not self._solver.is_unbiased:
            return contextlib.nullcontext()
        return self._evaluate.reporting_draws(self._draws.add)

    def to_record(self) -> Tree | None:
        draws = self._draws
        # Each one's outcome serves to pair it, and no search with another solver has more.
        draws.failed, draws.errored = draws.failed[:_MOST_PAIRED], draws.errored[:_MOST_PAIRED]
        return draws.to_record() if draws.counts.episodes else None
