"""The one verdict on a run: behind its exit status, summary and page, campaigns and comparisons."""

from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args

from pydantic import Field

from ..core.errors import InputError
from ..core.options import Options
from ..core.wording import counted
from .headline import failure_in_words, likelier_not_kept, likeliest_failure, unkept_in_words
from .ranges import untried_in_words
from .run_data import Failure, RunData
from .store import KINDS

Outcome: TypeAlias = Literal["failed", "error", "unfinished", "passed"]
WORST_FIRST: tuple[Outcome, ...] = get_args(Outcome)
ENOUGH_EPISODES = 20
_SPOILING = ("leak", "another system")


class Rule(Options):
    """Which failures count against a run. With no threshold, all do."""

    surprise_below: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    def check(self, stop_at_first_failure: bool) -> None:
        if stop_at_first_failure and self.surprise_below is not None:
            raise InputError(
                "stop_at_first_failure cannot go with surprise_below, or a search would pass on a "
                "first, unlikely failure"
            )

    def __str__(self) -> str:
        limit = self.surprise_below
        return "no failure" + ("" if limit is None else f" with surprise below {limit:g}")


class Doubt(NamedTuple):
    """Why a run cannot pass, whatever it found. After its first line, `reason` may be long."""

    outcome: Outcome
    headline: str
    reason: str


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str
    doubt: Doubt | None
    failure: Failure | None = None  # the one that the reason names


def judge(
    run: RunData,
    surprise_below: float | None = None,
    max_errors: int | None = None,
    fault: str | None = None,
) -> Verdict:
    """`max_errors` is the run's own by default. `fault` is what stopped it, if something did."""
    doubt = _doubt(run, run.settings["max_errors"] if max_errors is None else max_errors, fault)
    # Where the search ran in a spoilt simulator, only a fresh one can vouch for a failure.
    is_spoilt = run.irregularity is not None and run.irregularity.cause in _SPOILING
    failures = [each for each in run.best_failures if each.verified or not is_spoilt]
    # One that seldom recurs has still happened, so it counts. A verified one is the better witness.
    against = _below(failures, surprise_below)
    if failure := likeliest_failure([each for each in against if each.verified] or against):
        return Verdict("failed", f"Found {failure_in_words(failure, run)}.", doubt, failure)
    explained = [] if is_spoilt else _below(run.explained_failures, surprise_below)
    if failure := likeliest_failure(explained):
        reason = f"Explaining found {failure_in_words(failure, run)}."
        return Verdict("failed", reason, doubt, failure)
    failure = likeliest_failure(run.best_failures)
    if doubt := doubt or _doubt_of_the_reward(run, surprise_below):
        return Verdict(doubt.outcome, doubt.reason, doubt, failure)
    words = "No failure was found."
    if failure is not None:
        is_the_least = likelier_not_kept(run) is None and not run.explained_failures
        how = "found" if is_the_least else "that the search kept"
        words = f"The likeliest {how} is {failure_in_words(failure, run)}."
    remarks = filter(None, [words, *unkept_in_words(run), untried_in_words(run)])
    return Verdict("passed", " ".join(remarks), None, failure)


def _below(failures: list[Failure], limit: float | None) -> list[Failure]:
    return [it for it in failures if limit is None or it.surprise is None or it.surprise < limit]


def _doubt_of_the_reward(run: RunData, surprise_below: float | None) -> Doubt | None:
    least = likelier_not_kept(run)
    if least is None or surprise_below is None or least >= surprise_below:
        return None
    reason = (
        f"It met a failure with surprise {least:.4g}, but its reward kept only less likely ones, "
        "so that one was never replayed. Search with the default reward."
    )
    return Doubt("error", "No verdict: a failure below the threshold was not kept", reason)


def _doubt(run: RunData, max_errors: int, fault: str | None) -> Doubt | None:
    if run.kind != "search":
        reason = f"This run is {KINDS[run.kind]}, and no search. Read it with open_{run.kind}."
        return Doubt("error", f"No verdict of a search: this run is {KINDS[run.kind]}", reason)
    first = next(iter(run.saved_errors.values()), None)
    if first is not None and (fault or run.errors > max_errors or run.errors >= run.episodes):
        count = "Episodes" if run.status == "unfinished" else counted(run.errors, "episode")
        cause = f"{count} ended in an error. The first: {first.message}\n{first.traceback}"
        return Doubt("error", "No verdict: no failure found, but there were errors", cause.rstrip())
    if fault:
        return Doubt("error", "No verdict: the search broke off", fault)
    if (odd := run.irregularity) and (odd.is_grave or (odd.cause in _SPOILING and run.failures)):
        return Doubt("error", "No verdict: an episode does not repeat", str(odd))
    if run.status == "unfinished":
        return Doubt(
            "unfinished", "No verdict yet: the run is not finished", "The run is not finished."
        )
    if not run.can_fail:
        reason = "Nothing says what a failure is. Give requirements, or a failure or a distance."
        return Doubt("error", "No verdict: nothing can fail", reason)
    if run.ruled_out and run.ruled_out + run.errors + run.replays >= run.episodes:
        reason = "Every episode was ruled out, so nothing was tested."
        return Doubt("error", "No verdict: no valid episode was run", reason)
    if run.is_exact_grid:  # all of it is the evidence, however small it is
        if run.status == "time limit":
            return Doubt("unfinished", "No verdict yet: the grid is not finished", "Resume it.")
        if run.ruled_out and not run.failures:
            reason = f"{counted(run.ruled_out, 'combination')} could not be judged: ruled out."
            if run.problem.get("validity") is None:  # or the user has chosen to leave them out
                return Doubt("error", "No verdict: a part of the grid was not tested", reason)
        return None
    if run.judged < (needed := _evidence_needed(run)) and run.status != "first failure":
        has_channels = bool(run.problem["disturbance"]["names"])
        judged = counted(run.judged, "disturbed episode" if has_channels else "varied episode")
        reason = f"It judged {judged}, and a pass needs {needed}."
        if run.status == "time limit":
            reason += " The time limit came first: raise it, or resume."
        if run.parameter_episodes:
            reason += f" Another {run.parameter_episodes:,} varied only the initial state."
        if run.ruled_out:
            reason += f" The validity rule ruled out {run.ruled_out:,}."
        return Doubt("error", "No verdict: too little was tested", reason)
    return None


def _evidence_needed(run: RunData) -> int:
    """One who asks for a small search has chosen its size, but a part of it must be judged."""
    tried = run.episodes - run.replays - run.problem["disturbance"]["has_mode"]
    tried -= run.parameter_episodes
    fewest = ENOUGH_EPISODES if run.status == "time limit" else min(tried // 4, ENOUGH_EPISODES)
    return max(1, fewest, min(tried // 20, 5 * ENOUGH_EPISODES))


def untested_by(
    failures: Collection[Any], horizon: int, requirements: Collection[str]
) -> Iterator[str]:
    """How a changed problem could be rid of these failures although nothing was mended."""
    if any(horizon < len(each.actions) for each in failures):
        yield f"the horizon of {horizon} cuts failures short"
    broken = {name for each in failures for name in getattr(each, "violated", ())}
    for name in sorted(broken.difference(requirements)):
        yield f"the requirement {name!r}, which was broken, is gone"


def worst_of(outcomes: Iterable[Outcome]) -> Outcome:
    """The verdict on several runs, scenarios or replays together."""
    return min(outcomes, key=WORST_FIRST.index, default="passed")


def exit_status_of(outcomes: Iterable[Outcome]) -> int:
    return {"failed": 1, "passed": 0}.get(worst_of(outcomes), 3)
