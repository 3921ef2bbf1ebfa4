"""Takes a campaign's folder from wherever it stopped to its end."""

import contextlib
import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..core.arrays import Tree
from ..core.errors import ASTError, InputError
from ..core.problem import Problem
from ..engine.driver.evaluator import open_evaluator
from ..engine.driver.script_check import AnotherSystem, refuse_another_system
from ..engine.driver.tally import Progress, Tally
from ..engine.worker.state import Setup
from ..inventory.origins import is_users_module
from ..inventory.reach import reach_of
from ..problems.changes import changes_since
from ..problems.references import forget_edited_modules
from ..results.folders import full_path, lock_folder, writing
from ..results.result import Result, open_run
from ..results.store import DATABASE
from ..runs.interrupts import Interruptions
from .jobs import fault_in_words, list_jobs, safe_name
from .plan import Plan
from .result import FORMAT_VERSION, JOBS, JUNIT, MANIFEST, TABLE, is_campaign, read_manifest
from .runner import PendingJob, never_worked
from .schedule import Schedule, start_runners
from .status import share_done

logger = logging.getLogger(__name__)

_MOST_REASONS = 3


def campaign_folder(plan: Plan, out: str | os.PathLike[str] | None) -> Path:
    """With no `out` it is the same each time, so that running again continues."""
    folder = full_path("out", Path("runs", safe_name(plan.name)) if out is None else out)
    if (folder.exists() and not folder.is_dir()) or (folder / DATABASE).exists():
        raise InputError(f"out: {folder} is a file or a run. Choose another folder")
    if is_campaign(folder):
        read_manifest(folder)
    elif taken := [name for name in (TABLE, JUNIT) if (folder / name).exists()]:
        raise InputError(f"out: {folder} is no campaign's, and its {taken[0]} would be overwritten")
    return folder


def run_campaign(
    plan: Plan,
    folder: Path,
    on_progress: Callable[[Progress], None] | None,
    on_end: Callable[[], None],
) -> None:
    """`on_end` is called once the jobs have ended or been stopped, with the folder still locked."""
    forget_edited_modules()  # or the runners would be given them as they were
    with Interruptions().listening(), start_runners(plan.settings, plan.size) as runners:
        jobs = list_jobs(plan, runners, folder / JOBS)
        entries = {task.folder: entry for entry, task in jobs if task}
        manifest = _manifest_of(plan, [entry for entry, _ in jobs])
        with _claimed(folder, manifest, on_end), runners:
            _set_aside_stale_runs([(entry, task) for entry, task in jobs if task])
            tally = Tally()
            tasks = [task for _, task in jobs if task and not _is_done(task, tally)]
            for reused in entries.keys() - {task.folder for task in tasks}:
                entries[reused]["reused"] = True
            done = len(jobs) - len(tasks)
            manifest["start"] = {"time": time.time(), "share": share_done(folder, manifest["jobs"])}
            _write_manifest(folder, manifest)
            for name in {entries[task.folder]["problem"] for task in tasks}:
                if isinstance(problem := plan.problems[name], Problem) and plan.settings.workers:
                    _refuse_other_workers(problem, plan)
            for ended in Schedule(runners, tasks, plan.settings.workers).run():
                for task, fault in ended:
                    entries[task.folder]["fault"] = fault and fault_in_words(fault)
                    _is_done(task, tally)
                if any(fault for _, fault in ended):
                    _write_manifest(folder, manifest)
                done += len(ended)
                if on_progress is not None:
                    on_progress(Progress(tally, done / len(jobs)))


@contextlib.contextmanager
def _claimed(folder: Path, manifest: Tree, on_end: Callable[[], None]) -> Iterator[None]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = lock_folder(folder)
    with lock:
        for name in (TABLE, JUNIT):  # or a campaign that is killed would show the last one's
            (folder / name).unlink(missing_ok=True)
        _write_manifest(folder, manifest)
        try:
            yield
        finally:
            _write_manifest(folder, manifest)
            on_end()


def _manifest_of(plan: Plan, entries: list[Tree]) -> Tree:
    return {
        # One of searches alone is still what earlier releases can read.
        "campaign_format": FORMAT_VERSION if any("kind" in each for each in entries) else 1,
        "name": plan.name,
        "surprise_below": plan.surprise_below,
        "high_below": plan.high_below,
        "rate_below": plan.rate_below,
        "max_errors": plan.settings.max_errors,
        "jobs": entries,
    }


def _write_manifest(folder: Path, manifest: Tree) -> None:
    with writing(folder):
        draft = folder / f"{MANIFEST}.new"
        draft.write_text(json.dumps(manifest, indent=1))
        draft.replace(folder / MANIFEST)


def _refuse_other_workers(problem: Problem, plan: Plan) -> None:
    """A job's own check forks its runner, which has no more of this process than a worker has."""
    if not any(map(is_users_module, reach_of(problem).modules)):
        return
    one = plan.settings.model_copy(update={"workers": 1})
    try:
        with open_evaluator(Setup(problem), one) as evaluate:
            refuse_another_system(evaluate)
    except AnotherSystem:
        raise
    except ASTError:  # its jobs will meet this too, and report it
        return


def _set_aside_stale_runs(jobs: list[tuple[Tree, PendingJob]]) -> None:
    """A job runs again unless its stored run is known to be of the same system."""
    said: set[tuple[str, str]] = set()
    for entry, task in jobs:
        prepared, folder = task.prepared, task.folder
        try:
            run = open_run(folder)
        except InputError:
            unseen = prepared.description["identity"]["unidentified"]
            reasons = [f"{each}, cannot be identified" for each in unseen]
        else:
            changes = changes_since(
                run.problem, run.loaded, prepared.description, prepared.import_path
            )
            if reasons := changes.certain + changes.possible:
                with writing(folder):
                    shutil.rmtree(
                        aside := folder.with_name(f"{folder.name}.stale"), ignore_errors=True
                    )
                    folder.rename(aside)
        for reason in reasons[:_MOST_REASONS]:
            if (entry["problem"], reason) not in said:
                said.add((entry["problem"], reason))
                logger.warning("no earlier result of %s is reused: %s", entry["problem"], reason)


def _is_done(task: PendingJob, tally: Tally) -> bool:
    """If it is, its run is added to `tally`."""
    try:
        run = open_run(task.folder)
    except InputError:
        return False
    is_cut_short = run.status == "time limit" and run.kind == "estimate"  # and so has no verdict
    if run.status == "unfinished" or is_cut_short or never_worked(run):
        return False
    _add(tally, run)
    return True


def _add(tally: Tally, run: Result) -> None:
    for name in ("steps", "episodes", "failures", "errors"):
        setattr(tally, name, getattr(tally, name) + getattr(run, name))
    if run.best and (tally.best_return is None or run.best.return_ > tally.best_return):
        tally.best_return = run.best.return_
