"""The few operators that every formula is made of, on whole arrays and a row at a time.

Negation is pushed down into the comparisons, so no operator turns good news into bad. Rows that
are yet to come can then be taken to go as well as possible. That gives an upper bound on the
robustness, and a violation is certain once the bound is below 0.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays import Floats

BARELY_BROKEN = -float(np.finfo(np.float64).tiny)
"""Stands for 0 where a strict comparison is false, so that the sign always gives the verdict."""


class Prefix(NamedTuple):
    """The rows of an episode that are known so far, along the last axis of each array.

    Attributes:
        is_known: False at the padding after those rows.
        is_whole: Whether the episode ends with them.
        screen: Sees each comparison's margins, and returns those to go on with.
    """

    signals: Mapping[str, Floats]
    is_known: Any = True
    is_whole: bool = False
    screen: Callable[[Any], Any] = np.asarray

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.signals.values())).shape


class Row(NamedTuple):
    """The newest row of a running episode. The other attributes are those of `Prefix`."""

    signals: Mapping[str, Floats]
    number: int
    screen: Callable[[Any], Any]


Stepper: TypeAlias = Callable[..., float]
"""Takes each `Row` in turn, and the inputs' values there. `copy.copy` gives an independent one."""


@dataclass(eq=False, repr=False)
class Operator:
    """A node of a formula. Nodes are shared, and so are told apart by identity.

    Attributes:
        rows_ahead: How many later rows its value can depend on.
    """

    inputs: tuple["Operator", ...]
    rows_ahead: float = field(init=False)

    def __post_init__(self) -> None:
        self.rows_ahead = max((each.rows_ahead for each in self.inputs), default=0)

    def looks_ahead(self) -> bool:
        return self.rows_ahead > 0

    def over(self, prefix: Prefix, *inputs: Any) -> Any:
        """Its value at every row, given those of its inputs."""
        raise NotImplementedError

    def at(self, row: Row, *inputs: float) -> float:
        raise NotImplementedError

    def stepper(self) -> Stepper:
        """For an operator that does not look ahead."""
        return self.at


@dataclass(eq=False, repr=False)
class Signal(Operator):
    name: str

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        return prefix.signals[self.name]

    def at(self, row: Row, *inputs: float) -> float:
        return row.signals[self.name].item(row.number)


@dataclass(eq=False, repr=False)
class Number(Operator):
    value: float

    def over(self, prefix: Prefix, *inputs: Any) -> float:
        return self.value

    def at(self, row: Row, *inputs: float) -> float:
        return self.value


@dataclass(eq=False, repr=False)
class Arithmetic(Operator):
    function: np.ufunc

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        return self.function(*inputs)

    def at(self, row: Row, *inputs: float) -> float:
        return float(self.function(*inputs))


@dataclass(eq=False, repr=False)
class Previous(Operator):
    """A quantity one row earlier. The first row has its own, so that nothing has changed there."""

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        (values,) = inputs
        return np.concatenate([values[..., :1], values[..., :-1]], axis=-1)

    def stepper(self) -> Stepper:
        return _PreviousStepper()


class _PreviousStepper:
    _last: float

    def __call__(self, row: Row, value: float) -> float:
        before, self._last = self._last if row.number else value, value
        return before


@dataclass(eq=False, repr=False)
class Comparison(Operator):
    """Of two quantities. The relations "is" and "is not" ask whether a flag is above 0."""

    relation: str

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        left, right = inputs
        margins = np.where(left == right, _WHEN_EQUAL[self.relation], self._margin(left - right))
        # Both are constants in the first link of `0 < 1 < x`.
        return prefix.screen(margins if margins.ndim else np.full(prefix.shape, margins))

    def at(self, row: Row, *inputs: float) -> float:
        left, right = inputs
        when_equal = _WHEN_EQUAL[self.relation]
        return row.screen(when_equal if left == right else self._margin(left - right))

    def _margin(self, excess: Any) -> Any:
        match self.relation:
            case ">" | ">=":
                return excess
            case "<" | "<=":
                return -excess
            case "==":
                return -abs(excess)
            case "!=":
                return abs(excess)
        return excess * (math.inf if self.relation == "is" else -math.inf)


# A flag or an equality that holds is no nearer to failing for it, and must not hide what is.
_WHEN_EQUAL = dict.fromkeys((">", "<", "!="), BARELY_BROKEN) | {
    ">=": 0.0,
    "<=": 0.0,
    "==": math.inf,
    "is": -math.inf,
    "is not": math.inf,
}


@dataclass(eq=False, repr=False)
class FalseDuring(Operator):
    """False from row `first` to row `last`, and true elsewhere."""

    first: float
    last: float

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        rows = np.arange(prefix.shape[-1])
        is_during = (self.first <= rows) & (rows <= self.last)
        return np.broadcast_to(np.where(is_during, -math.inf, math.inf), prefix.shape)

    def at(self, row: Row, *inputs: float) -> float:
        return -math.inf if self.first <= row.number <= self.last else math.inf


@dataclass(eq=False, repr=False)
class Junction(Operator):
    """`and` if it needs both of its inputs, and else `or`."""

    needs_all: bool

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        return _combiner(self.needs_all)(*inputs)

    def at(self, row: Row, *inputs: float) -> float:
        return min(inputs) if self.needs_all else max(inputs)


def junction(needs_all: bool, parts: Iterable[Operator]) -> Operator:
    """A chain of pairs, so that only two of the parts' arrays need exist at a time."""
    return reduce(lambda left, right: Junction((left, right), needs_all), parts)


@dataclass(eq=False, repr=False)
class Window(Operator):
    """Its input at all or at any of the rows from `first` to `last` away, ahead or back.

    Attributes:
        is_strong: Whether rows after the episode's end count as false. Those before its start
            never count.
    """

    needs_all: bool
    first: int
    last: float
    is_future: bool
    is_strong: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows_ahead += self.last if self.is_future else 0

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        is_false = self.is_strong and prefix.is_whole if self.is_future else not self.needs_all
        outside = -math.inf if is_false else math.inf
        values = _outwards(inputs[0], prefix, self.is_future, outside)
        combine, covered, wanted = _combiner(self.needs_all), 1, self.last - self.first + 1
        if wanted > values.shape[-1]:
            values = combine(combine.accumulate(values[..., ::-1], axis=-1)[..., ::-1], outside)
        else:
            while covered < wanted:  # each pass doubles the rows covered
                more = int(min(covered, wanted - covered))
                values = combine(values, _shifted(values, more, outside))
                covered += more
        values = _shifted(values, self.first, outside)
        return values if self.is_future else values[..., ::-1]

    def stepper(self) -> Stepper:
        if (self.first, self.last) == (0, math.inf):
            return _ExtremeStepper(self.needs_all)
        return _WindowStepper(self)


class _ExtremeStepper:
    def __init__(self, needs_all: bool) -> None:
        self._pick, self._value = (min, math.inf) if needs_all else (max, -math.inf)

    def __call__(self, row: Row, value: float) -> float:
        self._value = self._pick(self._value, value)
        return self._value


class _WindowStepper:
    """A sliding minimum, by Lemire's queue of the values that may yet be the least."""

    def __init__(self, window: Window) -> None:
        self._window, self._sign = window, 1 if window.needs_all else -1
        self._waiting: deque[float] = deque()
        self._candidates: deque[tuple[float, float]] = deque()  # each with its last row in view

    def __call__(self, row: Row, value: float) -> float:
        window, candidates = self._window, self._candidates
        self._waiting.append(self._sign * value)
        if row.number < window.first:
            return self._sign * math.inf
        entering = self._waiting.popleft()
        while candidates and candidates[-1][0] >= entering:
            candidates.pop()
        candidates.append((entering, row.number + window.last - window.first))
        if candidates[0][1] < row.number:
            candidates.popleft()
        return self._sign * candidates[0][0]

    def __copy__(self) -> "_WindowStepper":
        twin = _WindowStepper(self._window)
        twin._waiting, twin._candidates = self._waiting.copy(), self._candidates.copy()
        return twin


@dataclass(eq=False, repr=False)
class Unless(Operator):
    """The first input at each row, ahead or back, short of one with the second, if that comes."""

    is_future: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows_ahead += math.inf if self.is_future else 0

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        kept, released = (_outwards(each, prefix, self.is_future, math.inf) for each in inputs)
        covered = 1
        while covered <= kept.shape[-1]:
            released = np.maximum(released, np.minimum(kept, _shifted(released, covered, math.inf)))
            kept = np.minimum(kept, _shifted(kept, covered, math.inf))
            covered *= 2
        return released if self.is_future else released[..., ::-1]

    def stepper(self) -> Stepper:
        return _UnlessStepper()


class _UnlessStepper:
    _value = math.inf

    def __call__(self, row: Row, kept: float, released: float) -> float:
        self._value = max(released, min(kept, self._value))
        return self._value


def _combiner(needs_all: bool) -> np.ufunc:
    return np.minimum if needs_all else np.maximum


def _outwards(values: Floats, prefix: Prefix, is_future: bool, outside: float) -> Floats:
    """`values` in the order in which an operator meets them."""
    return np.where(prefix.is_known, values, outside) if is_future else values[..., ::-1]


def _shifted(values: Floats, rows: int, outside: float) -> Floats:
    """At each row, the value `rows` further on."""
    if not rows:
        return values
    shifted = np.empty(values.shape)
    shifted[..., :-rows] = values[..., rows:]
    shifted[..., -rows:] = outside
    return shifted
