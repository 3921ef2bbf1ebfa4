"""The one rule by which campaigns, assertions and comparisons judge a run."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from ..core.errors import InputError
from ..core.options import Options
from .result import Result
from .run_data import Failure
from .summary import counted

Verdict: TypeAlias = Literal["passed", "failed", "error", "unfinished"]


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


def judge(
    run: Result, surprise_below: float | None, max_errors: int, fault: str | None = None
) -> tuple[Verdict, str]:
    """The verdict, and its reason. `fault` is what stopped the run, if something did."""
    failure = likeliest_failure(run.best_failures)
    if failure is not None and (
        surprise_below is None or failure.surprise is None or failure.surprise < surprise_below
    ):
        return "failed", f"Found {failure_in_words(failure)}."
    if doubt := reason_to_doubt(run, max_errors, fault):
        return doubt
    if failure is None:
        return "passed", "No failure was found."
    return "passed", f"The likeliest found is {failure_in_words(failure)}."


def reason_to_doubt(
    run: Result, max_errors: int, fault: str | None = None
) -> tuple[Verdict, str] | None:
    """Why the run cannot pass, whatever it found."""
    first = next(iter(run.saved_errors.values()), None)
    if first is not None and (fault or run.errors > max_errors):
        count = "Episodes" if run.status == "unfinished" else counted(run.errors, "episode")
        cause = f"{count} ended in an error. The first: {first.message}\n{first.traceback}"
        return "error", cause.rstrip()
    if fault:
        return "error", fault
    if run.status == "unfinished":
        return "unfinished", "The run is not finished."
    if run.ruled_out + run.errors >= run.episodes:
        return "error", "Every episode was ruled out, so nothing was tested."
    return None


def likeliest_failure(failures: Iterable[Failure]) -> Failure | None:
    """Verified or not, and whichever reward the search followed."""
    return min(failures, key=lambda each: each.unlikeliness, default=None)


def failure_in_words(failure: Failure) -> str:
    kind = "a failure" if failure.verified else "an unverified failure"
    broken = f" of {', '.join(failure.violated)}" if failure.violated else ""
    name, value = failure.measure
    return f"{kind}{broken} at step {failure.failure_index + 1}, with {name} {value:.4g}"


def exit_status_of(verdicts: Iterable[Verdict]) -> int:
    met = set(verdicts)
    return 1 if "failed" in met else 0 if met <= {"passed"} else 3
