"""The contract between a search and its solver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import Episodes
from ..core.options import Options
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..policies.base import Policy
from ..policies.nominal import NominalPolicy

# Near 1, since a rule may exclude most episodes at any width, and failures still lie further out.
_MOST_RULED_OUT = 0.95


class SolverOptions(Options):
    """A solver's options. Declare each as an annotated attribute with a default."""


class Solver(ABC):
    """Proposes episodes and learns from them. The search owns the loop, workers and files.

    Attributes:
        Options: The class of `options`.
        saved: The attributes that change as it learns. Each holds arrays, numbers, text or None,
            or lists and dictionaries of these. They are all that `resume` restores.
        accepts_seeds: Whether it works when the actions are `Seeds`.
        accepts_batch: Whether it asks for `evaluate.batch` episodes at a time, where that is set.
        needs_channels: Whether it is of no use where only the initial state is searched.
        is_unbiased: Whether all that it has `Evaluator.draw` run is from the problem's own law,
            however earlier episodes went. Its share of failures is then reported.
        policy: What the workers run for `Evaluator.draw` and `Evaluator.sample`.
        n_envs: The simulators that each worker needs.
    """

    Options: ClassVar[type[SolverOptions]] = SolverOptions
    saved: ClassVar[tuple[str, ...]] = ()
    accepts_seeds: ClassVar[bool] = False
    accepts_batch: ClassVar[bool] = False
    needs_channels: ClassVar[bool] = False
    is_unbiased: ClassVar[bool] = False

    def __init__(self, problem: Problem, options: Any, seed: int) -> None:
        self.space = problem.space
        self.options = options
        self.policy: Policy = NominalPolicy(problem)
        self.n_envs = 1

    def prepare(self, evaluate: Evaluator) -> None:  # noqa: B027
        """Called once the workers run and any saved state is back, before the first episode."""

    def start_from(self, points: Floats, episodes: Episodes) -> None:  # noqa: B027
        """Take a hint from `--from`: an earlier run's failures, (n, space.size), as run here."""

    def learn_from(self, points: Floats, episodes: Episodes) -> None:  # noqa: B027
        """Take in episodes that the search ran itself, between two iterations.

        They are unbiased draws, or at the start episodes that have no disturbance.
        """

    @abstractmethod
    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> Mapping[str, float] | None:
        """Run some episodes and learn from them. Returns any figures for the run's progress.

        All randomness must come from `rng`. When the budget runs out, `evaluate` raises; the
        saved attributes must make sense then too, since the budget may be extended.
        """

    def get_state(self) -> Tree:
        return {name: getattr(self, name) for name in self.saved}

    def set_state(self, state: Tree) -> None:
        for name in self.saved:
            setattr(self, name, state[name])


def gives_no_lead(episodes: Episodes) -> bool:
    """Whether none failed, and no distance tells the survivors apart. Solvers then widen."""
    distances = episodes.distances[episodes.survived & ~episodes.ruled_out]
    if episodes.failed.any():
        return False
    return bool(np.isnan(distances).all() or (distances == distances[0]).all())


def room_to_widen(episodes: Episodes) -> int:
    """How many times to widen: once, not at all, or backwards where little is of use."""
    if episodes.ruled_out.mean() > _MOST_RULED_OUT:
        return -2
    errors = episodes.errored.mean()
    return 1 if errors < 0.25 else 0 if errors < 0.5 else -2
