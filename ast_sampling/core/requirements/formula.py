"""A formula on a simulator's clock, judged after each row on the rows so far."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Bools, Floats
from ..errors import InputError
from .bound import bound_of, strictest
from .circuit import Circuit, RunningCircuit, inputs_first
from .operators import Comparison, Operator, Prefix, Row, Signal, Window
from .syntax import Phrase, parse, warn_once
from .translation import Clock, translate


class Formula:
    """Its values are upper bounds on the robustness, which are below 0 once it is broken.

    They are NaN from the row at which it reads a comparison that is NaN.

    Args:
        time_step, horizon: Of actions, each of which gives `rows_per_step` rows.
        definitions: What names stand for, from `parse_definitions`.

    Attributes:
        signals: The names that it reads.
    """

    def __init__(
        self,
        text: str,
        time_step: float | None,
        horizon: int,
        rows_per_step: int = 1,
        definitions: Mapping[str, Phrase] | None = None,
    ) -> None:
        syntax, clock = parse(text, definitions), Clock(time_step, rows_per_step)
        root, self._rows = translate(syntax, clock), horizon * rows_per_step
        self._whole, self.rows_per_step = Circuit(root), rows_per_step
        names = (each.name for each in inputs_first([syntax]) if isinstance(each, Signal))
        self.signals, nodes = list(dict.fromkeys(names)), self._whole.nodes
        self._minds_the_end = any(isinstance(each, Window) and each.is_strong for each in nodes)
        comparisons = [each for each in nodes if isinstance(each, Comparison)]
        self._bound = Circuit(bound_of(root, self._rows), also=comparisons)
        if not self._can_break(root):
            if not self._can_break(translate(syntax, clock._replace(starts_at_a_row=True))):
                raise InputError(
                    f"nothing can break it in {horizon:,} steps, as its intervals reach outside "
                    "the episode. Shorten them, or raise the horizon"
                )
            # Release 0.1 counted seconds from the first row, and so accepted this one.
            warn_once(f"nothing can break {text!r:.200}, which looks back past the first row")

    def after_each_step(self, signals: Mapping[str, Floats], is_end: Bools) -> Floats:
        """For whole episodes. Every array is (episodes, rows)."""
        screen, signals = _Screen(), {name: signals[name] for name in self.signals}
        with np.errstate(all="ignore"):
            bounds = self._bound.over(Prefix(signals, screen=screen.all_rows))
            if screen.has_seen_nan:
                is_defined = self._defined.over(Prefix(signals, screen=_false_at_nan)) > 0
                bounds = np.where(is_defined, bounds, math.nan)
        if self._minds_the_end and is_end.any():
            is_known = np.arange(is_end.shape[1]) <= is_end.argmax(axis=1)[:, None]
            bounds = np.where(is_end, self.at_end(signals, is_known)[:, None], bounds)
        return np.minimum.accumulate(bounds, axis=1)

    def start(self) -> "RunningFormula":
        """For an episode that is run a step at a time."""
        return RunningFormula(self)

    def at_end(self, signals: Mapping[str, Floats], is_known: Bools) -> Floats:
        """One value for each whole episode."""
        with np.errstate(all="ignore"):
            return self._whole.over(Prefix(signals, is_known, is_whole=True))[:, 0]

    def comparisons(self, signals: Mapping[str, Floats]) -> list[Floats]:
        """Each one's margin at every row. The greater they are, the better the formula holds."""
        prefix = Prefix(signals)
        with np.errstate(all="ignore"):
            return [circuit.over(prefix) for circuit in self._comparisons.values()]

    def given(self, margins: Floats) -> float:
        """The robustness of one whole episode whose `comparisons` have these margins."""
        rows = dict(zip(self._comparisons, margins, strict=True))
        prefix = Prefix({"": margins[0]}, is_whole=True)
        return float(
            self._logic.evaluate(
                lambda node, inputs: rows[node] if node in rows else node.over(prefix, *inputs)
            )[0]
        )

    @cached_property
    def _comparisons(self) -> dict[Operator, Circuit]:
        return {each: Circuit(each) for each in self._logic.nodes if isinstance(each, Comparison)}

    @cached_property
    def _logic(self) -> Circuit:
        return Circuit(self._whole.nodes[-1], enters=lambda node: not isinstance(node, Comparison))

    @cached_property
    def _defined(self) -> Circuit:
        """With `_false_at_nan` as the screen, it is false once the formula has read a NaN."""
        return Circuit(bound_of(strictest(self._whole.nodes[-1]), self._rows))

    def _can_break(self, root: Operator) -> bool:
        at_worst = np.full(self._rows, -math.inf)
        prefix = Prefix(dict.fromkeys(self.signals, at_worst), True, True, lambda _: at_worst)
        with np.errstate(all="ignore"):
            return bool(Circuit(root).over(prefix)[0] < 0)


class RunningFormula:
    """A formula on one episode, which remembers what it needs of the rows so far."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self._screen = formula, _Screen()
        self._bound = RunningCircuit(formula._bound)
        self._defined: RunningCircuit | None = None

    def after_step(self, signals: Mapping[str, Floats], step: int, is_end: bool) -> float:
        """The bound after the row `step`. The signals are filled in up to there."""
        formula = self._formula
        with np.errstate(all="ignore"):
            bound = self._bound.at(Row(signals, step, self._screen.one_row))
            if self._screen.has_seen_nan:
                self._defined = self._defined or RunningCircuit(formula._defined)
                if self._defined.at(Row(signals, step, _false_at_nan)) < 0:
                    return math.nan
        if is_end and formula._minds_the_end:
            whole = {name: signals[name][None, : step + 1] for name in formula.signals}
            return formula.at_end(whole, np.ones((1, step + 1), bool)).item()
        return bound

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._screen, twin._bound = copy.copy(self._screen), self._bound.copy()
        twin._defined = self._defined and self._defined.copy()
        return twin


class _Screen:
    """Keeps NaN out of the bound, as the formula may never read the row that has it."""

    has_seen_nan = False

    def one_row(self, margin: float) -> float:
        if math.isnan(margin):
            self.has_seen_nan = True
            return math.inf
        return margin

    def all_rows(self, margins: Floats) -> Floats:
        if (is_nan := np.isnan(margins)).any():
            self.has_seen_nan = True
            return np.where(is_nan, math.inf, margins)
        return margins


def _false_at_nan(margins: Any) -> Any:
    return np.where(np.isnan(margins), -math.inf, math.inf)[()]
