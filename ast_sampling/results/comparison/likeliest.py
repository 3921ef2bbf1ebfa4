"""What two sides' searches show: whether the likeliest failure got likelier, or one is new."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...analysis.modes import SAME_MODE
from ...core.arrays import Floats, Tree
from ...core.ranges import NO_SURPRISE
from ...core.wording import counted
from ..explanation import group_failures, open_explanation, signature_of
from ..headline import failure_in_words, likeliest_failure, unkept_in_words
from ..ranges import has_ranges
from ..result import Result
from ..run_data import Failure
from ..verdict import ENOUGH_EPISODES, untested_by
from .grids import compare_grids, has_only_grids
from .sides import Change, Side

_SLACK = 0.1  # of surprise, since a share of next to nothing is no tolerance
_STRAY = 3  # a failure this many times as surprising as the likeliest is mostly noise, of no kind
_EFFORT = ("solver", "solver_options", "budget", "episodes", "batch")
# So many failing draws leave half of an idle range empty once in 2,000 times.
_ENOUGH_TO_SPAN, _HALF_A_RANGE = 12, 3**0.5  # in standard deviations


class Searched(NamedTuple):
    """`is_blind` says that both sides fail where surprise ranks nothing, and so cannot fall."""

    change: Change
    before: Failure | None
    after: Failure | None
    notes: list[str]
    is_blind: bool = False


def compare_searches(old: Side, new: Side, tolerance: float, changes: list[str]) -> Searched:
    """`changes` are those that are known to have been made to the problem."""
    old = replace(old, counts_flukes=False)  # or one would hide a real failure that got likelier
    # Flukes are news if the old had none, or if they break another requirement.
    are_news = not old.flukes or any(not old.broken.issuperset(it.violated) for it in new.flukes)
    new = replace(new, counts_flukes=are_news)
    before, after = old.likeliest, new.likeliest
    notes = [
        f"{when} {_in_words(failure, side) if failure else 'no failure found'}."
        for when, failure, side in (("Before:", before, old), ("Now:   ", after, new))
    ]
    for which, side in (("old", old), ("new", new)):
        unkept = (each for run in side.searches for each in unkept_in_words(run))
        notes += [f"Not compared, in the {which}: {each}" for each in itertools.islice(unkept, 1)]
    change: Change = "new" if after else "better" if before else "same"
    is_blind = False
    if before and after:
        problem = new.searches[0].problem
        change, kinds = _trend(old, new, before, after, tolerance, changes)
        has_left = change == "better" and not _is_released_on_ranges(problem)
        is_blind = not has_left and _is_at_the_floor(before, problem, tolerance)
        notes += kinds
        was_not_sought = has_ranges(problem) and _is_released_on_ranges(old.searches[0].problem)
        if change == "likelier" and was_not_sought and _is_at_the_floor(after, problem, tolerance):
            notes.append("Release 0.1 did not try the ranges alone, so it may have missed this.")
            change = "likelier" if changes else "unknown"
    doubts = []
    if grids := compare_grids(old, new):
        change, is_blind = grids[0], False
        notes.append(grids[1])
    elif has_only_grids(new) and old.searches:
        doubts.append("The new is an exact grid, and the old is not the same one in full.")
    if old.searches and new.searches:
        now = new.searches[0].problem
        untested = untested_by(
            [before] if before else [], now["horizon"], now.get("requirements", {})
        )
        doubts += [f"In the new, {each}" for each in untested]
    old_judged, new_judged = (sum(run.judged for run in side.searches) for side in (old, new))
    if new_judged < min(ENOUGH_EPISODES, old_judged / 2):
        doubts.append(f"The new search judged only {counted(new_judged, 'disturbed episode')}.")
    if doubts and change not in ("new", "likelier"):
        change = "unknown"
    if not new.counts_flukes and (fluke := likeliest_failure(new.flukes)):
        notes.append(f"Left out, on both sides: what never recurred, as {_in_words(fluke, new)}.")
    old_steps, new_steps = (sum(run.steps for run in side.searches) for side in (old, new))
    if new_steps < old_steps / 2:
        notes.append(f"The new search had only {counted(new_steps, 'step')} to {old_steps:,}.")
    return Searched(change, before, after, notes + doubts, is_blind)


def _in_words(failure: Failure, side: Side) -> str:
    return failure_in_words(failure, side.searches[0])


def _is_released_on_ranges(problem: Tree) -> bool:
    """Release 0.1 did not store which laws are ranges, and often missed failures inside them."""
    laws = repr([problem[part]["law"] for part in ("initial_state", "disturbance")])
    return "'type': 'uniform'" in laws and not has_ranges(problem)


def _is_at_the_floor(failure: Failure, problem: Tree, tolerance: float) -> bool:
    """Whether no failure could count as likelier than this, however often it came."""
    may_have_ranges = has_ranges(problem) or _is_released_on_ranges(problem)
    floor = _SLACK / (1 - tolerance) if may_have_ranges else NO_SURPRISE
    return failure.surprise is not None and failure.surprise <= floor


def _trend(
    old: Side, new: Side, then: Failure, now: Failure, tolerance: float, changes: list[str]
) -> tuple[Change, list[str]]:
    """For a scenario that fails on both sides. With it comes a note on each new kind."""
    before, after, problem = then.unlikeliness, now.unlikeliness, new.searches[0].problem
    is_same_search = new.efforts(*_EFFORT, "seed") <= old.efforts(*_EFFORT, "seed")
    is_same_effort = new.efforts(*_EFFORT) == old.efforts(*_EFFORT)
    is_only_reseeded = is_same_effort and not is_same_search and not changes
    margin = tolerance * (2 if is_only_reseeded else 1) * abs(before) + _SLACK
    if any(_is_at_the_floor(each, problem, tolerance) for each in (then, now)):
        kinds = _new_in_the_ranges(old, new)
    else:
        kinds = [(each, "") for each in _new_kinds(old, new, after)]
    has_new_kind, notes = False, []
    for failure, place in kinds:
        # A search dwells on the likeliest kinds, and another seed may favour others.
        is_beyond_old = failure.unlikeliness > before + margin and not failure.violated
        may_be_chance = not is_same_search and (is_beyond_old or not changes)
        has_new_kind |= not may_be_chance
        excuse = ", which the old search may just have missed" if may_be_chance else ""
        notes.append(f"A new kind: {_in_words(failure, new)}{place}{excuse}.")
    if after < before - margin:
        return "likelier", notes
    return "new" if has_new_kind else "better" if after > before + margin else "same", notes


def _new_in_the_ranges(old: Side, new: Side) -> list[tuple[Failure, str]]:
    """With no disturbance to tell kinds apart: another requirement, or another place."""
    kinds, broken = [], old.broken
    for failure in sorted(new.failures, key=lambda each: each.unlikeliness):
        if not broken.issuperset(failure.violated):
            kinds.append((failure, ""))
            broken |= set(failure.violated)
    law = new.searches[0].problem["initial_state"]
    drawn = max((run.draws.counts.failures for run in old.searches if run.draws), default=0)
    is_whole = all(run.history_extent.episodes >= run.episodes for run in old.searches)
    is_alike = law["names"] == old.searches[0].problem["initial_state"]["names"]
    if drawn < _ENOUGH_TO_SPAN or not (is_whole and is_alike and "is_flat" in law):
        return kinds
    histories = [run.history for run in old.searches]
    known = np.vstack([each.initial_states[each.outcomes == "failed"] for each in histories])
    low, high, reach = known.min(axis=0), known.max(axis=0), _HALF_A_RANGE * np.array(law["scale"])
    for failure in new.failures:
        state = failure.initial_state
        is_far = (np.maximum(low - state, state - high) > reach) & law["is_flat"]
        if is_far.any() and failure.unlikeliness <= _SLACK:
            at = int(is_far.argmax())
            place = (
                f", where {law['names'][at]} is {state[at]:.4g} (it was {low[at]:.4g} to "
                f"{high[at]:.4g} in all the old failures)"
            )
            return [*kinds, (failure, place)]
    return kinds


def _new_kinds(old: Side, new: Side, least_surprise: float) -> list[Failure]:
    """The likeliest of each kind of failure that is like none of the old ones."""
    then, now = old.searches[0].problem, new.searches[0].problem
    explained = [each for run in old.searches for each in _explained(run.folder)]
    before = explained + [each for run in old.searches for each in run.best_failures]
    # Only each kind's likeliest, since a rough one also pushes channels that play no part.
    known = [(each, _signature(each, old.searches[0])) for each in _leaders(before, then, now)]
    broken = {name for each in before for name in each.violated}
    limit = _STRAY * abs(least_surprise) + _SLACK
    found = [
        each
        for each in new.failures
        if each.unlikeliness <= limit or not broken.issuperset(each.violated)
    ]
    if explained:  # Explaining meets modes that a search does not keep, so both sides need it.
        found += [each for run in new.searches for each in _explained(run.folder)]
    kinds = []
    for leader in _leaders(found, now, then):
        signature = _signature(leader, new.searches[0])
        if not any(
            signature @ other >= SAME_MODE and set(leader.violated) <= set(like.violated)
            for like, other in known
        ):
            kinds.append(leader)
    return kinds


def _leaders(failures: list[Failure], problem: Tree, other: Tree) -> list[Failure]:
    """The likeliest of each kind, with each range at its middle: where it lies there is chance."""

    def centred(values: Floats, part: str) -> Floats:
        # A run of release 0.1 does not say which are ranges, but the other side may.
        laws = [each[part] for each in (problem, other) if "is_flat" in each[part]]
        names = {name for it in laws for name in np.array(it["names"])[it["is_flat"]]}
        is_flat = [name in names for name in problem[part]["names"]]
        return np.where(is_flat, problem[part]["mode"], values) if names else values

    moved = [
        replace(
            each,
            initial_state=centred(each.initial_state, "initial_state"),
            actions=centred(each.actions, "disturbance"),
        )
        for each in sorted(failures, key=lambda each: each.unlikeliness)
    ]
    return [leader for leader, *_ in group_failures(moved, problem)]


def _signature(failure: Failure, run: Result) -> Floats:
    """Without a fixed initial state, whose length may differ between runs."""
    initial = run.problem["initial_state"]
    return signature_of(failure, run.problem)[0 if initial["searched"] else len(initial["mode"]) :]


def _explained(folder: Path | None) -> list[Failure]:
    explanation = None if folder is None else open_explanation(folder)
    return [mode.failure for mode in explanation.modes] if explanation else []
