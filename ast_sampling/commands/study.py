"""`ast-sampling study`, and the study as an object: a search whose episodes the user runs."""

import contextlib
import shlex
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from ..core.choices import one_of
from ..core.errors import ASTError, InputError
from ..core.flags import takes
from ..core.problem import Problem
from ..core.rows import Rows
from ..core.signals import Signals
from ..engine.blame import note_size
from ..engine.worker.state import Setup, Worker
from ..problems.describe import describe
from ..problems.loading import ProblemLike, locate
from ..results.folders import run_folder
from ..results.result import Result, read_result
from ..results.store import Store, record_of
from ..runs.hints import read_hints
from ..runs.loop import create_run
from ..runs.searching import first_state
from ..runs.studies.answers import read_answer, read_error, refusal, run_elsewhere
from ..runs.studies.requests import (
    Request,
    count_answers,
    open_request,
    open_requests,
    save_answer,
)
from ..runs.studies.sitting import OPTIONS, advance, posed_problem, study_record
from ..workers.beacon import Beacon
from .parameters import Location, NewFolder, ProblemArgument, StartFrom
from .search import read_settings


class Study:
    """A search that asks for episodes, and is told how they went. `open_study` opens one again.

    Every call saves what it changes before it returns, and any number of processes may make them.

    Attributes:
        folder: Where the run is.
    """

    exit_status = 0

    @takes(OPTIONS, batch="the most requests that are open at a time")
    def __init__(
        self,
        problem: ProblemArgument,
        solver: str = "auto",
        *,
        start_from: StartFrom = None,
        out: NewFolder = None,
        out_under: Location | None = None,
        **options: Any,
    ) -> None:
        """Start a study of `problem`, whose simulator may be None.

            Study(Problem(None, Gaussian(std=1), 30), out="runs/rig", episodes=320, batch=32)

        Args:
            batch: The most requests that are open at a time.
            solver, solver_options, reward, seed, exact_grid, start_from: As for `search`.
            budget, episodes, stop_at_first_failure, fail_if_found, max_errors: The same.
            out, out_under, keep, repeats, history_mb: The same.
        """
        for name in options:
            one_of("option of a study", name, OPTIONS)
        settings = read_settings(solver, options)
        found = locate(problem, None, settings.reward)
        space, record = found.problem.space, study_record(found.problem)
        state = first_state(settings, space)
        hints = start_from and record_of(read_hints(start_from, space, or_survivors=True))
        posed = run_elsewhere(found.problem, Signals.of_record(record["signals"]))
        description = describe(found) | {"study": record}
        folder = run_folder(out, out_under, found.name)
        with contextlib.ExitStack() as held:
            store = held.enter_context(
                create_run(folder, description, settings, state, hints or None)
            )
            try:
                advance(store, posed)
            except ASTError:
                store.discard(keep_folder=out is not None)
                raise
            self._attach(store, posed)
            if folder is None:
                self._held = held.pop_all()

    def _attach(self, store: Store, problem: Problem) -> None:
        self.folder, self._problem, self._in_memory = store.folder, problem, store
        self._held, self._judging, self._is_closed = contextlib.ExitStack(), threading.Lock(), False

    @contextlib.contextmanager
    def _store(self, to_advance: bool = False) -> Iterator[Store]:
        """Opened for each call, so that a study holds no lock while its user waits."""
        if self._is_closed:
            raise InputError("this study is closed. Use open_study to go on with it")
        if self.folder is None:
            yield self._in_memory
            return
        with Store.open(self.folder, to_write=to_advance, waits=True) as store:
            yield store

    def ask(self) -> list[Request]:
        """All requests that are open. There are none only when the study has ended.

        Once a round is answered, this has the solver propose the next.
        """
        with self._store() as store:
            if requests := open_requests(store):
                return requests
        with self._store(to_advance=True) as store:
            # Another process may open the round first, and others answer it meanwhile.
            while not (requests := open_requests(store)) and _is_unfinished(store):
                advance(store, self._problem)
            return requests

    def request(self, id: int | str) -> Request:
        """The open request with this id."""
        with self._store() as store:
            return open_request(store, id)

    def tell(
        self,
        id: int | str,
        failure_index: int | None = None,
        distance: Any = None,
        trace: Any = None,
        *,
        info: Mapping[str, Any] | None = None,
        error: str | BaseException | None = None,
    ) -> None:
        """Answer a request. An answer that is refused, with `InputError`, changes nothing.

            study.tell(request.id, -1, distance=2.5, trace={"gap": gaps})
            study.tell(request.id, error="the rig lost power")

        Args:
            failure_index, trace: As `simulate` returns them: the failing action's index, or -1.
            distance: How close it came to failing.
            info: Any more of `get_reward_info`, such as `steps_run` or `ruled_out`.
            error: In place of all those, why the episode has no outcome.
        """
        with self._store() as store:
            request = open_request(store, id)
            if error is None:
                rows = store.read_one("run", "rows") or {}
                with self._judging:
                    self._worker.monitor.expect({name: Rows(*each) for name, each in rows.items()})
                    record = read_answer(
                        self._worker, request, failure_index, distance, trace, info
                    )
                save_answer(store, request, record)
            elif all(each is None for each in (failure_index, distance, trace, info)):
                save_answer(store, request, read_error(request, error))
            else:
                raise refusal(request, "it holds both an error and an outcome")

    @cached_property
    def _worker(self) -> Worker:
        return Setup(self._problem)(0, Beacon(note_size(self._problem.space), None))

    def result(self) -> Result:
        """The run, with the answers so far. Taking new ones in may cost as much as `ask`."""
        with self._store() as store:
            result = read_result(store)
            is_behind = count_answers(store) > result.episodes or not open_requests(store)
        if result.status != "unfinished" or not is_behind:
            return result
        with self._store(to_advance=True) as store:
            advance(store, self._problem)
            return read_result(store)

    def to_dict(self) -> dict[str, Any]:
        return self.result().to_dict()

    def __str__(self) -> str:
        if self.folder is None:
            return "The study is not saved. Pass out= to keep one."
        folder = shlex.quote(str(self.folder))
        return f"The study is saved. Get its episodes with: ast-sampling ask {folder}"

    def __repr__(self) -> str:
        return f"<Study: {self.folder or 'not saved'}>"

    def close(self) -> None:
        """Nothing is lost without this."""
        self._is_closed = True
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_study(folder: Location, *, problem: ProblemLike | None = None) -> Study:
    """The study in `folder`, to ask and tell.

        with open_study("runs/rig") as study:
            for request in study.ask():
                x = request.actions[:, 0].cumsum()  # the rig's part
                study.tell(request.id, -1, distance=100 - x.max(), trace={"x": x})

    Args:
        problem: Needed only if it has a law, a reward or a validity rule of your own, and the file
            that defines it cannot be found. It must be the same problem.
    """
    with Store.open(folder) as store:
        stored = read_result(store)
    if not stored.is_study:
        raise InputError(f"the run in {stored.folder} is no study: it runs its own simulator")
    study = Study.__new__(Study)
    study._attach(store, posed_problem(stored, problem))
    return study


def _is_unfinished(store: Store) -> bool:
    return read_result(store).status == "unfinished"
