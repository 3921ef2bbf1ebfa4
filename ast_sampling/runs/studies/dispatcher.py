"""Gives a search the answers that a study has been told, and stops it at those that it lacks."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.faults import Fault
from ...engine.driver.batch import Batch
from ...engine.driver.dispatcher import Dispatcher
from ...engine.driver.health import Health
from ...engine.jobs import Draw, Piece, Replay
from ...engine.worker.state import Setup, Worker
from ...policies.base import Inputs
from .answers import judge
from .requests import Request, RequestBook, without

logger = logging.getLogger(__name__)

_UNISSUED = -1
_OTHER_EPISODES = (
    "the search now asks for other episodes than it did when this round began. Has the machine, "
    "a library or the solver changed?"
)


class AnswersAwaited(BaseException):
    """Ends a sitting as an interruption does. No solver is to catch it."""


class StudyDispatcher(Dispatcher):
    """Its one worker is in this process, and never simulates.

    Args:
        round_size: The most requests that are open at a time.
    """

    runs_aside = False

    def __init__(
        self, book: RequestBook, round_size: int | None, setup: Setup, health: Health, **_: Any
    ) -> None:
        super().__init__(setup, health, workers=0)
        self._book, self._round_size = book, round_size
        self._expected: list[Request] = []
        self._expected_from = 0
        self._has_warned = False

    def observed_size(self, loop: str) -> int:
        if loop != "open":
            raise InputError(
                f"a study asks for whole episodes, and the loop {loop!r} needs a simulator that "
                "it can step. Use the loop 'open', or another solver"
            )
        return 0

    def expect(self, inputs: Inputs, first: int, is_fresh: bool) -> None:
        if first != self._expected_from:
            self._expected, self._expected_from = [], first
        self._expected += _requests(inputs, is_fresh)

    def run(self, batch: Batch) -> Iterator[Piece | None]:
        self._batches += 1
        wanted: dict[int, Request] = {}
        while True:
            yield from batch.recall()
            if not batch.startable:
                break
            span, job = batch.take(batch.startable)
            requests = _requests(self._inputs(job), batch.settings.fresh is not None)
            answered = {}
            for episode, request in zip(span, requests, strict=True):
                if (issued := self._book.request_for(episode, request)) is None:
                    wanted[episode] = request
                elif issued.id in self._book.outcomes:
                    self._check_is_the_same(issued, request)
                    answered[episode] = issued
            yield from self._pieces(batch, answered)
        if not batch.is_over:
            if not self._book.has_open_requests:
                self._open_a_round(wanted)
            raise AnswersAwaited

    def _inputs(self, job: Replay | Draw) -> Inputs:
        if isinstance(job, Replay):
            return job.inputs
        if job.task.parameters:
            raise InputError("a study cannot set the parameters of a simulator that runs elsewhere")
        return self._in_the_worker(Worker.draw, job, self._batches)

    def _check_is_the_same(self, issued: Request, wanted: Request) -> None:
        """What was issued is what was run, and is scored. But it verifies no other episode."""
        pairs = (issued.initial_state, wanted.initial_state), (issued.actions, wanted.actions)
        if issued.fresh == wanted.fresh and all(np.allclose(*pair, 1e-6, 0) for pair in pairs):
            return
        if issued.fresh or wanted.fresh:
            raise InputError(f"{_OTHER_EPISODES} Go on where it began. No answer is lost")
        if not self._has_warned:
            logger.warning("%s The answers count for the episodes that were run", _OTHER_EPISODES)
            self._has_warned = True

    def _pieces(self, batch: Batch, answered: dict[int, Request]) -> Iterator[Piece]:
        """One for each stretch of consecutive episodes."""
        for _, stretch in itertools.groupby(enumerate(answered), lambda pair: pair[1] - pair[0]):
            episodes = [episode for _, episode in stretch]
            requests = [answered[episode] for episode in episodes]
            outcomes = [self._book.outcomes[request.id] for request in requests]
            piece = self._in_the_worker(judge, requests, outcomes, episodes[0], batch.settings)
            yield batch.finish(piece)

    def _open_a_round(self, wanted: dict[int, Request]) -> None:
        """What the search waits for, filled up with what it is sure to ask for next."""
        now = dict(itertools.islice(wanted.items(), self._round_size))
        ahead = without(self._book.unissued(self._expected, self._expected_from), [*now.values()])
        self._book.issue(now, ahead[: self._round_size and self._round_size - len(now)])

    def _in_the_worker(self, function: Any, *arguments: Any) -> Any:
        if isinstance(reply := self.pool.call(function, *arguments), Fault):
            raise reply.as_error("the study cannot go on")
        return reply


def _requests(inputs: Inputs, is_fresh: bool) -> list[Request]:
    episodes = zip(inputs.initial_states, inputs.actions, strict=True)
    return [Request(_UNISSUED, *each, is_fresh) for each in episodes]
