"""A run's headline, figures and rows, for its page and a notebook."""

from typing import Literal, NamedTuple

from ..core.wording import counted
from .caveats import caveats_of as caveats_of
from .headline import recurrence_in_words
from .ranges import (
    combinations_of,
    frequency_in_words,
    frequency_name,
    has_ranges,
    is_inside_ranges,
    severity_in_words,
)
from .run_data import Failure, RunData
from .verdict import judge


class Headline(NamedTuple):
    tone: Literal["bad", "unsure", "clear"]
    text: str


def headline_of(result: RunData) -> Headline:
    verdict = judge(result)
    if verdict.outcome == "failed" and result.best is not None:
        kind = "a verified" if result.best.verified else "an unverified"
        where = " inside the ranges," * is_inside_ranges(result.best, result.problem)
        when = moment_of(result.best, result) + recurrence_in_words(result.best)
        return Headline("bad", f"Found {kind} failure{where} at {when}")
    if verdict.doubt:
        return Headline("unsure", verdict.doubt.headline)
    if grid := combinations_of(result):
        return Headline("clear", f"No failure in {grid}, with no disturbance")
    return Headline("clear", f"No failure found in {counted(result.episodes, 'episode')}")


def figures_of(result: RunData) -> dict[str, str]:
    best, figures = result.best, {}
    if best is not None:
        if not is_inside_ranges(best, result.problem):
            figures[f"{measure_name(best)} of the best"] = measure_of(best)
        elif severity := severity_in_words(best, result):
            figures["the worst inside the ranges"] = severity
        if result.is_noisy and best.replays > 1:
            figures["its rate of recurrence"] = f"{best.rate:.0%}"
    elif result.closest_distance is not None:
        figures["closest distance"] = f"{result.closest_distance:.4g}"
    if result.draws is not None and has_ranges(result.problem):
        figures[frequency_name(result.problem)] = frequency_in_words(result.draws.counts)
    counts = {
        "simulator steps": result.steps,
        "episodes": result.episodes,
        "steps to first failure": result.first_failure_step,
        "failures met (no probability)": result.failures,
        "ruled out": result.ruled_out or None,
        "errors": result.errors,
    }
    return figures | {name: f"{count:,}" for name, count in counts.items() if count is not None}


def failure_row(failure: Failure, result: RunData) -> dict[str, str]:
    replays = f"{failure.recurrences} of {failure.replays}" if failure.replays else "not replayed"
    replays += "" if failure.replay_error is None else ", with an error"
    measures = {measure_name(failure): measure_of(failure)}
    if is_inside_ranges(failure, result.problem):
        measures = {measure_name(failure): "inside the ranges"}
    if has_ranges(result.problem):
        measures["severity"] = severity_in_words(failure, result) or "unknown"
    return {
        "episode": str(failure.episode),
        **measures,
        "return": f"{failure.return_:.5g}",
        "fails at": moment_of(failure, result),
        "replays that fail": replays,
    }


def measure_name(failure: Failure) -> str:
    return failure.measure[0]


def measure_of(failure: Failure) -> str:
    return f"{failure.measure[1]:.4g}"


def moment_of(failure: Failure, result: RunData) -> str:
    step, time_step = failure.failure_index + 1, result.signals.time_step
    return f"step {step:,}" if time_step is None else f"{step * time_step:g} s (step {step:,})"
