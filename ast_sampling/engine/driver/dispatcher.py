"""Keeps a pool of workers busy with a batch, and mends the pool when a simulator breaks it."""

import math
import operator
import sys
from collections.abc import Iterator
from typing import Self

from ...core.episodes import EpisodeError
from ...core.errors import SimulatorError
from ...core.faults import Fault
from ...core.signals import Signals
from ...workers.in_process import InProcessPool
from ...workers.keeper import Limits
from ...workers.pool import Pool
from ...workers.processes import ProcessPool
from ...workers.ray_pool import RayPool
from ..blame import culprit, note_size
from ..jobs import Piece, Timings
from ..noise import block_size
from ..worker.state import Setup, Worker
from .batch import Batch

STARTUP_TIMEOUT = 120.0
_PIECE_SECONDS = 0.2  # long enough to hide a round trip, short enough to lose little in a crash
_EVEN_ENOUGH_SECONDS = 0.025
_PIECE_VALUES = 2**18  # so that a piece's arrays stay in the processor's cache
_TICK_SECONDS = 0.2
_IDLE_DEATHS = 3
_FEWEST_EPISODES = 20
_ERROR_SHARE = 0.9
_ERRORS_IN_A_ROW = 250  # enough for a solver to notice that it has gone too far, and come back


class Health:
    """Notices when a simulator is too broken to go on.

    It counts only the errors since the workers started, so that a mended simulator gets its chance.
    """

    def __init__(self, good_episodes: int = 0, stop_when_broken: bool = True) -> None:
        self.episodes, self.errors, self._may_stop = good_episodes, 0, stop_when_broken
        self._in_a_row = 0
        self._last: EpisodeError | None = None

    def note(self, piece: Piece) -> None:
        errors = piece.paths.errors
        self.episodes += len(piece.episodes)
        self.errors += len(errors)
        # A worker stops where the simulator errs, so errors mostly come last in their piece.
        self._in_a_row = len(errors) + (self._in_a_row if len(errors) == len(piece.episodes) else 0)
        self._last = next(reversed(errors.values()), self._last)

    def check(self, fewest_episodes: int = _FEWEST_EPISODES) -> None:
        if self._last is None or not self._may_stop:
            return
        if self._in_a_row >= _ERRORS_IN_A_ROW:
            count = f"the last {self._in_a_row} episodes"
        elif self.episodes >= fewest_episodes and self.errors >= _ERROR_SHARE * self.episodes:
            count = f"{self.errors} of {self.episodes} episodes"
        else:
            return
        cause = f"{self._last.message}\n{self._last.traceback}".rstrip()
        raise SimulatorError(f"{count} ended in an error. The last one: {cause}")


class Dispatcher:
    """Owns the workers. How it shares out episodes changes the speed, and never the results."""

    def __init__(
        self,
        setup: Setup,
        health: Health | None = None,
        *,
        workers: int = 1,
        timeout: float | None = None,
        startup_timeout: float = STARTUP_TIMEOUT,
        recycle_after: int | None = None,
        cluster: str | None = None,
    ) -> None:
        self.space = setup.problem.space
        self.health = health or Health()
        self.timings = Timings()
        self.repeated_episodes = 0
        self._lifetime = recycle_after or sys.maxsize
        self._running: dict[int, range] = {}
        self._batches = self._idle_deaths = 0
        self._piece_size = 1.0
        self._episode_seconds = 0.0
        self._grain = setup.n_envs if setup.n_envs > 1 else block_size(self.space)
        limits = Limits(note_size(self.space), timeout, startup_timeout, [Worker.__module__])
        self.pool: Pool
        if cluster is not None:
            self.pool = RayPool(setup, workers, cluster, limits, setup.problem.files)
        elif workers:
            self.pool = ProcessPool(setup, workers, **vars(limits))
        else:
            self.pool = InProcessPool(setup, note_size=limits.note_size)
        self._ages = [0] * self.pool.size

    def observed_size(self, loop: str) -> int:
        return self.pool.run_on_each(Worker.observed_size, loop)[0]

    def signals(self) -> Signals:
        return self.pool.run_on_each(operator.attrgetter("signals"))[0]

    def run(self, batch: Batch) -> Iterator[Piece | None]:
        """Yield pieces as they finish, in any order, and None now and then while waiting."""
        for worker in self._running:  # left by a batch that was interrupted
            self._replace(worker)
        self._running.clear()
        self._batches += 1
        while True:
            yield from batch.recall()
            if batch.is_over:
                return
            self._hand_out(batch)
            pieces = []
            for worker, reply in self.pool.wait(_TICK_SECONDS).items():
                if piece := self._receive(batch, worker, reply):
                    pieces.append(batch.finish(piece))
                    self.health.note(piece)
            yield from pieces if pieces else (None,)
            self.health.check()

    def _hand_out(self, batch: Batch) -> None:
        idle = self.pool.idle()
        while idle and (startable := batch.startable):
            share, worker = self._share(startable, len(idle)), idle.pop(0)
            span, job = batch.take(min(share, self._lifetime - self._ages[worker]))
            self._running[worker] = span
            self.pool.submit(worker, Worker.run, job, span.start, batch.settings, self._batches)

    def _share(self, startable: int, idle_workers: int) -> int:
        """How many episodes to give a worker."""
        is_worth_evening_out = startable * self._episode_seconds > _EVEN_ENOUGH_SECONDS
        # Ever smaller pieces towards the end let all workers finish together.
        parts = 2 * self.pool.size if self.pool.size > 1 and is_worth_evening_out else idle_workers
        between_errors = (
            self.health.episodes / self.health.errors if self.health.errors else math.inf
        )
        size = min(self._piece_size, _PIECE_VALUES / self.space.size, between_errors / 4)
        whole = int(size // self._grain * self._grain) or max(1, int(size))
        return min(whole, math.ceil(startable / parts))

    def _receive(
        self, batch: Batch, worker: int, reply: tuple[Piece, Timings] | Fault
    ) -> Piece | None:
        span = self._running.pop(worker)
        if isinstance(reply, Fault):
            self._replace(worker)
            return self._charge(batch, span, reply)
        piece, timings = reply
        self.timings.add(timings)
        done = len(piece.episodes)
        batch.put_back(span[done:])
        self._idle_deaths = 0
        self._episode_seconds = max(timings.total / done, 1e-9)
        self._piece_size = min(
            _PIECE_SECONDS / self._episode_seconds, 8 * max(done, self._piece_size / 8)
        )
        self._count_towards_recycling(worker, piece)
        return piece

    def settle(self, worker: int, piece: Piece) -> None:
        """Take note of an episode that `worker` finished outside a batch."""
        self._count_towards_recycling(worker, piece)
        self.health.note(piece)
        self.health.check()

    def _count_towards_recycling(self, worker: int, piece: Piece) -> None:
        self._ages[worker] += len(piece.episodes)
        if piece.paths.errors or self._ages[worker] >= self._lifetime:
            self._replace(worker)

    def _charge(self, batch: Batch, span: range, fault: Fault) -> Piece | None:
        """Make an error of the episode at fault, if it is known, and have the others run again."""
        if blamed := culprit(self.space, fault):
            index, error = blamed
            self.repeated_episodes += index - span.start
            batch.put_back(range(span.start, index), range(index + 1, span.stop))
            return Piece.of_error(index, error)
        if fault.note is not None:
            self.repeated_episodes += len(span)
            batch.put_back(*(range(index, index + 1) for index in span))
            return None
        self._idle_deaths += 1
        if fault.kind != "crash" or self._idle_deaths > _IDLE_DEATHS * self.pool.size:
            raise fault.as_error("a worker failed outside any episode")
        batch.put_back(span)
        return None

    def _replace(self, worker: int) -> None:
        self._ages[worker] = 0
        self.pool.replace(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.close()
