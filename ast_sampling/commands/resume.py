"""`ast-sampling resume`."""

from typing import Any

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.flags import AS_BEFORE, takes
from ..core.no_effect import warn_no_effect
from ..results.folders import reading
from ..results.result import Result, read_result
from ..results.store import Store
from ..results.summary import is_resumable
from ..runs.loop import Run
from ..runs.scenario import locate_unchanged
from ..runs.searching import is_over, run_search
from ..runs.settings import Settings
from ..runs.studies.sitting import extend
from .parameters import OnProgress, OtherProblem, RunFolder

_CHANGEABLE = Settings.fields_for("resume")
_REFUSAL = (
    "the problem has changed since this run began, so it cannot be resumed:{}"
    "To carry its failures over to the changed problem, use run --from"
)


@takes(_CHANGEABLE, as_before=True, budget="a larger budget, counted from the start of the run")
def resume(
    folder: RunFolder,
    *,
    problem: OtherProblem = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Result:
    """Finish the run in `folder` as if it had never stopped.

        result = resume("runs/first", budget="80k")

    Args:
        problem: Where the problem is now, if it has moved or exists only in Python. It must be
            the same problem.
    """
    changes = {name: value for name, value in options.items() if value not in (None, AS_BEFORE)}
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
        if stored.is_study:
            _refuse_a_smaller_budget(before, settings, stored)
            return extend(store, stored, settings, changes, problem)
        same, reference = locate_unchanged(
            stored, problem, settings.import_timeout, _REFUSAL, settings.fail_if_found
        )
        _refuse_a_smaller_budget(before, settings, stored)
        moved = {"reference": reference, "run_folder": str(store.folder)} if reference else {}
        described = stored.problem | moved
        store.write({"run": {"settings": settings.model_dump(), "problem": described}})
        run = Run(store, settings, on_progress)
        for name in ("time_limit", "history_mb", "timeout") if is_over(run) else ():
            if name in changes:
                warn_no_effect(f"the option {name}", "on a finished run, without a larger budget")
        return run_search(same, run)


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
