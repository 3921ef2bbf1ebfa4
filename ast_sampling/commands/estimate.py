"""`ast-sampling estimate`."""

from dataclasses import replace
from typing import Annotated, Any

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.flags import Flag, takes
from ..core.no_effect import warn_no_effect
from ..problems.describe import describe
from ..problems.loading import controlled, locate
from ..results.estimate import Estimate
from ..results.folders import run_folder
from ..results.store import record_of
from ..runs.estimating import first_records, first_state, run_estimate
from ..runs.hints import read_hints
from ..runs.loop import Run, create_run, discarding_a_false_start
from ..runs.settings import METHODS, EstimateSettings
from .parameters import Controller, Location, NewFolder, OnProgress, ProblemArgument


@takes(
    EstimateSettings.fields_for("estimate"),
    max_errors="the errors that a pass under --high-below allows",
)
def estimate(
    problem: ProblemArgument,
    *,
    method: str = "auto",
    start_from: Annotated[
        Location | None, Flag("DIR", "take modes from the failures of an earlier run", "from")
    ] = None,
    controller: Controller = None,
    out: NewFolder = None,
    out_under: Location | None = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Estimate:
    """Estimate the probability that an episode of `problem` fails, with a 95% interval.

        assert estimate("walk1d", method="monte-carlo", episodes=2000, out="runs/rate").high < 0.2

    Args:
        problem: A `Problem`, a built-in name, a .toml or .xosc file, or `file.py:name`.
        controller: What drives a scenario's ego: `file.py:Name`, an FMU, a command or an object.
        method: "auto", "monte-carlo", "subset", "importance" or "kriging".
        budget, episodes, time_limit, seed, batch, keep, history_mb: As for `search`.
        high_below, max_errors: A gate on the upper bound, and the errors that a pass allows.
        encounters_per_hour: How often the scenario is met, for a rate an hour.
        severity_bands: The impact speeds at which the bands of `by_severity` begin.
        start_from: An earlier run, whose failures give importance sampling some of its modes.
        out: The folder to save the estimate in. With `out_under`, it gets a new folder in that
            one. With neither, nothing is saved.
        workers, timeout, startup_timeout, recycle_after, cluster: Where and how episodes run.
        on_progress: Called with the running totals, several times a second.
    """
    problem = controlled(problem, controller)
    one_of("method", method, METHODS)
    settings = EstimateSettings.read_for("estimate", {"method": method} | options)
    if start_from is not None and method not in ("auto", "importance"):
        raise InputError(f"the method {method} has no use for an earlier run; use importance")
    found, changes = locate(problem, settings.import_timeout), dict[str, Any]()
    if found.problem.disturbance.has_density:  # so that explain ranks its failures as it does
        changes["reward"] = "surprise"
        found = replace(found, problem=found.problem.replace(reward="surprise"))
    if not (is_saved := out is not None or out_under is not None):
        changes |= {"history_mb": 0, "keep": 1}
        for name in ("history_mb", "keep"):
            if options.get(name):
                warn_no_effect(f"the option {name}", "on an estimate that is not saved; give out")
    settings = settings.model_copy(update=changes)
    space = found.problem.space
    state = first_state(settings, space)
    hints = None if start_from is None else record_of(read_hints(start_from, space))
    description = describe(found, with_identity=is_saved)
    folder = run_folder(out, out_under, found.name)
    with create_run(
        folder, description, settings, state, hints, first_records(found.name)
    ) as store:
        run = Run(store, settings, on_progress)
        with discarding_a_false_start(run, keep_folder=out is not None):
            return run_estimate(found.problem, run)
