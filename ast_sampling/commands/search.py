"""The functions behind `ast-sampling run`, `resume` and `check`."""

import os
from collections.abc import Callable
from typing import Any

from ..analysis.check import CheckOptions, CheckReport, check_problem
from ..core.choices import one_of
from ..core.errors import ASTError, InputError, SimulatorError
from ..core.plugins import plugin_names
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Progress
from ..problems.describe import describe, differences
from ..problems.loading import ProblemLike, locate
from ..results.folders import reading
from ..results.result import Result, read_result
from ..results.store import Store, record_of
from ..results.summary import is_resumable
from ..results.verdict import Rule, judge
from ..runs.hints import read_hints
from ..runs.loop import Search, SearchRound, create_run, read_solver, refuse_seeds, run_folder
from ..runs.settings import Settings

_CHANGEABLE = (
    "budget",
    "episodes",
    "time_limit",
    "fail_if_found",
    "max_errors",
    *PoolSettings.model_fields,
)


def search(
    problem: ProblemLike,
    solver: str = "auto",
    *,
    budget: int | str | None = None,
    episodes: int | str | None = None,
    seed: int = 0,
    workers: int = 1,
    timeout: float | None = None,
    start_from: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    out_under: str | os.PathLike[str] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Result:
    """Search for the most likely failure of `problem`.

    Args:
        problem: A `Problem`, a built-in name, a .toml file, `file.py:name` or `module:name`.
        budget, episodes: The most simulator steps, or episodes, to spend. Give one.
        workers: The number of processes, or 0 to run in this one. It never changes the result.
        timeout: The seconds after which an episode is ended and counted as an error.
        start_from: An earlier run, whose failures the search starts from.
        out: The folder to save the run in. With `out_under`, it gets a new folder in that one.
            With neither, nothing is saved.
        on_progress: Called with the running totals, several times a second.
        options: The other settings in docs/reference.md.
    """
    named = {"budget": budget, "episodes": episodes, "seed": seed, "workers": workers}
    settings = Settings.read(named | {"solver": solver, "timeout": timeout} | options, "option")
    kind, solver_options = read_solver(settings)
    settings = settings.model_copy(
        update={"solver_options": solver_options.model_dump(mode="json")}
    )
    if settings.reward is not None:
        one_of("reward", settings.reward, plugin_names("reward"))
    found = locate(problem, settings.import_timeout, settings.reward)
    space = found.problem.space
    refuse_seeds(kind, settings, space)
    hints = None if start_from is None else record_of(read_hints(start_from, space))
    description, leg = describe(found), SearchRound.of(settings, space.horizon)
    folder = run_folder(out, out_under, found.name)
    with create_run(folder, description, settings, leg, hints) as store:
        loop = Search(found.problem, settings, store, on_progress)
        try:
            return loop.run()
        except ASTError:
            if not loop.has_begun:
                store.discard(keep_folder=out is not None)
            raise


def resume(
    folder: str | os.PathLike[str],
    *,
    problem: ProblemLike | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Result:
    """Finish the run in `folder` as if it had never stopped.

    Args:
        problem: Where the problem is now, if it has moved or exists only in Python. It must be
            the same problem.
        options: A larger `budget` or `episodes`, which count from the start of the run. Also
            `workers`, `timeout`, `startup_timeout`, `recycle_after`, `cluster`, `time_limit`,
            `fail_if_found` and `max_errors`. The rest are as they were.
    """
    changes = {name: value for name, value in options.items() if value is not None}
    for name in changes:
        if name in Settings.model_fields and name not in _CHANGEABLE:
            raise InputError(f"{name} cannot change when a run is resumed")
        one_of("option", name, _CHANGEABLE)
    if changes.keys() & {"budget", "episodes"}:
        changes = {"budget": None, "episodes": None} | changes
    with Store.open(folder, to_write=True) as store:
        stored = read_result(store)
        with reading(store.folder):
            before = Settings.model_validate(stored.settings)
        if not is_resumable(stored):
            raise InputError(
                f"this run records what a learner met through {before.solver}, so there is no "
                "search to resume. To search on from its failures, use run --from"
            )
        settings = Settings.changed(stored.settings, changes)
        found = locate(
            problem or stored_reference(stored),
            settings.import_timeout,
            settings.reward,
        )
        description = describe(found)
        if changed := differences(stored.problem, description):
            raise InputError(
                "the problem has changed since this run began, so it cannot be resumed:\n  "
                + "\n  ".join(changed)
                + "\nTo carry its failures over to the changed problem, use run --from"
            )
        _refuse_a_smaller_budget(before, settings, stored)
        reference = {"reference": description["reference"] or stored.problem["reference"]}
        store.write(
            {"run": {"settings": settings.model_dump(), "problem": stored.problem | reference}}
        )
        return Search(found.problem, settings, store, on_progress).run()


def check(problem: ProblemLike, **options: Any) -> CheckReport:
    """Look for the mistakes that simulator adapters make. The report is true if there are none.

    Args:
        options: `episodes` to try, `seed`, a `budget` to estimate the time of, `workers` (0 or 1),
            `timeout` and `startup_timeout`.
    """
    settings = CheckOptions.read(options, "option")
    pool = PoolSettings.read(settings.model_dump(include={*PoolSettings.model_fields}), "option")
    return check_problem(locate(problem, pool.import_timeout).problem, settings)


def stored_reference(stored: Result) -> str:
    if stored.problem["reference"] is None:
        raise InputError(
            f"the problem of the run in {stored.folder} was made in Python, and cannot be found "
            "from here. Name it with --problem FILE.py:NAME, or pass problem="
        )
    return stored.problem["reference"]


def _refuse_a_smaller_budget(before: Settings, after: Settings, stored: Result) -> None:
    horizon = stored.problem["horizon"]
    old, new = before.limit(horizon), after.limit(horizon)
    is_smaller = new.whole_episodes(horizon) < old.whole_episodes(horizon)
    if is_smaller or new.steps < stored.steps or new.episodes < stored.episodes:
        had = f"{old.episodes:,} episodes" if before.episodes else f"{old.steps:,} steps"
        raise InputError(
            f"the budget counts from the start of the run and can only grow. It was {had}, and "
            f"{stored.steps:,} steps in {stored.episodes:,} episodes are spent"
        )


def assert_no_failure(
    problem: ProblemLike, *, surprise_below: float | None = None, **search_options: Any
) -> Result:
    """Search `problem`, and raise `AssertionError` if a failure is found or episodes end in errors.

    Args:
        surprise_below: Allow the failures that are at least this surprising.
        search_options: As for `search`. `max_errors` allows that many errors.
    """
    __tracebackhide__ = True  # so that pytest points at the user's line
    rule = Rule.read({"surprise_below": surprise_below}, "option")
    rule.check(bool(search_options.get("stop_at_first_failure")))
    try:
        result = search(problem, **search_options)
    except SimulatorError as error:
        raise AssertionError(f"The simulator is broken: {error}") from None
    verdict, reason, _ = judge(result, rule.surprise_below)
    if verdict != "passed":
        raise AssertionError(f"{reason}\nThe rule: {rule}.\n\n{result}")
    return result
