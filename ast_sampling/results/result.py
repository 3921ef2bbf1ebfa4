"""What a search found, as read from its store."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ..analysis.draws import Draws
from ..core.arrays import Tree
from ..core.episodes import EpisodeError
from ..core.errors import InputError
from ..core.signals import Signals
from .folders import reading
from .headline import likelier_in_words
from .history import ROWS, STEPS, Extent, History
from .improvement import Bests
from .incident import what_happened
from .notebook import result_html
from .ranges import draws_to_dict, is_inside_ranges
from .run_data import Coverage, Failure, Irregularity, RunData
from .store import Store, kind_of, strict
from .summary import summarise
from .verdict import Outcome, exit_status_of, judge

EXPLANATION = "explanation"  # the key of its record in the table `run`


@dataclass(frozen=True, eq=False, repr=False)
class Result(RunData):
    """A run's findings. `str(result)` says them in plain words.

    `failures` counts what a search met while looking for failures. It is no probability.
    """

    _read_table: Callable[[str], Mapping[int, Tree]] = lambda _: {}

    @cached_property
    def history(self) -> History:
        """Every episode that the run has stored. A saved run's is read from its folder now."""
        with reading(self.folder):
            return History.read(self._read_table, self.problem, self.history_extent, self.episodes)

    @cached_property
    def what_happened(self) -> str | None:
        """In `best`, as in "The car hits the pedestrian at 3.6 s, at 24 km/h."."""
        with reading(self.folder):
            return what_happened(self.best, self) if self.best else None

    @property
    def verdict(self) -> Outcome:
        """What a gate makes of it: "failed", "passed", or else "error" or "unfinished"."""
        return judge(self).outcome

    @property
    def exit_status(self) -> int:
        """0, unless `fail_if_found` was set: then 1 for a failure, and 3 for no verdict."""
        return exit_status_of([self.verdict]) if self.settings["fail_if_found"] else 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        counts = ("steps", "episodes", "failures", "errors", "nominal_fails", "first_failure_step")
        more = ("ruled_out", "closest_distance", "repeated_episodes", "status", "verdict", "judged")
        names = (*counts, *more, *["kind"] * (self.kind != "search"))
        return strict({name: getattr(self, name) for name in names}) | {
            "best": self.best.to_dict() if self.best else None,
            "what_happened": self.what_happened,
            "likelier": likelier_in_words(self),
            "draws": draws_to_dict(self),
            **({"coverage": asdict(self.coverage)} if self.coverage else {}),
            "noise": self.noise,
            "still_improving": self.still_improving,
            "irregularity": self.irregularity and asdict(self.irregularity),
            "folder": str(self.folder) if self.folder else None,
            "history": {
                name: getattr(self.history_extent, name) for name in ("episodes", "with_steps")
            },
        }

    def __str__(self) -> str:
        return summarise(self, self.what_happened)

    def __fspath__(self) -> str:
        if self.folder is None:
            raise InputError("this run was not saved; search with out=")
        return str(self.folder)

    def _repr_html_(self) -> str:
        return result_html(self)

    def __repr__(self) -> str:
        surprise = self.best.surprise if self.best else None
        best = "" if surprise is None else f", best surprise {surprise:.4g}"
        if self.best and is_inside_ranges(self.best, self.problem):
            best = ", best inside the ranges"
        counts = f"{self.steps:,} steps, {self.failures:,} failures, {self.errors:,} errors"
        return f"<Result: {counts}{best}>"


class Interrupted(KeyboardInterrupt):
    """A search or a campaign was stopped by Ctrl-C or SIGTERM, and saved. It has a `result`."""

    def __init__(self, result: Any) -> None:
        super().__init__(str(result))
        self.result = result


def open_run(folder: str | os.PathLike[str]) -> Result:
    """The run in `folder`, finished or not. This runs no code from it, and needs no simulator.

        print(open_run("runs/first").best.surprise)

    Its `best` is the failure that its summary, its report, `replay` and `export` lead with.
    """
    with Store.open(folder) as store:
        return read_result(store)


def read_result(store: Store) -> Result:
    run, progress, failures, errors = store.read("run", "progress", "failures", "errors")
    with reading(store.folder):
        for law in (run["problem"]["initial_state"], run["problem"]["disturbance"]):
            law.setdefault("has_mode", law["law"].get("type") != "seeds")  # format 1 lacks it
        best = [Failure(**record) for record in failures.values()]
        totals = {"ruled_out": 0, "replays": sum(each.replays for each in best)} | run["totals"]
        irregularity = run.get("irregularity")
        # They are failures of this problem still, even if the run has gone on since.
        modes = run.get(EXPLANATION, {}).get("modes", ())
        simplified = [Failure(**mode["simplified"]) for mode in modes]
        result = Result(
            **totals,
            irregularity=Irregularity(**irregularity) if irregularity else None,
            can_fail=run.get("can_fail", True),
            loaded=run.get("loaded", {}),
            rows=run.get("rows", {}),
            noise=run.get("noise", 0.0),
            draws=Draws.of_record(run["draws"]) if "draws" in run else None,
            parameter_episodes=run.get("parameter_episodes", 0),
            kind=kind_of(run),
            coverage=Coverage(**run["coverage"]) if "coverage" in run else None,
            bests=Bests(**run.get("bests", {})),
            best_failures=sorted(best, key=lambda failure: failure.standing),
            explained_failures=[each for each in simplified if each.verified],
            saved_errors={index: EpisodeError(**record) for index, record in errors.items()},
            progress=list(progress.values()),
            settings=run["settings"],
            problem=run["problem"],
            versions=run["versions"],
            signals=Signals.of_record(run["signals"]) if "signals" in run else Signals(),
            undisturbed_trace=run.get("undisturbed_trace", {}),
            folder=store.folder,
            history_extent=Extent(**run.get("history", {})),
            _read_table=store.reader(ROWS, STEPS),
        )
        summarise(result)  # reads most fields, so that damage shows here and not in later use
    return result
