"""How far a run or a campaign has got, as another process sees it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..core.wording import counted
from .estimate import Interval
from .run_data import Failure
from .store import strict

State: TypeAlias = Literal["running", "waiting", "stopped", "ended"]

_QUIET_SECONDS = 60
_COUNTS = ("steps", "episodes", "failures", "errors")
_PARTS = ("open_requests", "jobs", "ended_jobs", "broken_jobs")


@dataclass(frozen=True, repr=False)
class Status:
    """One look at a run, a study or a campaign. `str(status)` says it in a few lines.

    Attributes:
        kind: "search", "estimate", "boundary", "study" or "campaign".
        state: "running" while a process works on it, and "waiting" while a study has not ended.
            It has "stopped" if it is unfinished and no process has it, and else it has "ended".
        budget: Such as {"episodes": 500}. Empty for a campaign, or an outside learner's run.
        share: Of the budget, how much is spent. For a campaign, the mean over its jobs.
        seconds_left: At the pace since it was started or resumed. None if that cannot be told.
        best, best_in_words: The best failure so far. Most runs verify theirs only at the end.
        first_error: The message of the first episode, or job, that ended in one.
        probability: An estimate's, so far.
        saved_at: When it last saved anything, as `time.time` counts.
        result: Once it is no longer followed, what `open_run` or its like gives.
    """

    name: str
    kind: str
    folder: Path
    state: State
    share: float | None
    seconds_left: float | None
    steps: int
    episodes: int
    failures: int
    errors: int
    saved_at: float
    budget: dict[str, int] = field(default_factory=dict)
    best: Failure | None = None
    best_in_words: str | None = None
    closest_distance: float | None = None
    first_error: str | None = None
    probability: Interval | None = None
    open_requests: int | None = None
    jobs: int | None = None
    ended_jobs: int | None = None
    broken_jobs: int | None = None
    result: Any = None

    @property
    def is_under_way(self) -> bool:
        return self.state in ("running", "waiting")

    @property
    def exit_status(self) -> int:
        """That of its own command, so that a gate is no more lenient for being watched."""
        status: int = self.result.exit_status if self.result is not None else 0
        return status or 3 * (self.state == "stopped")

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = ["name", "kind", "state", "budget", "share", "seconds_left", *_COUNTS]
        names += ["closest_distance", "first_error"]
        names += [name for name in _PARTS if getattr(self, name) is not None]
        return strict({name: getattr(self, name) for name in names}) | {
            "folder": str(self.folder),
            "best": self.best and self.best.to_dict(),
            **({"probability": strict(vars(self.probability))} if self.probability else {}),
            "result": None if self.result is None else self.result.to_dict(),
        }

    def lines(self) -> list[str]:
        errors = f"{self.errors:,}" if self.errors else "none"
        rows = {
            "jobs": self._jobs(),
            "budget": self._spending(),
            "probability": self.probability and str(self.probability),
            "best failure": self.best_in_words or self._no_failure(),
            "errors": f"{errors}. The first: {self.first_error}" if self.first_error else errors,
            "time left": self._time_left(),
        }
        shown = [f"  {name:13}{words}" for name, words in rows.items() if words]
        return [f"{self.name}: {self._state()}", *shown]

    def __str__(self) -> str:
        ending = [] if self.is_under_way or self.result is None else ["", str(self.result)]
        return "\n".join(self.lines() + ending)

    def __repr__(self) -> str:
        return f"<Status: {self.lines()[0]}>"

    def _state(self) -> str:
        subject = f"the {'map' if self.kind == 'boundary' else self.kind}"
        if self.state == "stopped":
            return f"{subject} is not finished, and no process is working on it"
        if self.state == "ended":
            return f"{subject} has ended"
        words = f"{subject} is running"
        if self.state == "waiting":
            wanted = counted(self.open_requests, "answer") if self.open_requests else "`ask`"
            words = f"{subject} waits for {wanted}"
        if (quiet := time.time() - self.saved_at) > _QUIET_SECONDS:
            words += f", and has saved nothing for {_roughly(quiet)}"
        return words

    def _jobs(self) -> str | None:
        if self.jobs is None:
            return None
        broken = f", of which {self.broken_jobs:,} broke off" if self.broken_jobs else ""
        return f"{self.ended_jobs:,} of {self.jobs:,} have ended{broken}"

    def _spending(self) -> str:
        spent = [
            f"{count:,} of {self.budget[unit]:,} {unit}"
            if unit in self.budget
            else counted(count, unit[:-1])
            for unit, count in (("episodes", self.episodes), ("steps", self.steps))
        ]
        share = "" if self.share is None else f"{int(100 * self.share)}%: "
        return share + ", ".join(spent)

    def _no_failure(self) -> str:
        if self.failures:  # a map keeps none, and a search has some only after a batch
            return f"{self.failures:,} met, and none stored"
        closest = self.closest_distance
        words = "none so far" if self.state != "ended" else "none"
        return words if closest is None else f"{words}; the closest came within {closest:.4g}"

    def _time_left(self) -> str | None:
        if not self.is_under_way:
            return None
        return "not known" if self.seconds_left is None else f"about {_roughly(self.seconds_left)}"


def seconds_left(
    share: float, first_share: float, started_at: float, saved_at: float
) -> float | None:
    """Until all is spent, if it goes on as it has between those two moments."""
    if share <= first_share or saved_at <= started_at:
        return None
    pace = (saved_at - started_at) / (share - first_share)
    left = pace * (1 - share) - (time.time() - saved_at)
    return left if left > 0 else None  # overdue, so the pace has changed


def _roughly(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, int(seconds < 10 * size and size > 60)):g} {unit}"
    return f"{max(seconds, 1):.0f} s"
