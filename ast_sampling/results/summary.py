"""A run's findings in plain words."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.disturbances.logged import Logged
from ..core.episodes import EpisodeError
from ..core.wording import counted, listed
from .channels import Channel
from .ranges import (
    coverage_in_words,
    draws_in_words,
    frequency_in_words,
    frequency_name,
    has_ranges,
    is_inside_ranges,
    ranges_of,
    severity_in_words,
    untried_in_words,
)
from .run_data import Failure, RunData, departures
from .verdict import failure_in_words, judge, likeliest_failure

_MOST_CHANNELS, _MOST_RANGES = 3, 10
_STOPPED = {
    "time limit": "Stopped at the time limit.",
    "first failure": "Stopped at the first failure.",
    "unfinished": "The run is not finished.",
}


def summarise(result: RunData) -> str:
    if result.kind != "search" and (doubt := judge(result).doubt):
        kept = f"It keeps {counted(len(result.best_failures), 'failure')}."
        return "\n".join([f"{doubt.reason} {kept}", "", *next_steps(result)])
    paragraphs = [
        _errors(result),
        _verdict(result),
        coverage_in_words(result) + draws_in_words(result),
        _grid(result),
        _warnings(result),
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


def _grid(result: RunData) -> list[str]:
    if not result.settings.get("exact_grid"):
        return []
    count = counted(result.episodes - result.replays, "combination")
    part = f"the grid's {count}" if result.status == "finished" else f"the first {count}"
    return [f"Of {part}, each run once with no disturbance, {result.failures:,} failed."]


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


def _verdict(result: RunData) -> list[str]:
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
        f"at step {best.failure_index + 1} of {result.problem['horizon']}.",
        f"  {_replays(best, result)}",
    ]
    if best.violated:
        lines.append(f"  It breaks: {', '.join(best.violated)}.")
    if best.has_left_road:
        lines.append("  The ego leaves the road.")
    lines += _avoidable(best, result)
    if (verdict := judge(result)).doubt and verdict.outcome != "failed":
        lines.insert(0, f"{verdict.doubt.headline}.")
    if result.nominal_fails:
        lines.append(f"  WARNING: it {_fails_undisturbed(result)}")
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
    for what, law, values in _inputs(best, result):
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


def _fails_undisturbed(result: RunData) -> str:
    if ranges_of(result.problem["initial_state"]):
        return "fails even in the middle of the ranges, with no disturbance."
    return "fails with no disturbance at all. Check the scenario."


def _inside_the_ranges(best: Failure, result: RunData) -> str:
    law = result.problem["disturbance"]
    words = "It needs no disturbance. " * bool(law["names"] and not ranges_of(law))
    if best.return_:  # the reward has ranked them
        return f"{words}Ranges have no surprise. Its return is {best.return_:.5g}."
    if severity := severity_in_words(best, result):
        return f"{words}Ranges have no surprise, so severity ranks. This has {severity}."
    return f"{words}Ranges have no surprise, and nothing tells how severe a failure is."


def _inputs(failure: Failure, result: RunData) -> list[tuple[str, Tree, Floats]]:
    return [
        ("disturbance", result.problem["disturbance"], failure.actions),
        ("initial state", result.problem["initial_state"], failure.initial_state[None]),
    ]


def _doubts_of_the_log(result: RunData) -> list[str]:
    problem, doubts = result.problem, list[str | None]()
    for _, law, values in _inputs(result.best, result) if result.best else ():
        for column, own in enumerate(values.T if "logged" in law else ()):
            doubts.append(Channel(law, column, result.signals.time_step).beyond_the_log(own))
    for part, steps in (("disturbance", problem["horizon"]), ("initial_state", 1)):
        for record in filter(None, problem[part].get("logged", ())):
            doubts += Logged(**record).doubts(steps)
    return list(filter(None, dict.fromkeys(doubts)))


def _warnings(result: RunData) -> list[str]:
    lines = [] if result.irregularity is None else [f"WARNING: {result.irregularity}"]
    remarks = (*_doubts_of_the_log(result), _noise(result), _improvement(result))
    return lines + [remark for remark in remarks if remark]


def _noise(result: RunData) -> str:
    remarks = []
    if result.noise:
        remarks.append(f"The distance varies between repeats, with deviation {result.noise:.2g}.")
    best, likeliest = result.best, likeliest_failure(result.best_failures)
    if result.is_noisy and best and likeliest and likeliest.unlikeliness < best.unlikeliness:
        remarks.append(
            f"A gate also counts the likeliest that was met: {failure_in_words(likeliest, result)}."
        )
    return " ".join(remarks)


def _improvement(result: RunData) -> str:
    if not result.still_improving:
        return ""
    return (
        "The search was still improving when it ended: the last fifth of its episodes "
        f"{result.bests.late_gain()}. A larger budget may find more."
    )


def _replays(failure: Failure, result: RunData) -> str:
    if failure.replay_error is not None and not failure.verified:
        return f"Its replay ended in an error: {failure.replay_error.splitlines()[0]}"
    if failure.replays > 1:
        count = f"It failed again in {failure.recurrences} of {failure.replays} replays"
        if failure.verified:
            return f"{count}, a rate of {failure.rate:.0%}."
        return f"{count}, which does not show that it recurs half the time."
    if failure.may_be_luck and failure.recurrences:
        return "It failed again in one replay, which is too few for a noisy simulator."
    if failure.replays and result.is_study:  # which cannot know how fresh the simulator was
        return f"It {'failed' if failure.verified else 'did not fail'} again in a replay."
    if failure.verified:
        return "It failed again when replayed from its stored actions, in a fresh simulator."
    if failure.replays:
        return "It did not fail again when replayed in a fresh simulator."
    if result.irregularity is not None and result.status != "unfinished":
        return (
            "No fresh simulator can be had to replay it. Give Problem a function that builds one."
        )
    return "It has not been replayed yet."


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


class Headline(NamedTuple):
    tone: Literal["bad", "unsure", "clear"]
    text: str


def headline_of(result: RunData) -> Headline:
    verdict = judge(result)
    if verdict.outcome == "failed" and result.best is not None:
        kind = "a verified" if result.best.verified else "an unverified"
        where = " inside the ranges," * is_inside_ranges(result.best, result.problem)
        return Headline("bad", f"Found {kind} failure{where} at {moment_of(result.best, result)}")
    if verdict.doubt:
        return Headline("unsure", verdict.doubt.headline)
    return Headline("clear", f"No failure found in {counted(result.episodes, 'episode')}")


def caveats_of(result: RunData) -> list[str]:
    """What must not be missed by one who reads only the headline."""
    best = result.best
    caveats = {
        f"It {_fails_undisturbed(result)}": result.nominal_fails,
        _replays(best, result) if best else "": (
            best and best.replays and (result.is_noisy or not best.verified)
        ),
        str(result.irregularity): result.irregularity,
        **dict.fromkeys(_doubts_of_the_log(result), True),
        untried_in_words(result): True,
        _noise(result): True,
        _improvement(result): True,
        "A search that finds nothing proves nothing: the system may still fail.": best is None,
        f"{result.errors:,} of {counted(result.episodes, 'episode')} ended in an error, which is "
        "neither a pass nor a failure, and may hide one.": result.errors,
        "The run is not finished. This is what it has saved so far.": result.status == "unfinished",
        f"The search stopped at the {result.status}, before it had spent its budget.": (
            result.status in ("time limit", "first failure")
        ),
    }
    return [caveat for caveat, applies in caveats.items() if caveat and applies]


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


_COLOURS = {"bad": "#c2321f", "unsure": "#d99a00", "clear": "#1d8a9e"}
_MOST_FAILURES = 5


def result_html(result: RunData) -> str:
    tone, headline = headline_of(result)
    best = result.best
    broken = [f"It breaks: {', '.join(best.violated)}."] if best and best.violated else []
    causes = [error.message[:300] for error in result.saved_errors.values()]
    remarks = [*broken, *caveats_of(result), *(f"The first error: {each}" for each in causes[:1])]
    failures = [failure_row(each, result) for each in result.best_failures[:_MOST_FAILURES]]
    saved = "Nothing is saved. Pass out= to keep a run."
    if result.folder is not None:
        saved = f"Saved. For the full report: ast_sampling.write_report({str(result.folder)!r})"
    return (
        # The classes keep MathJax from reading a user's dollar signs as mathematics.
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="border-left: 4px solid {_COLOURS[tone]}; padding-left: 1em">'
        + _each("h4", [f"{result.problem['name']}: {headline}"])
        + _each("p", remarks)
        + _table([figures_of(result)])
        + _table(failures)
        + _each("small", [saved])
        + "</div>"
    )


def _table(rows: list[dict[str, str]]) -> str:
    if not rows:
        return ""
    body = "".join(f"<tr>{_each('td', row.values())}</tr>" for row in rows)
    head = f"<thead><tr>{_each('th', rows[0])}</tr></thead>"
    return f'<table cellpadding="5" style="text-align: right">{head}<tbody>{body}</tbody></table>'


def _each(tag: str, texts: Iterable[str]) -> str:
    markup = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
    return markup.encode(errors="replace").decode()  # a file's name may not be Unicode
