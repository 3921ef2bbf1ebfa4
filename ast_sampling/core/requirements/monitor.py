"""Applies a problem's requirements and validity rule to episodes that have been read.

Whole episodes are cut where a requirement breaks. A stepwise one is stopped there.
"""

import contextlib
import copy
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from ..arrays import Floats, Tree, as_tree, leaves, map_tree, step_mask
from ..errors import InputError, InvalidResult
from ..faults import Fault, or_fault
from ..reader import nan_in, read_rows
from ..reward import ASTReward
from ..routes import run_whole
from ..signals import Signals, flat_signals
from ..simulated import Simulated
from ..simulator import ASTSimulator, defines, routes_of
from ..space import Space
from ..stepwise import StepwiseEpisode
from .operators import BARELY_BROKEN
from .rules import Definitions, Rules, Validity

_NUMBERS = (float, int, np.number, np.bool_)


class Monitor:
    """The rules on one simulator's clock. With no rules, it leaves episodes as they are.

    Attributes:
        routes: Those by which the simulator can be run, the one to prefer first.
        signals: What the simulator says of its trace.
    """

    def __init__(
        self,
        simulator: ASTSimulator,
        requirements: Mapping[str, str],
        validity: Validity | None,
        space: Space,
        reward: ASTReward,
        definitions: Definitions,
    ) -> None:
        self.routes = routes_of(simulator, bool(requirements))
        self.signals = simulator.describe_signals()
        if not isinstance(self.signals, Signals):
            raise InputError(f"describe_signals must return Signals, not {self.signals!r:.80}")
        self._horizon, self._has_goal = space.horizon, defines(simulator, "is_goal")
        self._rules = rules = Rules(
            requirements, validity, self.signals.time_step, space.horizon, definitions=definitions
        )
        self._has_rules = bool(requirements) or validity is not None
        if not self.signals.units.keys() >= set(rules.signals):
            known = _try_for_signals(simulator, self.routes[0], space, reward)
            if known is not None:
                rules.refuse_unknown_signals(known)

    def start(self, simulator: ASTSimulator, initial_state: Floats) -> StepwiseEpisode:
        """An episode to run a step at a time."""
        running = _Running(self._rules, initial_state, self._horizon) if self._has_rules else None
        return StepwiseEpisode(simulator, initial_state, self._horizon, running, self._has_goal)

    def judge(self, simulated: Simulated, initial_states: Floats, actions: Floats) -> None:
        """Give the episodes their final outcomes. Those from `start` have met the rules already."""
        rules = self._rules
        if not self._has_rules or simulated.was_stepped or simulated.has_only_faults:
            simulated.settle()
            return
        signals = {name: _whole_signal(name, simulated) for name in rules.signals}
        series = _cut_at_violations(rules, signals, simulated) if rules.requirements else {}
        # The validity rule sees the simulator's own trace, so the series are added after it.
        simulated.settle()
        if rules.has_validity:
            _rule_out(rules, signals, simulated, initial_states, actions)
        simulated.add_series(series)


def _whole_signal(name: str, simulated: Simulated) -> Floats:
    """(n, steps) up to the longest episode's end. An episode that lacks it is an error."""
    for row, record in enumerate(simulated.records):
        for misfit, rows in record.misfits.items():
            if name == misfit or name.startswith(f"{misfit}["):
                message = f"the signal {name!r} has {rows} rows for {record.length} steps"
                simulated.faults.setdefault(row, Fault("invalid", message))
    steps = simulated.lengths.max()
    signal = np.full((len(simulated), steps), np.nan)
    if not simulated.is_uniform:  # what another episode calls a column must not rename this one's
        for row, record in enumerate(simulated.records):
            if (own := _signal_named(name, record.trace, leading_axes=1)) is not None:
                signal[row, : len(own)] = own
    elif (shared := _signal_named(name, simulated.traces, leading_axes=2)) is not None:
        signal = shared
    simulated.flag(np.isnan(signal), _lacks(name))
    return signal[:, :steps]


def _cut_at_violations(rules: Rules, signals: Mapping[str, Floats], simulated: Simulated) -> Tree:
    """Returns the series that the trace gains."""
    indices, lengths = simulated.failure_indices, simulated.lengths
    steps, beyond = np.arange(lengths.max()), ((0, 0), (0, simulated.horizon - lengths.max()))
    is_end = (steps == lengths[:, None] - 1) & (indices < 0)[:, None]
    bounds = {
        name: np.pad(formula.after_each_step(signals, is_end), beyond)
        for name, formula in rules.requirements.items()
    }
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
    signals: Mapping[str, Floats],
    simulated: Simulated,
    initial_states: Floats,
    actions: Floats,
) -> None:
    lengths = simulated.lengths
    is_kept = step_mask(lengths, lengths.max())
    kept = map_tree(lambda signal: signal[:, : lengths.max()], signals)
    is_invalid = np.zeros(len(simulated), bool)
    for row, margin in enumerate(rules.validity_margins(kept, is_kept)):
        if row in simulated.faults:
            continue
        episode = initial_states[row], actions[row, : lengths[row]]
        verdict = or_fault(
            partial(rules.is_valid, *episode, partial(simulated.trace_of, row), margin)
        )
        if isinstance(verdict, Fault):
            simulated.faults[row] = verdict
        else:
            is_invalid[row] = not verdict
    simulated.rule_out(is_invalid)
    simulated.infos["ruled_out"] = simulated.ruled_out


class _Running:
    """A `StepMonitor`. It keeps the actions and rows only for a validity rule."""

    def __init__(self, rules: Rules, initial_state: Floats, horizon: int) -> None:
        self._rules, self._initial_state, self._steps = rules, np.array(initial_state), 0
        self._signals = {name: np.zeros(horizon) for name in rules.signals}
        self._formulas = {name: formula.start() for name, formula in rules.requirements.items()}
        self._actions: list[Floats] = []
        self._rows: list[Tree] = []

    def after_step(
        self, action: Floats, row: Tree, distance: float, failed: bool, has_ended: bool
    ) -> tuple[Tree, float, bool]:
        rules, step = self._rules, self._steps
        self._remember(action, row)
        bounds = {
            name: formula.after_step(self._signals, step, has_ended)
            for name, formula in self._formulas.items()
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
        for name, values in self._signals.items():
            value = row.get(name)
            if not isinstance(value, _NUMBERS) and (value := _signal_named(name, row, 0)) is None:
                raise InvalidResult(_lacks(name))
            values[self._steps] = value
        self._steps += 1
        if self._rules.has_validity:
            self._actions.append(np.array(action))
            self._rows.append(row)

    def _is_valid(self) -> bool:
        signals = map_tree(lambda signal: signal[None, : self._steps], self._signals)
        (margin,) = self._rules.validity_margins(signals, np.ones((1, self._steps), bool))
        return self._rules.is_valid(
            self._initial_state, np.array(self._actions), lambda: read_rows(self._rows)[0], margin
        )

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._signals = map_tree(np.copy, self._signals)
        twin._formulas = {name: formula.copy() for name, formula in self._formulas.items()}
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


def _signal_named(name: str, trace: Mapping[str, Any], leading_axes: int) -> Any:
    """One of the trace's `flat_signals`, or None, without the cost of making them all."""
    related = {key: value for key, value in trace.items() if name.startswith(str(key))}
    signal = flat_signals(as_tree(related), leading_axes).get(name)
    return None if signal is None else np.asarray(signal, np.float64)


def _lacks(name: str) -> str:
    return f"the trace lacks the signal {name!r}, which a formula reads"


def _try_for_signals(
    simulator: ASTSimulator, route: str, space: Space, reward: ASTReward
) -> list[str] | None:
    """The names in an undisturbed trace. None if it errs, as the search will then report."""
    initial_states, actions = space.undisturbed()
    with contextlib.suppress(Exception, SystemExit):
        if route == "stepwise":
            record = StepwiseEpisode(simulator, initial_states[0], 1, has_goal=False).play(
                actions[0]
            )
            return list(flat_signals(record.trace))
        simulated = run_whole(simulator, route, initial_states, actions, reward)
        return None if simulated.faults else list(flat_signals(simulated.traces, leading_axes=2))
    return None
