"""What is known of one scenario, before or after, and whether two sides measure one thing."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from ...analysis.draws import Draws
from ...core.errors import InputError
from ...problems.changes import is_same_law
from ..boundary import Boundary, read_boundary
from ..estimate import Estimate, read_with_run
from ..headline import likeliest_failure
from ..result import Result, read_result
from ..run_data import Failure, RunData
from ..store import Store
from ..verdict import judge

Change: TypeAlias = Literal["new", "likelier", "unknown", "same", "better", "dropped"]


class Estimated(NamedTuple):
    estimate: Estimate
    run: RunData


Found: TypeAlias = Result | Estimated | Boundary


def read_found(folder: str | os.PathLike[str]) -> Found:
    with Store.open(folder) as store:
        if store.kind == "estimate":
            return Estimated(*read_with_run(store))
        return read_result(store) if store.kind == "search" else read_boundary(store)


def run_of(found: Found) -> Any:
    """A `Result`, unless it is that of an estimate that was not read from its folder."""
    return found if isinstance(found, Result) else found.run


@dataclass
class Side:
    """All searches, estimates and maps of one scenario, and the reasons not to rely on them."""

    searches: list[Result] = field(default_factory=list)
    estimates: list[Estimated] = field(default_factory=list)
    maps: list[Boundary] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    counts_flukes: bool = True

    @classmethod
    def of(cls, findings: Iterable[Found]) -> Self:
        side = cls()
        for found in findings:
            run = run_of(found)
            if isinstance(found, Estimated):
                reason = found.estimate.doubt
            elif isinstance(found, Boundary) and found.doubt:
                reason = found.doubt
            else:
                doubt = judge(replace(run, kind="search")).doubt
                reason = doubt.reason if doubt else None
            side.add(run.folder.name if run.folder else "the run", found, reason)
        return side

    def add(self, name: str, found: Found | None, doubt: str | None) -> None:
        if isinstance(found, Result):
            self.searches.append(found)
        elif isinstance(found, Boundary):
            self.maps.append(found)
        elif found is not None:
            self.estimates.append(found)
        self.doubts += [f"{name}: {doubt.splitlines()[0]}"] if doubt else []

    @property
    def runs(self) -> list[RunData]:
        others = [each.run for each in self.estimates] + [each.run for each in self.maps]
        return [*self.searches, *others]

    @property
    def streams(self) -> dict[tuple[int, bool], tuple[Draws, RunData]]:
        """Runs with one seed repeat each other's draws, so only the longest counts."""
        drawn = [(run.draws, run) for run in self.runs if run.draws and run.draws.counts.episodes]
        return {
            # That solver draws in the workers, from a stream of its own.
            (draws.seed, run.kind == "search" and run.settings["solver"] == "random"): (draws, run)
            for draws, run in sorted(drawn, key=lambda each: each[0].counts.episodes)
        }

    @property
    def has_failed(self) -> bool:
        # A map may have taken its failures from an earlier run.
        return any(run.failures or run.best_failures for run in self.runs) or any(
            each.design.failed.any() for each in self.maps
        )

    @property
    def flukes(self) -> list[Failure]:
        """A noisy simulator's failures that never recurred, if it has others that do."""
        noisy = [each for run in self.searches if run.is_noisy for each in run.best_failures]
        has_others = any(each.verified for each in noisy)
        return [each for each in noisy if has_others and each.replays and not each.recurrences]

    @property
    def failures(self) -> list[Failure]:
        """Only the searches': nothing else looks for the likeliest."""
        ignored = [] if self.counts_flukes else self.flukes
        return [each for run in self.searches for each in run.best_failures if each not in ignored]

    @property
    def likeliest(self) -> Failure | None:
        return likeliest_failure(self.failures)

    @property
    def broken(self) -> set[str]:
        """The requirements that any kept failure breaks."""
        return {name for run in self.runs for each in run.best_failures for name in each.violated}

    def efforts(self, *settings: str) -> set[str]:
        # An earlier release stored no batch, and its solvers ran other episodes.
        return {
            repr([run.versions["ast-sampling"], *map(run.settings.get, settings)])
            for run in self.searches
        }


def refuse_other_measures(name: str, old: RunData, new: RunData) -> None:
    before, after = _measure(old), _measure(new)
    for what in before:
        if not is_same_law(before[what], after[what]):
            raise InputError(
                f"{name} cannot be compared, since surprise and frequency compare only under one "
                f"disturbance model and time step. The {what} was {before[what]!r:.200} and is now "
                f"{after[what]!r:.200}. To try the old failures on it, use replay --problem"
            )


def _measure(run: RunData) -> dict[str, Any]:
    """All that surprise and frequency are measured by."""
    initial, parameters = run.problem["initial_state"], run.problem["simulator"] or {}
    return {
        "disturbance": run.problem["disturbance"]["law"],
        "law of the initial state": _without_constants(initial["law"]),
        "time step": run.signals.time_step or parameters.get("dt") or parameters.get("time_step"),
    }


def _without_constants(law: Any) -> Any:
    if not isinstance(law, dict):
        return law
    if law.get("type") == "constant":
        return "fixed"
    return {name: _without_constants(part) for name, part in law.items()}
