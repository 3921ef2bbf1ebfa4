"""Runs each combination of the initial state's listed values once, with no disturbance."""

import math

import numpy as np

from ..core.arrays import Floats
from ..core.disturbances.base import Disturbance
from ..core.disturbances.constant import Constant
from ..core.errors import InputError
from ..core.problem import Problem
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..policies.base import Inputs
from .base import Solver, SolverOptions

MOST_COMBINATIONS = 1_000_000
_AT_ONCE = 64


class Grid(Solver):
    """For the setting `exact_grid`. It cannot search just any problem, so it is no plug-in."""

    saved = ("done",)
    accepts_batch = True

    def __init__(self, problem: Problem, options: SolverOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        states = grid_of(self.space.initial)
        self._states = states[(states != self.space.initial.mode).any(axis=1)]  # which runs first
        self.done = 0

    @property
    def is_complete(self) -> bool:
        return self.done == len(self._states)

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        count = min(evaluate.batch or _AT_ONCE, evaluate.episodes_left)
        if not len(states := self._states[self.done : self.done + count]):
            raise BudgetSpent
        # In the simulator's units, since 20 may come back from a normal as 19.999999999999996.
        actions = np.tile(self.space.disturbance.mode, (len(states), self.space.horizon, 1))
        before = evaluate.tally.episodes - evaluate.tally.replays
        try:
            evaluate.replay(Inputs(states, actions))
        finally:
            self.done += evaluate.tally.episodes - evaluate.tally.replays - before


def grid_of(law: Disturbance) -> Floats:
    """Every combination that `law` allows, (n, size). A law may give its own as `listed()`."""
    if isinstance(law, Constant):
        return law.mode[None]
    states, parts = np.empty((1, 0)), list[Floats]()
    for part in law.parts():
        name = law.names[sum(each.shape[1] for each in parts)]
        parts.append(_listed(part, name))
    if (size := math.prod(map(len, parts))) > MOST_COMBINATIONS:
        raise InputError(
            f"the grid has {size:,} combinations, and the limit is {MOST_COMBINATIONS:,}. Search it"
        )
    if not size:
        raise InputError("no combination of the grid keeps the scenario's constraints")
    for rows in parts:
        states = np.hstack([states.repeat(len(rows), axis=0), np.tile(rows, (len(states), 1))])
    return states


def _listed(part: Disturbance, name: str) -> Floats:
    if isinstance(part, Constant):
        return part.mode[None]
    if hasattr(part, "listed"):
        return part.listed()
    if hasattr(part, "rows"):
        return part.rows
    if part.size == 1 and (levels := part.levels()[0]):
        return np.array(sorted(levels))[:, None]
    raise InputError(f"there is no grid to run, since the law of {name} lists no values")
