"""Where one failure is disturbed, and the sentence that says so.

A sentence tells what one episode did. It names a region only where episodes were run across it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from ..analysis.intervals import FailingInterval
from ..analysis.simplify import windows
from ..core.arrays import Floats, Tree
from ..core.wording import counted, listed
from .channels import Channel
from .headline import is_ranked_by_likelihood
from .ranges import (
    has_ranges,
    interval_in_words,
    is_inside_ranges,
    ranges_of,
    rounded,
    severity_in_words,
    unjudged_in_words,
)
from .run_data import Failure, RunData

_MOST_CHANNELS, _MOST_WINDOWS, _MOST_PARAMETERS = 6, 3, 10  # that a sentence spells out
_RIPPLE = 0.1  # of a course's span: a step back that a rise or a fall may hold


@dataclass(frozen=True, eq=False)
class Cause:
    """One channel over one window of time, or one channel of the initial state.

    Attributes:
        first_step, last_step: Rows of `actions`, both included. None for the initial state.
        values: One a step, in the simulator's units.
    """

    channel: str
    unit: str
    first_step: int | None
    last_step: int | None
    values: Floats


def causes_of(failure: Failure, run: RunData) -> list[Cause]:
    """Where `failure` is disturbed: in the initial state, and then channel by channel."""
    causes: list[Cause] = []
    if not run.problem["disturbance"]["has_mode"]:
        return causes
    for part, values in (
        ("initial_state", failure.initial_state[None]),
        ("disturbance", failure.actions),
    ):
        law = run.problem[part]
        for window in windows(values - np.array(law["mode"])):
            first, last = (window.start, window.stop - 1) if part == "disturbance" else (None, None)
            name, unit = law["names"][window.column], law["units"][window.column]
            causes.append(Cause(name, unit, first, last, values[window.cells].copy()))
    return causes


def inputs_with(causes: list[Cause], failure: Failure, run: RunData) -> tuple[Floats, Floats]:
    """The initial state and actions of `failure`, with the values of `causes` in their places."""
    state, actions = failure.initial_state.copy(), failure.actions.copy()
    for each in causes:
        if each.first_step is None:
            state[run.problem["initial_state"]["names"].index(each.channel)] = each.values[0]
        else:
            column = run.problem["disturbance"]["names"].index(each.channel)
            actions[each.first_step :][: len(each.values), column] = each.values
    return state, actions


def standing(failure: Failure, run: RunData, simplified: Failure | None = None) -> str:
    """Empty unless the problem has ranges, where a surprise alone would mislead.

    A mode's sentence is about `simplified`, so it says which figure is whose.
    """
    if not has_ranges(run.problem) or failure.surprise is None:
        return ""
    if not is_inside_ranges(failure, run.problem):
        surprise, simple = f"{failure.surprise:.4g}", f"{(simplified or failure).surprise:.4g}"
        surprise += f" ({simple} as simplified)" * (simple != surprise)
        return f"Inside the ranges, the disturbance that remains has surprise {surprise}."
    if not (severity := severity_in_words(failure, run)):
        return "Inside the ranges."
    where = [
        f"{each.name} {each.precisely(failure.initial_state[each.column])}"
        for each in ranges_of(run.problem["initial_state"])
    ]
    at = f", at {listed(where)}" if 0 < len(where) <= _MOST_PARAMETERS else ""
    which = "The worst that was met" if is_ranked_by_likelihood(run) else "The one that ranks first"
    if run.best and failure.episode == run.best.episode:  # explaining may have met a worse
        which = "The run's best failure"
    return f"Inside the ranges. {which} has {severity}{at}."


def sentence(
    failure: Failure,
    causes: list[Cause],
    run: RunData,
    intervals: Sequence[FailingInterval] = (),
    is_only_mode: bool = True,
) -> str:
    """Without ranges it tells of the one episode alone, and `where_it_holds` follows it."""
    if not has_ranges(run.problem):
        return _opening(failure, causes, run, [])
    law = run.problem["initial_state"]
    flat = [each.name for each in ranges_of(law)]
    others = [it for it in causes if it.first_step is not None or it.channel not in flat]
    if len(intervals) == 1 and flat == [intervals[0].parameter]:
        return _of_one_range(failure, others, run, intervals[0], is_only_mode)
    # Side by side, intervals would read as a box, whose corners may survive. So this names a point,
    # with its ranges that are in their middle too, which is no more usual than the rest.
    moved = {it.channel for it in causes if it.first_step is None}
    named = sorted(flat, key=lambda name: name not in moved)[:_MOST_PARAMETERS] if causes else []
    point = [f"the initial {name} is {_held(law, name, failure)}" for name in flat if name in named]
    if named and len(flat) > len(named):
        point.append(f"{counted(len(flat) - len(named), 'more range')} as in that episode")
    return " ".join([_opening(failure, others, run, point), *where_it_holds(intervals)])


def _of_one_range(
    failure: Failure, causes: list[Cause], run: RunData, interval: FailingInterval, is_only: bool
) -> str:
    """No other parameter varies, so the interval is a tested region, and stands for the point."""
    name, own = interval.parameter, interval_in_words(interval)
    if not is_only:  # or another mode's stretch would be named as this one's
        own = interval_in_words(replace(interval, others=[]))
        if interval.categories:
            own = _held(run.problem["initial_state"], name, failure)
    if interval.is_everywhere:
        words = [_opening(failure, causes, run, []), *where_it_holds([interval])]
        return " ".join(words)
    words = [_opening(failure, causes, run, [f"the initial {name} is {own}"])]
    if own != interval_in_words(interval):
        words.append(f"In all, it fails where {name} is {interval_in_words(interval)}.")
    return " ".join(words + unjudged_in_words(interval))


def where_it_holds(intervals: Sequence[FailingInterval]) -> list[str]:
    """Each was found with all other inputs held, so it says nothing of two that move together."""
    if not intervals:
        return []
    cases = [
        f"at every tested value of {each.parameter}"
        if each.is_everywhere
        else f"if the initial {each.parameter} is {interval_in_words(each)}"
        for each in intervals
    ]
    if len(cases) == 1:
        words = [f"With all else held, it still fails {cases[0]}."]
    else:
        words = [
            f"With only one of these moved, it still fails {', or '.join(cases)}.",
            "With several moved at once it may not.",
        ]
    return words + [words for each in intervals for words in unjudged_in_words(each)]


def _held(law: Tree, name: str, failure: Failure) -> str:
    channel = Channel(law, law["names"].index(name))
    value = float(failure.initial_state[channel.column])
    words = channel.precisely(value)
    return "about " * (not channel.levels and float(words.split()[0]) != value) + words


def _opening(failure: Failure, causes: list[Cause], run: RunData, spans: list[str]) -> str:
    broken = [f'"{name}"' for name in failure.violated]
    outcome = f"It breaks {listed(broken)}" if broken else "It fails"
    if run.problem["horizon"] > 1 and not spans:  # over which the moment may change
        time_step, steps = run.signals.time_step, failure.failure_index + 1
        outcome += f" at step {steps}" if time_step is None else f" at {steps * time_step:g} s"
    if not run.problem["disturbance"]["has_mode"]:
        return f"{outcome} under these seeds."
    if not (causes or spans):
        where = "in the middle of the ranges" if has_ranges(run.problem) else ""
        return f"{outcome} {where or 'with no disturbance at all'}."
    if spans and run.problem["disturbance"]["names"] and not causes:
        outcome += " with no disturbance"
    clauses = [str(it) for it in sorted(_clauses(causes, run), key=lambda it: -it.strength)]
    if len(clauses) > _MOST_CHANNELS + 1:
        clauses[_MOST_CHANNELS:] = [f"{len(clauses) - _MOST_CHANNELS} more channels are disturbed"]
    return f"{outcome} when {listed(spans + clauses, ', and ')}."


def roundings(causes: list[Cause], run: RunData) -> Iterator[list[Cause]]:
    """Steady causes in a sentence's digits: the nearest, and then the next further from rest.

    A simplified failure lies on the edge of failing, so its rounded values may survive.
    """
    clauses = _clauses(causes, run)
    if all(each.is_steady for each in clauses) and not all(each.is_exact for each in clauses):
        for is_outward in (False, True):
            yield [cause for each in clauses for cause in each.rounded(is_outward)]


def _clauses(causes: list[Cause], run: RunData) -> list["_Clause"]:
    by_channel = itertools.groupby(causes, lambda each: (each.channel, each.first_step is None))
    return [_Clause(list(own), run) for _, own in by_channel]


class _Clause:
    """The causes in one channel."""

    def __init__(self, causes: list[Cause], run: RunData) -> None:
        self._causes, self._run = causes, run
        self._name, self._is_initial = causes[0].channel, causes[0].first_step is None
        law = run.problem["initial_state" if self._is_initial else "disturbance"]
        column = law["names"].index(self._name)
        self._channel = Channel(law, column, run.signals.time_step)
        self._values = np.concatenate([each.values for each in causes])
        gaps = np.abs(self._values - law["mode"][column])
        # Rounded, so that channels that are about as strong stay in their order.
        self.strength = round(np.linalg.norm(gaps) / law["scale"][column])
        # Enough to tell 101,325.4 Pa from an undisturbed 101,325 Pa.
        self._digits = 3 + max(0, int(np.log10(1 + abs(law["mode"][column]) / gaps.max())))

    @property
    def is_steady(self) -> bool:
        """Whether one number tells each window."""
        return bool(self._channel.levels) or all(self._is_flat(it.values) for it in self._causes)

    @property
    def is_exact(self) -> bool:
        return bool(self._channel.levels) or all(self._is_round(it.values) for it in self._causes)

    def rounded(self, is_outward: bool) -> Iterator[Cause]:
        rest = self._channel.law["mode"][self._channel.column]
        for cause in self._causes:
            peak = self._peak(cause.values)
            value = float(self._number(peak))
            if is_outward:
                value = rounded(peak, self._digits, ROUND_CEILING if peak > rest else ROUND_FLOOR)
            values = cause.values if self._channel.levels else np.full_like(cause.values, value)
            yield replace(cause, values=values)

    def _is_flat(self, values: Floats) -> bool:
        return self._number(values.min()) == self._number(values.max())

    def _is_round(self, values: Floats) -> bool:
        return bool((values == float(self._number(values[0]))).all())

    def _peak(self, values: Floats) -> float:
        rest = self._channel.law["mode"][self._channel.column]
        return float(values[np.abs(values - rest).argmax()])

    def __str__(self) -> str:
        name, causes, course = self._name, self._causes, self._course(self._values)
        if self._is_initial:
            return f"the initial {name} {course}"
        if self._run.problem["horizon"] == 1:
            return f"{name} {course}"
        if self._channel.levels:
            values = np.full(
                self._run.problem["horizon"], self._channel.law["mode"][self._channel.column]
            )
            for each in causes:
                values[each.first_step :][: len(each.values)] = each.values
            return f"{name} is {self._channel.bursts(values)}"
        if len(causes) > _MOST_WINDOWS:
            if not course.startswith("is "):
                course = f"takes uneven values, {self._mean_and_peak(self._values)},"
            return f"{name} {course} in {len(causes)} windows {self._span(causes[0], causes[-1])}"
        return f"{name} {', then '.join(map(self._window, causes))}"

    def _window(self, cause: Cause) -> str:
        course, span = self._course(cause.values), self._span(cause, cause)
        return f"{course} {span if course.startswith('is ') else span.replace('from', 'over')}"

    def _course(self, values: Floats) -> str:
        """What these very values do. Their least and greatest alone would read as a region."""
        if self._channel.levels:
            return f"is {self._channel.value(values[0])}"
        if self._is_flat(values):
            return f"is {'about ' * (not self._is_round(values))}{self._amount(values[0])}"
        if not (turns := _turns(values)):
            return f"wavers, {self._mean_and_peak(values)},"
        first, *later = values[turns]
        verbs = ["rises" if gain > 0 else "falls" for gain in np.diff(values[turns])]
        if any(a == b for a, b in itertools.pairwise(map(self._number, values[turns]))):
            return f"is about {self._amount(values.mean())}"
        words = f"{verbs[0]} from {self._number(first)} to "
        if len(later) > 1:
            words += f"{self._number(later[0])} and {verbs[1]} to "
        return words + self._amount(later[-1])

    def _mean_and_peak(self, values: Floats) -> str:
        # What swings to and fro leaves a mean that is only rounding.
        is_balanced = abs(values.mean()) < 1e-6 * np.abs(values).max()
        mean = self._number(0 if is_balanced else values.mean())
        peak = self._amount(self._peak(values))
        return f"with a mean of {mean} and a peak of {peak}"

    def _number(self, value: float) -> str:
        return f"{float(f'{value:.{self._digits}g}'):.15g}"

    def _amount(self, value: float) -> str:
        return f"{self._number(value)} {self._causes[0].unit}".rstrip()

    def _span(self, first: Cause, last: Cause) -> str:
        """Steps count from 1, as in a run's summary. Action k lasts from time step k to k + 1."""
        start, stop = first.first_step or 0, (last.last_step or 0) + 1
        if (time_step := self._run.signals.time_step) is not None:
            return f"from {start * time_step:g} to {stop * time_step:g} s"
        return f"at step {stop}" if stop == start + 1 else f"in steps {start + 1} to {stop}"


def _turns(values: Floats) -> list[int]:
    """Where a course with at most one turn starts, turns and ends. Empty for any other."""
    last, ripple = len(values) - 1, _RIPPLE * np.ptp(values)
    for turn in (last, int(values.argmax()), int(values.argmin())):
        turns = sorted({0, turn, last})
        legs = [values[start : stop + 1] for start, stop in itertools.pairwise(turns)]
        rising = [leg if leg[-1] > leg[0] else -leg for leg in legs]
        if all((np.maximum.accumulate(leg) - leg).max() <= ripple for leg in rising):
            return turns
    return []
