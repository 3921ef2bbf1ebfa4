"""Turns RTAMT's tree into our few operators, with no negation and with intervals in steps."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError
from .operators import Junction, Operator, Temporal, Unless
from .syntax import UNBOUNDED, Syntax

_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ROUNDING = 1e-6  # of a step, so that 0.3 / 0.1 is 3
_OPPOSITES = {">": "<=", "<": ">=", "==": "!=", "is": "is not"}
_OPPOSITES |= {opposite: relation for relation, opposite in _OPPOSITES.items()}


def translate(syntax: Syntax, time_step: float | None) -> Operator:
    return _Translator(syntax, time_step).operator(syntax.tree, holds=True)


@dataclass(frozen=True)
class _Translator:
    syntax: Syntax
    time_step: float | None

    def operator(self, node: Any, holds: bool) -> Operator:
        """What says that `node` holds, or that it does not."""

        def child(i: int, is_true: bool = True) -> Operator:
            return self.operator(node.children[i], holds == is_true)

        def both(*parts: Operator) -> Operator:
            return Junction(holds, parts)

        def either(*parts: Operator) -> Operator:
            return Junction(not holds, parts)

        match kind := type(node).__name__.removeprefix("Timed"):
            case "Variable":
                parts = self.syntax.conditions[node.var]
                if not holds:
                    parts = [replace(part, relation=_OPPOSITES[part.relation]) for part in parts]
                return both(*parts) if len(parts) > 1 else parts[0]
            case "Neg":
                return child(0, False)
            case "Conjunction":
                return both(child(0), child(1))
            case "Disjunction":
                return either(child(0), child(1))
            case "Implies":
                return either(child(0, False), child(1))
            case "Iff" | "Xor":
                same = kind == "Iff"
                return either(
                    both(child(0), child(1, same)), both(child(0, False), child(1, not same))
                )
            case "Rise" | "Fall":
                before = _window(holds, child(0, kind == "Fall"), 1, 1, is_future=False)
                return both(child(0, kind == "Rise"), before)
            case "Previous" | "StrongPrevious":
                return _window(holds == (kind == "Previous"), child(0), 1, 1, is_future=False)
            case "Next" | "StrongNext":
                is_strong = holds and kind == "StrongNext"
                return Temporal(True, child(0), 1, 1, is_future=True, is_strong=is_strong)
            case "Until" | "Since":
                return _until(child(0), child(1), holds, *self._steps(node), kind == "Until")
            case _:
                needs_all = holds == (kind in ("Always", "Historically"))
                is_future = kind in ("Always", "Eventually")
                return _window(needs_all, child(0), *self._steps(node), is_future)

    def _steps(self, node: Any) -> tuple[int, float]:
        """The first and the last step that lie in the node's interval."""
        if not type(node).__name__.startswith("Timed"):
            return 0, math.inf
        begin, end = float(node.begin), float(node.end)
        units = node.begin_unit or node.end_unit, node.end_unit or node.begin_unit
        shown = f"the interval [{begin:g}{node.begin_unit}, {end:g}{node.end_unit}]"
        if self.time_step is None and (any(units) or begin % 1 or end % 1):
            raise InputError(
                f"{shown} needs a time step. Have describe_signals return "
                "Signals(time_step=...), or count whole steps"
            )
        step = self.time_step or 1.0
        first, last = (
            bound * _SECONDS[unit] / step for bound, unit in zip((begin, end), units, strict=True)
        )
        if first > last or begin == UNBOUNDED:
            raise InputError(f"{shown} ends before it begins")
        first = math.ceil(first - _ROUNDING)
        last = math.inf if end == UNBOUNDED else math.floor(last + _ROUNDING)
        if first > last:
            raise InputError(f"{shown} falls between two steps, which are {step:g} s apart")
        return first, last


def _window(needs_all: bool, body: Operator, first: int, last: float, is_future: bool) -> Operator:
    if last == 0:
        return body
    # A deadline that lies after the episode's end has not been missed.
    is_strong = not needs_all and (not is_future or last == math.inf)
    return Temporal(needs_all, body, first, last, is_future, is_strong)


def _until(
    left: Operator, right: Operator, holds: bool, first: int, last: float, is_future: bool
) -> Operator:
    """`right` comes in the interval, and `left` lasts up to the interval and on until then.

    If that is not to hold, `left` and `right` come negated already.
    """
    if last == 0:
        return right
    kept, release = (left, right) if holds else (right, Junction(True, (left, right)))
    onwards = Unless(kept, release, last - first, is_future)
    parts = [
        _window(not holds, right, first, last, is_future),
        _window(True, onwards, first, first, is_future),
    ]
    if first:
        parts.append(_window(holds, left, 0, first - 1, is_future))
    return Junction(holds, tuple(parts))
