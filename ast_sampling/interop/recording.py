"""Keeps what an outside learner meets as an ordinary run."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.paths import Paths
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.tally import Budget
from ..engine.jobs import Piece
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..problems.describe import describe
from ..problems.loading import ProblemLike, locate
from ..results.folders import run_folder
from ..results.result import Result, read_result
from ..runs.loop import Run, create_run
from ..runs.searching import SearchRound, search_state
from ..runs.settings import Settings
from ..runs.verification import Verification

_OPTIONS = ("out", "out_under", *Settings.fields_for("learner"))
_KEPT = 20


class Recording:
    """The workers and the store of a search whose loop is someone else's.

    Args:
        learner: What the run names as its solver.
    """

    def __init__(self, problem: ProblemLike, learner: str, options: Mapping[str, Any]) -> None:
        given = {one_of("option", name, _OPTIONS): value for name, value in options.items()}
        out, self._under = given.pop("out", None), given.pop("out_under", None)
        settings = Settings.read({"solver": learner, **given}, "option")
        settings.warn_of_unused(given)
        found = locate(problem, settings.import_timeout)
        self.problem = found.problem
        self._round = SearchRound(
            math.inf, math.inf, settings.keep or _KEPT, stop_at_first_failure=False
        )
        description = describe(found, with_identity=out is not None or self._under is not None)
        folder = run_folder(out, self._under, found.name)
        store = create_run(folder, description, settings, search_state(self._round))
        self._run = Run(store, settings)
        self._workers = contextlib.ExitStack()
        self._evaluate: Evaluator | None = None
        self._final: Result | None = None
        self._iterations = 0

    def discard(self) -> None:
        """Leave no run behind, for a problem that is refused before its first episode."""
        with self._run.store as store:
            self._end_workers()
            store.discard(keep_folder=self._under is None)

    def begin(self) -> None:
        self._run.begin(self.evaluate)
        if self.problem.space.has_mode:
            self._run.recorder.run_undisturbed(self.evaluate)
            self._save()

    @property
    def evaluate(self) -> Evaluator:
        """Its workers start when they are needed."""
        if self._final is not None:
            raise InputError("the environment is closed")
        if self._evaluate is None:
            evaluate = self._workers.enter_context(self._run.evaluator(Setup(self.problem)))
            self._workers.enter_context(evaluate.limited_to(Budget(), keep=self._round.keep))
            self._evaluate = evaluate
        return self._evaluate

    def replay(self, inputs: Inputs) -> Paths:
        """Have the workers simulate, slice and score whole episodes."""
        evaluate = self.evaluate
        end = evaluate.tally.episodes + len(inputs)
        try:
            return evaluate.replay(inputs)
        finally:
            evaluate.tally.episodes = end  # those that an interruption abandons keep their numbers
            self._note_progress()

    def add(self, piece: Piece) -> None:
        """Take note of an episode that was run a step at a time."""
        self.evaluate.add(piece)
        self._note_progress()
        self.evaluate.dispatcher.health.check()

    def _note_progress(self) -> None:
        recorder = self._run.recorder
        recorder.add_progress(self._iterations, {})
        self._iterations += 1
        # At once for a new find, since a learner may never come back or close.
        if recorder.is_checkpoint_due or any(recorder.archive.changes().values()):
            self._save()

    def _save(self, status: str = "unfinished") -> None:
        self._run.checkpoint(self.evaluate, search_state(self._round, self._iterations), status)

    @property
    def result(self) -> Result:
        if self._evaluate is not None:
            self._save()
        return self._final or read_result(self._run.store)

    def rest(self) -> None:
        """Verify the kept failures, save, and end the workers. More episodes may follow."""
        if self._evaluate is None:
            return
        recorder, status = self._run.recorder, "unfinished"
        with contextlib.ExitStack() as last:
            last.callback(self._end_workers)
            last.callback(lambda: self._save(status))
            repeats = self._run.settings.repeats
            Verification(self._evaluate, recorder, recorder.unverified(), repeats).replay()
            status = "finished"

    def _end_workers(self) -> None:
        self._evaluate = None
        self._workers.close()

    def close(self) -> None:
        if self._final is None:
            with self._run.store as store:
                try:
                    self.rest()
                finally:
                    self._final = read_result(store)
