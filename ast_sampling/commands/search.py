"""`ast-sampling run`, and the same as one line of a user's test."""

from typing import Any

from ..core.choices import one_of
from ..core.errors import InputError, SimulatorError
from ..core.flags import takes
from ..core.no_effect import warn_no_effect
from ..core.plugins import plugin_names
from ..problems.describe import describe
from ..problems.loading import ProblemLike, controlled, locate
from ..results.folders import run_folder
from ..results.result import Result
from ..results.store import record_of
from ..results.verdict import Rule, judge
from ..runs.hints import read_hints
from ..runs.loop import Run, create_run, discarding_a_false_start
from ..runs.searching import first_state, run_search, with_grid_budget, with_solver_defaults
from ..runs.settings import Settings
from .parameters import (
    Avoidable,
    Controller,
    Location,
    NewFolder,
    OnProgress,
    ProblemArgument,
    StartFrom,
)


def read_settings(solver: str, options: dict[str, Any]) -> Settings:
    """Those of a new search."""
    if isinstance(solver, type) or ":" in str(solver):
        raise InputError(
            "a search takes a solver by name, so that it can be resumed. Register yours as an "
            'entry point of "ast_sampling.solvers"; see "Giving it a name" in docs/extending.md'
        )
    settings = Settings.read({"solver": solver} | options, "option")
    settings.warn_of_unused(options)
    settings = with_solver_defaults(settings)
    if settings.reward is not None:
        one_of("reward", settings.reward, plugin_names("reward"))
    return settings


@takes(Settings.model_fields)
def search(
    problem: ProblemArgument,
    solver: str = "auto",
    *,
    start_from: StartFrom = None,
    controller: Controller = None,
    avoidable: Avoidable = False,
    out: NewFolder = None,
    out_under: Location | None = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Result:
    """Search for the most likely failure of `problem`.

        result = search("walk1d", budget="5k", workers=2, out="runs/first")
        print(result.best.surprise)

    Args:
        problem: A `Problem`, a built-in name, a .toml or .xosc file, or `file.py:name`.
        controller: What drives a scenario's ego: `file.py:Name`, an FMU, a command or an object.
        solver, solver_options, reward, seed, batch: How to search.
        budget, episodes, time_limit, stop_at_first_failure: When to stop. `budget` counts steps.
        start_from: An earlier run, whose failures or closest survivors the search starts from.
        avoidable: Rule out the collisions that a careful and competent driver has too.
        exact_grid: Search nothing, and run each combination that a variation file lists.
        out: The folder to save the run in. With `out_under`, it gets a new folder in that one.
            With neither, nothing is saved.
        keep, repeats, history_mb: How many failures to verify, how often, and how much to store.
        fail_if_found, max_errors: Make the result's `exit_status` a gate.
        workers, timeout, startup_timeout, recycle_after, cluster: Where and how episodes run.
        on_progress: Called with the running totals, several times a second.
    """
    settings = read_settings(solver, options)
    problem = controlled(problem, controller, avoidable)
    found = locate(problem, settings.import_timeout, settings.reward)
    space = found.problem.space
    settings = with_grid_budget(settings, space)
    if settings.exact_grid and start_from is not None:
        raise InputError("an exact grid has no use for an earlier run")
    state = first_state(settings, space)
    hints = (
        None if start_from is None else record_of(read_hints(start_from, space, or_survivors=True))
    )
    description = describe(found, with_identity=out is not None or out_under is not None)
    folder = run_folder(out, out_under, found.name)
    with create_run(folder, description, settings, state, hints) as store:
        run = Run(store, settings, on_progress)
        with discarding_a_false_start(run, keep_folder=out is not None):
            return run_search(found.problem, run)


def assert_no_failure(
    problem: ProblemLike, *, surprise_below: float | None = None, **search_options: Any
) -> Result:
    """Search `problem`, and raise `AssertionError` unless the verdict is a pass.

        assert_no_failure("walk1d", surprise_below=1.5, budget=3000)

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
    if surprise_below is not None and not result.problem["disturbance"]["has_mode"]:
        warn_no_effect("surprise_below", "on seeds, which have no surprise")
    verdict, reason, *_ = judge(result, rule.surprise_below)
    if verdict != "passed":
        raise AssertionError(f"{reason}\nThe rule: {rule}.\n\n{result}")
    return result
