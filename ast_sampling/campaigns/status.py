"""Reads a campaign's status from its folder, while another process may be writing there."""

import contextlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.arrays import Tree
from ..core.errors import InputError
from ..results.folders import reading
from ..results.headline import likeliest_failure
from ..results.status import Status, seconds_left
from ..results.store import DATABASE
from ..runs.status import run_status
from .result import JOBS, MANIFEST, TABLE, job_of, read_manifest


def campaign_status(folder: Path, has_writer: bool) -> Status:
    manifest = read_manifest(folder)
    has_writer &= not (folder / TABLE).exists()  # which is the last thing that it writes
    with reading(folder):
        entries, start = manifest["jobs"], manifest.get("start")
        runs = _runs_of(folder, entries, may_lag=has_writer)
        share, ended = _share(entries, runs), sum(map(_has_ended, entries, runs))
        faults = [each["fault"].partition("\n")[0] for each in entries if each["fault"]]
        named = {job_of(entry).name: run for entry, run in zip(entries, runs, strict=True) if run}
        saved_at = max([(folder / MANIFEST).stat().st_mtime, *_each(runs, "saved_at")])
        left = start and seconds_left(share, start["share"], start["time"], saved_at)
    best = likeliest_failure(_each(runs, "best"))
    words = (f"{run.best_in_words}, in {name}" for name, run in named.items() if run.best is best)
    return Status(
        name=manifest["name"],
        kind="campaign",
        folder=folder,
        state="running" if has_writer else "ended" if ended == len(entries) else "stopped",
        share=share,
        seconds_left=left if has_writer else None,
        steps=sum(_each(runs, "steps")),
        episodes=sum(_each(runs, "episodes")),
        failures=sum(_each(runs, "failures")),
        errors=sum(_each(runs, "errors")),
        saved_at=saved_at,
        best=best,
        best_in_words=next(words) if best else None,
        first_error=next(iter(_each(runs, "first_error") + faults), None),
        jobs=len(entries),
        ended_jobs=ended,
        broken_jobs=len(faults),
    )


def share_done(folder: Path, entries: list[Tree]) -> float:
    """Of the jobs with these entries in the manifest. Each weighs the same."""
    return _share(entries, _runs_of(folder, entries, may_lag=False))


def _share(entries: list[Tree], runs: list[Status | None]) -> float:
    shares = (
        1.0 if _has_ended(entry, run) else (run and run.share) or 0.0
        for entry, run in zip(entries, runs, strict=True)
    )
    return sum(shares) / len(entries)


def _has_ended(entry: Tree, run: Status | None) -> bool:
    return bool(entry["fault"]) or (run is not None and run.state == "ended")


def _each(runs: Iterable[Status | None], name: str) -> list[Any]:
    return [value for run in runs if run and (value := getattr(run, name)) is not None]


def _runs_of(folder: Path, entries: list[Tree], may_lag: bool) -> list[Status | None]:
    if not may_lag:  # two saves in one tick of the file system's clock look like one
        _as_saved.cache_clear()
    return [each["folder"] and _run_in(folder / JOBS / each["folder"]) for each in entries]


def _run_in(folder: Path) -> Status | None:
    """None for a job that has not begun, or whose stale run is being set aside."""
    with contextlib.suppress(InputError, FileNotFoundError):
        file = (folder / DATABASE).stat()
        return _as_saved(folder, file.st_mtime_ns, file.st_size)
    return None


@lru_cache(maxsize=10_000)  # of a thousand jobs, only a few change between two looks
def _as_saved(folder: Path, *stamp: int) -> Status:
    return run_status(folder, has_writer=False)
