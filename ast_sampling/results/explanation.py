"""A run's modes of failure and their causes, as stored with it. Nothing here simulates."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..analysis.intervals import FailingInterval
from ..analysis.modes import group, signature
from ..analysis.simplify import windows
from ..core.arrays import Floats, Tree
from ..core.wording import counted, listed
from .channels import Channel
from .folders import reading
from .ranges import (
    has_ranges,
    interval_in_words,
    is_inside_ranges,
    ranges_of,
    severity_in_words,
    unjudged_in_words,
)
from .result import Result, read_result
from .run_data import Failure, departures
from .store import Store, record_of, strict

_KEY = "explanation"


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


@dataclass(frozen=True, eq=False)
class Mode:
    """One way to fail.

    Attributes:
        failure: Its most likely member.
        simplified: A failure that is undisturbed but for `causes`.
        members: The `episode` of each of the run's kept failures that fails this way. There are
            none if only `explain` met it.
        is_minimal: Whether simplifying ran to its end, and not out of budget.
        intervals: For each parameter of the initial state, the values at which `simplified` still
            fails, with its other inputs held.
        standing: In words, where a problem has ranges: what `failure` needs, and how bad it is.
    """

    failure: Failure
    simplified: Failure
    causes: list[Cause]
    sentence: str
    members: list[int]
    is_minimal: bool
    intervals: list[FailingInterval] = field(default_factory=list)
    standing: str = ""

    def to_dict(self) -> dict[str, Any]:
        return strict(record_of(self) | _nested(self, Failure.to_dict))


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A run's modes, the likeliest first. `str(explanation)` says them in plain words.

    Attributes:
        steps, budget: The simulator steps that explaining took, and the most that it could.
        errors: How many of its episodes ended in an error.
        unreproduced: The kept failures that did not fail again, by episode. They are in no mode.
        notes: What a reader must know about the limits of this answer.
    """

    modes: list[Mode]
    steps: int
    budget: int
    seed: int = 0
    errors: int = 0
    unreproduced: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        """0, or 3 if errors left nothing to explain."""
        return 3 if self.errors and not self.modes else 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return record_of(self) | {"modes": [mode.to_dict() for mode in self.modes]}

    def __str__(self) -> str:
        paragraphs = [_paragraph(number, mode) for number, mode in enumerate(self.modes, 1)]
        if self.modes:
            paragraphs.insert(0, f"Found {counted(len(self.modes), 'mode')} of failure.")
        cost = f"Explaining took {counted(self.steps, 'step')} of a budget of {self.budget:,}."
        return "\n\n".join([*paragraphs, "\n".join([*self.notes, cost])])

    def __repr__(self) -> str:
        return f"<Explanation: {counted(len(self.modes), 'mode')}, {counted(self.steps, 'step')}>"


def _paragraph(number: int, mode: Mode) -> str:
    best, simplified = mode.failure, mode.simplified
    if mode.standing:
        facts = mode.standing
    elif best.surprise is None:
        facts = f"Log-likelihood {best.log_likelihood:.5g}."
    else:
        surprise, simple = f"{best.surprise:.3g}", f"{simplified.surprise:.3g}"
        facts = f"Surprise {surprise}{'' if simple == surprise else f' ({simple} as simplified)'}."
    if mode.members:
        facts += f" It covers {len(mode.members):,} of the kept failures."
    else:
        facts += " The run kept no failure like it."
    if simplified.recurrences < simplified.replays:
        facts += (
            f" It failed again in only {simplified.recurrences} of {simplified.replays} replays."
        )
    if not mode.is_minimal:
        facts += " NOT fully simplified."
    if mode.intervals and not mode.standing:  # or the sentence has them
        alone = ["Each was moved alone."] * (len(mode.intervals) > 1)
        facts += f"\n   {' '.join(_where_it_holds(mode.intervals) + alone)}"
    return f"{number}. {mode.sentence}\n   {facts}"


def _nested(mode: Mode, convert: Any) -> Tree:
    return {
        "failure": convert(mode.failure),
        "simplified": convert(mode.simplified),
        "causes": [record_of(cause) for cause in mode.causes],
        "intervals": [record_of(each) for each in mode.intervals],
    }


def progress_mark(result: Result) -> list[int]:
    """What changes when a run goes on."""
    return [result.steps, result.episodes, *(each.episode for each in result.best_failures)]


def save_explanation(store: Store, result: Result, explanation: Explanation) -> None:
    modes = [record_of(mode) | _nested(mode, record_of) for mode in explanation.modes]
    record = record_of(explanation) | {"modes": modes, "extent": progress_mark(result)}
    store.write({"run": {_KEY: record}})


def open_explanation(folder: str | os.PathLike[str]) -> Explanation | None:
    """What `explain` stored in `folder`. None if it never ran, or the run has gone on since."""
    with Store.open(folder) as store, reading(store.folder):
        record = store.read("run")[0].get(_KEY)
        if record is None or record.pop("extent") != progress_mark(read_result(store)):
            return None
        return Explanation(**record | {"modes": [_read_mode(each) for each in record["modes"]]})


def _read_mode(record: Tree) -> Mode:
    nested: Tree = {name: Failure(**record[name]) for name in ("failure", "simplified")}
    nested["causes"] = [Cause(**each) for each in record["causes"]]
    nested["intervals"] = [FailingInterval(**each) for each in record.get("intervals", ())]
    return Mode(**record | nested)


def signature_of(failure: Failure, problem: Tree) -> Floats:
    """A failure's `signature` under a run's `problem`. Without a mode, all share one."""
    law = problem["disturbance"]
    initial = departures(failure.initial_state, problem["initial_state"])
    return signature(initial * law["has_mode"], departures(failure.actions, law))


def group_failures(failures: Sequence[Failure], problem: Tree) -> list[list[Failure]]:
    """`failures`, which come best first, as modes. `problem` is their run's `Result.problem`.

    This goes by their inputs as they are, so it is rougher than `explain`.
    """
    signatures = [signature_of(each, problem) for each in failures]
    modes = group(signatures, [tuple(each.violated) for each in failures])
    return [[failures[position] for position in mode] for mode in modes]


_MOST_CHANNELS, _MOST_WINDOWS, _MOST_PARAMETERS = 6, 3, 10  # that a sentence spells out


def causes_of(failure: Failure, run: Result) -> list[Cause]:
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


def standing(failure: Failure, run: Result, simplified: Failure | None = None) -> str:
    """Empty unless the problem has ranges, where a surprise alone would mislead.

    A mode's sentence is about `simplified`, so it says which figure is whose.
    """
    if not has_ranges(run.problem) or failure.surprise is None:
        return ""
    if not is_inside_ranges(failure, run.problem):
        surprise, simple = f"{failure.surprise:.3g}", f"{(simplified or failure).surprise:.3g}"
        surprise += f" ({simple} as simplified)" * (simple != surprise)
        return f"Inside the ranges, the disturbance that remains has surprise {surprise}."
    if not (severity := severity_in_words(failure, run)):
        return "Inside the ranges."
    where = [
        f"{each.name} {each.precisely(failure.initial_state[each.column])}"
        for each in ranges_of(run.problem["initial_state"])
    ]
    at = f", at {listed(where)}" if 0 < len(where) <= _MOST_PARAMETERS else ""
    return f"Inside the ranges. The worst that was met has {severity}{at}."


def sentence(
    failure: Failure,
    causes: list[Cause],
    run: Result,
    intervals: Sequence[FailingInterval] = (),
    is_only_mode: bool = True,
) -> str:
    """Without ranges it tells of the likeliest point alone, and the intervals follow it."""
    if not has_ranges(run.problem):
        return _opening(failure, causes, run, [])
    law = run.problem["initial_state"]
    # In a range no value is special, so its interval stands in place of the one that was run.
    flat = [each.name for each in ranges_of(law)]
    ranges = {it.parameter: it for it in intervals if it.parameter in flat and not it.is_everywhere}
    causes = [it for it in causes if it.first_step is not None or it.channel not in ranges]
    spans = [f"the initial {name} is {interval_in_words(it)}" for name, it in ranges.items()]
    moved = list(intervals)
    if len(ranges) > 1:  # side by side they would read as a box, whose corners may survive
        point = [f"the initial {name} is {_held(law, name, failure, 'about ')}" for name in ranges]
        words = [
            _opening(failure, causes, run, point),
            f"With only one of these moved, it still fails if {', or if '.join(spans)}.",
            "With several moved at once it may not.",
        ]
        moved = []
    elif ranges and not is_only_mode:  # whose stretch would else be named as this one's
        ((name, interval),) = ranges.items()
        own = interval_in_words(replace(interval, others=[]))
        if interval.categories:
            own = _held(law, name, failure)
        words = [_opening(failure, causes, run, [f"the initial {name} is {own}"])]
        if own != interval_in_words(interval):
            words.append(f"In all, it fails where {name} is {interval_in_words(interval)}.")
    else:
        words = [_opening(failure, causes, run, spans)]
    words += [each for interval in ranges.values() for each in unjudged_in_words(interval)]
    words += _where_it_holds([each for each in intervals if each.parameter not in ranges])
    if len(moved) > 1:
        held = [f"{each.parameter} {_held(law, each.parameter, failure)}" for each in moved]
        words.append(f"Each was moved alone, from {listed(held)}.")
    return " ".join(words)


def _where_it_holds(intervals: Sequence[FailingInterval]) -> list[str]:
    words = []
    for each in intervals:
        if not each.is_everywhere:
            words.append(f"It holds where {each.parameter} is {interval_in_words(each)}.")
            words += unjudged_in_words(each)
    if idle := [each.parameter for each in intervals if each.is_everywhere]:
        words.append(f"It holds at every tested value of {listed(idle)}.")
    return words


def _held(law: Tree, name: str, failure: Failure, if_rounded: str = "") -> str:
    channel = Channel(law, law["names"].index(name))
    value = float(failure.initial_state[channel.column])
    words = channel.precisely(value)
    return if_rounded * (not channel.levels and float(words.split()[0]) != value) + words


def _opening(failure: Failure, causes: list[Cause], run: Result, spans: list[str]) -> str:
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
    by_channel = itertools.groupby(causes, lambda each: (each.channel, each.first_step is None))
    by_strength = [_Clause(list(own), run) for _, own in by_channel]
    clauses = [str(each) for each in sorted(by_strength, key=lambda each: -each.strength)]
    if len(clauses) > _MOST_CHANNELS + 1:
        clauses[_MOST_CHANNELS:] = [f"{len(clauses) - _MOST_CHANNELS} more channels are disturbed"]
    return f"{outcome} when {listed(spans + clauses, ', and ')}."


class _Clause:
    """The causes in one channel."""

    def __init__(self, causes: list[Cause], run: Result) -> None:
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

    def __str__(self) -> str:
        name, causes, amount = self._name, self._causes, self._amount(self._values)
        if self._is_initial:
            return f"the initial {name} is {amount}"
        if self._run.problem["horizon"] == 1:
            return f"{name} is {amount}"
        if self._channel.levels:
            values = np.full(
                self._run.problem["horizon"], self._channel.law["mode"][self._channel.column]
            )
            for each in causes:
                values[each.first_step :][: len(each.values)] = each.values
            return f"{name} is {self._channel.bursts(values)}"
        if len(causes) > _MOST_WINDOWS:
            return (
                f"{name} is {amount} in {len(causes)} windows {self._span(causes[0], causes[-1])}"
            )
        phrases = [f"{self._amount(each.values)} {self._span(each, each)}" for each in causes]
        return f"{name} is {', then '.join(phrases)}"

    def _amount(self, values: Floats) -> str:
        if self._channel.levels:
            return self._channel.value(values[0])
        low, high = (
            f"{float(f'{value:.{self._digits}g}'):.15g}" for value in (values.min(), values.max())
        )
        amount = low if low == high else f"between {low} and {high}"
        return f"{amount} {self._causes[0].unit}".rstrip()

    def _span(self, first: Cause, last: Cause) -> str:
        """Steps count from 1, as in a run's summary. Action k lasts from time step k to k + 1."""
        start, stop = first.first_step or 0, (last.last_step or 0) + 1
        if (time_step := self._run.signals.time_step) is not None:
            return f"from {start * time_step:g} to {stop * time_step:g} s"
        return f"at step {stop}" if stop == start + 1 else f"in steps {start + 1} to {stop}"
