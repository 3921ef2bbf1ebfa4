"""The few operators that every formula is made of, and their robustness on part of an episode.

Negation is pushed down into the comparisons, so no operator turns good news into bad. Steps that
are yet to come can then be taken to go as well as possible. That gives an upper bound on the
robustness, and a violation is certain once the bound is below 0.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays import Floats

BARELY_BROKEN = -float(np.finfo(np.float64).tiny)
"""Stands for 0 where a strict comparison is false, so that the sign always gives the verdict."""

Term: TypeAlias = str | float | tuple[Any, ...]
"""A signal's name, a number, or a NumPy function followed by its arguments."""


class Prefix(NamedTuple):
    """The steps of an episode that are known so far, along the last axis of each array.

    Attributes:
        margins: Gives a comparison's robustness at each step.
        is_known: False at the padding after those steps.
        is_whole: Whether the episode ends with them.
    """

    margins: Callable[["Predicate"], Floats]
    is_known: Any
    is_whole: Any


@dataclass(frozen=True)
class Predicate:
    """`left relation right`. The relations "is" and "is not" ask whether a flag is set."""

    left: Term
    relation: str
    right: Term = 0.0
    steps_back = steps_ahead = 0

    def robustness(self, prefix: Prefix) -> Floats:
        return prefix.margins(self)

    def margin(self, signals: Mapping[str, Any]) -> Any:
        """From arrays, or from plain numbers, which are far quicker for a single step."""
        left, right = _value(self.left, signals), _value(self.right, signals)
        excess = left - right
        match self.relation:
            case ">" | ">=":
                apart = excess
            case "<" | "<=":
                apart = -excess
            case "==":
                apart = -abs(excess)
            case "!=":
                apart = abs(excess)
            case _:
                apart = excess * (math.inf if self.relation == "is" else -math.inf)
        if isinstance(apart, float):
            return _WHEN_EQUAL[self.relation] if left == right else apart
        return np.where(left == right, _WHEN_EQUAL[self.relation], apart)


# A flag or an equality that holds is no nearer to failing for it, and must not hide what is.
_WHEN_EQUAL = dict.fromkeys((">", "<", "!="), BARELY_BROKEN) | {
    ">=": 0.0,
    "<=": 0.0,
    "==": math.inf,
    "is": -math.inf,
    "is not": math.inf,
}


def _value(term: Term, signals: Mapping[str, Any]) -> Any:
    if isinstance(term, tuple):
        return term[0](*(_value(argument, signals) for argument in term[1:]))
    return signals[term] if isinstance(term, str) else term


@dataclass(frozen=True)
class Junction:
    """`and` if it needs all of its parts, and else `or`."""

    needs_all: bool
    parts: tuple["Operator", ...]

    @property
    def steps_back(self) -> float:
        return max(part.steps_back for part in self.parts)

    @property
    def steps_ahead(self) -> float:
        return max(part.steps_ahead for part in self.parts)

    def robustness(self, prefix: Prefix) -> Floats:
        values = self.parts[0].robustness(prefix)
        for part in self.parts[1:]:
            values = _combiner(self.needs_all)(values, part.robustness(prefix))
        return values


@dataclass(frozen=True)
class Temporal:
    """`body` at all or at any of the steps from `first` to `last` away, ahead or back.

    Attributes:
        is_strong: Whether steps outside the episode count as false.
    """

    needs_all: bool
    body: "Operator"
    first: int
    last: float
    is_future: bool
    is_strong: bool

    @property
    def steps_back(self) -> float:
        return self.body.steps_back + (0 if self.is_future else self.last)

    @property
    def steps_ahead(self) -> float:
        return self.body.steps_ahead + (self.last if self.is_future else 0)

    def robustness(self, prefix: Prefix) -> Floats:
        is_false = self.is_strong and (prefix.is_whole if self.is_future else True)
        outside = np.where(is_false, -math.inf, math.inf)
        values = _outwards(self.body.robustness(prefix), prefix, self.is_future, outside)
        combine, covered = _combiner(self.needs_all), 1
        wanted = min(self.last - self.first, values.shape[-1]) + 1
        while covered < wanted:  # each pass doubles the steps covered
            more = int(min(covered, wanted - covered))
            values = combine(values, _shifted(values, more, outside))
            covered += more
        values = _shifted(values, self.first, outside)
        return values if self.is_future else values[..., ::-1]


@dataclass(frozen=True)
class Unless:
    """`kept` at each step, ahead or back, short of one with `release`, which need not come.

    Attributes:
        reach: How many steps away the formula around it stops caring.
    """

    kept: "Operator"
    release: "Operator"
    reach: float
    is_future: bool

    @property
    def steps_back(self) -> float:
        inner = max(self.kept.steps_back, self.release.steps_back)
        return inner + (0 if self.is_future else self.reach)

    @property
    def steps_ahead(self) -> float:
        inner = max(self.kept.steps_ahead, self.release.steps_ahead)
        return inner + (self.reach if self.is_future else 0)

    def robustness(self, prefix: Prefix) -> Floats:
        kept, released = (
            _outwards(part.robustness(prefix), prefix, self.is_future, math.inf)
            for part in (self.kept, self.release)
        )
        covered = 1
        while covered <= kept.shape[-1]:
            released = np.maximum(released, np.minimum(kept, _shifted(released, covered, math.inf)))
            kept = np.minimum(kept, _shifted(kept, covered, math.inf))
            covered *= 2
        return released if self.is_future else released[..., ::-1]


Operator: TypeAlias = Predicate | Junction | Temporal | Unless


def _combiner(needs_all: bool) -> Callable[[Floats, Floats], Floats]:
    return np.minimum if needs_all else np.maximum


def _outwards(values: Floats, prefix: Prefix, is_future: bool, outside: Any) -> Floats:
    """`values` in the order in which an operator meets them."""
    return np.where(prefix.is_known, values, outside) if is_future else values[..., ::-1]


def _shifted(values: Floats, steps: int, outside: Any) -> Floats:
    """At each step, the value `steps` further on."""
    if not steps:
        return values
    shifted = np.empty_like(values)
    shifted[..., :-steps] = values[..., steps:]
    shifted[..., -steps:] = outside
    return shifted
