"""A run's findings in plain words, for the terminal."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.episodes import EpisodeError
from ..core.wording import counted, listed
from .caveats import fails_undisturbed, inputs_with_laws, replays_in_words, warnings_of
from .channels import Channel
from .headline import recurrence_in_words, title_of
from .ranges import (
    coverage_in_words,
    draws_in_words,
    grid_in_words,
    has_ranges,
    is_inside_ranges,
    ranges_of,
    severity_in_words,
)
from .run_data import Failure, RunData, departures
from .verdict import judge

_MOST_CHANNELS, _MOST_RANGES = 3, 10
_STOPPED = {
    "time limit": "Stopped at the time limit.",
    "first failure": "Stopped at the first failure.",
    "unfinished": "The run is not finished.",
}


def summarise(result: RunData, happened: str | None = None) -> str:
    """`happened` says what happened in its best failure."""
    if result.kind != "search" and (doubt := judge(result).doubt):
        kept = f"It keeps {counted(len(result.best_failures), 'failure')}."
        return "\n".join([f"{doubt.reason} {kept}", "", *next_steps(result)])
    paragraphs = [
        _errors(result),
        _verdict(result, happened),
        coverage_in_words(result) + draws_in_words(result),
        grid_in_words(result),
        warnings_of(result),
        _cost(result),
        next_steps(result),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def is_resumable(result: RunData) -> bool:
    """A run whose loop was an outside learner's is not."""
    return result.settings["solver"] not in ("garage", "gymnasium")


def error_causes(errors: Mapping[int, EpisodeError]) -> Counter[str]:
    """How many have each message."""
    return Counter(error.message.partition("\n")[0][:200] for error in errors.values())


def _errors(result: RunData) -> list[str]:
    if not result.errors:
        return []
    causes = error_causes(result.saved_errors)
    among = f" (of the first {causes.total()})" if causes.total() < result.errors else ""
    return [
        f"ERRORS: {result.errors:,} of {counted(result.episodes, 'episode')} ended in an error. "
        "An error is neither a pass nor a failure, and may hide one.",
        *(f"  {count}{among}: {message}" for message, count in causes.most_common(3)),
    ]


def _verdict(result: RunData, happened: str | None) -> list[str]:
    name, best = result.problem["name"], result.best
    if best is None:
        lines = [f"No failure of {name} was found. That does not prove that it cannot fail."]
        if doubt := judge(result).doubt:
            lines.insert(0, f"{doubt.headline}.")
            if doubt.outcome == "error" and not (result.errors or result.irregularity):
                lines.insert(1, doubt.reason)
        if result.closest_distance is not None:
            lines.append(
                f"The closest episode came within a distance of {result.closest_distance:.4g}."
            )
        if not result.problem["disturbance"]["names"]:
            lines.append("Only the initial state was searched: the problem has no disturbance.")
        return lines
    is_inside = is_inside_ranges(best, result.problem)
    lines = [
        f"Found {'a verified' if best.verified else 'an UNVERIFIED'} failure of {name}"
        f"{' inside the ranges' * is_inside}, "
        f"at step {best.failure_index + 1} of {result.problem['horizon']}"
        f"{recurrence_in_words(best)}.",
        *([f"  {happened}"] if happened else []),
        f"  It is episode {best.episode}, the {title_of(result)}.",
        f"  {replays_in_words(best, result)}",
    ]
    lines += _avoidable(best, result)
    if (verdict := judge(result)).doubt and verdict.outcome != "failed":
        lines.insert(0, f"{verdict.doubt.headline}.")
    if result.nominal_fails:
        lines.append(f"  WARNING: it {fails_undisturbed(result)}")
    if best.surprise is None:
        return [*lines, f"  Log-likelihood {best.log_likelihood:.5g}."]
    if is_inside:
        lines.append(f"  {_inside_the_ranges(best, result)}")
    else:
        scale = "lower is likelier, 0 is undisturbed"
        if has_ranges(result.problem):
            scale = "that of the disturbance that remains: the ranges have none"
        lines.append(
            f"  Surprise {best.surprise:.4g} ({scale}); "
            f"log-likelihood {best.log_likelihood:.5g}; return {best.return_:.5g}."
        )
    for what, law, values in inputs_with_laws(best, result):
        lines += _largest(what, law, values, result.signals.time_step)
    return lines


def _avoidable(best: Failure, result: RunData) -> list[str]:
    if best.avoidable is None:
        return []
    outcome = "avoids it" if best.avoidable else "collides too"
    caveat = (
        "" if best.reference_applies else ", by analogy: the model does not cover this encounter"
    )
    lines = [f"  UN R157's careful and competent driver {outcome}{caveat}."]
    if len(stored := [each for each in result.best_failures if each.avoidable is not None]) > 1:
        count = sum(bool(each.avoidable) for each in stored)
        judged = " that are judged" * (len(stored) < len(result.best_failures))
        lines[0] += f" That driver avoids {count} of the {len(stored)} stored failures{judged}."
    return lines


def _inside_the_ranges(best: Failure, result: RunData) -> str:
    law = result.problem["disturbance"]
    words = "It needs no disturbance. " * bool(law["names"] and not ranges_of(law))
    if best.return_:  # the reward has ranked them
        return f"{words}Ranges have no surprise. Its return is {best.return_:.5g}."
    if severity := severity_in_words(best, result):
        return f"{words}Ranges have no surprise, so severity ranks. This has {severity}."
    return f"{words}Ranges have no surprise, and nothing tells how severe a failure is."


def _largest(what: str, law: Tree, values: Floats, time_step: float | None) -> Iterator[str]:
    """The channels that carry most of the departure from the undisturbed episode."""
    spreads, ranges = departures(values, law), ranges_of(law)
    shares = (spreads**2).sum(axis=0)
    if ranges and len(values) == 1:  # their middle is no more usual than the rest
        named = [
            f"{it.name} is {it.precisely(values[0, it.column])}" for it in ranges[:_MOST_RANGES]
        ]
        more = [f"{len(ranges) - len(named)} more vary"] * (len(ranges) > len(named))
        yield f"  In the {what}, {listed(named + more)}."
        shares[[each.column for each in ranges]] = 0
    channels = [Channel(law, column, time_step) for column in np.argsort(-shares).tolist()]
    # One step of a discrete channel may decide, however little it weighs beside the others.
    discrete = [each for each in channels if each.levels and shares[each.column]]
    total = shares.sum()
    others = [
        it for it in channels if not it.levels and shares[it.column] > max(0.05 * total, 1e-12)
    ]
    for channel in discrete[:_MOST_CHANNELS]:
        own = values[:, channel.column]
        words = channel.bursts(own) if len(own) > 1 else channel.value(own[0])
        yield f"  In the {what}, {channel.name} is {words}."
    for channel in others[:_MOST_CHANNELS]:
        step = np.abs(spreads[:, channel.column]).argmax()
        spread = f"{abs(spreads[step, channel.column]):.2g} times its usual spread"
        mode, scale = (law[part][channel.column] for part in ("mode", "scale"))
        spread += f" from {mode:g}" if abs(mode) > 0.05 * scale else ""
        value = channel.precisely(values[step, channel.column], 3)
        if channel.column in (each.column for each in ranges):
            spread = "inside its range"
        yield f"  In the {what}, {channel.name} reaches {value}, {spread}."


def _cost(result: RunData) -> list[str]:
    lines = [
        f"The solver {result.settings['solver']} ran {counted(result.steps, 'step')} in "
        f"{counted(result.episodes, 'episode')} and {result.seconds:.1f} s."
    ]
    if result.first_failure_step is not None:
        lines.append(
            f"It met {counted(result.failures, 'failure')}, the first after "
            f"{counted(result.first_failure_step, 'step')}. This count is no probability."
        )
    if result.ruled_out:
        lines.append(f"The validity rule ruled out {counted(result.ruled_out, 'episode')}.")
    if result.repeated_episodes:
        lines.append(
            f"Outside the budget it also repeated {counted(result.repeated_episodes, 'episode')}, "
            "after crashes or to tell why one differed."
        )
    if result.history_extent.megabytes and (
        shortfall := result.history_extent.shortfall(result.episodes)
    ):
        lines.append(shortfall)
    return [*lines, _STOPPED[result.status]] if result.status in _STOPPED else lines


def next_steps(result: RunData) -> list[str]:
    if result.folder is None:
        return ["Nothing is saved. Pass out= to keep a run."]
    here = Path.cwd()
    is_inside = here in result.folder.parents and not result.folder.relative_to(here).parts[
        0
    ].startswith("-")
    shown = str(result.folder.relative_to(here) if is_inside else result.folder)

    def command(name: str, option: str = "") -> str:
        if result.problem["reference"] is None:  # the problem exists only in Python
            argument = f", {option.lstrip(' -')}=True" if option else ""
            return f"ast_sampling.{name}({shown!r}, problem=problem{argument})"
        return f"ast-sampling {name} {shlex.quote(shown)}{option}"

    lines = [f"Saved in {shown}"]
    if result.is_study and result.status == "unfinished":
        return [*lines, f"Go on with it:     ast-sampling ask {shlex.quote(shown)}"]
    if result.problem["simulator"] is None:
        return lines
    if result.best is not None:
        lines.append(f"Replay it:         {command('replay')}")
    if result.errors:
        lines.append(f"Replay the errors: {command('replay', ' --errors')}")
    if result.status in ("unfinished", "time limit") and is_resumable(result):
        lines.append(f"Resume it:         {command('resume')}")
    return lines
