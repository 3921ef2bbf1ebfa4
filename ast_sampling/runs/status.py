"""Reads a run's status from its folder, while another process may be writing there."""

import math
import time
from pathlib import Path

from ..core.arrays import Tree
from ..engine.driver.tally import Budget, Tally
from ..results.estimate import read_with_run
from ..results.folders import reading
from ..results.headline import failure_in_words
from ..results.result import Result, read_result
from ..results.status import State, Status, seconds_left
from ..results.store import DATABASE, Store
from ..results.summary import error_causes, is_resumable
from .settings import EstimateSettings
from .studies.requests import open_requests


def run_status(folder: Path, has_writer: bool) -> Status:
    with Store.open(folder) as store, reading(folder):
        saved_at = (folder / DATABASE).stat().st_mtime
        start = store.read_one("run", "start")  # format 1 lacks it
        estimate, run = None, read_result(store)
        if run.kind == "estimate":
            estimate, run = read_with_run(store)
        requests = len(open_requests(store)) if run.is_study else None
        settings = EstimateSettings.model_validate(run.settings)
    state, budget = _state(run, start, has_writer), settings.limit(run.problem["horizon"])
    share = left = None
    if is_resumable(run):  # or the loop is an outside learner's, which we cannot foresee
        share = _share(budget, run.steps, run.episodes)
        if state in ("running", "waiting") and start:
            first_share = _share(budget, start["steps"], start["episodes"])
            left = seconds_left(share, first_share, start["time"], saved_at)
            if settings.time_limit:
                allowed = max(0.0, start["time"] + settings.time_limit - time.time())
                left = min(allowed, left or math.inf)
    limits = {unit: int(each) for unit, each in vars(budget).items() if math.isfinite(each)}
    return Status(
        name=run.problem["name"],
        kind="study" if run.is_study else run.kind,
        folder=folder,
        state=state,
        budget={} if share is None else limits,
        share=share,
        seconds_left=left,
        steps=run.steps,
        episodes=run.episodes,
        failures=run.failures,
        errors=run.errors,
        saved_at=saved_at,
        best=run.best,
        best_in_words=failure_in_words(run.best, run) if run.best else None,
        closest_distance=run.closest_distance,
        first_error=next(iter(error_causes(run.saved_errors)), None),
        probability=estimate.interval if estimate else None,
        open_requests=requests,
    )


def _share(budget: Budget, steps: int, episodes: int) -> float:
    return min(1.0, budget.share_used(Tally(steps, episodes)))


def _state(run: Result, start: Tree | None, has_writer: bool) -> State:
    if run.status != "unfinished":
        # A run that is being extended keeps its old status until it has saved an episode.
        is_extended = has_writer and start is not None and start["episodes"] == run.episodes
        return "running" if is_extended else "ended"
    return "waiting" if run.is_study else "running" if has_writer else "stopped"
