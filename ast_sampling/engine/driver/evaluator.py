"""The door through which solvers reach the simulator, within a budget and on the record."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats, Ints
from ...core.episodes import Episodes
from ...core.errors import InputError
from ...core.paths import Paths
from ...core.rows import Rows
from ...policies.base import Inputs
from ..jobs import BatchSettings, Draw, Fresh, Job, Loop, Piece, Replay, Task, TaskDraws
from ..noise import blocks_to_join
from ..worker.state import Setup
from .batch import Batch
from .dispatcher import Dispatcher
from .guidance import Guidance
from .health import Health
from .ledger import Ledger, Purpose
from .pool_settings import PoolSettings
from .tally import Budget

_VALUES_AT_ONCE = 2**24  # in a batch, whose actions and failures' paths are held until it ends


class BudgetSpent(Exception):
    """Ends a solver's iteration when not all that it asked for could be run.

    The episodes that did run are counted and recorded. Solvers let this pass.
    """


@dataclass(frozen=True)
class _Scope:
    """What `Evaluator.limited_to`, `reporting_requests` and `reporting_draws` were given."""

    budget: Budget
    keep: int = 0
    stop_at_first_failure: bool = False
    on_result: Callable[[Floats, Episodes], None] | None = None
    after_batch: Callable[[], None] | None = None
    on_request: Callable[[int], None] | None = None
    on_draws: Callable[[Episodes], None] | None = None


class Evaluator:
    """Runs episodes on the workers and returns their results in order. `open_evaluator` makes one.

    Args:
        terms: What holds for every batch.

    Attributes:
        space: The problem's inputs.
        tally: The totals so far.
        batch: How many episodes the user wants asked for at a time, if they have said.
        undisturbed: The result of the undisturbed episode. A law with no mode has none.
        undisturbed_path: The same with its steps, if this sitting has run it.
        noise: The standard deviation of the distance between repeats, or 0.0 if none is known. A
            search may learn more of it after any call.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        budget: Budget,
        *,
        seed: int = 0,
        batch: int | None = None,
        terms: BatchSettings | None = None,
        ledger: Ledger | None = None,
        undisturbed: Episodes | None = None,
        guidance: Guidance | None = None,
    ) -> None:
        self.dispatcher, self.space, self.guidance = dispatcher, dispatcher.space, guidance
        self.settings, self.batch = terms or BatchSettings(), batch
        self._seed, self._ledger, self._scope = seed, ledger or Ledger(), _Scope(budget)
        self.tally = self._ledger.tally
        self.noise = 0.0
        self._observed_sizes = {"open": 0}
        self.undisturbed: Episodes | None = None
        self.undisturbed_path: dict[str, Any] | None = None
        if undisturbed is not None:
            self.set_undisturbed(undisturbed)

    @contextlib.contextmanager
    def limited_to(
        self,
        budget: Budget,
        *,
        keep: int = 0,
        stop_at_first_failure: bool = False,
        on_result: Callable[[Floats, Episodes], None] | None = None,
        after_batch: Callable[[], None] | None = None,
    ) -> Iterator[None]:
        """Holds one part of the work to a budget of its own, which counts from the run's start.

        Args:
            keep: How many of its best failures the ledger is to keep.
            on_result: Gets the points and the episodes of each call.
            after_batch: Called after each batch of new episodes. It may repeat some.
        """
        outer = self._scope
        self._scope = _Scope(budget, keep, stop_at_first_failure, on_result, after_batch)
        try:
            yield
        finally:
            self._scope = outer

    def set_limits(self, budget: Budget, keep: int) -> None:
        """Change what the innermost `limited_to` was given."""
        self._scope = replace(self._scope, budget=budget, keep=keep)

    @contextlib.contextmanager
    def reporting_requests(self, on_request: Callable[[int], None]) -> Iterator[None]:
        """Tells how many episodes of each call may run side by side, before they do."""
        outer, self._scope = self._scope, replace(self._scope, on_request=on_request)
        try:
            yield
        finally:
            self._scope = outer

    @contextlib.contextmanager
    def reporting_draws(self, on_draws: Callable[[Episodes], None]) -> Iterator[None]:
        """Tells of the episodes that the policy has drawn, even if the budget cut them short."""
        self._scope = replace(self._scope, on_draws=on_draws)
        try:
            yield
        finally:
            self._scope = replace(self._scope, on_draws=None)

    @property
    def budget(self) -> Budget:
        return self._scope.budget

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
        checked, count = self._checked(normals), max(1, _VALUES_AT_ONCE // self.space.size)
        parts = []
        for rows in (slice(first, first + count) for first in range(0, len(checked), count)):
            steps = None if branch_steps is None else branch_steps[rows]
            parts.append(_episodes(self._run(self._proposal(checked[rows], steps))))
        episodes = Episodes.concatenate(parts)
        if self._scope.on_result is not None:
            self._scope.on_result(normals, episodes)
        return episodes

    def paths(self, normals: Floats, branch_steps: Ints | None = None) -> Paths:
        """The same, with every step of every episode."""
        job = self._proposal(self._checked(normals), branch_steps)
        paths = _paths(self._run(job, needs_paths=True))
        if self._scope.on_result is not None:
            self._scope.on_result(normals, paths.episodes)
        return paths

    def _proposal(self, normals: Floats, branch_steps: Ints | None) -> Replay:
        return Replay(Inputs(*self.space.from_normal(normals)), branch_steps)

    def _checked(self, normals: Floats) -> Floats:
        normals, size = np.asarray(normals, np.float64), self.space.size
        if normals.shape[1:] != (size,) or not len(normals):
            raise InputError(f"a solver must propose shape (n, {size}), not {normals.shape}")
        if not np.isfinite(normals).all():
            raise InputError("a solver proposed NaN or an infinite value")
        return normals

    def draw(self, count: int, parameters: Mapping[str, Array], loop: Loop = "open") -> Episodes:
        """Have the solver's policy draw `count` episodes."""
        return _episodes(self._run(self._draw(count, parameters, loop)))

    def draw_paths(self, count: int, parameters: Mapping[str, Array], loop: Loop = "open") -> Paths:
        """The same, with every step of every episode."""
        return _paths(self._run(self._draw(count, parameters, loop), needs_paths=True))

    def sample(self, steps: int, parameters: Mapping[str, Array], loop: Loop = "open") -> Paths:
        """Have the solver's policy draw the fewest whole paths that hold `steps` steps."""
        job = self._draw(sys.maxsize // 2, parameters, loop)
        job = replace(job, joined_blocks=blocks_to_join(self.space, steps))
        return _paths(self._run(job, quota=steps, needs_paths=True))

    def sample_tasks(
        self, tasks: list[Task], count: int, parameters: Mapping[str, Array], loop: Loop = "open"
    ) -> Paths:
        """Have the solver's policy draw `count` paths for each task, one task after another."""
        job = TaskDraws.of(self._draw(count, parameters, loop), tasks, [parameters] * len(tasks))
        size = self.batch or len(job)
        parts = (replace(job, rows=job.rows[first : first + size]) for first in job.rows[::size])
        return _paths([piece for part in parts for piece in self._run(part, needs_paths=True)])

    def replay(self, inputs: Inputs, route: str | None = None) -> Paths:
        """Run inputs that are given in the simulator's units."""
        return _paths(self._run(Replay(inputs), needs_paths=True, route=route))

    def repeat(self, inputs: Inputs) -> Episodes:
        """Run inputs again. They cost steps, but their failures are not new ones."""
        return _episodes(self._run(Replay(inputs), is_replay=True))

    def repeat_paths(self, inputs: Inputs, fresh: Fresh | None = None) -> Paths:
        """The same, with every step. With `fresh`, none runs in a simulator that has been used."""
        return _paths(self._run(Replay(inputs), needs_paths=True, is_replay=True, fresh=fresh))

    def aside(self, inputs: Inputs, fresh: Fresh) -> dict[str, Any] | None:
        """Run one episode again outside the budget, to tell why two runs of it have differed."""
        if not self.dispatcher.runs_aside:
            return None
        job, first = Replay(inputs), self.tally.episodes
        settings = replace(self.settings, fresh=fresh, log_root=None, sends_steps=False)
        if fresh.level == "script":
            piece = self.dispatcher.run_in_the_script(job, first, settings)
        else:
            batch = Batch(job, settings, self.space.horizon, first=first)
            (piece,) = filter(None, self.dispatcher.run(batch))
        self._ledger.repeated_episodes += piece is not None
        return None if piece is None else piece.paths[0]

    def run_undisturbed(self) -> Paths:
        (piece,) = self._run(Replay(Inputs(*self.space.undisturbed())), needs_paths=True)
        self.set_undisturbed(piece.episodes)
        self.undisturbed_path = piece.paths[0]
        if piece.episodes.survived[0]:
            self.expect_rows(piece.rows)
        return piece.paths

    def expect_rows(self, rows: Mapping[str, Sequence[int]]) -> None:
        """Say how each signal is logged, which an episode that ends early may not show."""
        known = {name: Rows(per_step, bool(flag)) for name, (per_step, flag) in rows.items()}
        self.settings = replace(self.settings, rows=known)

    def set_undisturbed(self, episode: Episodes) -> None:
        self.undisturbed = episode
        if 0 < (distance := float(episode.distances[0])) < math.inf:
            self.settings = replace(self.settings, distance_scale=distance)

    def observed_size(self, loop: Loop) -> int:
        """How many of the simulator's values a policy observes in this loop."""
        if loop not in self._observed_sizes:
            self._observed_sizes[loop] = self.dispatcher.observed_size(loop)
        return self._observed_sizes[loop]

    def _draw(self, count: int, parameters: Mapping[str, Array], loop: Loop) -> Draw:
        stream = self.tally.episodes
        return Draw(range(count), parameters, self._seed, stream, loop, self.observed_size(loop))

    def add(self, piece: Piece) -> None:
        """Take note of an episode that a `Stepper` ran."""
        steps_before = self.tally.steps
        self._note(piece.span.start, piece, Purpose(self._scope.keep))
        self._note_first_failure([piece], steps_before)

    def _run(
        self,
        job: Job,
        quota: float = math.inf,
        needs_paths: bool = False,
        is_replay: bool = False,
        route: str | None = None,
        fresh: Fresh | None = None,
    ) -> list[Piece]:
        tally, left, scope = self.tally, self._left(), self._scope
        first, steps_before = tally.episodes, tally.steps
        purpose = Purpose(0 if is_replay else scope.keep, needs_paths, is_replay)
        keep = None if needs_paths else purpose.keep
        batch = Batch(
            job,
            replace(self.settings, keep=keep, route=route, fresh=fresh),
            self.space.horizon,
            first=first,
            quota=quota,
            max_steps=left.steps,
            max_episodes=left.episodes,
            known=self._ledger.recall(first, job),
        )
        in_waves = scope.stop_at_first_failure and not is_replay
        width = min(
            len(job), quota / self.space.horizon, self._next_wave() if in_waves else math.inf
        )
        if scope.on_request is not None and width:
            scope.on_request(math.ceil(width))
        while True:
            if in_waves:
                # Waves are fixed in advance, so where it stops does not depend on the workers.
                batch.pause_at(tally.episodes + self._next_wave())
            before = tally.episodes
            self._drain(batch, first, purpose)
            if not in_waves or tally.episodes == before:
                break

        pieces = batch.in_order()
        self._note_first_failure(pieces, steps_before)
        if scope.on_draws is not None and isinstance(job, Draw) and pieces:
            scope.on_draws(_episodes(pieces))
        if not batch.is_complete:
            raise BudgetSpent
        if scope.after_batch is not None and not is_replay:
            scope.after_batch()
        return pieces if self.guidance is None or is_replay else self.guidance.guided(pieces)

    def _next_wave(self) -> int:
        """How many episodes may start before the next look for a first failure."""
        return 0 if self.tally.failures else max(self.batch or 4, self.tally.episodes // 8)

    def _drain(self, batch: Batch, first: int, purpose: Purpose) -> None:
        repeated = self.dispatcher.repeated_episodes
        self._ask_the_ledger(batch, purpose)
        for piece in self.dispatcher.run(batch):
            self._ledger.repeated_episodes += self.dispatcher.repeated_episodes - repeated
            repeated = self.dispatcher.repeated_episodes
            loads, self.dispatcher.loads = self.dispatcher.loads, []
            self._ledger.note_loads(loads)
            if piece is None:
                self._ledger.use_the_wait()
            else:
                self._note(first, piece, purpose)
            self._ask_the_ledger(batch, purpose)

    def _ask_the_ledger(self, batch: Batch, purpose: Purpose) -> None:
        """What it wants of the episodes that are yet to start, and whether any may."""
        if batch.settings.sends_steps != self._ledger.wants_steps:
            batch.settings = replace(batch.settings, sends_steps=self._ledger.wants_steps)
        if not self._ledger.tick() and not purpose.is_replay:
            batch.start_no_more()

    def _note(self, batch: int, piece: Piece, purpose: Purpose) -> None:
        self.tally.add_cost(piece.episodes, self.space.horizon)
        if purpose.is_replay:
            self.tally.replays += int((~piece.episodes.errored).sum())
        else:
            self.tally.add_findings(piece.episodes)
        self._ledger.record(batch, piece, purpose)

    def _note_first_failure(self, pieces: list[Piece], steps_before: int) -> None:
        if self.tally.failures and self.tally.first_failure_step is None:
            episodes = _episodes(pieces)
            costs = episodes.costs(self.space.horizon)[: int(episodes.failed.argmax()) + 1]
            self.tally.first_failure_step = steps_before + int(costs.sum())


@contextlib.contextmanager
def open_evaluator(
    setup: Setup,
    pool: PoolSettings,
    budget: Budget | None = None,
    *,
    seed: int = 0,
    batch: int | None = None,
    ledger: Ledger | None = None,
    log_root: Path | None = None,
    undisturbed: Episodes | None = None,
    guidance: Guidance | None = None,
    stop_when_broken: bool = True,
    make_dispatcher: Callable[..., Dispatcher] = Dispatcher,
) -> Iterator[Evaluator]:
    """Starts the workers, and ends them afterwards.

    Args:
        log_root: Where `episode_folder` makes its folders.
        undisturbed: That episode's result, if an earlier sitting ran it.
        stop_when_broken: Raise `SimulatorError` once nearly all episodes end in errors.
    """
    ledger = ledger or Ledger()
    health = Health(ledger.tally.episodes - ledger.tally.errors, stop_when_broken)
    with make_dispatcher(setup, health, **pool.pool_options()) as dispatcher:
        yield Evaluator(
            dispatcher,
            budget or Budget(),
            seed=seed,
            batch=batch,
            terms=BatchSettings(log_root=log_root),
            ledger=ledger,
            undisturbed=undisturbed,
            guidance=guidance,
        )


def _episodes(pieces: list[Piece]) -> Episodes:
    """Never a piece's own arrays: a solver may write to these before the ledger has read those."""
    if len(pieces) == 1:
        return pieces[0].episodes.copy()
    return Episodes.concatenate([piece.episodes for piece in pieces])


def _paths(pieces: list[Piece]) -> Paths:
    return Paths.concatenate([piece.paths for piece in pieces])
