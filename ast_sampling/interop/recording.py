"""Keeps what an outside learner meets as an ordinary run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.paths import Paths
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Budget, Tally
from ..engine.jobs import BatchSettings, Piece
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..policies.nominal import NominalPolicy
from ..problems.describe import describe
from ..problems.loading import ProblemLike, locate
from ..results.result import Result, read_result
from ..results.store import LOGS
from ..runs.interrupts import Interruptions
from ..runs.loop import SearchRound, checkpoint, create_run, run_folder
from ..runs.recorder import Recorder
from ..runs.settings import Settings

_OPTIONS = ("out", "out_under", "keep", "repeats", *PoolSettings.model_fields)
_KEPT = 20


class Recording:
    """The workers and the store of a search whose loop is someone else's.

    Args:
        learner: What the run names as its solver.
        options: `out`, `out_under`, `keep`, `repeats`, and those of the pool.
    """

    def __init__(self, problem: ProblemLike, learner: str, options: Mapping[str, Any]) -> None:
        given = {one_of("option", name, _OPTIONS): value for name, value in options.items()}
        out, self._under = given.pop("out", None), given.pop("out_under", None)
        self._settings = settings = Settings.read({"solver": learner, **given}, "option")
        found = locate(problem, settings.import_timeout)
        self.problem = found.problem
        self._leg = SearchRound(np.inf, np.inf, settings.keep or _KEPT, stop_at_first_failure=False)
        description = describe(found)
        folder = run_folder(out, self._under, found.name)
        self._store = create_run(folder, description, settings, self._leg)
        self._recorder = Recorder(
            self._store, checkpoint(self._leg, Tally()), Interruptions(), None
        )
        self._recorder.keep, self.tally = self._leg.keep, self._recorder.tally
        self.terms = BatchSettings(log_root=self._store.folder and self._store.folder / LOGS)
        self._dispatcher: Dispatcher | None = None
        self._final: Result | None = None
        self._iterations = 0

    def discard(self) -> None:
        """Leave no run behind, for a problem that is refused before its first episode."""
        with self._store:
            self._end_workers()
            self._store.discard(keep_folder=self._under is None)

    def begin(self) -> None:
        self._store.write({"run": {"signals": self.dispatcher.signals().to_record()}})
        if self.problem.space.has_mode:
            self._recorder.run_undisturbed(evaluate := self._evaluator())
            self.terms = evaluate.terms
            self._save()

    @property
    def dispatcher(self) -> Dispatcher:
        """The workers, which start when they are needed."""
        if self._final is not None:
            raise InputError("the environment is closed")
        if self._dispatcher is None:
            setup = Setup(self.problem, NominalPolicy(self.problem))
            self._dispatcher = Dispatcher(setup, **self._settings.pool_options())
        return self._dispatcher

    def _evaluator(self) -> Evaluator:
        evaluate = Evaluator(self.dispatcher, Budget(), terms=self.terms, ledger=self._recorder)
        evaluate.tally = self.tally
        return evaluate

    def replay(self, inputs: Inputs) -> Paths:
        """Have the workers simulate, slice and score whole episodes."""
        try:
            return self._evaluator().replay(inputs)
        finally:
            self._note_progress()

    def add(self, piece: Piece) -> None:
        """Take note of an episode that was run a step at a time."""
        tally = self.tally
        tally.add_cost(piece.episodes, self.problem.horizon)
        tally.add_findings(piece.episodes)
        if tally.failures and tally.first_failure_step is None:
            tally.first_failure_step = tally.steps
        self._recorder.record(piece.span.start, piece, needs_paths=False)
        self._note_progress()

    def _note_progress(self) -> None:
        recorder = self._recorder
        recorder.add_progress(self._iterations, {})
        self._iterations += 1
        # At once for a new find, since a learner may never come back or close.
        if recorder.is_checkpoint_due or any(recorder.archive.changes().values()):
            self._save()

    def _save(self, status: str = "unfinished") -> None:
        self._recorder.commit(checkpoint(self._leg, self.tally, self._iterations), status)

    @property
    def result(self) -> Result:
        if self._dispatcher is not None:
            self._save()
        return self._final or read_result(self._store)

    def rest(self) -> None:
        """Verify the kept failures, save, and end the workers. More episodes may follow."""
        if self._dispatcher is None:
            return
        status = "unfinished"
        try:
            recorder = self._recorder
            recorder.verify(self._evaluator(), recorder.unverified(), self._settings.repeats)
            status = "finished"
        finally:
            self._end_workers()
            self._save(status)

    def _end_workers(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher is not None:
            dispatcher.pool.close()

    def close(self) -> None:
        if self._final is None:
            with self._store:
                try:
                    self.rest()
                finally:
                    self._final = read_result(self._store)
