"""The door through which solvers reach the simulator, within a budget and on the record."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats, Ints
from ...core.episodes import Episodes
from ...core.errors import InputError
from ...core.paths import Paths
from ...policies.base import Inputs
from ..jobs import BatchSettings, Draw, Job, Loop, Piece, Replay, Task, TaskDraws
from .batch import Batch
from .dispatcher import Dispatcher
from .guidance import Guidance
from .tally import Budget, Progress, Tally


class BudgetSpent(Exception):
    """Ends a solver's iteration when not all that it asked for could be run.

    The episodes that did run are counted and recorded. Solvers let this pass.
    """


class Ledger:
    """Hears of every finished piece. This one keeps nothing; a run's ledger stores them."""

    def recall(self, batch: int) -> list[Piece]:
        """The pieces already finished of the batch that starts at this episode."""
        return []

    def record(self, batch: int, piece: Piece, needs_paths: bool) -> None:
        """Take note of a piece, new or recalled, and of whether the solver asked for its paths."""

    def tick(self) -> bool:
        """Called several times a second. Returns whether more episodes may start."""
        return True


class Reporter(Ledger):
    """Tells `on_progress` how much of `budget` is spent. Give its `tally` to the evaluator."""

    def __init__(self, budget: Budget, on_progress: Callable[[Progress], None] | None) -> None:
        self.tally, self._budget, self._on_progress = Tally(), budget, on_progress

    def tick(self) -> bool:
        if self._on_progress is not None:
            self._on_progress(Progress(self.tally, self._budget.share_used(self.tally)))
        return True


class Evaluator:
    """Runs episodes on the workers and returns their results in order.

    Attributes:
        space: The problem's inputs.
        tally: The totals so far.
        undisturbed: The result of the undisturbed episode. `Seeds` have none.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        budget: Budget,
        *,
        seed: int = 0,
        terms: BatchSettings | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.space = dispatcher.space
        self.budget = budget
        self.terms = terms or BatchSettings(keep=0)
        self.tally = Tally()
        self.undisturbed: Episodes | None = None
        self.stop_at_first_failure = False
        self.guidance: Guidance | None = None
        self._dispatcher, self._seed, self._ledger = dispatcher, seed, ledger or Ledger()
        self._observed_sizes = {"open": 0}

    @property
    def episodes_left(self) -> int:
        """How many more episodes the budget is sure to pay for."""
        return self._left().whole_episodes(self.space.horizon)

    def _left(self) -> Budget:
        return self.budget.less(self.tally.episodes, self.tally.steps)

    def __call__(self, normals: Floats, branch_steps: Ints | None = None) -> Episodes:
        """Run the episodes at `normals`, (n, space.size), in standard-normal coordinates.

        `branch_steps` says how many of each one's first steps are worth a snapshot.
        """
        return _episodes(self._run(self._proposal(normals, branch_steps)))

    def paths(self, normals: Floats, branch_steps: Ints | None = None) -> Paths:
        """The same, with every step of every episode."""
        return _paths(self._run(self._proposal(normals, branch_steps), keep=None))

    def _proposal(self, normals: Floats, branch_steps: Ints | None) -> Replay:
        normals, size = np.asarray(normals, np.float64), self.space.size
        if normals.shape[1:] != (size,) or not len(normals):
            raise InputError(f"a solver must propose shape (n, {size}), not {normals.shape}")
        if not np.isfinite(normals).all():
            raise InputError("a solver proposed NaN or an infinite value")
        return Replay(Inputs(*self.space.from_normal(normals)), branch_steps)

    def draw(self, count: int, parameters: Mapping[str, Array], loop: Loop = "open") -> Episodes:
        """Have the solver's policy draw `count` episodes."""
        return _episodes(self._run(self._draw(count, parameters, loop)))

    def sample(self, steps: int, parameters: Mapping[str, Array], loop: Loop = "open") -> Paths:
        """Have the solver's policy draw the fewest whole paths that hold `steps` steps."""
        job = self._draw(sys.maxsize // 2, parameters, loop)
        return _paths(self._run(job, quota=steps, keep=None))

    def sample_tasks(
        self, tasks: list[Task], count: int, parameters: Mapping[str, Array], loop: Loop = "open"
    ) -> Paths:
        """Have the solver's policy draw `count` paths for each task, one task after another."""
        job = TaskDraws.of(self._draw(count, parameters, loop), tasks, [parameters] * len(tasks))
        return _paths(self._run(job, keep=None))

    def replay(self, inputs: Inputs, route: str | None = None) -> Paths:
        """Run inputs that are given in the simulator's units."""
        return _paths(self._run(Replay(inputs), keep=None, route=route))

    def repeat(self, inputs: Inputs) -> Episodes:
        """Run inputs again. They cost steps, but their failures are not new ones."""
        return _episodes(self._run(Replay(inputs), is_repeat=True, keep=0))

    def run_undisturbed(self) -> Paths:
        actions = self.space.pad(np.empty((0, self.space.channels)))
        paths = self.replay(Inputs(self.space.initial.mode[None], actions[None]))
        self.set_undisturbed(paths.episodes)
        return paths

    def set_undisturbed(self, episode: Episodes) -> None:
        self.undisturbed = episode
        if 0 < (distance := float(episode.distances[0])) < math.inf:
            self.terms = replace(self.terms, distance_scale=distance)

    def observed_size(self, loop: Loop) -> int:
        """How many of the simulator's values a policy observes in this loop."""
        if loop not in self._observed_sizes:
            self._observed_sizes[loop] = self._dispatcher.observed_size(loop)
        return self._observed_sizes[loop]

    def _draw(self, count: int, parameters: Mapping[str, Array], loop: Loop) -> Draw:
        stream = self.tally.episodes
        return Draw(range(count), parameters, self._seed, stream, loop, self.observed_size(loop))

    def _run(
        self, job: Job, quota: float = math.inf, is_repeat: bool = False, **terms: Any
    ) -> list[Piece]:
        horizon, tally, left = self.space.horizon, self.tally, self._left()
        first, steps_before = tally.episodes, tally.steps
        batch = Batch(
            job,
            replace(self.terms, **terms),
            horizon,
            first=first,
            quota=quota,
            max_steps=left.steps,
            max_episodes=left.episodes,
            known=self._ledger.recall(first),
        )
        in_waves = self.stop_at_first_failure and not is_repeat
        while True:
            if in_waves:
                # Waves are fixed in advance, so where it stops does not depend on the workers.
                batch.pause_at(
                    tally.episodes + (0 if tally.failures else max(4, tally.episodes // 8))
                )
            before = tally.episodes
            self._drain(batch, first, is_repeat)
            if not in_waves or tally.episodes == before:
                break
        pieces = batch.in_order()
        if tally.failures and tally.first_failure_step is None:
            episodes = _episodes(pieces)
            through = int(episodes.failed.argmax()) + 1
            tally.first_failure_step = steps_before + int(episodes.costs(horizon)[:through].sum())
        if not batch.is_complete:
            raise BudgetSpent
        return pieces if self.guidance is None or is_repeat else self.guidance.guided(pieces)

    def _drain(self, batch: Batch, first: int, is_repeat: bool) -> None:
        if not self._ledger.tick() and not is_repeat:
            batch.start_no_more()
        for piece in self._dispatcher.run(batch):
            if piece is not None:
                self.tally.add_cost(piece.episodes, self.space.horizon)
                if not is_repeat:
                    self.tally.add_findings(piece.episodes)
                self._ledger.record(first, piece, needs_paths=batch.settings.keep is None)
            if not self._ledger.tick() and not is_repeat:
                batch.start_no_more()


def _episodes(pieces: list[Piece]) -> Episodes:
    return Episodes.concatenate([piece.episodes for piece in pieces])


def _paths(pieces: list[Piece]) -> Paths:
    return Paths.concatenate([piece.paths for piece in pieces])
