"""What limits a run's answer, in plain words, for its summary, its page and a notebook."""

from ..core.arrays import Floats, Tree
from ..core.disturbances.logged import Logged
from ..core.wording import counted
from .channels import Channel
from .headline import likelier_in_words
from .ranges import ranges_of, untried_in_words
from .run_data import Failure, RunData


def caveats_of(result: RunData) -> list[str]:
    """What must not be missed by one who reads only the headline."""
    best = result.best
    caveats = {
        f"It {fails_undisturbed(result)}": result.nominal_fails,
        replays_in_words(best, result) if best else "": (
            best and best.replays and (result.is_noisy or not best.verified)
        ),
        str(result.irregularity): result.irregularity,
        **dict.fromkeys(_doubts_of_the_log(result), True),
        untried_in_words(result): True,
        **dict.fromkeys(likelier_in_words(result), True),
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


def warnings_of(result: RunData) -> list[str]:
    """Those caveats that a summary's other paragraphs do not hold."""
    lines = [] if result.irregularity is None else [f"WARNING: {result.irregularity}"]
    remarks = (
        *_doubts_of_the_log(result),
        *likelier_in_words(result),
        _noise(result),
        _improvement(result),
    )
    return lines + [remark for remark in remarks if remark]


def fails_undisturbed(result: RunData) -> str:
    if ranges_of(result.problem["initial_state"]):
        return "fails even in the middle of the ranges, with no disturbance."
    return "fails with no disturbance at all. Check the scenario."


def inputs_with_laws(failure: Failure, result: RunData) -> list[tuple[str, Tree, Floats]]:
    return [
        ("disturbance", result.problem["disturbance"], failure.actions),
        ("initial state", result.problem["initial_state"], failure.initial_state[None]),
    ]


def _doubts_of_the_log(result: RunData) -> list[str]:
    problem, doubts = result.problem, list[str | None]()
    for _, law, values in inputs_with_laws(result.best, result) if result.best else ():
        for column, own in enumerate(values.T if "logged" in law else ()):
            doubts.append(Channel(law, column, result.signals.time_step).beyond_the_log(own))
    for part, steps in (("disturbance", problem["horizon"]), ("initial_state", 1)):
        for record in filter(None, problem[part].get("logged", ())):
            doubts += Logged(**record).doubts(steps)
    return list(filter(None, dict.fromkeys(doubts)))


def _noise(result: RunData) -> str:
    if not result.noise:
        return ""
    return f"The distance varies between repeats, with deviation {result.noise:.2g}."


def _improvement(result: RunData) -> str:
    if not result.still_improving:
        return ""
    return (
        "The search was still improving when it ended: the last fifth of its episodes "
        f"{result.bests.late_gain()}. A larger budget may find more."
    )


def replays_in_words(failure: Failure, result: RunData) -> str:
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
