"""Evaluates a graph of operators: each node once however often it is shared, with no recursion."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

from .operators import Operator, Prefix, Row


def inputs_first(
    roots: Iterable[Operator], enters: Callable[[Operator], bool] = lambda _: True
) -> list[Operator]:
    """Each node under `roots`, after its inputs. Those of a node not entered are left out."""
    order: list[Operator] = []
    seen: set[Operator] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(each, False) for each in reversed(node.inputs) if enters(node)]
    return order


class Circuit:
    """Gives the value of `root`.

    Args:
        also: Nodes that are evaluated only for `Prefix.screen` to see.
        enters: Which nodes are given their inputs' values.
    """

    def __init__(
        self,
        root: Operator,
        also: Iterable[Operator] = (),
        enters: Callable[[Operator], bool] = lambda _: True,
    ) -> None:
        self.nodes = inputs_first([root, *also], enters)
        place = {node: i for i, node in enumerate(self.nodes)}
        self.root = place[root]
        self.wiring = [[place[each] for each in node.inputs if enters(node)] for node in self.nodes]
        last_use = {i: i for i in place.values()}
        last_use |= {source: i for i, sources in enumerate(self.wiring) for source in sources}
        self._spent: list[list[int]] = [[] for _ in self.nodes]
        for source, i in last_use.items():
            if source != self.root:
                self._spent[i].append(source)

    def over(self, prefix: Prefix) -> Any:
        return self.evaluate(lambda node, inputs: node.over(prefix, *inputs))

    def evaluate(self, value_of: Callable[[Operator, list[Any]], Any]) -> Any:
        """Keeps each value only until its last use."""
        values: dict[int, Any] = {}
        for i, node in enumerate(self.nodes):
            values[i] = value_of(node, [values[source] for source in self.wiring[i]])
            for source in self._spent[i]:
                del values[source]
        return values[self.root]


class RunningCircuit:
    """A circuit that does not look ahead, on one episode as its rows come."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._rows, self._value = circuit, 0, 0.0
        self._steppers = [node.stepper() for node in circuit.nodes]

    def at(self, row: Row) -> float:
        """It first takes any earlier rows that it has not been shown."""
        while self._rows <= row.number:
            current = row if self._rows == row.number else row._replace(number=self._rows)
            values: list[float] = []
            for stepper, sources in zip(self._steppers, self._circuit.wiring, strict=True):
                values.append(stepper(current, *map(values.__getitem__, sources)))
            self._rows, self._value = self._rows + 1, values[self._circuit.root]
        return self._value

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._steppers = [copy.copy(stepper) for stepper in self._steppers]
        return twin
