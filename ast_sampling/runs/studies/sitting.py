"""Takes a study's search as far as its answers reach.

Nothing stays in memory between two rounds. Each is a sitting of the one loop, which resumes from
the last checkpoint as after an interruption. So a solver does an iteration's work once to propose
its episodes and once more to get them, and none when a single answer is told.
"""

import contextlib
from collections.abc import Collection
from functools import partial

from ...core.arrays import Tree
from ...core.errors import InputError
from ...core.problem import Problem
from ...core.signals import Signals
from ...engine.driver.pool_settings import PoolSettings
from ...problems.loading import ProblemLike
from ...problems.problem_file import built
from ...problems.tables import read_table, table_of
from ...results.folders import reading
from ...results.result import Result, read_result
from ...results.store import Store
from ..loop import Run, start_record
from ..scenario import locate_unchanged
from ..searching import is_over, run_search
from ..settings import Settings
from .answers import run_elsewhere
from .dispatcher import AnswersAwaited, StudyDispatcher
from .requests import RequestBook

# Those of a search, but that the user runs the episodes, at their own pace.
OPTIONS = {
    name: field
    for name, field in Settings.model_fields.items()
    if name not in (*PoolSettings.model_fields, "time_limit")
}
_REFUSAL = "the problem has changed since this study began, so it cannot go on with it:{}"


def study_record(problem: Problem) -> Tree:
    """What a study adds to its problem's description, to pose it again in any process."""
    signals = problem.signals or Signals()
    if problem.simulator is not None:
        with built(problem.simulator) as simulator:
            signals = problem.monitor(simulator).signals
    return {"signals": signals.to_record(), "table": table_of(problem)}


def posed_problem(stored: Result, given: ProblemLike | None) -> Problem:
    """The study's problem: as `given`, as stored, or from the file that it came from."""
    with reading(stored.folder):
        record = stored.problem["study"]
        table, signals = record["table"], Signals.of_record(record["signals"])
    if given is None and table is not None:
        return run_elsewhere(read_table(table), signals)
    return run_elsewhere(locate_unchanged(stored, given, None, _REFUSAL)[0], signals)


def advance(store: Store, problem: Problem) -> None:
    """Until it ends, or waits for a request that is open. The caller holds the folder's lock."""
    with reading(store.folder):
        settings = Settings.model_validate(store.read_one("run", "settings"))
    book = RequestBook(store)
    dispatcher = partial(StudyDispatcher, book, settings.batch)
    run = Run(store, settings, checkpoint_seconds=0, dispatcher=dispatcher)
    if not is_over(run):
        with contextlib.suppress(AnswersAwaited):
            run_search(problem, run)
        book.forget_before(run.recorder.last_checkpoint["tally"]["episodes"])


def extend(
    store: Store,
    stored: Result,
    settings: Settings,
    changed: Collection[str],
    problem: ProblemLike | None,
) -> Result:
    """All that `resume` can do for a study: change its budget or its gate."""
    if not changed or not OPTIONS.keys() >= set(changed):
        raise InputError(
            f"the run in {store.folder} is a study, whose episodes run elsewhere. Go on with ask "
            "and tell. Resume only changes its budget, --history-mb or its gate"
        )
    posed = posed_problem(stored, problem)
    start = start_record(stored.steps, stored.episodes)
    store.write({"run": {"settings": settings.model_dump(), "start": start}})
    advance(store, posed)
    return read_result(store)
