"""A formula on a simulator's clock, judged after each step on the steps so far."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from ..arrays import Bools, Floats
from ..errors import InputError
from .operators import Junction, Operator, Prefix, Temporal
from .syntax import parse
from .translation import translate

_MOST_VALUES = 200_000  # in one array, to stay in the processor's cache


@contextlib.contextmanager
def blaming(field: str, text: str) -> Iterator[None]:
    """Says which formula an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{field} {text!r:.200}: {error}") from None
    except (RecursionError, MemoryError):
        raise InputError(f"{field} {text!r:.200}: it is nested too deeply") from None


class Formula:
    """Its values are upper bounds on the robustness, which are below 0 once it is broken.

    Attributes:
        signals: The names that it reads.
    """

    def __init__(self, text: str, time_step: float | None, horizon: int) -> None:
        syntax = parse(text)
        self.signals = syntax.signals
        self._root = translate(syntax, time_step)
        self._clauses = [_Clause(each) for each in _conjuncts(self._root)]
        at_worst = Prefix(lambda _: np.full(horizon, -math.inf), True, True)
        if self._root.robustness(at_worst)[0] >= 0:
            raise InputError(
                f"nothing can break it in {horizon:,} steps, as its intervals reach past the last. "
                "They count from the first step. Shorten them, or raise the horizon"
            )

    def after_each_step(self, signals: Mapping[str, Floats], is_end: Bools) -> Floats:
        """For whole episodes. Every array is (episodes, steps)."""
        with np.errstate(all="ignore"):
            bounds = [clause.after_each_step(signals, is_end) for clause in self._clauses]
        return np.minimum.accumulate(np.min(bounds, axis=0), axis=1)

    def after_step(
        self, signals: Mapping[str, Floats], step: int, is_end: bool, before: float
    ) -> float:
        """For a running episode, given the value after the step `before`."""
        with np.errstate(all="ignore"):
            for clause in self._clauses:
                bound = clause.after_step(signals, step, is_end)
                before = bound if bound < before or math.isnan(bound) else before
        return before

    def at_end(self, signals: Mapping[str, Floats], is_known: Bools) -> Floats:
        """One value for each whole episode."""
        with np.errstate(all="ignore"):
            prefix = Prefix(lambda comparison: comparison.margin(signals), is_known, True)
            return self._root.robustness(prefix)[:, 0]


def _conjuncts(operator: Operator) -> list[Operator]:
    if isinstance(operator, Junction) and operator.needs_all:
        return [each for part in operator.parts for each in _conjuncts(part)]
    return [operator]


class _Clause:
    """Works out what a new step adds to the bound.

    In `always(body)`, a new step changes the body only at the steps that look ahead to it, so a
    short memory will do. Any other clause is judged afresh from the first step.
    """

    def __init__(self, operator: Operator) -> None:
        match operator:
            case Temporal(needs_all=True, first=0, last=math.inf, is_future=True, body=body):
                self._body, self._is_always = body, True
                self._memory = body.steps_back + 1 + body.steps_ahead
            case _:
                self._body, self._is_always, self._memory = operator, False, math.inf
        self._steps_ahead = float(self._body.steps_ahead)

    def after_step(self, signals: Mapping[str, Floats], step: int, is_end: bool) -> float:
        if self._memory == 1:
            now = {name: values.item(step) for name, values in signals.items()}
            return float(self._body.robustness(Prefix(lambda each: each.margin(now), True, is_end)))
        start = int(max(0, step + 1 - self._memory))
        recent = {name: values[start : step + 1] for name, values in signals.items()}
        prefix = Prefix(lambda comparison: comparison.margin(recent), True, is_end)
        values = self._body.robustness(prefix)
        if not self._is_always:
            return float(values[0])
        return float(values[-int(min(self._steps_ahead + 1, len(values))) :].min())

    def after_each_step(self, signals: Mapping[str, Floats], is_end: Bools) -> Floats:
        margins = cache(lambda comparison: comparison.margin(signals))

        def after(steps: range) -> Floats:
            """Each of `steps` gets a row of the steps that it remembers."""
            last, width = np.array(steps)[:, None], int(min(self._memory, steps.stop))
            rows = np.maximum(0, last + 1 - width) + np.arange(width)
            is_known = rows <= last
            prefix = Prefix(lambda each: margins(each)[:, rows], is_known, is_end[:, last])
            values = self._body.robustness(prefix)
            if not self._is_always:
                return values[..., 0]
            return np.where(is_known & (rows >= last - self._steps_ahead), values, math.inf).min(2)

        count, horizon = is_end.shape
        stride = max(1, _MOST_VALUES // (count * int(min(self._memory, horizon))))
        steps = range(horizon)
        return np.hstack([after(steps[start : start + stride]) for start in steps[::stride]])
