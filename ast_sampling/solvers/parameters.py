"""Looks for failures that need no disturbance: `auto`, on the initial state alone."""

import contextlib
from typing import Any, cast

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.space import Space
from ..engine.driver.evaluator import Evaluator
from ..engine.selection import best_first
from ..policies.base import Inputs
from .auto.solver import Auto
from .base import Solver
from .batches import whole_batches

# Ranges get more, since a failure in them is as likely as any can be.
_SHARE, _SHARE_WITH_RANGES, _LEAST_SHARE_WITH_RANGES = 0.05, 0.2, 0.05
_A_PARAMETER, _A_RANGE = 10, 40  # episodes
_FEWEST, _MOST = 4, 2000
_HANDED_OVER = 8
_VALUES_AT_ONCE = 2**22


def allowance_within(episodes: int, space: Space, batch: int | None) -> int:
    """How many of a budget's episodes go to it. With no channel, the solver does just this."""
    if not (space.channels and space.has_mode and space.has_parameters):
        return 0
    if ranges := int(space.flat_parameters.sum()):
        wanted = max(_A_RANGE * (1 + ranges), _LEAST_SHARE_WITH_RANGES * episodes)
        count = int(min(wanted, _SHARE_WITH_RANGES * episodes, _MOST))
    else:
        count = int(min(_A_PARAMETER * (1 + space.initial_size), _SHARE * episodes, _MOST))
    if batch is not None:  # where each round is dear
        count = whole_batches(count - batch // 2, batch)
    return count if count >= _FEWEST else 0


class _AllowanceSpent(Exception):
    pass


class ParameterSearch:
    """Opens a search whose initial state is searched, whichever its solver.

    A solver that moves all inputs at once leans on the disturbance, which has far more of them.
    """

    def __init__(self, problem: Problem, evaluate: Evaluator, seed: int, state: Tree) -> None:
        """`state` is that of `get_state`, or at first only the episodes `left`."""
        alone = problem.replace(disturbance=None)
        self._auto = Auto(alone, Auto.Options(), seed)
        self._space, self._undisturbed = problem.space, _Undisturbed(evaluate, alone.space, state)
        if "auto" in state:
            self._auto.set_state(state["auto"])

    @property
    def is_over(self) -> bool:
        return self._undisturbed.left <= 0

    def iterate(self, rng: np.random.Generator) -> None:
        with contextlib.suppress(_AllowanceSpent):
            self._auto.iterate(cast(Evaluator, self._undisturbed), rng)

    def hand_over(self, solver: Solver) -> None:
        """Show it the best failures, if there are any."""
        if self._undisturbed.best is not None:
            normals, episodes = self._undisturbed.best
            points = self._space.to_normal(*self._space.undisturbed()).repeat(len(normals), axis=0)
            points[:, : self._space.initial_size] = normals
            solver.learn_from(points, episodes)

    def get_state(self) -> Tree:
        left, best = self._undisturbed.left, self._undisturbed.best
        record = best and [best[0], vars(best[1])]
        return {"left": left, "best": record, "auto": self._auto.get_state()}


class _Undisturbed:
    """An `Evaluator` whose points are initial states, for `left` more episodes."""

    def __init__(self, evaluate: Evaluator, space: Space, state: Tree) -> None:
        self._evaluate, self.space, self.left = evaluate, space, int(state["left"])
        best = state.get("best")
        self.best: tuple[Floats, Episodes] | None = best and (best[0], Episodes(**best[1]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evaluate, name)

    @property
    def episodes_left(self) -> int:
        return min(self.left, self._evaluate.episodes_left)

    def __call__(self, normals: Floats) -> Episodes:
        count = max(1, _VALUES_AT_ONCE // self._evaluate.space.size)
        parts = np.split(normals, range(count, len(normals), count))
        return Episodes.concatenate([self.paths(each).episodes for each in parts])

    def paths(self, normals: Floats) -> Paths:
        if not len(paid := normals[: self.left]):
            raise _AllowanceSpent
        # In the simulator's units, since a law's mode need not come back from its normals.
        actions = self._evaluate.space.undisturbed()[1].repeat(len(paid), axis=0)
        paths = self._evaluate.replay(Inputs(self.space.initial_states(paid), actions))
        self.left -= len(paid)
        self._note(paid, paths.episodes)
        if len(paid) < len(normals):
            raise _AllowanceSpent
        return paths

    def _note(self, normals: Floats, episodes: Episodes) -> None:
        if self.best is not None:
            normals = np.vstack([self.best[0], normals])
            episodes = Episodes.concatenate([self.best[1], episodes])
        if len(rows := best_first(episodes)[:_HANDED_OVER]):
            self.best = normals[rows], episodes[rows]
