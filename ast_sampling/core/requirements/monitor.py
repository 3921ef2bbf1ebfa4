"""Applies a problem's requirements and validity rule to episodes that have been read.

Whole episodes are cut where a requirement breaks. A stepwise one is stopped there.
"""

import contextlib
import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints, Tree, leaves, map_tree, step_mask
from ..errors import InputError, InvalidResult
from ..faults import Fault, or_fault
from ..reader import nan_in, read_rows
from ..reward import ASTReward
from ..routes import run_whole
from ..rows import EVERY_ROW, Layout, Rows, as_logged, guarded
from ..signals import Signals, flat_signals
from ..simulated import Simulated
from ..simulator import ASTSimulator, defines, routes_of
from ..space import Space
from ..stepwise import StepwiseEpisode
from .formula import Formula
from .operators import BARELY_BROKEN
from .readings import common_rate, lacks, signal_named, signals_by_rate
from .rules import Definitions, Rules, Validity

_NUMBERS = (float, int, np.number, np.bool_)


class Monitor:
    """The rules on one simulator's clock. With no rules, it leaves episodes as they are.

    Attributes:
        routes: Those by which the simulator can be run, the one to prefer first.
        signals: What the simulator says of its trace.
        layout: What the reader is to assume of its rows.
    """

    def __init__(
        self,
        simulator: ASTSimulator,
        requirements: Mapping[str, str],
        validity: Validity | None,
        space: Space,
        definitions: Definitions | None = None,
    ) -> None:
        self.routes = routes_of(simulator, bool(requirements))
        self.signals = signals = simulator.describe_signals()
        if not isinstance(signals, Signals):
            raise InputError(f"describe_signals must return Signals, not {signals!r:.80}")
        space.refuse_another_time_step(signals.time_step)
        self._space, self._has_goal = space, defines(simulator, "is_goal")
        clock = signals.time_step, space.horizon, signals.rows_per_step
        self._rules = Rules(requirements, validity, *clock, definitions)
        self._has_rules = bool(requirements) or validity is not None
        read = [
            *self._rules.signals,
            *(each for actor in signals.actors for each in vars(actor).values()),
        ]
        by_position = any(str(name).startswith("trace[") for name in read)
        self.layout = Layout(signals.rows_per_step, numbers_columns=by_position)

    def expect(self, rows: Mapping[str, Rows]) -> None:
        """Take it that signals are logged as in the undisturbed episode."""
        self.layout = replace(self.layout, seen=rows)

    def refuse_unknown_signals(self, simulator: ASTSimulator, reward: ASTReward) -> bool:
        """Returns whether that took an episode, as it does unless each signal has a unit."""
        if self.signals.units.keys() >= set(self._rules.signals):
            return False
        if (known := self._try_for_signals(simulator, reward)) is not None:
            self._rules.refuse_unknown_signals(known)
        return True

    def _try_for_signals(self, simulator: ASTSimulator, reward: ASTReward) -> list[str] | None:
        """The names in an undisturbed trace. None if it errs, as the search will then report."""
        (initial_states, actions), route = self._space.undisturbed(), self.routes[0]
        with contextlib.suppress(Exception, SystemExit):
            if route == "stepwise":
                rows = self.signals.rows_per_step
                episode = StepwiseEpisode(simulator, initial_states[0], 1, None, False, rows)
                return list(flat_signals(episode.play(actions[0]).trace))
            simulated = run_whole(simulator, route, initial_states, actions, reward, self.layout)
            known = flat_signals(simulated.traces, leading_axes=2)
            return None if simulated.faults else [*known, *simulated.complaints(0)]
        return None

    def start(self, simulator: ASTSimulator, initial_state: Floats) -> StepwiseEpisode:
        """An episode to run a step at a time."""
        horizon, rows = self._space.horizon, self.signals.rows_per_step
        running = _Running(self._rules, initial_state, horizon) if self._has_rules else None
        return StepwiseEpisode(simulator, initial_state, horizon, running, self._has_goal, rows)

    def judge(self, simulated: Simulated, initial_states: Floats, actions: Floats) -> None:
        """Give the episodes their final outcomes. Those from `start` have met the rules already."""
        rules = self._rules
        if not self._has_rules or simulated.was_stepped or simulated.has_only_faults:
            simulated.settle()
            return
        valid = _groups(rules, rules.valid, simulated) if rules.valid else []
        series = _cut_at_violations(rules, simulated) if rules.requirements else {}
        # The validity rule sees the simulator's own trace, so the series are added after it.
        simulated.settle()
        if rules.has_validity:
            _rule_out(rules, valid, simulated, initial_states, actions)
        simulated.add_series(series)


class _Group(NamedTuple):
    """The episodes that have this many rows a step, and their signals, (episodes, rows)."""

    formula: Formula
    episodes: Ints
    signals: dict[str, Floats]


def _groups(rules: Rules, formula: Formula, simulated: Simulated) -> list[_Group]:
    rated = signals_by_rate(formula.signals, simulated)
    return [_Group(rules.at_rate(formula, rate), rows, signals) for rate, rows, signals in rated]


def _cut_at_violations(rules: Rules, simulated: Simulated) -> Tree:
    """Returns the series that the trace gains."""
    indices, lengths = simulated.failure_indices, simulated.lengths
    shape, steps = (len(simulated), simulated.horizon), lengths.max()
    bounds = {name: np.zeros(shape) for name in rules.requirements}
    for name, requirement in rules.requirements.items():
        for formula, episodes, signals in _groups(rules, requirement, simulated):
            rate = formula.rows_per_step
            is_end = np.arange(steps * rate) == lengths[episodes, None] * rate - 1
            is_end &= (indices[episodes] < 0)[:, None]
            after_each_row = formula.after_each_step(signals, is_end)
            bounds[name][episodes, :steps] = after_each_row[:, rate - 1 :: rate]
    series = _verdicts(bounds)
    for name, margins in leaves({"robustness": series["robustness"]}):
        simulated.flag(np.isnan(margins), nan_in(name))

    is_violated = np.any(list(series["violated"].values()), axis=0)
    is_violated &= step_mask(lengths, simulated.horizon)
    is_broken = is_violated.any(axis=1)
    simulated.failure_indices = indices = np.where(is_broken, is_violated.argmax(axis=1), indices)
    simulated.lengths = np.where(is_broken, indices + 1, lengths)

    robustness = np.min(list(series["robustness"].values()), axis=0)
    # The simulator's own failure is at no distance, however well the requirements hold.
    is_failure = np.arange(simulated.horizon) == indices[:, None]
    np.minimum(robustness, 0.0, out=robustness, where=is_failure)
    least = robustness[np.arange(len(simulated)), simulated.lengths - 1]
    # The simulator's own distance may owe something to the steps that are cut off.
    simulated.distances = np.where(is_broken, least, np.fmin(least, simulated.distances))
    if (own := simulated.distance_series()) is not None:
        series["distance"] = np.fmin(own, robustness)
    return series


def _rule_out(
    rules: Rules,
    groups: list[_Group],
    simulated: Simulated,
    initial_states: Floats,
    actions: Floats,
) -> None:
    lengths, margins = simulated.lengths, np.full(len(simulated), math.inf)
    for formula, episodes, signals in groups:
        rows = lengths.max() * (rate := formula.rows_per_step)
        kept = {name: signal[:, :rows] for name, signal in signals.items()}
        margins[episodes] = formula.at_end(kept, step_mask(lengths[episodes] * rate, rows))

    def trace_of(row: int) -> Tree:
        return guarded(as_logged(simulated.trace_of(row)), simulated.complaints(row))

    is_invalid = np.zeros(len(simulated), bool)
    for row, margin in enumerate(margins.tolist()):
        if row in simulated.faults:
            continue
        episode = initial_states[row], actions[row, : lengths[row]]
        verdict = or_fault(partial(rules.is_valid, *episode, partial(trace_of, row), margin))
        if isinstance(verdict, Fault):
            simulated.faults[row] = verdict
        else:
            is_invalid[row] = not verdict
    simulated.rule_out(is_invalid)
    simulated.infos["ruled_out"] = simulated.ruled_out


class _Track:
    """One formula's signals in a running episode, at their own rate."""

    def __init__(self, rules: Rules, formula: Formula, first_row: Tree, horizon: int) -> None:
        rate = common_rate({name: np.size(_value(name, first_row)) for name in formula.signals})
        self.formula, self.rows = rules.at_rate(formula, rate), range(0)
        self.signals = {name: np.zeros(horizon * rate) for name in formula.signals}
        self._running = self.formula.start()

    def add(self, row: Tree) -> None:
        self.rows = rows = range(self.rows.stop, self.rows.stop + self.formula.rows_per_step)
        for name, values in self.signals.items():
            values[rows.start : rows.stop] = _value(name, row)

    def bound(self, has_ended: bool) -> float:
        """After the rows that were added last."""
        for each in self.rows:
            bound = self._running.after_step(
                self.signals, each, has_ended and each == self.rows[-1]
            )
        return bound

    def at_end(self) -> float:
        signals = map_tree(lambda signal: signal[None, : self.rows.stop], self.signals)
        return self.formula.at_end(signals, np.ones((1, self.rows.stop), bool)).item()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.signals, twin._running = map_tree(np.copy, self.signals), self._running.copy()
        return twin


def _value(name: str, row: Tree) -> Any:
    value = signal_named(name, row[EVERY_ROW], 1) if EVERY_ROW in row else None
    if value is None and not isinstance(value := row.get(name), _NUMBERS):
        value = signal_named(name, row, 0)
    if value is None:
        raise InvalidResult(lacks(name))
    return value


class _Running:
    """A `StepMonitor`. It keeps the actions and rows only for a validity rule."""

    def __init__(self, rules: Rules, initial_state: Floats, horizon: int) -> None:
        self._rules, self._initial_state, self._horizon = rules, np.array(initial_state), horizon
        self._tracks: dict[Formula, _Track] = {}
        self._actions: list[Floats] = []
        self._rows: list[Tree] = []

    def after_step(
        self, action: Floats, row: Tree, distance: float, failed: bool, has_ended: bool
    ) -> tuple[Tree, float, bool]:
        rules = self._rules
        self._remember(action, row)
        bounds = {
            name: self._tracks[formula].bound(has_ended)
            for name, formula in rules.requirements.items()
        }
        failed = failed or any(bound < 0 for bound in bounds.values())
        if bounds:
            row = row | _verdicts(bounds)
            own = math.inf if math.isnan(distance) else distance
            distance = min(*row["robustness"].values(), 0.0 if failed else math.inf, own)
            row["distance"] = distance
        if rules.has_validity:
            is_invalid = row.get("ruled_out") or ((failed or has_ended) and not self._is_valid())
            row = row | {"ruled_out": is_invalid}
        return row, distance, failed

    def _remember(self, action: Floats, row: Tree) -> None:
        rules = self._rules
        self._tracks = self._tracks or {
            formula: _Track(rules, formula, row, self._horizon) for formula in rules.formulas
        }
        for track in self._tracks.values():
            track.add(row)
        if rules.has_validity:
            self._actions.append(np.array(action))
            self._rows.append(row)

    def _is_valid(self) -> bool:
        rules, actions = self._rules, np.array(self._actions)
        margin = self._tracks[rules.valid].at_end() if rules.valid else math.inf
        return rules.is_valid(
            self._initial_state, actions, lambda: as_logged(read_rows(self._rows)[0]), margin
        )

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._tracks = {formula: track.copy() for formula, track in self._tracks.items()}
        twin._actions, twin._rows = list(self._actions), list(self._rows)
        return twin


def _verdicts(bounds: Mapping[str, Any]) -> Tree:
    """What the trace says about the requirements, given the bound on each one's robustness."""
    return {
        "violated": {name: bound < 0 for name, bound in bounds.items()},
        "robustness": {
            name: bound - BARELY_BROKEN * (bound == BARELY_BROKEN) for name, bound in bounds.items()
        },
    }
