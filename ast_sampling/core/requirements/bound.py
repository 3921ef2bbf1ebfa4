"""Rewrites a formula as one that only looks back, and gives its bound after each row.

To judge every prefix afresh would take time quadratic in the horizon. Instead, each part of the
formula gets an *excuse*: a formula about the past, which is false at the rows where that part is
required. In `always(a implies always[0, 5] b)`, the excuse of `b` is `historically[0, 5] not a`.
The bound is the least value so far of any `excuse or part`.
"""

import math
from collections import defaultdict
from dataclasses import replace

from .circuit import inputs_first
from .lookahead import Lookahead
from .operators import FalseDuring, Junction, Operator, Unless, Window, junction

_TRUE = FalseDuring((), math.inf, math.inf)
_FALSE = FalseDuring((), 0, math.inf)
_FIRST_ROW = FalseDuring((), 0, 0)


def bound_of(formula: Operator, rows: int) -> Operator:
    """At each row, the robustness of `formula` if the episode goes on as well as it can."""

    def is_split(node: Operator) -> bool:
        return isinstance(node, Junction) and node.looks_ahead()

    root = _before_the_end(formula, rows)
    bounds: dict[Operator, Operator] = {}
    for node in inputs_first([root], is_split):
        if is_split(node):
            bounds[node] = replace(node, inputs=tuple(bounds[each] for each in node.inputs))
        else:
            bounds[node] = _Excuses(node).bound()
    return bounds[root]


def strictest(formula: Operator) -> Operator:
    """Needs every comparison to hold at every row where `formula` reads it."""
    new: dict[Operator, Operator] = {}
    for node in inputs_first([formula]):
        inputs = tuple(new[each] for each in node.inputs)
        if isinstance(node, Unless):
            new[node] = Window((Junction(inputs, True),), True, 0, math.inf, node.is_future)
        elif isinstance(node, Junction | Window):
            new[node] = replace(node, inputs=inputs, needs_all=True)
        else:
            new[node] = node
    return new[formula]


def _before_the_end(formula: Operator, rows: int) -> Operator:
    """Without what only the end can break. Each endless window starts at its own row."""
    new: dict[Operator, Operator] = {}
    for node in inputs_first([formula]):
        inputs = tuple(new[each] for each in node.inputs)
        match node:
            case Junction(needs_all=needs_all):
                new[node] = _both(*inputs) if needs_all else _either(*inputs)
            case Unless():
                is_true = node.is_future and _TRUE in inputs
                new[node] = _TRUE if is_true else replace(node, inputs=inputs)
            case Window(is_future=True) if (
                _TRUE in inputs or (node.first if node.needs_all else node.last) >= rows
            ):
                new[node] = _TRUE
            case Window(first=first) if node.last >= rows:
                endless = replace(node, inputs=inputs, first=0, last=math.inf)
                new[node] = replace(node, inputs=(endless,), last=first) if first else endless
            case Window():
                new[node] = replace(node, inputs=inputs)
            case _:
                new[node] = node
    return new[formula]


class _Excuses:
    """Hands excuses down from a formula that is required at the first row."""

    def __init__(self, formula: Operator) -> None:
        self._nodes = inputs_first([formula], Operator.looks_ahead)
        self._excuses: dict[Operator, Operator] = defaultdict(lambda: _TRUE, {formula: _FIRST_ROW})
        self._bound: Operator = _TRUE
        self._late: dict[Operator, Operator] = {}  # a node's final value, `rows_ahead` rows late
        self._silence: dict[Operator, float] = {}  # for how many rows nothing can limit a node
        for node in self._nodes:
            self._settle(node)

    def bound(self) -> Operator:
        for node in reversed(self._nodes):
            if self._excuses[node] is not _TRUE:
                self._hand_down(node, self._excuses[node])
        return self._bound

    def _settle(self, node: Operator) -> None:
        if not node.looks_ahead():
            self._late[node], self._silence[node] = node, 0
        elif node.rows_ahead < math.inf and all(each in self._late for each in node.inputs):
            silences = [self._silence[each] for each in node.inputs]
            match node:
                case Junction(needs_all=needs_all):
                    parts = (
                        _delayed(self._late[each], node.rows_ahead - each.rows_ahead)
                        for each in node.inputs
                    )
                    self._late[node] = junction(needs_all, parts)
                    self._silence[node] = min(silences) if needs_all else max(silences)
                case Window((body,), needs_all, first, last, is_future=True):
                    self._late[node] = _past(needs_all, self._late[body], 0, last - first)
                    self._silence[node] = silences[0] + (first if needs_all else last)

    def _hand_down(self, node: Operator, excuse: Operator) -> None:
        match node:
            case _ if self._silence.get(node) == node.rows_ahead:  # it is decided all at once
                self._limit(_either(_delayed(excuse, node.rows_ahead), self._late[node]))
            case Junction(parts, needs_all=True):
                for part in parts:
                    self._require(part, excuse)
            case Junction((left, right)) if not (left.looks_ahead() and right.looks_ahead()):
                past, future = (right, left) if left.looks_ahead() else (left, right)
                self._require(future, _either(excuse, past))
            case Unless((kept, release), is_future=True) if not release.looks_ahead():
                self._require(kept, Unless((excuse, release), is_future=False))
            case Window((body,), True, first, last, is_future=True):
                self._require(body, _past(True, excuse, first, last))
            case Window((body,), False, first, last, is_future=True):
                self._at_the_deadline(body, last - first, _delayed(excuse, last))
            case _:
                self._look_ahead(node, excuse)

    def _at_the_deadline(self, body: Operator, width: float, excuse: Operator) -> None:
        """Requires `body` at this row or one of the `width` before it."""
        match body:
            case Window(needs_all=True, last=math.inf, is_future=True):
                width = 0  # the later that it starts, the better
            case _ if body in self._late and width >= body.rows_ahead > 0:
                settled = _past(False, self._late[body], 0, width - body.rows_ahead)
                excuse, width = _either(excuse, settled), body.rows_ahead - 1
        if width:
            self._look_ahead(_past(False, body, 0, width), excuse)
        else:
            self._require(body, excuse)

    def _require(self, node: Operator, excuse: Operator) -> None:
        self._excuses[node] = _both(self._excuses[node], excuse)

    def _limit(self, value: Operator) -> None:
        self._bound = _both(self._bound, _past(True, value, 0, math.inf))

    def _look_ahead(self, node: Operator, excuse: Operator) -> None:
        """For a choice between things to come, where the past excuses neither."""
        so_far = _past(True, _either(excuse, node), 0, math.inf)
        self._bound = _both(self._bound, Lookahead.of(so_far))


def _both(left: Operator, right: Operator) -> Operator:
    if left is _TRUE or right is _TRUE:
        return right if left is _TRUE else left
    return Junction((left, right), needs_all=True)


def _either(left: Operator, right: Operator) -> Operator:
    if left is _TRUE or right is _TRUE:
        return _TRUE
    return right if left is _FALSE else Junction((left, right), needs_all=False)


def _past(needs_all: bool, body: Operator, first: float, last: float) -> Operator:
    if last == 0:
        return body
    if needs_all and isinstance(body, FalseDuring):
        span = body.first + first, body.last + last
        return _FALSE if span == (0, math.inf) else FalseDuring((), *span)
    return Window((body,), needs_all, int(first), last, is_future=False)


def _delayed(node: Operator, rows: float) -> Operator:
    return _past(True, node, rows, rows)
