"""`ast-sampling resume`."""

import pkgutil
from typing import Any, NamedTuple

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.flags import AS_BEFORE, takes
from ..core.no_effect import warn_no_effect
from ..results.folders import reading
from ..results.result import Result, read_result
from ..results.store import KINDS, Store
from ..results.summary import is_resumable
from ..runs.loop import Run, start_record
from ..runs.scenario import locate_unchanged
from ..runs.settings import EstimateSettings, Settings
from ..runs.studies.sitting import extend
from .parameters import OnProgress, OtherProblem, RunFolder


class _Kind(NamedTuple):
    """How one kind of run goes on.

    Attributes:
        command: That which makes one. Its options may change, if they are marked for `resume`.
        function: Takes the problem and the `Run` to its end. Only the one in use is imported.
    """

    settings: type[Settings]
    command: str | None
    function: str
    advice: str


_KINDS = {
    "search": _Kind(
        Settings,
        None,
        "runs.searching:run_search",
        "To carry its failures over to the changed problem, use run --from",
    ),
    "estimate": _Kind(
        EstimateSettings,
        "estimate",
        "runs.estimating:run_estimate",
        "Its episodes say nothing of the changed problem. Start a new estimate",
    ),
    "boundary": _Kind(
        Settings,
        "boundary",
        "commands.boundary:run_boundary",
        "Its episodes say nothing of the changed problem. Start a new map",
    ),
}
_CHANGEABLE = EstimateSettings.fields_for("resume")
_REFUSAL = "the problem has changed since this run began, so it cannot be resumed:{}"


@takes(_CHANGEABLE, as_before=True, budget="a larger budget, counted from the start of the run")
def resume(
    folder: RunFolder,
    *,
    problem: OtherProblem = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Any:
    """Finish the search, the estimate or the map in `folder` as if it had never stopped.

        result = resume("runs/first", budget="8k")

    It returns what the function that began it does. An option that is not given stays as it was.

    Args:
        problem: Where the problem is now, if it has moved or exists only in Python. It must be
            the same problem.
        budget, episodes: A larger budget, in steps or in episodes, counted from the run's start.
        time_limit, history_mb, fail_if_found, max_errors: As for `search`.
        high_below, encounters_per_hour, severity_bands: As for `estimate`.
        workers, timeout, startup_timeout, recycle_after, cluster: Where and how episodes run.
        on_progress: Called with the running totals, several times a second.
    """
    changes = {
        name: value
        for name, value in options.items()
        if value is not None and value is not AS_BEFORE
    }
    for name in changes:
        if name in EstimateSettings.model_fields and name not in _CHANGEABLE:
            raise InputError(f"{name} cannot change when a run is resumed")
        one_of("option", name, _CHANGEABLE)

    with Store.open(folder, to_write=True) as store:
        stored, kind = read_result(store), _KINDS[store.kind]
        _refuse_other_options(changes, kind, KINDS[store.kind])
        if changes.keys() & {"budget", "episodes"}:
            changes = {"budget": None, "episodes": None} | changes
        with reading(store.folder):
            before = kind.settings.model_validate(stored.settings)
        if not is_resumable(stored):
            raise InputError(
                f"this run records what a learner met through {before.solver}, so there is no "
                "search to resume. To search on from its failures, use run --from"
            )
        settings = kind.settings.changed(stored.settings, changes)
        if stored.is_study:
            _refuse_a_smaller_budget(before, settings, stored)
            return extend(store, stored, settings, changes, problem)
        # Episodes of two systems must never add up to one frequency.
        is_strict = settings.fail_if_found or kind.command is not None
        same, reference = locate_unchanged(
            stored, problem, settings.import_timeout, _REFUSAL + kind.advice, is_strict
        )
        _refuse_a_smaller_budget(before, settings, stored)
        moved = {"reference": reference, "run_folder": str(store.folder)} if reference else {}
        described = stored.problem | moved
        start = start_record(stored.steps, stored.episodes)
        store.write(
            {"run": {"settings": settings.model_dump(), "problem": described, "start": start}}
        )
        run = Run(store, settings, on_progress)
        is_over = stored.status in ("finished", "first failure")
        if is_over and run.budget == before.limit(stored.problem["horizon"]):
            for name in sorted(changes.keys() & {"time_limit", "history_mb", "timeout"}):
                warn_no_effect(f"the option {name}", "on a finished run, without a larger budget")
        try:
            return pkgutil.resolve_name(f"ast_sampling.{kind.function}")(same, run)
        except InputError:
            if not run.has_begun:  # a budget that is refused must not stay, as it cannot shrink
                store.write({"run": {"settings": stored.settings}})
            raise


def _refuse_other_options(changes: dict[str, Any], kind: _Kind, words: str) -> None:
    own = kind.settings.fields_for(kind.command or "resume")
    for name, value in changes.items():
        if name not in (*own, "budget") and value is not False:
            gate = ". Its gate is high_below" * (name == "fail_if_found" and "high_below" in own)
            raise InputError(f"this run is {words}, which has no option {name}{gate}")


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
