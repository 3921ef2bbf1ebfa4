"""The one failure that a run leads with, and what may truly be said of it.

That failure is `RunData.best`: the headline, the picture, the first replayed and the first
exported. Explaining never replaces it. A likelier one that is known is named beside it.
"""

import math
from collections.abc import Iterable

from ..core.ranges import NO_SURPRISE
from ..core.wording import counted
from .ranges import is_inside_ranges, severity_in_words
from .run_data import Failure, RunData

_WORTH_SAYING = 0.02  # simplifying nearly always shaves a little off a search's best


def likeliest_failure(failures: Iterable[Failure]) -> Failure | None:
    """Verified or not, and whichever reward the search followed. Of equals, the best."""

    def order(failure: Failure) -> tuple[float, object]:
        is_nil = abs(failure.unlikeliness) < NO_SURPRISE
        return 0.0 if is_nil else failure.unlikeliness, failure.standing

    return min(failures, key=order, default=None)


def _is_less(one: float, other: float, share: float = 1e-9) -> bool:
    return one < other - share * abs(other) - NO_SURPRISE


def is_ranked_by_likelihood(run: RunData) -> bool:
    """Whether its reward gives a failure just its likelihood, as the default does."""
    return all(
        math.isclose(-each.return_, each.unlikeliness, rel_tol=1e-6, abs_tol=NO_SURPRISE)
        for each in run.best_failures
    )


def likelier_kept(run: RunData) -> Failure | None:
    """The likeliest kept failure, if the reward or its replays have put another first."""
    best, likeliest = run.best, likeliest_failure(run.best_failures)
    if best and likeliest and _is_less(likeliest.unlikeliness, best.unlikeliness):
        return likeliest
    return None


def likelier_not_kept(run: RunData) -> float | None:
    """The `unlikeliness` of the likeliest failure met, if another reward kept only others."""
    kept = likeliest_failure(run.best_failures)
    if kept is None or is_ranked_by_likelihood(run):
        return None
    least = min(run.bests.costs, default=math.inf)
    return least if _is_less(least, kept.unlikeliness) else None


def likelier_explained(run: RunData) -> Failure | None:
    """The likeliest failure that `explain` met, if it is much likelier than the run's best."""
    best, met = run.best, likeliest_failure(run.explained_failures)
    if best and met and _is_less(met.unlikeliness, best.unlikeliness, _WORTH_SAYING):
        return met
    return None


def title_of(run: RunData) -> str:
    """What its best failure is, to follow "the". It is called most likely only if it is."""
    best = run.best
    if best is None or run.kind != "search":
        return "best failure that was kept"
    if not is_ranked_by_likelihood(run):
        return f"{'verified ' * best.verified}failure with the highest return"
    if is_inside_ranges(best, run.problem):
        has_severity = severity_in_words(best, run)
        return "worst failure that the search found" if has_severity else "first of equal failures"
    if likelier_kept(run):
        return "most likely verified failure" if best.verified else "failure that recurs best"
    return "most likely failure that the search found"


def likelier_in_words(run: RunData) -> list[str]:
    """A sentence or two for each known failure that is likelier than the best. Most have none."""
    remarks = unkept_in_words(run)
    if run.kind == "search" and (kept := likelier_kept(run)):
        remarks.insert(
            0,
            f"A likelier failure than this was kept, and a gate counts it. It is episode "
            f"{kept.episode}: {failure_in_words(kept, run)}.",
        )
    return remarks


def unkept_in_words(run: RunData) -> list[str]:
    """Of the known failures that are likelier than all that a search has kept."""
    if run.best is None or run.kind != "search":
        return []
    name, remarks = run.best.measure[0], []
    if (lost := likelier_not_kept(run)) is not None:
        remarks.append(
            f"The search met a likelier failure, with {name} "
            f"{lost if name == 'surprise' else -lost:.4g}, which its reward did not keep. "
            "The default reward keeps the likeliest."
        )
    if met := likelier_explained(run):
        remarks.append(
            f"Explaining met a likelier failure than the search's best: "
            f"{failure_in_words(met, run)}. To replay or export it, search on with run --from."
        )
    return remarks


def recurrence_in_words(failure: Failure) -> str:
    """To end a headline with. Empty if it failed again in every replay that it had."""
    if failure.recurrences == failure.replays:
        return ""
    if failure.recurrences:
        return f", which recurred in only {failure.recurrences} of {failure.replays} replays"
    if failure.replay_error is not None:
        return ", whose replay ended in an error"
    return f", which did not recur in {counted(failure.replays, 'replay')}"


def remarks_on(failure: Failure, run: RunData) -> list[str]:
    """What a table's row must add to the failure that a verdict names."""
    remarks = []
    if recurrence := recurrence_in_words(failure):
        remarks.append(f"It is a failure{recurrence}.")
    elif not failure.verified:
        remarks.append("It is not verified.")
    if failure in run.explained_failures:
        return [*remarks, "Explaining found it. The job's report leads with the search's best."]
    if run.best and failure is not run.best:
        remarks.append(
            f"It is episode {failure.episode}. The report leads with the {title_of(run)}."
        )
    return remarks + unkept_in_words(run)


def failure_in_words(failure: Failure, run: RunData | None = None) -> str:
    """With its `run`, one inside ranges is called so, and not given a surprise of 0."""
    kind = "a failure" if failure.verified else "an unverified failure"
    broken = f" of {', '.join(failure.violated)}" if failure.violated else ""
    name, value = failure.measure
    measure = f"with {name} {value:.4g}"
    if run is not None and is_inside_ranges(failure, run.problem):
        measure = ", with ".join(
            filter(None, ["inside the ranges", severity_in_words(failure, run)])
        )
    words = f"{kind}{broken} at step {failure.failure_index + 1}, {measure}"
    count = f" (it recurred in {failure.recurrences} of {counted(failure.replays, 'replay')})"
    return words + count * (failure.replays > 1 or failure.may_be_luck)
