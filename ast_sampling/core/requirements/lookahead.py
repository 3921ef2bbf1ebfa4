"""The bound on a formula that cannot be rewritten to look back, such as `a until always b`.

It is judged again after each row, but only on the latest rows. The earlier ones matter only through
the endless operators that look back, whose values there depend on the future only through the k
endless operators that look ahead. That dependence is made of `min` and `max`, so it is fixed by
its values at the 2**k corners where each of those is true or false (Goodstein's theorem). A table
of these values stands in for the rows that are dropped.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Bools, Floats
from .circuit import Circuit
from .operators import Operator, Prefix, Row, Stepper, Unless, Window

_LEAST_DROPPED = 32  # rows at a time, for one episode
_MOST_ENDLESS = 10  # with more, a table would cost more than the rows that it saves
_MOST_VALUES = 200_000  # in one array, to stay in the processor's cache


@dataclass(eq=False, repr=False)
class Lookahead(Operator):
    """At each row, the value there of `circuit`, as far as it is known by then.

    Attributes:
        inputs: The parts of the circuit that only look back.
        span: How many rows the bounded windows reach across.
        past, future: The endless operators, each with the row of the span at which its value
            sums up all that lies beyond.
    """

    circuit: Circuit
    span: int
    past: dict[Operator, int]
    future: dict[Operator, int]

    @classmethod
    def of(cls, formula: Operator) -> Self:
        circuit = Circuit(formula, enters=Operator.looks_ahead)
        inputs = tuple(node for node in circuit.nodes if not node.looks_ahead())
        back, ahead = dict.fromkeys(inputs, 0), dict.fromkeys(inputs, 0)
        endless: list[Window | Unless] = []
        for node in filter(Operator.looks_ahead, circuit.nodes):
            for reach in (back, ahead):
                reach[node] = max(reach[each] for each in node.inputs)
            if isinstance(node, Window) and node.last < math.inf:
                (ahead if node.is_future else back)[node] += int(node.last)
            elif isinstance(node, Window | Unless):
                endless.append(node)
        last = back[formula] + ahead[formula]
        past: dict[Operator, int] = {node: back[node] for node in endless if not node.is_future}
        future: dict[Operator, int] = {
            node: last - ahead[node] for node in endless if node.is_future
        }
        return cls(inputs, circuit, last + 1, past, future)

    def over(self, prefix: Prefix, *inputs: Any) -> Floats:
        values = np.stack(inputs)
        _, episodes, rows = values.shape
        block = self.block(episodes)
        count = max(1, int(_MOST_VALUES // (min(rows, block) * min(rows, self.span + block))))
        chunks = (values[:, start : start + count] for start in range(0, episodes, count))
        return np.vstack([_Recent(self, block).extend(chunk) for chunk in chunks])

    def stepper(self) -> Stepper:
        return _Recent(self, self.block(1))

    def block(self, episodes: int) -> float:
        """How many rows to drop at a time: enough to pay for NumPy's calls and for a new table."""
        if len(self.future) > _MOST_ENDLESS:
            return math.inf
        return max(2 ** len(self.future), _LEAST_DROPPED // math.isqrt(episodes), 4)


class _Recent:
    """The latest rows of some episodes. Its arrays are replaced, never changed."""

    def __init__(self, lookahead: Lookahead, block: float) -> None:
        self._lookahead, self._block = lookahead, block
        self._rows: Floats | None = None  # (inputs, episodes, rows)
        self._tables: dict[Operator, Floats] = {}  # each is (episodes, corners)

    def __call__(self, row: Row, *inputs: float) -> float:
        return self.extend(np.array(inputs)[:, None, None]).item()

    def extend(self, new: Floats) -> Floats:
        """Takes (inputs, episodes, rows), and gives the bound after each of those rows."""
        lookahead, bounds = self._lookahead, []
        rows = new[..., :0] if self._rows is None else self._rows
        full = lookahead.span + self._block
        while new.size:
            known = rows.shape[-1]
            affordable = _MOST_VALUES // (new.shape[1] * min(full, known + new.shape[-1]))
            count = int(min(full - known, max(1, affordable)))
            rows, new = np.concatenate([rows, new[..., :count]], axis=-1), new[..., count:]
            lasts = np.arange(known, rows.shape[-1])
            is_known = np.arange(rows.shape[-1]) <= lasts[:, None]
            values, _ = self._evaluate(rows, is_known)
            bounds.append(values[:, lasts - known, lasts])
            if rows.shape[-1] == full:
                dropped = int(self._block)
                every_corner = np.ones((2 ** len(lookahead.future), rows.shape[-1]), bool)
                _, self._tables = self._evaluate(rows, every_corner, dropped)
                rows = rows[..., dropped:]
        self._rows = rows
        return np.hstack(bounds)

    def _evaluate(
        self, rows: Floats, is_known: Bools, dropped: int = 0
    ) -> tuple[Floats, dict[Operator, Floats]]:
        """The circuit's (episodes, cases, rows), where `is_known` is (cases, rows).

        If rows are to be `dropped`, the cases are the corners, and it also gives the new tables.
        """
        past, future = self._lookahead.past, self._lookahead.future
        prefix, numbers = Prefix({}, is_known), np.arange(rows.shape[-1])
        cases = np.broadcast_to(rows[:, :, None], (*rows.shape[:2], *is_known.shape))
        given = dict(zip(self._lookahead.inputs, cases, strict=True))
        variables: list[Floats] = []  # a node can depend only on those that come before it
        tables = {}

        def value_of(node: Operator, inputs: list[Floats]) -> Floats:
            if node in given:
                return given[node]
            # An endless operator has the value that its inputs have from there outwards.
            if node in self._tables:
                value = _look_up(self._tables[node], variables)[..., None]
                inputs = [np.where(numbers <= past[node], value, each) for each in inputs]
            elif dropped and node in future:
                is_true = np.arange(len(is_known))[:, None] >> len(variables) & 1
                value = np.where(is_true, math.inf, -math.inf)
                inputs = [np.where(numbers >= dropped + future[node], value, x) for x in inputs]
            values = node.over(prefix, *inputs)
            if node in future and (dropped or self._tables):
                variables.append(values[..., future[node]].copy())
            elif node in past and dropped:
                tables[node] = values[..., dropped + past[node]].copy()
            return values

        return self._lookahead.circuit.evaluate(value_of), tables


def _look_up(table: Floats, variables: list[Floats]) -> Floats:
    """At any threshold the best few variables are true, so only k + 1 of the corners matter."""
    if not variables:
        return table[:, :1]
    values = np.stack(variables, axis=-1)
    best_first = np.argsort(-values, axis=-1)
    at_corners = table[np.arange(len(table))[:, None, None], np.cumsum(1 << best_first, axis=-1)]
    thresholds = np.take_along_axis(values, best_first, axis=-1)
    return np.maximum(table[:, :1], np.minimum(thresholds, at_corners).max(axis=-1))
