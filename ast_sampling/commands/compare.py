"""Is it worse than last week? Compares two runs or two campaigns, and never simulates."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from ..analysis.modes import SAME_MODE
from ..campaigns.result import CampaignResult, is_campaign, open_campaign
from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Options
from ..core.wording import counted
from ..problems.changes import differences, is_same_law
from ..results.explanation import group_failures, open_explanation, signature_of
from ..results.result import Result, open_run
from ..results.run_data import Failure
from ..results.store import record_of, strict
from ..results.verdict import (
    ENOUGH_EPISODES,
    Outcome,
    exit_status_of,
    failure_in_words,
    judge,
    likeliest_failure,
    untested_by,
)

_SLACK = 0.1  # of surprise, since a share of next to nothing is no tolerance
_STRAY = 3  # a failure this many times as surprising as the likeliest is mostly noise, of no kind
_EFFORT = ("solver", "solver_options", "budget", "episodes", "batch")

Findings: TypeAlias = Result | CampaignResult | str | os.PathLike[str]
Change: TypeAlias = Literal["new", "likelier", "unknown", "same", "better", "dropped"]

_OUTCOMES: dict[Change, Outcome] = {"new": "failed", "likelier": "failed", "unknown": "error"}


class _Options(Options):
    tolerance: Annotated[
        float,
        Field(ge=0, lt=1),
        Flag("SHARE", "how far the surprise may fall before it is likelier"),
    ] = 0.2


@dataclass(frozen=True)
class Difference:
    """What became of one scenario. The surprises are those of its likeliest failures."""

    scenario: str
    change: Change
    old_surprise: float | None
    new_surprise: float | None
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    """`str(comparison)` says it in plain words."""

    scenarios: list[Difference]

    @property
    def exit_status(self) -> int:
        return exit_status_of(_OUTCOMES.get(each.change, "passed") for each in self.scenarios)

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        scenarios = [record_of(each) for each in self.scenarios]
        return strict({"worse": self.exit_status == 1, "scenarios": scenarios})

    def __str__(self) -> str:
        lines = []
        for each in self.scenarios:
            lines.append(f"{each.scenario}: {each.change}")
            lines += [f"  {note}" for note in each.notes]
        verdict = {
            0: "No worse: no failure is new or likelier.",
            1: "WORSE: a failure is new or likelier.",
            3: "UNKNOWN: errors, or too little testing, may hide a failure.",
        }[self.exit_status]
        return "\n".join([*lines, "", verdict])


@dataclass
class _Side:
    """All searches of one scenario, before or after, and the reasons not to rely on them."""

    runs: list[Result] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    counts_flukes: bool = True

    def add(self, name: str, run: Result | None, doubt: str | None) -> None:
        self.runs += [run] if run else []
        self.doubts += [f"{name}: {doubt.splitlines()[0]}"] if doubt else []

    @property
    def flukes(self) -> list[Failure]:
        """A noisy simulator's failures that never recurred, if it has others that do."""
        noisy = [each for run in self.runs if run.is_noisy for each in run.best_failures]
        has_others = any(each.verified for each in noisy)
        return [each for each in noisy if has_others and each.replays and not each.recurrences]

    @property
    def failures(self) -> list[Failure]:
        ignored = [] if self.counts_flukes else self.flukes
        return [each for run in self.runs for each in run.best_failures if each not in ignored]

    @property
    def likeliest(self) -> Failure | None:
        return likeliest_failure(self.failures)

    def searches(self, *settings: str) -> set[str]:
        # An earlier release stored no batch, and its solvers ran other episodes.
        return {
            repr([run.versions["ast-sampling"], *map(run.settings.get, settings)])
            for run in self.runs
        }


@takes(_Options.model_fields)
def compare(
    old: Annotated[Findings, Argument("OLD", "the earlier folder")],
    new: Annotated[Findings, Argument("NEW", "the later folder")],
    **options: Any,
) -> Comparison:
    """Whether `new` has failures that `old` has not, or likelier ones. See docs/regressions.md.

        assert compare("runs/last-week", "runs/today")

    Args:
        old, new: Two runs or two campaigns, or their folders.
    """
    tolerance = _Options.read(options, "option").tolerance
    old, new = _opened(old), _opened(new)
    if isinstance(old, Result) and isinstance(new, Result):
        name = new.problem["name"]
        before, after = {name: _side_of(old)}, {name: _side_of(new)}
    elif isinstance(old, CampaignResult) and isinstance(new, CampaignResult):
        before, after = _sides_of(old), _sides_of(new)
    else:
        raise InputError("give two runs or two campaigns. A campaign's runs are in its folder jobs")
    if not before.keys() & after.keys():
        raise InputError("the campaigns have no scenario in common; they are matched by name")
    return Comparison(
        [
            _difference(name, before.get(name, _Side()), after.get(name), tolerance)
            for name in after | before
        ]
    )


def _opened(findings: Findings) -> Result | CampaignResult:
    if isinstance(findings, Result | CampaignResult):
        return findings
    return open_campaign(findings) if is_campaign(findings) else open_run(findings)


def _side_of(run: Result) -> _Side:
    side, doubt = _Side(), judge(run).doubt
    side.add(run.folder.name if run.folder else "the run", run, doubt.reason if doubt else None)
    return side


def _sides_of(campaign: CampaignResult) -> dict[str, _Side]:
    sides: dict[str, _Side] = {}
    for job in campaign.jobs:
        run = None if job.folder is None else open_run(job.folder)
        sides.setdefault(job.scenario, _Side()).add(
            f"{job.solver}, seed {job.seed}", run, job.doubt
        )
    return sides


def _difference(name: str, old: _Side, new: _Side | None, tolerance: float) -> Difference:
    old = replace(old, counts_flukes=False)  # or one would hide a real failure that got likelier
    before = old.likeliest
    if new is None:
        note = "It is not in the new campaign, so nothing is known of it."
        return Difference(name, "dropped", before.surprise if before else None, None, [note])
    # Flukes are news if the old had none, or if they break another requirement.
    broken = {name for run in old.runs for each in run.best_failures for name in each.violated}
    are_news = not old.flukes or any(not broken.issuperset(each.violated) for each in new.flukes)
    new = replace(new, counts_flukes=are_news)
    after, changes = new.likeliest, []
    if old.runs and new.runs:
        _refuse_other_measures(name, old.runs[0], new.runs[0])
        then, now = old.runs[0], new.runs[0]
        changes = differences(then.problem, now.problem, then.loaded, now.loaded)
        scope = now.problem["horizon"], now.problem.get("requirements", {})
        new.doubts += untested_by([before] if before else [], *scope)
    notes = [
        f"{when} {failure_in_words(failure) if failure else 'no failure found'}."
        for when, failure in (("Before:", before), ("Now:   ", after))
    ]
    change: Change = "new" if after else "better" if before else "same"
    if before and after:
        change, kinds = _trend(
            old, new, before.unlikeliness, after.unlikeliness, tolerance, changes
        )
        notes += kinds
    old_judged, new_judged = (sum(run.judged for run in side.runs) for side in (old, new))
    if is_thin := new_judged < min(ENOUGH_EPISODES, old_judged / 2):
        notes.append(f"The new search judged only {counted(new_judged, 'disturbed episode')}.")
    if (old.doubts or new.doubts or is_thin) and change not in ("new", "likelier"):
        change = "unknown"
    if not new.counts_flukes and (fluke := likeliest_failure(new.flukes)):
        notes.append(f"Left out, on both sides: what never recurred, as {failure_in_words(fluke)}.")
    notes += [f"In the old, {doubt}" for doubt in old.doubts]
    notes += [f"In the new, {doubt}" for doubt in new.doubts]
    notes += [f"Changed: {line}" for line in changes]
    old_steps, new_steps = (sum(run.steps for run in side.runs) for side in (old, new))
    if new_steps < old_steps / 2:
        notes.append(f"The new search had only {counted(new_steps, 'step')} to {old_steps:,}.")
    surprises = (failure.surprise if failure else None for failure in (before, after))
    return Difference(name, change, next(surprises), next(surprises), notes)


def _trend(
    old: _Side, new: _Side, before: float, after: float, tolerance: float, changes: list[str]
) -> tuple[Change, list[str]]:
    """For a scenario that fails on both sides. With it comes a note on each new kind."""
    is_same_search = new.searches(*_EFFORT, "seed") <= old.searches(*_EFFORT, "seed")
    is_same_effort = new.searches(*_EFFORT) == old.searches(*_EFFORT)
    is_only_reseeded = is_same_effort and not is_same_search and not changes
    margin = tolerance * (2 if is_only_reseeded else 1) * abs(before) + _SLACK
    has_new_kind, notes = False, []
    for failure in _new_kinds(old, new, after):
        # A search dwells on the likeliest kinds, and another seed may favour others.
        is_beyond_old = failure.unlikeliness > before + margin and not failure.violated
        may_be_chance = not is_same_search and (is_beyond_old or not changes)
        has_new_kind |= not may_be_chance
        excuse = ", which the old search may just have missed" if may_be_chance else ""
        notes.append(f"A new kind: {failure_in_words(failure)}{excuse}.")
    if after < before - margin:
        return "likelier", notes
    return "new" if has_new_kind else "better" if after > before + margin else "same", notes


def _refuse_other_measures(name: str, old: Result, new: Result) -> None:
    before, after = _measure(old), _measure(new)
    for what in before:
        if not is_same_law(before[what], after[what]):
            raise InputError(
                f"{name} cannot be compared, since surprise compares only under one disturbance "
                f"model and time step. The {what} was {before[what]!r:.200} and is now "
                f"{after[what]!r:.200}. To try the old failures on it, use replay --problem"
            )


def _measure(run: Result) -> dict[str, Any]:
    """All that surprise is measured by."""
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


def _new_kinds(old: _Side, new: _Side, least_surprise: float) -> list[Failure]:
    """The likeliest of each kind of failure that is like none of the old ones."""
    problem = new.runs[0].problem
    explained = [each for run in old.runs for each in _explained(run.folder)]
    before = explained + [each for run in old.runs for each in run.best_failures]
    # Only each kind's likeliest, since a rough one also pushes channels that play no part.
    old_kinds = group_failures(sorted(before, key=lambda it: it.unlikeliness), old.runs[0].problem)
    known = [(each, _signature(each, old.runs[0])) for each, *_ in old_kinds]
    broken = {name for each in before for name in each.violated}
    limit = _STRAY * abs(least_surprise) + _SLACK
    found = [
        each
        for each in new.failures
        if each.unlikeliness <= limit or not broken.issuperset(each.violated)
    ]
    if explained:  # Explaining meets modes that a search does not keep, so both sides need it.
        found += [each for run in new.runs for each in _explained(run.folder)]
    kinds = []
    for leader, *_ in group_failures(sorted(found, key=lambda each: each.unlikeliness), problem):
        signature = _signature(leader, new.runs[0])
        if not any(
            signature @ other >= SAME_MODE and set(leader.violated) <= set(like.violated)
            for like, other in known
        ):
            kinds.append(leader)
    return kinds


def _signature(failure: Failure, run: Result) -> Floats:
    """Without a fixed initial state, whose length may differ between runs."""
    initial = run.problem["initial_state"]
    return signature_of(failure, run.problem)[0 if initial["searched"] else len(initial["mode"]) :]


def _explained(folder: Path | None) -> list[Failure]:
    explanation = None if folder is None else open_explanation(folder)
    return [mode.failure for mode in explanation.modes] if explanation else []
