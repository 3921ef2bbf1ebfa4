"""Decides which episodes of a batch may start, so that the answer never depends on timing."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

from ..jobs import BatchSettings, Draw, Job, Piece, Replay


class Batch:
    """The episodes of a job, numbered from `first`, and the limits on starting them.

    Episodes start in index order, and a running one is assumed to take a whole horizon. So one
    starts exactly if it would have in a serial run, and no surplus is ever simulated.

    Args:
        quota: Start none once this many steps are kept.
        max_steps: Start none that could take the cost past this.
        max_episodes: Start no more than this many.
        known: Pieces that an interrupted run of this batch finished.
    """

    def __init__(
        self,
        job: Job,
        settings: BatchSettings,
        horizon: int,
        *,
        first: int = 0,
        quota: float = math.inf,
        max_steps: float = math.inf,
        max_episodes: float = math.inf,
        known: Iterable[Piece] = (),
    ) -> None:
        self.settings, self._job, self._horizon = settings, job, horizon
        self._first, self._end = first, first + len(job)
        self._quota, self._max_steps = quota, max_steps
        self._stop = int(min(self._end, first + max_episodes))
        self._known = deque(sorted(known, key=lambda piece: piece.span.start))
        self._again: deque[range] = deque()
        self._next, self._pause = first, self._stop
        self._unfinished = self._kept = self._cost = 0
        self.pieces: list[Piece] = []

    @property
    def is_complete(self) -> bool:
        """Whether it got all that was asked for, and was not stopped by a limit."""
        return self._next == self._end or self._kept >= self._quota

    @property
    def is_over(self) -> bool:
        return not self._unfinished and not self.startable

    @property
    def startable(self) -> int:
        """How many episodes could be handed out now."""
        return sum(map(len, self._again)) + self._fresh()

    def _fresh(self) -> int:
        reserved = self._unfinished * self._horizon
        by_quota = (self._quota - self._kept - reserved + self._horizon - 1) / self._horizon
        by_cost = (self._max_steps - self._cost - reserved) / self._horizon
        stop = min(self._stop, self._pause, self._known[0].span.start if self._known else math.inf)
        return max(0, math.floor(min(by_quota, by_cost, stop - self._next)))

    def pause_at(self, index: int) -> None:
        """Start no episode from this index on, until the pause is moved."""
        self._pause = index

    def start_no_more(self) -> None:
        self._stop = min(self._stop, self._known[-1].span.stop if self._known else self._next)

    def recall(self) -> Iterator[Piece]:
        """The known pieces whose turn has come."""
        while self._known and self._known[0].span.start == self._next < self._pause:
            piece = self._known.popleft()
            self._next = piece.span.stop
            self._unfinished += len(piece.span)
            yield self.finish(piece)

    def take(self, most: int) -> tuple[range, Replay | Draw]:
        """Up to `most` startable episodes, and their part of the job."""
        is_fresh = not self._again
        span = range(self._next, self._next + self._fresh()) if is_fresh else self._again.popleft()
        offset = span.start - self._first
        job = self._job.part(offset, offset + min(most, len(span)))
        if is_fresh:
            self._next += len(job)
            self._unfinished += len(job)
        elif rest := span[len(job) :]:
            self._again.appendleft(rest)
        return span[: len(job)], job

    def put_back(self, *spans: range) -> None:
        """Have episodes that were handed out, but did not finish, handed out again."""
        self._again.extend(span for span in spans if span)

    def finish(self, piece: Piece) -> Piece:
        self._unfinished -= len(piece.episodes)
        self._kept += int(piece.episodes.lengths.sum())
        self._cost += int(piece.episodes.costs(self._horizon).sum())
        self.pieces.append(piece)
        return piece

    def in_order(self) -> list[Piece]:
        return sorted(self.pieces, key=lambda piece: piece.span.start)
