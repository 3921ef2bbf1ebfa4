"""Opens a search with the points that no solver can be trusted to reach, all with no disturbance.

They are the limit values of the parameters, and random points of the ranges.
"""

import itertools
from dataclasses import asdict, replace

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.limits import Limits
from ..core.space import Space
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..policies.base import Inputs
from ..results.run_data import Coverage
from ..solvers.batches import whole_batches

_SHARE, _MOST = 0.1, 2000  # for the corners of continuous ranges
_SHARE_IF_FINITE = 0.5
_FEWEST_EPISODES = 8  # of a budget that pays for the two corners that hold every end
_MOST_PADDING = 0.25
_MOST_AT_ONCE, _VALUES_AT_ONCE = 32, 2**22
_MOST_COUNTED = 10**18
_LIMITS, _RANDOM = 101, 102  # streams of the seed


def points_within(
    episodes: int, draws: int, random: int, space: Space, batch: int | None
) -> tuple[int, int]:
    """How many of a budget's episodes go to limit values, and to the `random` points wanted."""
    limits = Limits(space)
    if not limits.count or episodes < _FEWEST_EPISODES:
        return 0, 0
    if limits.is_finite:
        # With nothing else to search, all of them are worth more than any solver.
        if not space.has_disturbance and limits.count <= episodes - draws:
            return limits.count, 0
        share = _SHARE_IF_FINITE * (episodes - draws)
        return min(limits.count, int(share)), 0
    count = min(limits.count, max(2, int(_SHARE * episodes)), _MOST)
    if (spare := whole_batches(count + random, batch) - count - random) > _MOST_PADDING * episodes:
        return count, random
    more = min(spare, limits.count - count)
    return count + more, random + spare - more


class Covering:
    """The points follow from the seed, so a longer run goes on where a shorter one ended."""

    def __init__(self, evaluate: Evaluator, seed: int, record: Tree | None) -> None:
        self._evaluate, self._seed, self._limits = evaluate, seed, Limits(evaluate.space)
        corners = min(self._limits.corners, _MOST_COUNTED)
        self._done = Coverage(**record) if record else Coverage(corners, self._limits.is_finite)
        self._listed: list[tuple[Floats, bool]] = []
        self._unlisted = self._limits.points(np.random.default_rng([seed, _LIMITS]))

    def owes(self, limits: int, random: int) -> bool:
        return self._done.limit_points < limits or self._done.random_points < random

    def run(self, limits: int, random: int) -> tuple[Floats, Episodes]:
        """One batch of what is owed: its points, (n, space.size), and their episodes."""
        evaluate, space, done = self._evaluate, self._evaluate.space, self._done
        size = evaluate.batch or min(_MOST_AT_ONCE, 1 + _VALUES_AT_ONCE // space.size)
        if not (size := min(size, evaluate.episodes_left)):
            raise BudgetSpent
        stop = min(limits, done.limit_points + size)
        self._listed += itertools.islice(self._unlisted, max(0, stop - len(self._listed)))
        listed = self._listed[done.limit_points : stop]
        rest, actions = space.undisturbed()
        origin = space.to_normal(rest, actions)
        rows = range(done.random_points, random)[: size - len(listed)]
        points = origin.repeat(len(listed) + len(rows), axis=0)
        initial = space.split(points)[0]
        initial[:] = [each for each, _ in listed] + [self._random(row, initial[0]) for row in rows]
        # In the simulator's units, since a law's mode need not come back from its normals.
        is_at_rest = (
            np.abs(space.initial.standardise(states := space.initial_states(initial))) < 1e-9
        )
        inputs = Inputs(np.where(is_at_rest, rest, states), actions.repeat(len(points), axis=0))
        episodes = evaluate.replay(inputs).episodes
        drawn = episodes[len(listed) :]
        self._done = replace(
            done,
            limit_points=done.limit_points + len(listed),
            corners_tried=done.corners_tried + sum(is_corner for _, is_corner in listed),
            random_points=done.random_points + len(rows),
            random_survivors=done.random_survivors + int((drawn.survived & ~drawn.ruled_out).sum()),
            random_ruled_out=done.random_ruled_out + int(drawn.ruled_out.sum()),
        )
        return points, episodes

    def _random(self, row: int, rest: Floats) -> Floats:
        normals = np.random.default_rng([self._seed, _RANDOM, row]).standard_normal(len(rest))
        return np.where(self._evaluate.space.flat_parameters, normals, rest)

    def to_record(self) -> Tree | None:
        return asdict(self._done) if self._done.corners else None
