"""Tells the user when a solver asks for too few episodes at a time to keep the workers busy."""

import logging
import math

from ..solvers.batches import whole_batches

logger = logging.getLogger(__name__)

_FEWEST_REQUESTS = 5
_PLACES_TO_JUDGE_BY = 200  # requests times workers. A solver starts small, and soon fills a few
_IDLE_SHARE = 0.25


class IdleWorkers:
    """Warns at most once. It counts episodes, as if all took equally long, and reads no clock."""

    def __init__(self, workers: int, batch: int | None, accepts_batch: bool) -> None:
        self._workers, self._batch, self._accepts_batch = max(workers, 1), batch, accepts_batch
        self._requests = self._episodes = self._waves = 0
        self._has_warned = False

    def foresee(self) -> None:
        """Before the first episode, if `batch` already shows it."""
        if self._batch is not None and self._accepts_batch:
            self._judge(self._batch / math.ceil(self._batch / self._workers))

    def note_request(self, episodes: int) -> None:
        self._requests += 1
        self._episodes += episodes
        self._waves += math.ceil(episodes / self._workers)
        if self._requests >= max(_FEWEST_REQUESTS, _PLACES_TO_JUDGE_BY / self._workers):
            self.review()

    def review(self) -> None:
        if self._waves:
            self._judge(self._episodes / self._waves)

    def _judge(self, busy: float) -> None:
        if self._has_warned or self._workers - busy < max(1, _IDLE_SHARE * self._workers):
            return
        self._has_warned = True
        filling = whole_batches(self._batch or 1, self._workers)
        remedy = "Use fewer workers"
        if self._accepts_batch and filling != self._batch:
            remedy = f"A search with batch={filling} (--batch {filling}) would fill them"
        logger.warning(
            "the episodes that the solver asks for at a time keep only %.3g of %d workers busy. %s",
            busy,
            self._workers,
            remedy,
        )
