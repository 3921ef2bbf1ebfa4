"""Turns a formula's logic into our few operators, with no negation and with intervals in rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import InputError
from .circuit import inputs_first
from .operators import Comparison, Operator, Unless, Window, junction
from .syntax import Logic, TimeBounds

_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ROUNDING = 1e-6  # of a row, so that 0.3 / 0.1 is 3
_MOST_ROWS = 1e15  # beyond any episode, and still exact
_OPPOSITES = {">": "<=", "<": ">=", "==": "!=", "is": "is not"}
_OPPOSITES |= {opposite: relation for relation, opposite in _OPPOSITES.items()}
_CONNECTIVES = ("not", "and", "or", "implies", "iff", "xor")
_LOOKING_AHEAD = ("always", "eventually", "until", "unless")


class Clock(NamedTuple):
    """The rows' times. With no time step, intervals count steps, and the first is step 0.

    Attributes:
        starts_at_a_row: Whether time 0 is the first row's, and not one row before it.
    """

    time_step: float | None
    rows_per_step: int
    starts_at_a_row: bool = False

    def distances(self, interval: TimeBounds | None) -> tuple[int, float]:
        """How many rows away the first and the last row in `interval` are."""
        if interval is None:
            return 0, math.inf
        begin, begin_unit, end, end_unit = interval
        shown = f"the interval [{begin:g}{begin_unit}, {end:g}{end_unit}]"
        if self.time_step is None and (begin_unit or end_unit or begin % 1 > 0 or end % 1 > 0):
            raise InputError(
                f"{shown} needs a time step. Have describe_signals return "
                "Signals(time_step=...), or count whole steps"
            )
        apart = (self.time_step or 1.0) / self.rows_per_step
        first = begin * _SECONDS[begin_unit or end_unit] / apart
        last = end * _SECONDS[end_unit or begin_unit] / apart
        if first > last or begin == math.inf:
            raise InputError(f"{shown} ends before it begins")
        first = math.ceil(min(first, _MOST_ROWS) - _ROUNDING)
        last = end if end == math.inf else math.floor(min(last, _MOST_ROWS) + _ROUNDING)
        if first > last:
            raise InputError(f"{shown} falls between two steps, which are {apart:g} s apart")
        return first, last

    def rows(self, first: int, last: float) -> tuple[int, float]:
        """Which rows lie at these `distances` from the episode's start. `last` is -1 if none do."""
        if self.time_step is None:
            return first, last + self.rows_per_step - 1
        return (first, last) if self.starts_at_a_row else (max(first - 1, 0), last - 1)


_Sides = tuple[Operator, Operator]
"""What says that something is false, and what says that it is true. A `bool` is its index."""


def translate(formula: Operator, clock: Clock) -> Operator:
    # A shared part may be both: seen from some row, and seen from the episode's start.
    inner: dict[Operator, _Sides] = {}
    outermost: dict[Operator, _Sides] = {}
    for node in inputs_first([formula], lambda node: isinstance(node, Logic)):
        if isinstance(node, Comparison):
            opposite = replace(node, relation=_OPPOSITES[node.relation])
            inner[node] = outermost[node] = opposite, node
        elif isinstance(node, Logic):
            first, last = clock.distances(node.interval)
            inner[node] = outermost[node] = _sides(node, inner, first, last)
            if node.kind in _CONNECTIVES:
                outermost[node] = _sides(node, outermost, first, last)
            elif node.kind in _LOOKING_AHEAD:
                first, last = clock.rows(first, last)
                # An interval that holds only time 0 leaves its operands at the start.
                outermost[node] = _sides(
                    node, outermost if last < 0 else inner, first, max(last, 0)
                )
    return outermost[formula][True]


def _sides(node: Logic, known: dict[Operator, _Sides], first: int, last: float) -> _Sides:
    operands = [known[each] for each in node.inputs]
    false, true = (_operator(node.kind, operands, holds, first, last) for holds in (False, True))
    return false, true


def _operator(
    kind: str, operands: Sequence[_Sides], holds: bool, first: int, last: float
) -> Operator:
    """What says that a `kind` of `operands` holds, or that it does not."""

    def operand(i: int, is_true: bool = True) -> Operator:
        return operands[i][holds == is_true]

    def both(*parts: Operator) -> Operator:
        return junction(holds, parts)

    def either(*parts: Operator) -> Operator:
        return junction(not holds, parts)

    match kind:
        case "not":
            return operand(0, False)
        case "and":
            return both(operand(0), operand(1))
        case "or":
            return either(operand(0), operand(1))
        case "implies":
            return either(operand(0, False), operand(1))
        case "iff" | "xor":
            same = kind == "iff"
            return either(
                both(operand(0), operand(1, same)), both(operand(0, False), operand(1, not same))
            )
        case "rise" | "fall":
            before = _window(holds, operand(0, kind == "fall"), 1, 1, is_future=False)
            return both(operand(0, kind == "rise"), before)
        case "prev" | "s_prev":
            return _window(holds == (kind == "prev"), operand(0), 1, 1, is_future=False)
        case "next" | "s_next":
            is_strong = holds and kind == "s_next"
            return Window((operand(0),), True, 1, 1, is_future=True, is_strong=is_strong)
        case "until" | "since":
            return _until(operand(0), operand(1), holds, first, last, kind == "until")
        case "unless" if holds and (first, last) == (0, math.inf):
            return Unless((operand(0), operand(1)), is_future=True)
        case "unless":
            throughout = _window(holds, operand(0), 0, last, is_future=True)
            return either(throughout, _until(operand(0), operand(1), holds, first, last, True))
    needs_all = holds == (kind in ("always", "historically"))
    return _window(needs_all, operand(0), first, last, kind in _LOOKING_AHEAD)


def _window(needs_all: bool, body: Operator, first: int, last: float, is_future: bool) -> Operator:
    if last == 0:
        return body
    # A deadline that lies after the episode's end has not been missed.
    is_strong = is_future and not needs_all and last == math.inf
    return Window((body,), needs_all, first, last, is_future, is_strong)


def _until(
    left: Operator, right: Operator, holds: bool, first: int, last: float, is_future: bool
) -> Operator:
    """`right` comes in the interval, and `left` lasts up to the interval and on until then.

    If that is not to hold, `left` and `right` come negated already.
    """
    if last == 0:
        return right
    kept, release = (left, right) if holds else (right, junction(True, (left, right)))
    parts = [_window(True, Unless((kept, release), is_future), first, first, is_future)]
    if holds or last < math.inf:  # or else the first part covers it
        parts.append(_window(not holds, right, first, last, is_future))
    if first:
        parts.append(_window(holds, left, 0, first - 1, is_future))
    return junction(holds, parts)
