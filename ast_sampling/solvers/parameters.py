"""Looks for failures that need no disturbance: `auto`, on the initial state alone."""

import contextlib
from typing import Any, TypeAlias, cast

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.limits import ClosedSpace
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.space import Space
from ..engine.driver.evaluator import Evaluator
from ..engine.selection import best_first
from ..policies.base import Inputs
from .auto.solver import Auto
from .base import Solver
from .batches import whole_batches
from .descent import REACHES, step_down

# Ranges get more, since a failure in them is as likely as any can be.
_SHARE, _SHARE_WITH_RANGES, _LEAST_SHARE_WITH_RANGES = 0.05, 0.2, 0.05
_A_PARAMETER, _A_RANGE = 10, 40  # episodes
_FEWEST, _MOST = 4, 2000
_HANDED_OVER = 8
_VALUES_AT_ONCE = 2**22
_Tried: TypeAlias = tuple[Floats, Episodes]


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


def with_random_points(allowance: int) -> tuple[int, int]:
    """An allowance as episodes for `auto`, and random points of the ranges to start it from.

    A small one grows, since each part needs some dozens to be of any use.
    """
    random = max(allowance // 2, min(3 * allowance // 4, _A_RANGE))
    return max(allowance - random, min(allowance, _A_RANGE)), random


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
        self._space = problem.space
        self._undisturbed = _Undisturbed(evaluate, ClosedSpace.of(alone.space), state)
        self._closest = _read(state.get("closest"))
        if "auto" in state:
            self._auto.set_state(state["auto"])

    @property
    def is_over(self) -> bool:
        return self._undisturbed.left <= 0

    def learn_from(self, points: Floats, episodes: Episodes) -> None:
        """Take in episodes with no disturbance that the search ran before it began."""
        normals = self._space.split(points)[0]
        self._undisturbed.note(normals, episodes)
        self._auto.learn_from(normals, episodes)
        normals, episodes = _joined(self._closest, normals, episodes)
        row = episodes.ranking()[:1]
        self._closest = normals[row], episodes[row]

    def iterate(self, rng: np.random.Generator) -> None:
        start, self._closest = self._closest, None
        with contextlib.suppress(_AllowanceSpent):
            if start is not None and self._can_descend_from(start[1]):
                run, is_flat = self._undisturbed, self._space.flat_parameters
                self._closest = step_down(run, start[0][0], start[1].distances[0], is_flat)
                if run.best is not None:
                    self._auto.learn_from(*run.best)
            else:
                self._auto.iterate(cast(Evaluator, self._undisturbed), rng)

    def _can_descend_from(self, episode: Episodes) -> bool:
        """Not where each round is dear, since its rounds are small."""
        run, ranges = self._undisturbed, self._space.flat_parameters.sum()
        is_a_lead = episode.survived[0] and not episode.ruled_out[0]
        is_paid = (run.batch or 1) == 1 and 0 < ranges <= run.left - len(REACHES)
        return bool(is_a_lead and is_paid and 0 < episode.distances[0] < np.inf)

    def hand_over(self, solver: Solver) -> None:
        """Show it the best failures, if there are any."""
        if self._undisturbed.best is not None:
            normals, episodes = self._undisturbed.best
            points = self._space.to_normal(*self._space.undisturbed()).repeat(len(normals), axis=0)
            points[:, : self._space.initial_size] = normals
            solver.learn_from(points, episodes)

    def get_state(self) -> Tree:
        found = {"best": self._undisturbed.best, "closest": self._closest}
        records = {key: each and [each[0], vars(each[1])] for key, each in found.items()}
        return {"left": self._undisturbed.left, "auto": self._auto.get_state()} | records


def _read(record: Any) -> _Tried | None:
    return record and (record[0], Episodes(**record[1]))


def _joined(earlier: _Tried | None, normals: Floats, episodes: Episodes) -> _Tried:
    if earlier is None:
        return normals, episodes
    return np.vstack([earlier[0], normals]), Episodes.concatenate([earlier[1], episodes])


class _Undisturbed:
    """An `Evaluator` whose points are initial states, for `left` more episodes."""

    def __init__(self, evaluate: Evaluator, space: Space, state: Tree) -> None:
        self._evaluate, self.space, self.left = evaluate, space, int(state["left"])
        self.best = _read(state.get("best"))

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
        self.note(paid, paths.episodes)
        if len(paid) < len(normals):
            raise _AllowanceSpent
        return paths

    def note(self, normals: Floats, episodes: Episodes) -> None:
        normals, episodes = _joined(self.best, normals, episodes)
        if len(rows := best_first(episodes)[:_HANDED_OVER]):
            self.best = normals[rows], episodes[rows]
