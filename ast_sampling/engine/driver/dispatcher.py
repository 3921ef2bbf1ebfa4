"""Keeps a pool of workers busy with a batch, and mends the pool when a simulator breaks it."""

import contextlib
import math
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

from ...core.errors import ASTError, InputError
from ...core.faults import Fault
from ...core.signals import Signals
from ...inventory.files import Load
from ...inventory.origins import is_users_module
from ...inventory.reach import reach_of
from ...policies.base import Inputs
from ...workers.in_process import InProcessPool
from ...workers.keeper import Limits
from ...workers.pool import Pool
from ...workers.processes import ProcessPool
from ...workers.ray_pool import RayPool
from ..blame import culprit, note_size
from ..jobs import BatchSettings, Draw, Fresh, Piece, Replay, Reply, Timings
from ..noise import block_size
from ..worker.state import Setup, Worker
from .batch import Batch
from .health import Health

STARTUP_TIMEOUT = 120.0
_PIECE_SECONDS = 0.2  # long enough to hide a round trip, short enough to lose little in a crash
_EVEN_ENOUGH_SECONDS = 0.025
_STEADY_ENOUGH_SECONDS = 0.01  # between equal shares. Evening that out would cost as much
_MEMORY = 0.9  # the weight that the variance of episodes' durations keeps at each piece
_PIECE_VALUES = 2**18  # so that a piece's arrays stay in the processor's cache
_TICK_SECONDS = 0.2
_IDLE_DEATHS = 3
_MOST_LOADS = 30_000
_FORK_SECONDS, _FORK_FACTOR = 3.0, 4


class Dispatcher:
    """Owns the workers. How it shares out episodes changes the speed, and never the results."""

    runs_aside = True
    """Whether it may run an episode outside the budget."""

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
        if setup.problem.simulator is None:
            raise InputError(
                "the problem's simulator is missing. If that runs elsewhere, use `ast-sampling "
                "study`, or Study. To replay or explain a study, give --problem with a simulator"
            )
        self.space = setup.problem.space
        self.health = health or Health()
        self.timings = Timings()
        self.repeated_episodes = 0
        self._lifetime = recycle_after or sys.maxsize
        self._running: dict[int, range] = {}
        self._batches = self._idle_deaths = 0
        self._piece_size = 1.0
        self._episode_seconds = self._episode_variance = 0.0
        self._grain = setup.n_envs if setup.n_envs > 1 else block_size(self.space)
        self.loads: list[Load] = []
        self._limits = limits = Limits(
            note_size(self.space), timeout, startup_timeout, [Worker.__module__]
        )
        self._setup = setup = replace(
            setup, is_own_process=workers > 0, startup_timeout=startup_timeout
        )
        reach, started = reach_of(setup.problem), time.monotonic()
        self._has_users_code = any(map(is_users_module, reach.modules))
        self.pool: Pool
        if cluster is not None:
            self.pool = RayPool(setup, workers, cluster, limits, setup.problem.files)
        elif workers:
            self.pool = ProcessPool(setup, workers, **vars(limits))
        else:
            self.pool = InProcessPool(setup, note_size=limits.note_size, reach=reach)
        self._startup_seconds, self._slowest_episode = time.monotonic() - started, 0.0
        self._ages = [0] * self.pool.size
        self._searched: set[int] = set()  # the workers that ran an episode in a used simulator
        self._rewind: Callable[[], None] | None = None
        try:
            self._can_rebuild = self.pool.call(Worker.can_rebuild) is True
            if setup.problem.requirements or isinstance(setup.problem.validity, str):
                self._refuse_unknown_signals()
        except BaseException:
            self.pool.close()
            raise

    def _refuse_unknown_signals(self) -> None:
        reply = self.pool.call(Worker.refuse_unknown_signals)
        if isinstance(reply, Fault) and reply.kind == "refused":
            raise reply.as_error("")
        if reply and self.can_renew:  # the search will meet any other fault, and report it
            self._replace(0)

    @property
    def can_renew(self) -> bool:
        """Whether an episode can have a simulator that has run nothing."""
        return self._setup.is_own_process or self._can_rebuild

    def observed_size(self, loop: str) -> int:
        return self.pool.run_on_each(Worker.observed_size, loop)[0]

    def signals(self) -> Signals:
        return self.pool.run_on_each(operator.attrgetter("signals"))[0]

    def expect(self, inputs: Inputs, first: int, is_fresh: bool) -> None:
        """Hear that these will be run from episode `first` on. A study asks for them early."""

    def run(self, batch: Batch) -> Iterator[Piece | None]:
        """Yield pieces as they finish, in any order, and None whenever it is about to wait."""
        level = batch.settings.fresh and batch.settings.fresh.level
        if level == "script":
            yield from batch.recall()
            if batch.startable:
                span, job = batch.take(1)
                if piece := self.run_in_the_script(job, span.start, batch.settings):
                    yield batch.finish(piece)
                else:
                    batch.put_back(span)
        with contextlib.ExitStack() as rewinding:
            if level == "process" and isinstance(self.pool, InProcessPool):
                self._rewind = rewinding.enter_context(self.pool.rewinding())
                rewinding.callback(setattr, self, "_rewind", None)
            yield from self._run(batch)

    def run_in_the_script(
        self, job: Replay | Draw, first: int, settings: BatchSettings
    ) -> Piece | None:
        """One episode in a fork of this process, unless that is needless or goes wrong."""
        if not (self._setup.is_own_process and self._has_users_code and hasattr(os, "fork")):
            return None
        self.pool.wait_until_idle()
        self.pool.rest(0)  # the fork takes its number, and so its port
        if 0 not in self.pool.idle():
            self._ages[0] = 0
            self._searched.discard(0)
        # A fork lacks the other threads, and may wait for one of them for ever.
        patience = _FORK_SECONDS + _FORK_FACTOR * (self._startup_seconds + self._slowest_episode)
        limits = replace(self._limits, timeout=patience, startup_timeout=patience)
        with (
            contextlib.suppress(ASTError),
            ProcessPool(self._setup, 1, forked=True, **vars(limits)) as fork,
        ):
            reply = fork.call(Worker.run, job, first, settings, 0)
            if isinstance(reply, Reply) and not reply.piece.paths.errors:
                return reply.piece
        return None

    def _run(self, batch: Batch) -> Iterator[Piece | None]:
        for worker in self._running:  # left by a batch that was interrupted
            self._replace(worker)
        self._running.clear()
        self._batches += 1
        while True:
            yield from batch.recall()
            if batch.is_over:
                return
            self._hand_out(batch)
            yield None
            pieces = []
            for worker, reply in self.pool.wait(_TICK_SECONDS).items():
                if piece := self._receive(batch, worker, reply):
                    pieces.append(batch.finish(piece))
                    self.health.note(piece)
            yield from pieces
            self.health.check()

    def _hand_out(self, batch: Batch) -> None:
        fresh = batch.settings.fresh
        idle = self.pool.idle() if fresh is None else self._renewed(fresh, batch.startable)
        splits_evenly = self._may_split_evenly(batch.startable, len(idle))
        while idle and (startable := batch.startable):
            # Ever smaller pieces towards the end let all workers finish together.
            parts = len(idle) if splits_evenly else 2 * self.pool.size
            share, worker = 1 if fresh else self._share(startable, parts), idle.pop(0)
            if fresh is None:
                self._searched.add(worker)
            span, job = batch.take(min(share, self._lifetime - self._ages[worker]))
            self._running[worker] = span
            self.pool.submit(worker, Worker.run, job, span.start, batch.settings, self._batches)

    def _renewed(self, fresh: Fresh, wanted: int) -> list[int]:
        """The idle workers that can give a fresh simulator. Others are replaced, as needed."""

        def is_stale(worker: int) -> bool:
            needs_process = fresh.level == "process" or not self._can_rebuild
            return self._ages[worker] > 0 and (needs_process or worker in self._searched)

        if not self.can_renew:
            return self.pool.idle()
        if self._rewind is not None and wanted and self.pool.idle():
            self._rewind()
        stale = [worker for worker in self.pool.idle() if is_stale(worker)]
        ready = self.pool.size - len(stale) - len(self._running)
        for worker in stale[: max(0, wanted - ready)]:
            self._replace(worker)
        return [worker for worker in self.pool.idle() if not is_stale(worker)]

    def _may_split_evenly(self, startable: int, idle_workers: int) -> bool:
        """Whether the workers will finish together enough if each idle one gets an equal share."""
        if self.pool.size == 1 or startable * self._episode_seconds <= _EVEN_ENOUGH_SECONDS:
            return True
        is_one_round = not self._running and startable <= idle_workers * self._piece_size
        return is_one_round and startable * self._episode_variance < _STEADY_ENOUGH_SECONDS**2

    def _share(self, startable: int, parts: int) -> int:
        """How many episodes to give a worker."""
        between_errors = (
            self.health.episodes / self.health.errors if self.health.errors else math.inf
        )
        size = min(self._piece_size, _PIECE_VALUES / self.space.size, between_errors / 4)
        whole = int(size // self._grain * self._grain) or max(1, int(size))
        return min(whole, math.ceil(startable / parts))

    def _receive(self, batch: Batch, worker: int, reply: Reply | Fault) -> Piece | None:
        span = self._running.pop(worker)
        if isinstance(reply, Fault):
            self._replace(worker)
            return self._charge(batch, span, reply)
        piece, timings, loads = reply
        self.loads += loads
        del self.loads[_MOST_LOADS:]  # a sampler takes none
        self.timings.add(timings)
        done = len(piece.episodes)
        batch.put_back(span[done:])
        self._idle_deaths = 0
        self._note_pace(max(timings.total / done, 1e-9), done)
        self._count_towards_recycling(worker, piece)
        return piece

    def _note_pace(self, seconds: float, episodes: int) -> None:
        """Learn from a piece whose `episodes` took `seconds` each."""
        variance = episodes * (seconds - self._episode_seconds) ** 2 / 2
        self._episode_variance = _MEMORY * self._episode_variance + (1 - _MEMORY) * variance
        self._episode_seconds, self._slowest_episode = seconds, max(self._slowest_episode, seconds)
        self._piece_size = min(_PIECE_SECONDS / seconds, max(8 * episodes, self._piece_size))

    def settle(self, worker: int, piece: Piece) -> None:
        """Take note of an episode that `worker` finished outside a batch."""
        self._searched.add(worker)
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
        self._searched.discard(worker)
        self.pool.replace(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.close()
