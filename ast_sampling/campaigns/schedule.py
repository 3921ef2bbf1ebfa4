"""Shares a fixed number of workers among a campaign's jobs.

A job with one worker simulates in its runner's own process, which costs only a fork. If that
process dies or goes quiet, the job resumes on a worker process, where an episode can be blamed and
ended as in any run. Since a resumed run gives the same result, a job can also be stopped and
resumed to take over the workers that others have left.
"""

import math
import os
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ..core.faults import Fault
from ..runs.settings import Settings
from ..workers.in_process import InProcessPool
from ..workers.open_files import allow_open_files
from ..workers.pool import Pool
from ..workers.processes import ProcessPool
from .runner import PendingJob, Runner

_TICK_SECONDS = 0.2
_SETTLED_SECONDS = 3.0  # a job that has run this long is likely to repay a restart


def start_runners(settings: Settings, jobs: int) -> Pool:
    build = partial(Runner, os.getpid())
    if not settings.workers:
        return InProcessPool(build)
    allow_open_files(settings.workers)  # now, since one job may come to have them all
    return ProcessPool(
        build,
        min(settings.workers, jobs),
        timeout=settings.startup_timeout,
        preload=[f"{__package__}.preload"],
    )


@dataclass(frozen=True)
class _Assignment:
    """A task on a runner. Each of its workers has a slot, which no other worker has meanwhile."""

    task: PendingJob
    slots: list[int]
    is_isolated: bool
    started: float


class Schedule:
    def __init__(self, runners: Pool, tasks: list[PendingJob], workers: int) -> None:
        self._runners, self._has_processes = runners, workers > 0
        self._waiting = deque((task, _needs_isolation(task.settings)) for task in tasks)
        self._free = list(range(max(workers, 1)))
        self._assignments: dict[int, _Assignment] = {}

    def run(self) -> Iterator[list[tuple[PendingJob, Fault | None]]]:
        """Yields the tasks that have just ended, several times a second."""
        while self._waiting or self._assignments:
            self._make_room_to_grow()
            self._hand_out()
            ended = []
            for runner, fault in self._runners.wait(_TICK_SECONDS).items():
                assignment = self._end(runner)
                if fault and fault.kind in ("crash", "timeout") and not assignment.is_isolated:
                    self._waiting.appendleft((assignment.task, True))
                else:
                    ended.append((assignment.task, fault))
            yield ended

    def _hand_out(self) -> None:
        for runner in self._runners.idle():
            if not (self._waiting and self._free):
                return
            share = math.ceil(len(self._free) / len(self._waiting))
            task, is_isolated = self._waiting.popleft()
            slots, self._free = self._free[:share], self._free[share:]
            is_isolated = self._has_processes and (is_isolated or share > 1)
            self._assignments[runner] = _Assignment(task, slots, is_isolated, time.monotonic())
            self._runners.submit(runner, Runner.run, task, slots, is_isolated)

    def _make_room_to_grow(self) -> None:
        """Stop the jobs that idle workers would speed up by half or more."""
        if self._waiting:
            return
        idle, settled = len(self._free), time.monotonic() - _SETTLED_SECONDS
        narrow = [
            (len(assignment.slots), runner)
            for runner, assignment in self._assignments.items()
            if len(assignment.slots) <= 2 * idle
            and assignment.started < settled
            and assignment.task.settings.time_limit is None  # which would start again
        ]
        for _, runner in sorted(narrow)[:idle]:
            self._waiting.append((self._end(runner).task, True))

    def _end(self, runner: int) -> _Assignment:
        # A fresh process for each job, since a simulator may leave its mark on the last one.
        self._runners.replace(runner)
        assignment = self._assignments.pop(runner)
        self._free = sorted(self._free + assignment.slots)
        return assignment


def _needs_isolation(settings: Settings) -> bool:
    return settings.timeout is not None or settings.recycle_after is not None
